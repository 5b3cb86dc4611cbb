// The inside of the autograd tape. A node owns the nodes that it read from, and an array owns the
// node that made it, so a graph lives exactly as long as some result can still be differentiated.
#pragma once

#include <memory>

#include "glueball/autograd.h"

namespace glueball {

class TapeNode;

// What a node does besides passing gradients on. MXNet carries on with zeros where a gradient
// stops. Only nodes with an effect can tell, so they alone run without a gradient. The later member
// wins.
enum class Effect : uint8_t { kNone, kUpdatesState, kStartsGradient };

// One output of a node. It has no node if it stands for an array that is not tracked.
struct TapeEdge {
  Ref<TapeNode> node;
  int32_t output = 0;
};

class TapeNode : public RefCounted {
 public:
  TapeNode();
  ~TapeNode() override;

  // With `is_last_use`, the node may destroy what it has saved.
  virtual void differentiate(Backward& backward, bool is_last_use) = 0;
  // The same, but it may call `on_set(input)` for each gradient as soon as it has set it.
  virtual void differentiate_in_stages(Backward& backward, bool is_last_use,
                                       const std::function<void(size_t)>& /*on_set*/) {
    differentiate(backward, is_last_use);
  }
  // Frees what it has saved. The arrays that it made are no longer tracked.
  virtual void release_saved();

  const uint64_t sequence;  // greater than that of every node that it reads
  bool is_released = false;
  bool is_view = false;  // so that it holds no values
  Effect effect = Effect::kNone;
  Effect effect_behind = Effect::kNone;  // the greatest of its own and of all that it leads to
  SmallVector<TapeEdge, 4> edges;        // one for each input, and then those of `tie`
  ArrayList inputs;
  ArrayList outputs;
};

// While it lives, `backward` stores each of these gradient arrays as soon as nothing more can flow
// to it, and calls `listener` with its position before going on, with recording paused.
class GradientWatch {
 public:
  GradientWatch(Arrays gradients, std::function<void(size_t)> listener);
  GradientWatch(const GradientWatch&) = delete;
  GradientWatch& operator=(const GradientWatch&) = delete;
  ~GradientWatch();

 private:
  ArrayList gradients_;
  std::shared_ptr<const std::function<void(size_t)>> listener_;
};

// The node that made the array, or null.
inline TapeNode* node_of(const Array& array) {
  return static_cast<TapeNode*>(array.annotations().tape_node.get());
}

inline Effect effect_behind(const Array& array) {
  return array && node_of(array) != nullptr ? node_of(array)->effect_behind : Effect::kNone;
}

bool any_tracked(Arrays arrays);
// The same values under a new handle that is not tracked. Later writes to `array` do not reach it.
Array snapshot(const Array& array);
// Makes `node` the producer of `outputs`, which must be handles that nobody else has yet.
void record(const Ref<TapeNode>& node, Arrays inputs, Arrays outputs, Saves saves);
void record(GradientRule rule, Arrays inputs, Arrays outputs, Saves saves);
// `with_gradient` for a rule that runs whenever a backward pass reaches it, with zeros if need be.
ArrayList with_effect(Effect effect, Arrays inputs, Arrays outputs, Saves saves, GradientRule rule);
// Has a backward pass that reaches `result`, which was just made, go on to the tracked `source`,
// although no gradient does.
void tie(Array& result, const Array& source);
// A tracked snapshot whose gradient flows on to `array`, if that is tracked.
Array track(const Array& array);

// Like `gradients`, but those that nothing flows to are null, and heads need not be tracked.
ArrayList propagate(Arrays heads, Arrays variables, Arrays head_gradients, BackwardOptions options);

}  // namespace glueball

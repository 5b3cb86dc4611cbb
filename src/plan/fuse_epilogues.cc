// BatchNorm is folded into the epilogue's scale and bias, not into the weights. That costs the
// kernel nothing more, and leaves one packed copy of the weights for every plan to share. Its mean
// becomes the epilogue's center, so that a large one costs no digits. Where a kernel takes no
// center, the mean leaves the bias before that is scaled.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/axes.h"
#include "core/specs/quantization.h"
#include "plan/gates.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/product_rules.h"
#include "primitives/products.h"

namespace glueball {
namespace {

// A product of bfloat16 on a CPU, whose residual or result is float32.
struct MixedMatMul : spec::MatMul {
  DType result;
  bool operator==(const MixedMatMul&) const = default;
};

}  // namespace

template <>
struct Rules<MixedMatMul> {
  static void infer(const MixedMatMul& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(matmul_layout(inputs[0], inputs[1], spec.result));
  }

  static std::string describe(const MixedMatMul& spec) {
    return describe_product(spec::MatMul::kName, spec.epilogue);
  }
};

namespace plan {
namespace {

using Activation = spec::Epilogue::Activation;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// One thing to do to a product's result.
struct Action {
  enum class Kind : uint8_t { kScale, kShift, kCenter, kResidual, kActivate };
  Kind kind;
  ValueId operand = -1;
  int64_t channel_stride = 0;  // of an operand that is a vector; 0 for a scalar
  Activation activation = Activation::kNone;
  float low = 0;
  float high = 0;
  float slope = 0;
  float intercept = 0;
};

const spec::Epilogue* epilogue_of(const Graph::Node& node) {
  if (const auto* matmul = node.primitive->as<spec::MatMul>()) return &matmul->epilogue;
  if (const auto* convolution = node.primitive->as<spec::Convolution>()) {
    return &convolution->epilogue;
  }
  return nullptr;
}

// A product and the nodes after it. All their results lie in memory alike, with channels fastest.
class Chain {
 public:
  Chain(const Rewriter& rewriter, const Graph::Node& product, bool may_be_quantized)
      : rewriter_(rewriter),
        product_(product),
        end_(product.outputs[0]),
        is_cpu_float_(layout().dtype == DType::kFloat32 &&
                      rewriter.graph().values[end_].device.is_host()),
        takes_center_(is_cpu_float_ && !may_be_quantized),
        channels_(is_matmul() ? layout().shape.back() : layout().shape[1]),
        dtype_(layout().dtype),
        result_dtype_(dtype_),
        has_wide_vectors_(dtype_ == DType::kBFloat16 &&
                          rewriter.graph().values[end_].device.is_host()),
        has_residual_(epilogue_of(product)->has_residual),
        is_activated_(epilogue_of(product)->activation != Activation::kNone) {}

  // Takes in what it can of the nodes that no other chain has. Returns the last, if there is any.
  const Graph::Node* extend(std::vector<bool>& is_taken) {
    const Graph::Node* last = nullptr;
    Positions pending;  // until the chain is in a dtype that the product can give
    size_t action_count = 0;
    while (true) {
      const Graph::Node* next = take_reader(is_taken, pending);
      if (next == nullptr) next = take_gate(is_taken, pending);
      if (next == nullptr) break;
      end_ = next->outputs[0];
      if (pending.empty() || !can_be_in_dtype()) continue;
      result_dtype_ = layout().dtype;
      for (const int position : pending) is_taken[position] = true;
      pending.clear();
      last = next;
      action_count = actions_.size();
    }
    actions_.erase(actions_.begin() + action_count, actions_.end());
    return last;
  }

  Array build() const {
    const ArrayList inputs = rewriter_.arrays(product_.inputs);
    Epilogue epilogue = existing_epilogue(inputs);
    for (const Action& action : actions_) add(action, epilogue);
    if (result_dtype_ != dtype_ || (epilogue.residual && epilogue.residual.dtype() != dtype_)) {
      ArrayList operands = {inputs[0], inputs[1]};
      const spec::Epilogue attached =
          attach_epilogue(epilogue, operands, [&] { return epilogue.residual.layout(); });
      return apply_one(MixedMatMul{{attached}, result_dtype_}, operands);
    }
    if (is_matmul()) return matmul(inputs[0], inputs[1], epilogue);
    return convolution(inputs[0], inputs[1], product_.primitive->as<spec::Convolution>()->geometry,
                       epilogue);
  }

 private:
  using Positions = SmallVector<int, 4>;

  bool is_matmul() const { return product_.primitive->as<spec::MatMul>() != nullptr; }
  const Layout& layout() const { return rewriter_.layout(end_); }

  // Whether the result or a residual may have the dtype that the chain has come to.
  bool can_be_in_dtype() const { return layout().dtype == dtype_ || is_matmul(); }

  bool keeps_memory(const Graph::Node& node) const {
    if (!node.primitive->is_view()) return false;
    const View view = node.primitive->view(layout());
    return view.offset == 0 && view.layout.size() == layout().size() && view.layout.is_dense();
  }

  bool changes_precision(const Graph::Node& node) const {
    const Layout& result = rewriter_.layout(node.outputs[0]);
    return has_wide_vectors_ && node.primitive->as<CopyAs>() != nullptr &&
           result.has_strides_of(layout()) &&
           (result.dtype == dtype_ || result.dtype == DType::kFloat32);
  }

  Array as_vector(const Array& x) const { return has_wide_vectors_ ? cast(x, DType::kFloat32) : x; }

  // The action for an operand that varies only with the channel.
  std::optional<Action> per_channel(Action::Kind kind, ValueId operand) const {
    const Layout spread = broadcast_layout(rewriter_.layout(operand), layout().shape);
    Action action{kind, operand};
    for (int axis = 0; axis < spread.rank(); ++axis) {
      if (spread.strides[axis] == 0) continue;
      if (layout().strides[axis] != 1 || layout().shape[axis] != channels_) return std::nullopt;
      action.channel_stride = spread.strides[axis];
    }
    return action;
  }

  std::optional<Action> scaling(ValueId operand) const {
    return has_residual_ ? std::nullopt : per_channel(Action::Kind::kScale, operand);
  }

  std::optional<Action> addition(ValueId operand) const {
    if (const auto shift = per_channel(Action::Kind::kShift, operand)) return shift;
    if (has_residual_ || rewriter_.layout(operand) != layout() || !can_be_in_dtype()) {
      return std::nullopt;
    }
    return Action{Action::Kind::kResidual, operand};
  }

  static std::optional<Action> clipping(std::optional<Scalar> low, std::optional<Scalar> high) {
    if (!low || !high || !(low->real() <= high->real())) return std::nullopt;
    return Action{.kind = Action::Kind::kActivate,
                  .activation = Activation::kClip,
                  .low = static_cast<float>(low->real()),
                  .high = static_cast<float>(high->real())};
  }

  static bool is_clip(const Action& action) { return action.activation == Activation::kClip; }
  bool ends_in_clip() const { return !actions_.empty() && is_clip(actions_.back()); }

  // All the actions or none. After an activation, only a clip may follow a clip.
  bool take(std::initializer_list<std::optional<Action>> actions) {
    for (const auto& action : actions) {
      if (!action || (is_activated_ && !(is_clip(*action) && ends_in_clip()))) return false;
    }
    for (const auto& action : actions) {
      actions_.push_back(*action);
      has_residual_ |= action->kind == Action::Kind::kResidual;
      is_activated_ |= action->kind == Action::Kind::kActivate;
    }
    return true;
  }

  bool is_free(const Graph::Node& node, const std::vector<bool>& is_taken) const {
    return !is_taken[rewriter_.position(node)] &&
           rewriter_.stage(node) == rewriter_.stage(product_);
  }

  const Graph::Node* take_reader(const std::vector<bool>& is_taken, Positions& pending) {
    const Graph::Node* next = rewriter_.sole_reader(end_);
    if (next == nullptr || !is_free(*next, is_taken)) return nullptr;
    if (keeps_memory(*next)) return next;
    if (!changes_precision(*next) && !absorb(*next)) return nullptr;
    pending.push_back(rewriter_.position(*next));
    return next;
  }

  // Returns its last node.
  const Graph::Node* take_gate(const std::vector<bool>& is_taken, Positions& pending) {
    if (!(is_cpu_float_ || has_wide_vectors_) || is_activated_) return nullptr;
    const std::optional<Gate> gate = find_gate(rewriter_, end_);
    const auto may_join = [&](const Graph::Node* node) { return is_free(*node, is_taken); };
    if (!gate || !std::all_of(gate->nodes.begin(), gate->nodes.end(), may_join)) return nullptr;
    for (const Graph::Node* node : gate->nodes) pending.push_back(rewriter_.position(*node));
    is_activated_ = true;
    actions_.push_back({.kind = Action::Kind::kActivate,
                        .activation = gate->activation,
                        .slope = gate->slope,
                        .intercept = gate->intercept});
    return gate->nodes.back();
  }

  bool absorb(const Graph::Node& node) {
    const auto* map = node.primitive->as<spec::Map>();
    if (map == nullptr || rewriter_.layout(node.outputs[0]) != layout()) return false;
    const ValueIds& operands = node.inputs;
    const bool is_first = operands[0] == end_;
    const auto other = [&] { return operands[is_first ? 1 : 0]; };
    switch (map->op) {
      case ElementOp::kAdd:
        return take({addition(other())});
      case ElementOp::kSubtract:
        return is_first && take({per_channel(Action::Kind::kCenter, other())});
      case ElementOp::kMultiply:
        return take({scaling(other())});
      case ElementOp::kMultiplyAdd:
        return operands[2] != end_ && take({scaling(other()), addition(operands[2])});
      case ElementOp::kRelu:
        return take({clipping(0, kInfinity)});
      case ElementOp::kMaximum:
        return take({clipping(rewriter_.scalar(other()), kInfinity)});
      case ElementOp::kMinimum:
        return take({clipping(-kInfinity, rewriter_.scalar(other()))});
      case ElementOp::kClip:
        return take({clipping(rewriter_.scalar(operands[1]), rewriter_.scalar(operands[2]))});
      case ElementOp::kGelu:
        return take({Action{.kind = Action::Kind::kActivate, .activation = Activation::kGelu}});
      case ElementOp::kLeakyRelu: {
        std::optional<Action> leaky = per_channel(Action::Kind::kActivate, operands[1]);
        if (leaky) leaky->activation = Activation::kLeaky;
        return is_first && take({leaky});
      }
      default:
        return false;
    }
  }

  Epilogue existing_epilogue(Arrays inputs) const {
    const spec::Epilogue& existing = *epilogue_of(product_);
    Epilogue epilogue;
    size_t next = 2;
    if (existing.has_scale) epilogue.scale = as_vector(inputs[next++]);
    if (existing.has_bias) epilogue.bias = as_vector(inputs[next++]);
    if (existing.has_residual) epilogue.residual = inputs[next++];
    return epilogue;
  }

  void add(const Action& action, Epilogue& epilogue) const {
    const auto vector = [&] {
      const Array operand = rewriter_.array(action.operand);
      return row_major(
          as_vector(reinterpret(operand, {{channels_}, {action.channel_stride}, operand.dtype()})));
    };
    switch (action.kind) {
      case Action::Kind::kScale:
        epilogue.scale = epilogue.scale ? epilogue.scale * vector() : vector();
        if (epilogue.bias) epilogue.bias = epilogue.bias * vector();
        break;
      case Action::Kind::kShift:
        epilogue.bias = epilogue.bias ? epilogue.bias + vector() : vector();
        break;
      case Action::Kind::kCenter:
        if (takes_center_ && !epilogue.center && !epilogue.scale) {
          epilogue.center = epilogue.bias ? vector() - epilogue.bias : vector();
          epilogue.bias = {};
        } else {
          epilogue.bias = epilogue.bias ? epilogue.bias - vector() : -vector();
        }
        break;
      case Action::Kind::kResidual: {
        Layout like_product = rewriter_.layout(product_.outputs[0]);
        like_product.dtype = rewriter_.layout(action.operand).dtype;
        epilogue.residual = reinterpret(rewriter_.array(action.operand), like_product);
        break;
      }
      case Action::Kind::kActivate:
        if (epilogue.activation == Activation::kClip) {
          epilogue.low = std::clamp(epilogue.low, action.low, action.high);
          epilogue.high = std::clamp(epilogue.high, action.low, action.high);
          break;
        }
        epilogue.activation = action.activation;
        epilogue.low = action.low;
        epilogue.high = action.high;
        epilogue.slope = action.slope;
        epilogue.intercept = action.intercept;
        if (action.activation == Activation::kLeaky) epilogue.slopes = vector();
        break;
    }
  }

  const Rewriter& rewriter_;
  const Graph::Node& product_;
  ValueId end_;
  bool is_cpu_float_;  // those kernels, and the narrow ones, alone take every gate
  bool takes_center_;
  int64_t channels_;
  DType dtype_;
  DType result_dtype_;
  // On a CPU, bfloat16 takes float32 vectors, so it can take in steps that were widened.
  bool has_wide_vectors_;
  bool has_residual_;
  bool is_activated_;
  std::vector<Action> actions_;
};

}  // namespace

void fuse_epilogues(Program& program) {
  Rewriter rewriter(program);
  const std::vector<Graph::Node>& nodes = rewriter.graph().nodes;
  std::vector<bool> is_taken(nodes.size());
  std::unordered_map<const Graph::Node*, Chain> chains;  // by their last nodes
  const bool may_be_quantized = std::any_of(
      nodes.begin(), nodes.end(),
      [](const Graph::Node& node) { return node.primitive->as<spec::Dequantize>() != nullptr; });
  // Of two products that are added, the later takes the addition, so that neither has to move.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Layout& output = rewriter.layout(node->outputs[0]);
    // A 16-bit product is in the graph only if the back end has a kernel for it.
    const bool is_tuned = output.dtype == DType::kFloat32 || is_half(output.dtype);
    if (epilogue_of(*node) == nullptr || !is_tuned || output.size() == 0) continue;
    Chain chain(rewriter, *node, may_be_quantized);
    if (const Graph::Node* last = chain.extend(is_taken)) chains.emplace(last, std::move(chain));
  }
  if (chains.empty()) return;

  rewriter.rewrite([&](const Graph::Node& node) {
    const auto chain = chains.find(&node);
    if (chain == chains.end()) return false;
    const ValueId result = node.outputs[0];
    rewriter.replace(result, reinterpret(chain->second.build(), rewriter.layout(result)));
    return true;
  });
}

}  // namespace plan
}  // namespace glueball

#include "plan/homes.h"

#include <algorithm>

#include "core/gaps.h"
#include "core/specs/reduce.h"
#include "primitives/assemble.h"

namespace glueball::plan {
namespace {

using Node = Graph::Node;

int64_t bytes_of(int64_t elements, const Layout& layout) {
  return elements * static_cast<int64_t>(size_of(layout.dtype));
}

bool writes_any_strides(const Primitive& primitive) {
  return primitive.as<CopyAs>() != nullptr || primitive.as<spec::Map>() != nullptr;
}

bool reads_any_strides(const Primitive& primitive) {
  return writes_any_strides(primitive) || primitive.as<spec::FusedMap>() != nullptr ||
         primitive.as<spec::Reduce>() != nullptr || primitive.as<spec::Assemble>() != nullptr;
}

}  // namespace

class Homes::Mover {
 public:
  Mover(Homes& homes, std::span<const Stage> stages, const Prepare& prepare)
      : homes_(homes),
        graph_(homes.graph_),
        stages_(stages),
        prepare_(prepare),
        readers_(graph_.values.size()),
        is_output_(graph_.values.size()) {
    for (const Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) readers_[input].push_back(&node);
    }
    for (const ValueId output : graph_.outputs) is_output_[output] = true;
  }

  // The last comes first, since it may hold earlier ones.
  void fill_concatenations() {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      const auto* assemble = node->primitive->as<spec::Assemble>();
      if (assemble == nullptr || assemble->has_base || !is_host_step(*node)) continue;
      bool is_complete = true;
      for (size_t part = 0; part < node->inputs.size(); ++part) {
        is_complete &= move_part(*node, *assemble, part);
      }
      homes_.is_idle_[position(*node)] = is_complete;
    }
  }

  // Idle copies are then like views.
  void leave_gaps_open() {
    for (const Node& node : graph_.nodes) {
      if (node.primitive->as<CopyAs>() == nullptr || !is_host_step(node)) continue;
      const ValueId copy = node.outputs[0];
      const Layout source = homes_.layout(node.inputs[0]);
      const Layout& target = homes_.layout(copy);
      if (has_moved(copy) || source.shape != target.shape || source.dtype != target.dtype ||
          gap_of(target) != 0 || gap_of(source).value_or(0) == 0 || !may_have_gaps(copy)) {
        continue;
      }
      homes_.gapped_.emplace(copy, source);
      homes_.is_idle_[position(node)] = true;
    }
  }

 private:
  size_t position(const Node& node) const { return &node - graph_.nodes.data(); }
  bool has_moved(ValueId value) const { return homes_[value].root != value; }

  bool is_host_step(const Node& node) const {
    const Graph::Value& output = graph_.values[node.outputs[0]];
    return stages_[position(node)] != Stage::kPrologue && output.device.is_host() &&
           output.layout.size() > 0;
  }

  const Node* producer(ValueId value) const {
    const Graph::Value& found = graph_.values[value];
    return found.source == Graph::Source::kNode ? &graph_.nodes[found.index] : nullptr;
  }

  template <class Question>
  bool ask_kernel(const Node& node, const Question& question) const {
    const std::unique_ptr<Kernel> kernel = prepare_(node);
    const auto* taker = dynamic_cast<const TakesGaps*>(kernel.get());
    return taker != nullptr && question(*taker);
  }

  bool reads_gaps(const Node& node, ValueId value) const {
    if (node.primitive->is_view()) return false;
    return reads_any_strides(*node.primitive) || ask_kernel(node, [&](const TakesGaps& kernel) {
             for (size_t i = 0; i < node.inputs.size(); ++i) {
               if (node.inputs[i] == value && !kernel.reads_gaps(i)) return false;
             }
             return true;
           });
  }

  bool may_have_gaps(ValueId value) const {
    return !is_output_[value] &&
           std::all_of(readers_[value].begin(), readers_[value].end(),
                       [&](const Node* reader) { return reads_gaps(*reader, value); });
  }

  bool writes_gaps(const Node& node, ValueId value) const {
    return node.outputs[0] == value &&
           (writes_any_strides(*node.primitive) ||
            ask_kernel(node, [](const TakesGaps& kernel) { return kernel.writes_gaps(); }));
  }

  // Returns whether the part is now in place.
  bool move_part(const Node& node, const spec::Assemble& assemble, size_t index) {
    const ValueId whole = node.outputs[0];
    const Layout place = part_layout(assemble, index, homes_.layout(whole));
    if (place.size() == 0) return true;
    ValueId part = node.inputs[index];
    const Layout given = homes_.layout(part);
    const bool is_dense = place.is_dense();
    if (is_dense ? given != place
                 : given.shape != place.shape || given.dtype != place.dtype || gap_of(given) != 0 ||
                       !gap_of(place)) {
      return false;
    }
    const Node* maker = producer(part);
    for (; is_dense && maker != nullptr && maker->primitive->is_view(); maker = producer(part)) {
      part = maker->inputs[0];
      const Layout& viewed = graph_.values[part].layout;
      if (viewed.size() != place.size() || !viewed.is_dense() ||
          maker->primitive->view(viewed).offset != 0) {
        return false;
      }
    }
    if (maker == nullptr || maker->primitive->is_view() || has_moved(part) || is_output_[part] ||
        stages_[position(*maker)] != stages_[position(node)]) {
      return false;
    }
    if (!is_dense) {
      if (!writes_gaps(*maker, part) || !may_have_gaps(part)) return false;
      homes_.gapped_.emplace(part, place);
    }
    homes_.homes_[part] = {homes_[whole].root,
                           homes_[whole].offset + bytes_of(assemble.parts[index].offset, place)};
    return true;
  }

  Homes& homes_;
  const Graph& graph_;
  std::span<const Stage> stages_;
  const Prepare& prepare_;
  std::vector<SmallVector<const Node*, 2>> readers_;
  std::vector<bool> is_output_;
};

Homes::Homes(const Graph& graph)
    : graph_(graph), homes_(graph.values.size()), is_idle_(graph.nodes.size()) {
  for (ValueId value = 0; value < std::ssize(homes_); ++value) homes_[value].root = value;
  follow_views();
}

void Homes::avoid_copies(std::span<const Stage> stages, const Prepare& prepare) {
  Mover mover(*this, stages, prepare);
  mover.fill_concatenations();
  mover.leave_gaps_open();
  follow_views();
}

const Layout& Homes::layout(ValueId value) const {
  const auto gapped = gapped_.find(value);
  return gapped == gapped_.end() ? graph_.values[value].layout : gapped->second;
}

void Homes::follow_views() {
  for (const Node& node : graph_.nodes) {
    const bool is_view = node.primitive->is_view();
    if (!is_view && !(is_idle(node) && node.primitive->as<CopyAs>() != nullptr)) continue;
    const Layout& input = layout(node.inputs[0]);
    Home& home = homes_[node.outputs[0]] = homes_[node.inputs[0]];
    if (is_view) home.offset += bytes_of(node.primitive->view(input).offset, input);
  }
}

}  // namespace glueball::plan

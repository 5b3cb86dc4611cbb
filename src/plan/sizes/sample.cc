#include "plan/sizes/sample.h"

#include <algorithm>

#include "primitives/assemble.h"

namespace glueball::plan {

Sample::Sample(Ints sizes, const std::function<Graph()>& trace) : sizes_(std::move(sizes)) {
  {
    const DerivationLog log(derivations_);
    graph_ = trace();
  }
  numbers_.resize(graph_.values.size());
  for (const ValueId input : graph_.inputs) add_value(input);
  for (const ValueId key : graph_.random_keys) {
    steps_.push_back({"random_key", nullptr, {}, {add_value(key)}});
  }
  for (const Graph::Node& node : graph_.nodes) add_node(node);
  for (const ValueId output : graph_.outputs) outputs_.push_back(use(output));
}

int64_t Sample::add_value(ValueId id) {
  ids_.push_back(id);
  return numbers_[id] = std::ssize(ids_) - 1;
}

// A tracer makes one value of equal scalars, and they may be equal in only some samples.
int64_t Sample::use(ValueId id) {
  if (graph_.values[id].source == Graph::Source::kConstant) {
    steps_.push_back({"constant", nullptr, {}, {add_value(id)}});
  }
  return numbers_[id];
}

void Sample::add_node(const Graph::Node& node) {
  Step step{node.primitive->name(), node.primitive.get(), {}, {}};
  for (const ValueId input : node.inputs) step.operands.push_back(use(input));
  if (node.primitive->as<CopyAs>() != nullptr) {
    const Layout& from = graph_.values[node.inputs[0]].layout;
    const Layout& to = graph_.values[node.outputs[0]].layout;
    if (from.shape == to.shape && from.dtype == to.dtype) {
      numbers_[node.outputs[0]] = step.operands[0];
      return;
    }
  }
  for (const ValueId output : node.outputs) step.results.push_back(add_value(output));
  steps_.push_back(std::move(step));
}

Setting Sample::settings(size_t step) const {
  if (const Primitive* primitive = steps_[step].primitive) return settings_of(*primitive);
  const Graph::Value& value = graph_.values[ids_[steps_[step].results[0]]];
  if (!value.constant) return {};
  Layout distinct = value.constant.layout();
  for (int axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.strides[axis] == 0 && distinct.shape[axis] > 0) distinct.shape[axis] = 1;
  }
  return {Setting::Struct{{"elements"}, {{value.constant.view(distinct)}}}};
}

bool Sample::has_steps_of(const Sample& other) const {
  const auto are_alike = [&](const Step& a, const Step& b) {
    const auto has_its_type = [&](int64_t value) {
      return layout(value).rank() == other.layout(value).rank() &&
             layout(value).dtype == other.layout(value).dtype;
    };
    return a.kind == b.kind && a.operands == b.operands && a.results == b.results &&
           std::all_of(a.results.begin(), a.results.end(), has_its_type);
  };
  return outputs_ == other.outputs_ &&
         std::equal(steps_.begin(), steps_.end(), other.steps_.begin(), other.steps_.end(),
                    are_alike);
}

}  // namespace glueball::plan

#include "trace/trace.h"

#include <atomic>

namespace glueball {
namespace {

thread_local Tracer* current_tracer = nullptr;
// On all threads. Every primitive asks, and in a shared library a thread-local costs a call.
std::atomic<int> tracer_count = 0;

}  // namespace

bool is_tracing() {
  return tracer_count.load(std::memory_order_relaxed) != 0 && current_tracer != nullptr;
}

Tracer::Tracer()
    : outer_(std::exchange(current_tracer, this)),
      first_number_(outer_ == nullptr
                        ? 0
                        : outer_->first_number_ + static_cast<int>(outer_->graph_.values.size())) {
  ++tracer_count;
}

Tracer::~Tracer() {
  current_tracer = outer_;
  --tracer_count;
}

Tracer* Tracer::current() { return current_tracer; }

ValueId Tracer::add_value(const Array& array, Graph::Source source, size_t index) {
  const auto id = static_cast<ValueId>(graph_.values.size());
  graph_.values.push_back(
      {array.layout(), array.device(), source, static_cast<int32_t>(index), {}});
  if (source != Graph::Source::kConstant && source != Graph::Source::kUnbound) {
    array.annotations().traced_value = first_number_ + id;
  }
  return id;
}

Array Tracer::add_input(const Layout& layout, Device device) {
  Array input = Array::abstract(layout, device);
  graph_.inputs.push_back(add_value(input, Graph::Source::kInput, graph_.inputs.size()));
  return input;
}

Array Tracer::add_random_key(Device device) {
  Array key = Array::abstract(Layout::row_major({2}, DType::kUInt64), device);
  graph_.random_keys.push_back(
      add_value(key, Graph::Source::kRandomKey, graph_.random_keys.size()));
  return key;
}

ValueId Tracer::add_constant(const Array& array) {
  const auto add = [&] {
    Array frozen = array.lazy_copy();
    const ValueId id = add_value(frozen, Graph::Source::kConstant, 0);
    graph_.values[id].constant = std::move(frozen);
    return id;
  };
  if (array.rank() != 0) return add();
  // Equal scalars are one value, so that equal expressions on them can be found.
  uint64_t bits = 0;
  array.to_host(&bits);
  const auto [entry, is_new] =
      scalars_.try_emplace({array.device().kind, array.device().id, array.dtype(), bits});
  if (is_new) entry->second = add();
  return entry->second;
}

ValueId Tracer::value_of(const Array& array) {
  if (!array.is_abstract()) return add_constant(array);
  const ValueId id = array.annotations().traced_value - first_number_;
  const bool is_ours = id >= 0 && id < std::ssize(graph_.values);
  return is_ours ? id : add_value(array, Graph::Source::kUnbound, 0);
}

Array Tracer::array_for(ValueId value) const {
  Array array = Array::abstract(graph_.values[value].layout, graph_.values[value].device);
  array.annotations().traced_value = first_number_ + value;
  return array;
}

void Tracer::add_node(const Primitive& primitive, Arrays inputs, Arrays outputs) {
  Graph::Node node{primitive.clone(), {}, {}};
  for (const Array& input : inputs) node.inputs.push_back(value_of(input));
  for (const Array& output : outputs) {
    node.outputs.push_back(add_value(output, Graph::Source::kNode, graph_.nodes.size()));
  }
  graph_.nodes.push_back(std::move(node));
}

}  // namespace glueball

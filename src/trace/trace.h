// Tracing: while a Tracer is alive, primitives on its thread compute nothing. They return abstract
// arrays and add nodes to a graph in SSA form.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "primitives/primitive.h"

namespace glueball {

using ValueId = int32_t;
using ValueIds = SmallVector<ValueId, 4>;

struct Graph {
  enum class Source : uint8_t {
    kNode,
    kInput,
    kConstant,
    kRandomKey,
    kUnbound,  // an abstract array from outside the trace: it has a layout, but never values
  };
  struct Value {
    Layout layout;
    Device device;
    Source source = Source::kNode;
    int32_t index = 0;  // of its node, input or random key
    Array constant;
  };
  struct Node {
    std::shared_ptr<const Primitive> primitive;
    ValueIds inputs;
    ValueIds outputs;
  };

  std::vector<Value> values;
  std::vector<Node> nodes;  // each after those that it reads
  std::vector<ValueId> inputs;
  std::vector<ValueId> random_keys;  // in the order they are drawn
  std::vector<ValueId> outputs;
};

class Tracer {
 public:
  Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  ~Tracer();

  // The innermost on this thread, or null.
  static Tracer* current();

  Array add_input(const Layout& layout, Device device);
  Array add_random_key(Device device);
  // `outputs` are fresh abstract arrays.
  void add_node(const Primitive& primitive, Arrays inputs, Arrays outputs);
  // An array with values becomes a constant.
  ValueId value_of(const Array& array);
  Array array_for(ValueId value) const;

  Graph& graph() { return graph_; }

 private:
  ValueId add_value(const Array& array, Graph::Source source, size_t index);
  ValueId add_constant(const Array& array);

  Tracer* outer_;
  // Arrays are numbered from here, so those of an outer trace are not mistaken for ours.
  int32_t first_number_;
  Graph graph_;
  std::map<std::tuple<DeviceKind, int32_t, DType, uint64_t>, ValueId> scalars_;  // by their bits
};

}  // namespace glueball

#include "plan/sizes/sized_program.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/borrowing.h"

namespace glueball::plan {
namespace {

using Value = Graph::Value;
using Node = Graph::Node;

// Calls a function on the integers of a spec or a layout, where they lie.
template <class Visit>
class IntegerVisitor final : public SettingsReader {
 public:
  explicit IntegerVisitor(Visit visit) : visit_(visit) {}

  void read_integer(const int64_t& integer) override { visit_(integer); }
  void read_layout(const Layout& layout) override {
    for (const int64_t& extent : layout.shape) visit_(extent);
    for (const int64_t& stride : layout.strides) visit_(stride);
  }
  void read_flag(bool /*flag*/) override {}
  void read_number(Scalar /*number*/) override {}
  void read_word(std::string_view /*word*/) override {}
  void read_choice(size_t /*position*/, std::string_view /*names*/) override {}
  void open_list() override {}
  void open_struct(std::string_view /*field_names*/) override {}
  void close() override {}

 private:
  Visit visit_;
};

// A constant without its repeats.
Array distinct_elements(const Array& constant) {
  Layout layout = constant.layout();
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0) layout.shape[axis] = std::min<int64_t>(layout.shape[axis], 1);
  }
  const BorrowingScope borrowing;
  return constant.view(layout);
}

bool is_one_element(const Value& value) {
  return value.constant && distinct_elements(value.constant).size() == 1;
}

// That of a constant such as the count that a mean divides by.
std::optional<int64_t> whole_number_of(const Value& value) {
  if (!is_one_element(value)) return std::nullopt;
  const double number = distinct_elements(value.constant).item().real();
  if (!(number > 0 && number < 0x1p53) || number != std::floor(number)) return std::nullopt;
  return static_cast<int64_t>(number);
}

Ints integers_of(const Value& value) {
  Ints integers = value.layout.shape;
  integers.append(value.layout.strides.begin(), value.layout.strides.end());
  if (const std::optional<int64_t> number = whole_number_of(value)) integers.push_back(*number);
  return integers;
}

Ints integers_of(const Node& node) {
  Ints integers;
  IntegerVisitor visitor([&](int64_t integer) { integers.push_back(integer); });
  node.primitive->show_settings(visitor);
  return integers;
}

std::vector<std::byte> bytes_of(const Array& constant) {
  if (!constant) return {};
  const Array distinct = distinct_elements(constant);
  std::vector<std::byte> bytes(distinct.layout().bytes());
  distinct.to_host(bytes.data());
  return bytes;
}

bool are_wired_alike(const Program& a, const Program& b) {
  const auto ends = [](const Program& p) {
    return std::tie(p.graph.inputs, p.graph.random_keys, p.graph.outputs, p.result_count,
                    p.is_constant, p.forward_writes, p.heads, p.gradients, p.backward_writes,
                    p.effect);
  };
  const auto are_alike = [](const Node& x, const Node& y) {
    return x.primitive->number() == y.primitive->number() && x.inputs == y.inputs &&
           x.outputs == y.outputs;
  };
  const auto have_one_source = [](const Value& x, const Value& y) {
    return x.source == y.source && x.index == y.index && x.device == y.device;
  };
  return ends(a) == ends(b) && std::ranges::equal(a.graph.nodes, b.graph.nodes, are_alike) &&
         std::ranges::equal(a.graph.values, b.graph.values, have_one_source);
}

Ints grid_point(size_t sample, size_t variables) {
  Ints point;
  for (; point.size() < variables; sample /= SizedProgram::kGridSide) {
    point.push_back(static_cast<int64_t>(sample % SizedProgram::kGridSide));
  }
  return point;
}

// Lagrange's, for each point of the grid. They are integers, and sums of them may wrap on the way.
SmallVector<uint64_t, 9> weights_at(const Ints& point) {
  SmallVector<uint64_t, 9> weights = {1};
  for (const int64_t t : point) {
    SmallVector<uint64_t, 9> products;
    for (const int64_t factor : {(t - 1) * (t - 2) / 2, t * (2 - t), t * (t - 1) / 2}) {
      for (const uint64_t weight : weights) products.push_back(weight * factor);
    }
    weights = std::move(products);
  }
  return weights;
}

bool has_kernel(const Graph& graph, const Node& node) {
  SmallVector<const Layout*, 8> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(&graph.values[input].layout);
  Layouts outputs;
  for (const ValueId output : node.outputs) outputs.push_back(graph.values[output].layout);
  const Device device = graph.values[node.outputs[0]].device;
  const KernelFactory* factory = backend_for(device).find_kernel(node.primitive->number());
  return factory != nullptr &&
         factory->supports(node.primitive->spec(), {inputs, outputs, 0, device.id});
}

}  // namespace

std::optional<SizedProgram> SizedProgram::fit(
    size_t variables, const std::function<Program(const Ints&)>& compile_at) {
  std::vector<Program> samples;
  while (samples.size() < weights_at(Ints(variables, 0)).size()) {
    samples.push_back(compile_at(grid_point(samples.size(), variables)));
    if (!are_wired_alike(samples[0], samples.back())) return std::nullopt;
  }

  SizedProgram sized;
  Numbering numbering;
  if (!find_varying(samples, &Graph::values, numbering, sized.values_) ||
      !find_varying(samples, &Graph::nodes, numbering, sized.nodes_)) {
    return std::nullopt;
  }
  sized.polynomials_.resize(numbering.size());
  for (const auto& [polynomial, number] : numbering) sized.polynomials_[number] = polynomial;
  for (const auto& [position, polynomials] : sized.values_) {
    const Value& value = samples[0].graph.values[position];
    if (!value.constant) continue;
    if (!is_one_element(value)) return std::nullopt;
    for (const Program& sample : samples) {
      sized.has_fixed_constants_ &=
          whole_number_of(value) == whole_number_of(sample.graph.values[position]);
    }
  }
  sized.program_ = samples[0];
  sized.mark_sized_nodes();
  for (size_t sample = 1; sample < samples.size(); ++sample) {
    if (!sized.predicts(grid_point(sample, variables), samples[sample])) return std::nullopt;
  }
  return sized;
}

template <class Item>
bool SizedProgram::find_varying(const std::vector<Program>& samples,
                                std::vector<Item> Graph::*items, Numbering& numbering,
                                std::vector<Varying>& found) {
  std::vector<Ints> rows(samples.size());
  for (size_t position = 0; position < (samples[0].graph.*items).size(); ++position) {
    bool varies = false;
    for (size_t sample = 0; sample < samples.size(); ++sample) {
      rows[sample] = integers_of((samples[sample].graph.*items)[position]);
      if (rows[sample].size() != rows[0].size()) return false;
      varies |= rows[sample] != rows[0];
    }
    if (!varies) continue;
    Varying& varying = found.emplace_back(Varying{position, {}});
    for (size_t i = 0; i < rows[0].size(); ++i) {
      Ints column;
      for (const Ints& row : rows) column.push_back(row[i]);
      varying.polynomials.push_back(numbering.try_emplace(column, numbering.size()).first->second);
    }
  }
  return true;
}

void SizedProgram::mark_sized_nodes() {
  const Graph& graph = program_.graph;
  std::vector<bool> is_sized_value(graph.values.size());
  for (const Varying& value : values_) is_sized_value[value.position] = true;
  std::vector<bool>& is_sized = program_.is_sized;
  is_sized.resize(graph.nodes.size());
  for (const Varying& node : nodes_) is_sized[node.position] = true;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    const Node& node = graph.nodes[position];
    for (const ValueIds* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) is_sized[position] = is_sized[position] || is_sized_value[id];
    }
    if (is_sized[position] && !node.primitive->is_view()) sized_kernels_.push_back(position);
  }
}

Program SizedProgram::evaluate(const Ints& point) const {
  const auto weights = weights_at(point);
  std::vector<int64_t> integers;
  integers.reserve(polynomials_.size());
  for (const Ints& polynomial : polynomials_) {
    uint64_t sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sum += weights[i] * polynomial[i];
    integers.push_back(static_cast<int64_t>(sum));
  }

  Program program = program_;
  std::vector<size_t>::const_iterator next;
  // It is only shown copies, which are ours to change.
  IntegerVisitor writer(
      [&](const int64_t& integer) { const_cast<int64_t&>(integer) = integers[*next++]; });
  for (const auto& [position, polynomials] : values_) {
    Value& value = program.graph.values[position];
    next = polynomials.begin();
    writer.read_layout(value.layout);
    if (next != polynomials.end()) {
      value.constant = Array::scalar(integers[*next], value.layout.dtype, value.device);
    }
    if (value.constant) value.constant = value.constant.view(value.layout);
  }
  for (const auto& [position, polynomials] : nodes_) {
    std::shared_ptr<const Primitive>& primitive = program.graph.nodes[position].primitive;
    primitive = primitive->clone();
    next = polynomials.begin();
    primitive->show_settings(writer);
  }
  return program;
}

std::optional<Program> SizedProgram::at(const Ints& point) const {
  Program program = evaluate(point);
  for (const size_t position : sized_kernels_) {
    if (!has_kernel(program.graph, program.graph.nodes[position])) return std::nullopt;
  }
  return program;
}

bool SizedProgram::predicts(const Ints& point, const Program& program) const {
  if (!are_wired_alike(program_, program)) return false;
  const Program predicted = evaluate(point);
  const auto are_equal = [](const Value& a, const Value& b) {
    return a.layout == b.layout && bytes_of(a.constant) == bytes_of(b.constant);
  };
  return std::ranges::equal(predicted.graph.values, program.graph.values, are_equal) &&
         std::ranges::equal(predicted.graph.nodes, program.graph.nodes, are_equal_nodes);
}

}  // namespace glueball::plan

#include "plan/rewriter.h"

#include <numeric>

#include "core/check.h"
#include "core/interrupts.h"
#include "primitives/copies.h"

namespace glueball {
namespace {

struct Reinterpret {
  static constexpr std::string_view kName = "reinterpret";
  Layout layout;
  int64_t offset = 0;
  GLUEBALL_FIELDS(Reinterpret, layout, offset);
};

}  // namespace

template <>
struct Rules<Reinterpret> {
  [[maybe_unused]] static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Reinterpret& spec, const Layout& /*input*/) {
    return {spec.layout, spec.offset};
  }
};

namespace plan {

Array reinterpret(const Array& x, const Layout& layout, int64_t offset) {
  return x.layout() == layout && offset == 0 ? x : apply_one(Reinterpret{layout, offset}, {x});
}

bool is_map(const Graph::Node* node, ElementOp op) {
  const auto* map = node != nullptr ? node->primitive->as<spec::Map>() : nullptr;
  return map != nullptr && map->op == op;
}

spec::FusedMap as_fused(const spec::Map& map) {
  spec::FusedMap alone = {{{map.op, {}}}, {operand_count(map.op)}};
  for (int i = 0; i < operand_count(map.op); ++i) alone.instructions[0].operands.push_back(i);
  return alone;
}

Rewriter::Rewriter(Program& program)
    : program_(program),
      stages_(stages_of(program)),
      readers_(graph().values.size()),
      is_output_(graph().values.size()) {
  check_interrupts();
  for (const Graph::Node& node : graph().nodes) {
    for (const ValueId input : node.inputs) readers_[input].push_back(&node);
  }
  for (const ValueId output : graph().outputs) is_output_[output] = true;
}

const Graph::Node* Rewriter::producer(ValueId value) const {
  const Graph::Value& found = graph().values[value];
  return found.source == Graph::Source::kNode ? &graph().nodes[found.index] : nullptr;
}

bool Rewriter::is_constant(ValueId value) const {
  const Graph::Value& found = graph().values[value];
  if (found.source == Graph::Source::kNode) return stages_[found.index] == Stage::kPrologue;
  if (found.source != Graph::Source::kInput) return found.source == Graph::Source::kConstant;
  return found.index < std::ssize(program_.is_constant) && program_.is_constant[found.index];
}

const Graph::Node* Rewriter::sole_reader(ValueId value) const {
  return readers_[value].size() == 1 && !is_output_[value] ? readers_[value][0] : nullptr;
}

std::optional<Scalar> Rewriter::scalar(ValueId value) const {
  const Array& constant = graph().values[value].constant;
  if (!constant || constant.size() == 0) return std::nullopt;
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (constant.extent(axis) != 1 && constant.layout().strides[axis] != 0) return std::nullopt;
  }
  return constant.view({{}, {}, constant.dtype()}).item();
}

bool Rewriter::has_kernel(int spec_number, const void* spec, const ValueIds& inputs,
                          ValueId output) const {
  SmallVector<const Layout*, 8> layouts;
  for (const ValueId input : inputs) layouts.push_back(&layout(input));
  const Device device = graph().values[output].device;
  const KernelFactory* factory = backend_for(device).find_kernel(spec_number);
  return factory != nullptr &&
         factory->supports(spec, {layouts, {&layout(output), 1}, 0, device.id});
}

void Rewriter::rewrite(const std::function<bool(const Graph::Node&)>& rule) {
  const ModeScope paused(&Modes::recording, false);
  Tracer tracer;
  Graph& result = tracer.graph();
  result = {graph().values, {}, graph().inputs, graph().random_keys, graph().outputs};
  result.nodes.reserve(graph().nodes.size());
  replacements_.resize(graph().values.size());
  std::iota(replacements_.begin(), replacements_.end(), 0);

  bool has_changed = false;
  for (const Graph::Node& node : graph().nodes) {
    const bool is_replaced = rule(node);
    has_changed |= is_replaced;
    for (const ValueId output : node.outputs) {
      Graph::Value& value = result.values[output];
      value.index = static_cast<int32_t>(result.nodes.size());
      if (is_replaced) value.source = Graph::Source::kUnbound;
    }
    if (is_replaced) continue;
    for (ValueId& input : result.nodes.emplace_back(node).inputs) input = replacements_[input];
  }
  if (!has_changed) return;
  for (ValueId& output : result.outputs) output = replacements_[output];
  simplify(result);
  for (const Graph::Value& value : result.values) {
    require(value.source != Graph::Source::kUnbound, "a pass dropped a value that is still read");
  }
  program_.graph = std::move(result);
}

Array Rewriter::array(ValueId value) const {
  return Tracer::current()->array_for(replacements_[value]);
}

ArrayList Rewriter::arrays(std::span<const ValueId> values) const {
  ArrayList list;
  for (const ValueId value : values) list.push_back(array(value));
  return list;
}

void Rewriter::replace(ValueId value, const Array& replacement) {
  const Layout& expected = layout(value);
  require(replacement.layout() == expected || expected.is_dense(),
          "a pass changed the strides of a view");
  const Array conformed =
      replacement.layout() == expected ? replacement : copy_as(replacement, expected);
  replacements_[value] = Tracer::current()->value_of(conformed);
}

}  // namespace plan
}  // namespace glueball

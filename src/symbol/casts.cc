#include "symbol/casts.h"

#include <algorithm>

#include "core/check.h"
#include "symbol/rewriter.h"

namespace glueball {
namespace {

// On a variable that is 16-bit only because of the casts around its readers.
constexpr const char* kNarrowed = "__narrowed__";

// All that mixed precision has to know of a dtype. `amp_cast` leaves integers alone, so one that is
// unknown or no float can pass for float32.
SymbolValueMap<DType> float_dtypes(const Symbol& symbol) {
  const WithoutMixedPrecision as_written;
  const Symbol all = symbol.internals();
  const FlatGraph graph(all);
  const std::vector<PartialArray> values =
      infer_values(graph, std::vector<PartialArray>(graph.variables.size()),
                   {.shapes = false, .dtypes = false, .default_dtype = DType::kFloat32});
  SymbolValueMap<DType> dtypes;
  for (size_t i = 0; i < all.size(); ++i) {
    const DType dtype = values[graph.outputs[i]].dtype.value_or(DType::kFloat32);
    dtypes[all.outputs()[i]] = is_floating(dtype) ? dtype : DType::kFloat32;
  }
  return dtypes;
}

class Caster {
 public:
  Caster(const Symbol& symbol, const MixedPrecision& mode, const Names& excluded)
      : rewriter_(symbol), mode_(mode), excluded_(excluded), dtypes_(float_dtypes(symbol)) {}

  Symbol run() {
    return rewriter_.rewrite([this](const NodePointer& node) {
      if (!node->is_variable()) convert(node);
      return !node->is_variable();
    });
  }

 private:
  void convert(const NodePointer& node) {
    const Operation& operation = *node->operation;
    const Operator& op = operation.op();
    std::vector<MixedPrecision::Operand> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const SymbolValue& input = node->inputs[i];
      const bool is_held = held_.contains(input);
      operands.push_back({&op.parameters[operation.inputs()[i].parameter],
                          is_held ? mode_.dtype() : dtypes_.at(input), is_held});
    }
    const CastRule rule = excluded_.contains(node->name)
                              ? CastRule::kAsGiven
                              : mode_.rule_for(op, operation.attributes());
    const bool are_held = mode_.choose_dtypes(op, rule, operands);

    SymbolValues inputs;
    for (size_t i = 0; i < operands.size(); ++i) {
      inputs.push_back(in_dtype(node->inputs[i], operands[i].dtype));
    }
    const NodePointer copy = rewriter_.copy(node, std::move(inputs));
    const bool is_widened =
        !operands.empty() && op.find_parameter("dtype") < 0 &&
        std::ranges::none_of(operands, [](const auto& each) { return is_half(each.dtype); });
    for (int i = 0; i < node->output_count(); ++i) {
      const bool is_held = are_held && (i == 0 || rule != CastRule::kFollowsData);
      DType& dtype = dtypes_.at({node, i});
      if (is_held || (is_widened && is_half(dtype))) dtype = DType::kFloat32;
      if (!is_held) continue;
      held_[{node, i}] = {copy, i};
      rewriter_.replace({node, i}, cast({copy, i}, DType::kFloat32));
    }
  }

  SymbolValue in_dtype(const SymbolValue& old, DType dtype) {
    if (const auto held = held_.find(old); held != held_.end() && dtype == mode_.dtype()) {
      return held->second;
    }
    const SymbolValue value = rewriter_.value(old);
    return dtypes_.at(old) == dtype ? value : cast(value, dtype);
  }

  SymbolValue cast(const SymbolValue& value, DType dtype) {
    SymbolValue& result = casts_[dtype][value];
    if (!result.node) {
      result = add_node("amp_cast", text("{}_{}_amp_cast", value.node->name, value.index), {value},
                        {{"dtype", to_string(Argument(dtype))}});
    }
    return result;
  }

  SymbolRewriter rewriter_;
  const MixedPrecision& mode_;
  const Names& excluded_;
  SymbolValueMap<DType> dtypes_;      // of what replaces each old value
  SymbolValueMap<SymbolValue> held_;  // the 16-bit forms of old values
  std::map<DType, SymbolValueMap<SymbolValue>> casts_;
};

}  // namespace

Symbol with_casts(const Symbol& symbol, const MixedPrecision& mode, const Names& excluded) {
  return Caster(symbol, mode, excluded).run();
}

Symbol with_narrow_variables(const Symbol& symbol, DType dtype, const Names& kept) {
  SymbolRewriter rewriter(symbol);
  const auto is_cast = [&](const NodePointer& node) {
    return is_call_of(*node, "amp_cast") &&
           node->operation->attributes().get<DType>("dtype") == dtype;
  };
  std::set<const SymbolNode*> narrowed;
  return rewriter.rewrite([&](const NodePointer& node) {
    if (is_cast(node) && narrowed.contains(node->inputs[0].node.get())) {
      rewriter.replace({node}, rewriter.value(node->inputs[0]));
      return true;
    }
    if (!node->is_variable() || kept.contains(node->name) || rewriter.is_output({node}) ||
        !std::ranges::all_of(rewriter.readers({node}), is_cast)) {
      return false;
    }
    narrowed.insert(node.get());
    TextAttributes& annotations = rewriter.copy(node, {})->attributes;
    annotations["__dtype__"] = std::to_string(static_cast<int>(dtype));
    annotations.insert_or_assign(kNarrowed, std::string("1"));
    return true;
  });
}

Symbol Symbol::without_amp_casts() const {
  SymbolRewriter rewriter(*this);
  const bool needs_casts = std::ranges::any_of(rewriter.nodes(), [](const NodePointer& node) {
    return node->attributes.contains(kNarrowed);
  });
  return rewriter.rewrite([&](const NodePointer& node) {
    const bool is_removed = !needs_casts && node->has(Trait::kPrecisionCast);
    if (!is_removed || std::ssize(node->inputs) != node->output_count()) return false;
    for (int i = 0; i < node->output_count(); ++i) {
      rewriter.replace({node, i}, rewriter.value(node->inputs[i]));
    }
    return true;
  });
}

}  // namespace glueball

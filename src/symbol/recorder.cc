#include "symbol/recorder.h"

#include <algorithm>
#include <map>

#include "autograd/tape.h"
#include "core/check.h"

namespace glueball {
namespace {

// Of all recorders, so that none takes another's result for its own.
std::atomic<uint32_t> last_number{0};

bool is_default(const Parameter& parameter, const Argument& argument) {
  return parameter.default_value && to_string(*parameter.default_value) == to_string(argument);
}

bool are_aliases(const Array& a, const Array& b) { return !a.is_abstract() && a.is_alias_of(b); }

Symbol variable_like(const Array& array) {
  TextAttributes declared;
  if (array.dtype() != DType::kFloat32) {
    declared["__dtype__"] = text("{}", static_cast<int>(array.dtype()));
  }
  if (const StorageKind kind = array.annotations().storage_kind; kind != StorageKind::kDense) {
    declared["__storage_type__"] = text("{}", static_cast<int>(kind));
  }
  return Symbol::variable("", declared);
}

}  // namespace

// ---- Arrays and their values

size_t CallRecorder::new_storage() {
  writes_.push_back(0);
  return writes_.size() - 1;
}

CallRecorder::Variable& CallRecorder::variable_for(const Array& array) {
  const auto [found, is_new] = variables_.try_emplace(&array.annotations());
  if (is_new) {
    const Entry entry{{variable_like(array).outputs()[0]}, new_storage()};
    found->second = {array, snapshot(array), entry, is_tracked(array)};
  }
  return found->second;
}

bool CallRecorder::has_made(const Array& array) const {
  return results_.contains(array.annotations().call_result);
}

const CallRecorder::Entry& CallRecorder::entry_for(const Array& array) {
  const auto found = results_.find(array.annotations().call_result);
  return found != results_.end() ? found->second : variable_for(array).entry;
}

CallRecorder::Value CallRecorder::value_of(const Array& array) {
  const Entry& entry = entry_for(array);
  if (entry.writes == writes_[entry.storage]) return entry.value;
  return {.obstacle = "an array that was changed through a view of it, or the reverse"};
}

CallRecorder::Value CallRecorder::read(const Array& array) {
  has_seen_tape_ |= modes().recording;
  const bool is_paused = has_seen_tape_ && !modes().recording && is_tracked(array);
  return is_paused ? apply_one("BlockGrad", value_of(array), {}) : value_of(array);
}

void CallRecorder::bind(const Array& array, Value value, size_t storage) {
  uint32_t number = 0;
  while (number == 0) number = ++last_number;
  array.annotations().call_result = number;
  results_[number] = {std::move(value), storage, writes_[storage]};
}

void CallRecorder::bind_results(Arrays results, const Values& values, Arrays inputs) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Array& result = results[i];
    const bool is_view = !inputs.empty() && are_aliases(result, inputs[0]);
    bind(result, i < values.size() ? values[i] : Value{.obstacle = values[0].obstacle},
         is_view ? entry_for(inputs[0]).storage : new_storage());
  }
}

// ---- Nodes

std::string CallRecorder::unused_name(const std::string& stem) {
  std::string name = stem;
  while (name_uses_[name] > 0) name = text("{}_{}", stem, name_uses_[stem]++);
  ++name_uses_[name];
  return name;
}

CallRecorder::Values CallRecorder::apply(std::string_view op, const std::vector<Operand>& operands,
                                         const TextAttributes& settings) {
  std::vector<Symbol::Input> inputs;
  for (const auto& [name, value] : operands) {
    if (!value.output.node) return {value};
    inputs.emplace_back(name, Symbol({value.output}));
  }
  const Value refused = {.obstacle = "a call whose arguments no graph's node can take"};
  try {
    const Symbol symbol =
        Symbol::apply(op, unused_name(text("node_{}", call_count_++)), inputs, settings);
    if (symbol.outputs()[0].node->inputs.size() != inputs.size()) return {refused};
    Values values;
    for (const Symbol::Output& output : symbol.outputs()) values.push_back({output});
    return values;
  } catch (const Error&) {
    return {refused};
  }
}

CallRecorder::Value CallRecorder::apply_one(std::string_view op, const Value& input,
                                            const TextAttributes& settings) {
  return apply(op, {{"", input}}, settings)[0];
}

void CallRecorder::note_call(const Operator& op, Arguments arguments, Arrays results) {
  std::vector<Operand> operands;
  TextAttributes settings;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = op.parameters[i];
    if (const auto* array = std::get_if<Array>(arguments[i])) {
      const bool is_used = !parameter.is_present || parameter.is_present({op, arguments});
      if (*array && is_used) operands.push_back({parameter.name, read(*array)});
    } else if (const auto* list = std::get_if<ArrayList>(arguments[i])) {
      for (const Array& element : *list) operands.push_back({"", read(element)});
    } else if (!parameter.is_input() && parameter.type != ArgumentType::kDevice &&
               !is_default(parameter, *arguments[i])) {
      settings[parameter.name] = to_string(*arguments[i]);
    }
  }
  bind_results(results, apply(op.name, operands, settings), {});
}

void CallRecorder::note(std::string_view op, Arrays inputs, const TextAttributes& settings,
                        Arrays results) {
  bind_results(results, apply(op, with_positions(inputs, {}), settings), inputs);
}

void CallRecorder::note_obstacle(Arrays results, const char* obstacle) {
  bind_results(results, {{.obstacle = obstacle}}, {});
}

void CallRecorder::note_graph(const FlatGraph& graph, Arrays variables, Arrays results) {
  std::vector<Symbol::Output> outputs(graph.value_count);
  for (size_t i = 0; i < variables.size(); ++i) {
    const Value value = read(variables[i]);
    if (!value.output.node) return note_obstacle(results, value.obstacle);
    outputs[graph.variables[i].value] = value.output;
  }
  for (const FlatGraph::Step& step : graph.steps) {
    const auto node = std::make_shared<SymbolNode>(*step.node);
    node->name = unused_name(node->name);
    for (size_t i = 0; i < step.inputs.size(); ++i) node->inputs[i] = outputs[step.inputs[i]];
    for (int i = 0; i < node->output_count(); ++i) outputs[step.first_output + i] = {node, i};
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const auto is_result = [&](const Array& variable) { return variable.is(results[i]); };
    if (std::ranges::any_of(variables, is_result)) continue;
    bind(results[i], {outputs[graph.outputs[i]]}, new_storage());
  }
}

// ---- Indexing

std::vector<CallRecorder::Operand> CallRecorder::with_positions(Arrays inputs, Key key) {
  std::vector<Operand> operands;
  for (const Array& input : inputs) operands.push_back({"", read(input)});
  for (const Subscript& part : key) {
    if (part.array) operands.push_back({"", read(part.array)});
  }
  return operands;
}

// In operators that MXNet has too.
CallRecorder::Value CallRecorder::basic_subscript(Value x, int rank, Key key, bool allows_scalar) {
  using Kind = Subscript::Kind;
  const auto takes_axis = [](const Subscript& part) {
    return part.kind == Kind::kInteger || part.kind == Kind::kSlice;
  };
  const size_t untaken = rank - std::ranges::count_if(key, takes_axis);
  OptionalInts begin;
  OptionalInts end;
  OptionalInts step;
  Ints dropped;
  Ints added;
  for (const Subscript& part : key) {
    if (part.kind == Kind::kNewAxis) {
      added.push_back(std::ssize(begin) - std::ssize(dropped) + std::ssize(added));
    } else if (part.kind == Kind::kEllipsis) {
      for (OptionalInts* list : {&begin, &end, &step}) list->resize(list->size() + untaken);
    } else {
      const bool is_integer = part.kind == Kind::kInteger;
      if (is_integer) dropped.push_back(std::ssize(begin));
      begin.push_back(part.begin);
      end.push_back(is_integer && *part.begin != -1 ? *part.begin + 1 : part.end);
      step.push_back(part.step);
    }
  }
  if (!begin.empty()) {
    x = apply_one("slice", x,
                  {{"begin", to_string(Argument(begin))},
                   {"end", to_string(Argument(end))},
                   {"step", to_string(Argument(step))}});
  }
  const bool is_numpy = allows_scalar || (!added.empty() && std::ssize(dropped) == rank);
  if (!dropped.empty()) {
    x = apply_one(is_numpy ? "_np_squeeze" : "squeeze", x,
                  {{"axis", to_string(Argument(dropped))}});
  }
  for (const int64_t axis : added) {
    x = apply_one(is_numpy ? "_npi_expand_dims" : "expand_dims", x, {{"axis", text("{}", axis)}});
  }
  return x;
}

void CallRecorder::note_subscript(const Array& x, Key key, bool allows_scalar,
                                  const Array& result) {
  const std::vector<Operand> operands = with_positions({x}, key);
  if (operands.size() == 1) {
    return bind_results({result},
                        {basic_subscript(operands[0].value, x.rank(), key, allows_scalar)}, {x});
  }
  const TextAttributes settings = {{"key", spelling_of(key)},
                                   {"allows_scalar", to_string(Argument(allows_scalar))}};
  bind_results({result}, apply("_subscript", operands, settings), {});
}

CallRecorder::Value CallRecorder::after_write(const Array& target, Key key, const Array& value) {
  const auto takes_all = [](const Subscript& part) {
    return part.kind == Subscript::Kind::kEllipsis ||
           (part.kind == Subscript::Kind::kSlice && !part.begin && !part.end && !part.step);
  };
  if (value.shape() != target.shape() || !std::ranges::all_of(key, takes_all)) {
    return apply("_subscript_assign", with_positions({target, value}, key),
                 {{"key", spelling_of(key)}})[0];
  }
  if (value.dtype() == target.dtype()) return read(value);
  return apply_one("Cast", read(value), {{"dtype", to_string(target.dtype())}});
}

void CallRecorder::note_write(const Array& target, Key key, const Array& value) {
  Value written = after_write(target, key, value);
  const size_t storage = entry_for(target).storage;
  ++writes_[storage];
  bind(target, std::move(written), storage);
}

// ---- The symbol

void CallRecorder::name(const Array& array, std::string name) {
  Variable& variable = variable_for(array);
  variable.entry.value.output.node->name = std::move(name);
  variable.is_named = true;
}

CallRecorder::Recording CallRecorder::recording_of(Arrays results) {
  std::vector<Symbol::Output> outputs;
  for (const Array& result : results) {
    const Value value = value_of(result);
    if (!value.output.node) {
      fail(ErrorKind::kNotImplemented, "no symbol can give this array, since it follows from {}",
           value.obstacle != nullptr ? value.obstacle : "an output that graphs do not show");
    }
    outputs.push_back(value.output);
  }
  const Symbol symbol(std::move(outputs));

  std::unordered_map<const SymbolNode*, const Variable*> by_node;
  std::map<std::string_view, const Variable*> by_name;
  for (const auto& [address, variable] : variables_) {
    by_node[variable.entry.value.output.node.get()] = &variable;
  }
  Recording recording;
  int counts[2] = {};
  for (const NodePointer& node : sorted_nodes(symbol)) {
    if (!node->is_variable()) continue;
    const Variable& variable = *by_node.at(node.get());
    if (!variable.is_named) {
      node->name =
          text("{}{}", variable.is_tracked ? "var" : "null", counts[variable.is_tracked]++);
    }
    require(by_name.emplace(node->name, &variable).second, "two arrays are named '{}'", node->name);
    recording.variables.emplace_back(node->name, snapshot(variable.values));
  }
  recording.symbol = symbol.copy();  // the next recording may name the variables otherwise
  return recording;
}

}  // namespace glueball

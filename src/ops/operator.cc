#include "glueball/operator.h"

#include "autograd/tape.h"
#include "core/check.h"
#include "core/profiler.h"
#include "glueball/autograd.h"
#include "ops/listener.h"
#include "ops/mixed_precision.h"
#include "ops/sparse/sparse.h"
#include "ops/spelled_call.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"

namespace glueball {
namespace {

// Calls `visit` on each array among the arguments.
template <class Visit>
void for_each_input(Arguments arguments, Visit visit) {
  for (const Argument* argument : arguments) {
    if (const auto* array = std::get_if<Array>(argument)) {
      visit(*array);
    } else if (const auto* list = std::get_if<ArrayList>(argument)) {
      for (const Array& element : *list) visit(element);
    }
  }
}

[[gnu::noinline]] void check_unusual(const Parameter& parameter, const Argument& argument) {
  const auto* array = std::get_if<Array>(&argument);
  if (argument.index() == 0 || (array != nullptr && !*array)) {
    require(parameter.accepts_none, "the argument {} is required", parameter.name);
  } else if (static_cast<ArgumentType>(argument.index()) != parameter.type) {
    fail(ErrorKind::kType, "the argument {} cannot be {}", parameter.name, argument);
  } else if (const auto* word = std::get_if<std::string>(&argument)) {
    parameter.check_choice(*word);
  }
}

// Returns whether the argument holds a sparse array.
bool check_argument(const Parameter& parameter, const Argument& argument) {
  const auto type = static_cast<ArgumentType>(argument.index());
  if (type != parameter.type || type == ArgumentType::kString) {
    if (type != ArgumentType::kNone || !parameter.accepts_none) check_unusual(parameter, argument);
  } else if (const auto* array = std::get_if<Array>(&argument)) {
    if (!*array) check_unusual(parameter, argument);
    return is_sparse(*array);
  } else if (const auto* list = std::get_if<ArrayList>(&argument)) {
    return std::any_of(list->begin(), list->end(), is_sparse);
  }
  return false;
}

// Makes what a body returns into what MXNet's callers expect.
[[gnu::noinline]] void finish_results(const Operator& op, Arguments arguments, ArrayList& results) {
  const Modes mode = modes();
  for (size_t i = 0; i < results.size(); ++i) {
    Array& result = results[i];
    bool is_taken = i > 0 && (result.is(results[0]) || result.is(results[i - 1]));
    for_each_input(arguments, [&](const Array& input) { is_taken |= input.is(result); });
    if (result.rank() == 0 && !op.numpy_semantics && !mode.numpy_shapes) {
      result = reshape(result, {1});
    } else if (is_taken) {
      result = reshape(result, result.shape());  // a copy, as writes to it must not reach the input
    }

    if (!mode.recording) continue;
    // MXNet records every operator, and goes on with zeros to the inputs that get no gradient.
    const bool is_cut_off = !is_tracked(result);
    for_each_input(arguments, [&](const Array& input) {
      if (is_cut_off ? is_tracked(input) : effect_behind(input) != Effect::kNone)
        tie(result, input);
    });
    // A layer's statistics lead to its update, as its output does.
    if (is_cut_off && effect_behind(results[0]) != Effect::kNone) tie(result, results[0]);
  }
}

// Whether `finish_results` has nothing to do, as after most calls.
bool is_finished(const Operator& op, Arguments arguments, const ArrayList& results) {
  if (results.size() != 1 || modes().recording) return false;
  const Array& result = results[0];
  bool is_taken = false;
  for_each_input(arguments, [&](const Array& input) { is_taken |= input.is(result); });
  return !is_taken && (op.numpy_semantics || result.rank() > 0);
}

[[gnu::noinline]] ArrayList call_and_tell(CallListener& listener, const Operator& op,
                                          Arguments arguments) {
  const ModeScope unheard(&Modes::tracing_calls, false);
  ArrayList results = op.call(arguments);
  listener.note_call(op, arguments, results);
  return results;
}

std::string describe_arguments(const Operator& op, Arguments arguments) {
  std::string described;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = op.parameters[i];
    const std::string value = to_string(*arguments[i]);
    if (parameter.default_value && to_string(*parameter.default_value) == value) continue;
    described += text("{}{}={}", described.empty() ? "" : ", ", parameter.name, value);
  }
  return described;
}

// A function of its own, since a result that is named inside a `try` is moved when it is returned.
ArrayList run_body(const Operator& op, Arguments arguments, const Array& out) {
  const Parameter* parameter = op.parameters.data();
  bool has_sparse_input = false;
  for (const Argument* argument : arguments) {
    has_sparse_input |= check_argument(*parameter++, *argument);
  }
  const MixedPrecision* mode = mixed_precision();
  ArrayList results = has_sparse_input  ? call_on_sparse(op, arguments, out)
                      : mode != nullptr ? mode->call(op, arguments)
                                        : op.body(arguments);
  if (!is_finished(op, arguments, results)) finish_results(op, arguments, results);
  return results;
}

}  // namespace

ArrayList Operator::call(Arguments arguments, const Array& out) const {
  require(arguments.size() == parameters.size(), "{}: expected {} arguments, got {}", name,
          parameters.size(), arguments.size());
  if (CallListener* listener = CallListener::current()) [[unlikely]] {
    return call_and_tell(*listener, *this, arguments);
  }
  const profiler::Scope timed(profiler::kOperator, [this] { return name; });
  try {
    return run_body(*this, arguments, out);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {} [called with {}]", name, error.what(),
         describe_arguments(*this, arguments));
  }
}

int Operator::find_parameter(std::string_view parameter_name) const {
  for (int i = 0; i < std::ssize(parameters); ++i) {
    if (parameters[i].name == parameter_name) return i;
  }
  return -1;
}

const Argument& Attributes::operator[](std::string_view name) const {
  const int index = op_.find_parameter(name);
  require(index >= 0, "{} has no attribute {}", op_.name, name);
  return *arguments_[index];
}

bool PartialArray::has_full_shape() const {
  return shape && std::find(shape->begin(), shape->end(), kUnknown) == shape->end();
}

void PartialArray::refine(const Shape& known) {
  Shape merged = shape.value_or(known);
  bool agrees = merged.size() == known.size();
  for (size_t axis = 0; agrees && axis < known.size(); ++axis) {
    if (merged[axis] == kUnknown) merged[axis] = known[axis];
    agrees = known[axis] == kUnknown || known[axis] == merged[axis];
  }
  if (!agrees) fail("expected the shape {}, got {}", known, *shape);
  shape = std::move(merged);
}

void PartialArray::refine(DType known) {
  if (dtype && dtype != known) fail("expected the dtype {}, got {}", known, *dtype);
  dtype = known;
}

ArrayList call_spelled(const Operator& op, Arrays inputs, std::span<const SpelledSetting> settings,
                       const Array& out) {
  SmallVector<Argument, 16> values;
  for (const Parameter& parameter : op.parameters) {
    values.push_back(parameter.default_value.value_or(Argument()));
  }
  SmallVector<const Argument*, 16> pointers;
  for (const Argument& value : values) pointers.push_back(&value);
  const Arguments arguments(pointers.data(), pointers.size());
  const bool follows_out = out && inputs.empty();
  if (follows_out) {
    const std::pair<std::string_view, Argument> offers[] = {
        {"shape", out.shape()}, {"dtype", out.dtype()}, {"ctx", out.device()}};
    for (const auto& [key, value] : offers) {
      if (const int index = op.find_parameter(key); index >= 0) values[index] = value;
    }
  }
  for (const auto& [key, spelling] : settings) {
    if (std::find(op.hints.begin(), op.hints.end(), key) != op.hints.end()) continue;
    const int index = op.find_parameter(key);
    require(index >= 0, "{} has no attribute {}", op.name, key);
    if (follows_out && spelling == "None" && (key == "shape" || key == "dtype" || key == "ctx")) {
      continue;
    }
    try {
      values[index] = op.parameters[index].parse(spelling);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", op.name, error.what());
    }
  }

  size_t used = 0;
  for (size_t i = 0; i < values.size() && used < inputs.size(); ++i) {
    const Parameter& parameter = op.parameters[i];
    if (parameter.type == ArgumentType::kArrayList) {
      values[i] = ArrayList(inputs.begin() + used, inputs.end());
      for (; used < inputs.size(); ++used) {
        require(static_cast<bool>(inputs[used]), "{}: input {} is missing", op.name, used);
      }
    } else if (parameter.is_input() &&
               (!parameter.is_present || parameter.is_present({op, arguments}))) {
      values[i] = inputs[used++];
    }
  }
  require(used == inputs.size(), "{}: expected at most {} inputs, got {}", op.name, used,
          inputs.size());
  return op.call(arguments, out);
}

ArrayList call(std::string_view name, Arrays inputs, const NamedAttributes& attributes) {
  const Operator* op = find_operator(name);
  require(op != nullptr, "there is no operator named {}", name);
  SmallVector<SpelledSetting, 8> settings;
  for (const auto& [key, spelling] : attributes) settings.emplace_back(key, spelling);
  return call_spelled(*op, inputs, {settings.data(), settings.size()});
}

}  // namespace glueball

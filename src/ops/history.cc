#include "ops/history.h"

#include "autograd/tape.h"

namespace glueball {
namespace {

bool is_default(const Parameter& parameter, const Argument& argument) {
  if (!parameter.default_value || parameter.default_value->index() != argument.index())
    return false;
  const auto equals_default = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Array> || std::is_same_v<T, ArrayList>) {
      return false;
    } else {
      return value == std::get<T>(*parameter.default_value);
    }
  };
  return std::visit(equals_default, argument);
}

void attach(const Ref<RecordedCall>& call, Arrays results) {
  for (const Array& result : results) {
    call->results.push_back(TapePlace::of(result));
    if (is_tracked(result)) node_of(result)->call = call;
  }
}

}  // namespace

TapePlace TapePlace::of(const Array& array) {
  if (!is_tracked(array)) return {};
  return {node_of(array)->sequence, array.annotations().tape_output};
}

void remember_call(const Operator& op, Arguments arguments, Arrays results) {
  if (!any_tracked(results)) return;
  const auto call = make_ref<RecordedCall>();
  call->op = &op;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* array = std::get_if<Array>(arguments[i])) {
      if (*array) call->inputs.push_back({i, TapePlace::of(*array)});
    } else if (const auto* list = std::get_if<ArrayList>(arguments[i])) {
      for (const Array& element : *list) call->inputs.push_back({i, TapePlace::of(element)});
    } else if (!op.parameters[i].is_input() && !is_default(op.parameters[i], *arguments[i])) {
      call->settings.push_back({i, *arguments[i]});
    }
  }
  attach(call, results);
}

void remember_call(std::string_view op, const Array& input, const Ints& setting,
                   const Array& result) {
  const auto call = make_ref<RecordedCall>();
  call->op = find_operator(op);
  call->inputs.push_back({0, TapePlace::of(input)});
  if (call->op->parameters.size() > 1) call->settings.push_back({1, setting});
  attach(call, {result});
}

}  // namespace glueball

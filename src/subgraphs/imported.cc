// What graphs from other frameworks need, and MXNet's operators cannot say.
//
// Such graphs compute shapes as data. Here that arithmetic is a formula in a node's settings,
// worked out when the node is lowered. So it leaves nothing in a plan, and passes see only the
// layers.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/spelling.h"
#include "ops/table.h"
#include "primitives/views.h"
#include "symbol/node.h"

namespace glueball {
namespace {

int64_t position_in(std::string_view word, int64_t count) {
  int64_t position = -1;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), position);
  require(
      error == std::errc() && end == word.data() + word.size() && position >= 0 && position < count,
      "a formula has '{}' where it needs a position below {}", word, count);
  return position;
}

// `s1.2` is extent 2 of source 1, and `v1.2` is its element 2.
double leaf(std::string_view word, Arrays sources) {
  if (word[0] != 's' && word[0] != 'v') {
    const Parameter number{.name = "formula", .type = ArgumentType::kFloat};
    return std::get<double>(number.parse(word));
  }
  const size_t dot = word.find('.');
  require(dot != std::string_view::npos, "a formula has the unknown word '{}'", word);
  const Array& source = sources[position_in(word.substr(1, dot - 1), std::ssize(sources))];
  const std::string_view place = word.substr(dot + 1);
  if (word[0] == 's') return static_cast<double>(source.extent(position_in(place, source.rank())));
  const int64_t at = position_in(place, source.size());
  return slice_axis(reshape(stop_gradient(source), {-1}), 0, at, at + 1).item().real();
}

struct Function {
  std::string_view name;
  size_t arity;
  double (*apply)(const double* x);
};

constexpr Function kFunctions[] = {
    {"+", 2, [](const double* x) { return x[0] + x[1]; }},
    {"-", 2, [](const double* x) { return x[0] - x[1]; }},
    {"*", 2, [](const double* x) { return x[0] * x[1]; }},
    {"/", 2, [](const double* x) { return x[0] / x[1]; }},
    {"pow", 2, [](const double* x) { return std::pow(x[0], x[1]); }},
    {"min", 2, [](const double* x) { return std::min(x[0], x[1]); }},
    {"max", 2, [](const double* x) { return std::max(x[0], x[1]); }},
    {"equal", 2, [](const double* x) { return x[0] == x[1] ? 1.0 : 0.0; }},
    {"less", 2, [](const double* x) { return x[0] < x[1] ? 1.0 : 0.0; }},
    {"floor", 1, [](const double* x) { return std::floor(x[0]); }},
    {"trunc", 1, [](const double* x) { return std::trunc(x[0]); }},
    {"float32", 1, [](const double* x) { return double{static_cast<float>(x[0])}; }},
    {"choose", 3, [](const double* x) { return x[0] != 0 ? x[1] : x[2]; }},
};

double evaluate(std::string_view formula, Arrays sources) {
  std::vector<double> stack;
  for (const std::string_view word : split_list(formula, ' ')) {
    const auto* function = std::ranges::find(kFunctions, word, &Function::name);
    if (function == std::end(kFunctions)) {
      stack.push_back(leaf(word, sources));
      continue;
    }
    require(stack.size() >= function->arity, "'{}' lacks operands in '{}'", word, formula);
    const size_t first = stack.size() - function->arity;
    stack[first] = function->apply(&stack[first]);
    stack.resize(first + 1);
  }
  require(stack.size() == 1, "the formula '{}' gives {} numbers, not one", formula, stack.size());
  return stack[0];
}

std::string spelled(double number) {
  // Graphs say "to the end" with the largest integer, which a double rounds up.
  constexpr double kBeyondAnyExtent = 0x1p62;
  if (number == std::floor(number) && std::abs(number) <= 2 * kBeyondAnyExtent) {
    return std::to_string(
        static_cast<int64_t>(std::clamp(number, -kBeyondAnyExtent, kBeyondAnyExtent)));
  }
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string with_numbers(std::string_view setting, Arrays sources) {
  std::string result;
  for (size_t open = 0; (open = setting.find('{')) != std::string_view::npos;) {
    const size_t close = setting.find('}', open);
    require(close != std::string_view::npos, "a formula in '{}' has no end", setting);
    result += setting.substr(0, open);
    result += spelled(evaluate(setting.substr(open + 1, close - open - 1), sources));
    setting.remove_prefix(close + 1);
  }
  return result += setting;
}

Array call_sized(Arrays inputs, const std::string& name, const std::string& settings,
                 int64_t operands, std::optional<DType> /*for inference*/) {
  require(operands >= 0 && operands <= std::ssize(inputs), "expected {} operands, got {} inputs",
          operands, inputs.size());
  require(name != "_sized", "it cannot call itself");
  TextAttributes attributes;
  for (const std::string_view setting : split_list(settings, ';')) {
    const size_t sign = setting.find('=');
    require(sign != std::string_view::npos, "expected name=value, got '{}'", setting);
    attributes.emplace(setting.substr(0, sign), with_numbers(setting.substr(sign + 1), inputs));
  }
  Operation operation(name, attributes, {});
  operation.choose_inputs(operands);
  require(std::ssize(operation.inputs()) == operands, "{} takes {} inputs, not {}", name,
          operation.inputs().size(), operands);
  return operation.call(inputs.first(operands))[0];
}

void infer_sized_dtype(Inference& inference) {
  const auto* declared = std::get_if<DType>(&inference.attributes["dtype"]);
  if (inference.outputs[0].dtype || inference.inputs.empty()) return;
  inference.outputs[0].dtype = declared != nullptr ? *declared : inference.inputs[0].dtype;
}

Array expect_shape(const Array& data, const Ints& shape) {
  if (shape.empty() && data.size() == 1) return reshape(data, {});
  const auto fits = [](int64_t expected, int64_t extent) {
    return expected < 0 || expected == extent;
  };
  require(std::ranges::equal(shape, data.shape(), fits),
          "the model was made for the shape {}, where -1 is any extent, but got {}", shape,
          data.shape());
  return reshape(data, data.shape());
}

void define_imported(Table& table) {
  table.casts(CastRule::kAsGiven);
  table
      .define("_sized", "*inputs, call, settings, operands, dtype=None",
              "The operator `call` of the first inputs. Its settings are `name=value; ...`, where "
              "braces hold a postfix formula: `{s1.0 2 *}` is twice extent 0 of input 1, and "
              "`v1.0` is its element 0. `dtype` is the result's, unless that is the first input's.",
              call_sized)
      .infer_dtypes(infer_sized_dtype);
  table.define("_expect_shape", "data, shape",
               "The data, which must have this shape, where -1 is any extent. One element can "
               "stand for a scalar.",
               expect_shape);
  table
      .define("_constant", "value, shape", "Numbers that are saved with a model, but not learned.",
              [](const Array& value, const Ints& shape) {
                return reshape(stop_gradient(value), shape);
              })
      .auxiliary("value");
}

const Family kImported(define_imported);

}  // namespace
}  // namespace glueball

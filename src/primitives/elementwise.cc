#include "primitives/elementwise.h"

#include <numbers>

#include "core/axes.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/expression.h"
#include "primitives/primitive.h"

namespace glueball {
namespace {

using enum ElementOp;

bool needs_floats(ElementOp op) {
  return (op >= kReciprocal && op <= kDigamma) || (op >= kHypot && op <= kCopysign) ||
         op == kLeakyRelu || (op >= kSigmoidGradient && op <= kGeluGradient);
}
bool needs_integers(ElementOp op) { return op == kBitwiseNot || (op >= kBitwiseAnd && op <= kLcm); }

int64_t distinct_elements(const Layout& layout) {
  int64_t count = 1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] != 0) count *= layout.shape[axis];
  }
  return count;
}

Array array_of(const Operand& operand, const Array& like) {
  return operand.array() != nullptr ? *operand.array() : scalar_like(operand.number(), like);
}

Array apply_to_two(spec::Map spec, const Operand& a, const Operand& b) {
  const Array* like = a.array() != nullptr ? a.array() : b.array();
  require(like != nullptr, "{} needs at least one array", spec.op);
  return apply_one(spec, {array_of(a, *like), array_of(b, *like)});
}

// In one pass each way, where the two steps' own gradients would take five.
Array cube(const Array& x) {
  Array result;
  {
    const ModeScope paused(&Modes::recording, false);
    result = (square(Expression(x)) * x).array();
  }
  return with_gradient({x}, {result}, Saves::kInputs, [](Backward& backward) {
    backward.set(0, (3 * square(Expression(backward.input(0))) * backward.gradient()).array());
  })[0];
}

// The derivative of digamma: a reflection, a recurrence, and then the asymptotic series.
Expression trigamma(const Expression& x) {
  constexpr double kPi = std::numbers::pi;
  const Expression is_reflected = map(kLess, x, 0.5);
  Expression z = select(is_reflected, 1 - x, x);
  Expression total = 0;
  for (int step = 0; step < 12; ++step, z = z + 1) total = total + 1 / square(z);
  const Expression t = 1 / square(z);
  const Expression series = 1. / 6 - t * (1. / 30 - t * (1. / 42 - t / 30));
  total = total + (1 + t * series) / z + t / 2;
  const Expression sine = map(kSin, select(is_reflected, x, 0.5) * kPi);
  return select(is_reflected, kPi * kPi / square(sine) - total, total);
}

// Null where the gradient is zero. Only what `Rules::saves` names may be read.
Expression unary_gradient(ElementOp op, const Expression& g, const Expression& x,
                          const Expression& y) {
  using std::numbers::inv_sqrtpi;
  switch (op) {
    case kNegative:
      return -g;
    case kAbs:
      return g * map(kSign, x);
    case kSquare:
      return g * (x + x);
    case kRelu:
      return map(kReluGradient, g, y);
    case kReciprocal:
      return -g * square(y);
    case kSqrt:
      return g / (y + y);
    case kRsqrt:
      return g * (-0.5 * y * square(y));
    case kCbrt:
      return g / (3 * square(y));
    case kExp:
      return g * y;
    case kExpm1:
      return g * exp(x);
    case kLog:
      return g / x;
    case kLog2:
      return g / (x * std::numbers::ln2);
    case kLog10:
      return g / (x * std::numbers::ln10);
    case kLog1p:
      return g / (x + 1);
    case kSin:
      return g * map(kCos, x);
    case kCos:
      return -g * map(kSin, x);
    case kTan:
      return g * (1 + square(y));
    case kArcsin:
      return g * rsqrt((1 - x) * (1 + x));
    case kArccos:
      return -g * rsqrt((1 - x) * (1 + x));
    case kArctan:
      return g / (1 + square(x));
    case kSinh:
      return g * map(kCosh, x);
    case kCosh:
      return g * map(kSinh, x);
    case kTanh:
      return map(kTanhGradient, g, y);
    case kArcsinh:
      return g / map(kHypot, x, 1);
    case kArccosh:
      return g * rsqrt((x - 1) * (x + 1));
    case kArctanh:
      return g / ((1 - x) * (1 + x));
    case kSigmoid:
      return map(kSigmoidGradient, g, y);
    case kSoftplus:
      return g * sigmoid(x);
    case kErf:
      return g * (2 * inv_sqrtpi * exp(-square(x)));
    case kErfinv:
      return g * (0.5 / inv_sqrtpi * exp(square(y)));
    case kGelu:
      return map(kGeluGradient, g, x);
    case kGamma:
      return g * y * map(kDigamma, x);
    case kLogGamma:
      return g * map(kDigamma, x);
    case kDigamma:
      return g * trigamma(x);
    default:
      return {};
  }
}

// `g` where the condition is nonzero, or else where it is zero.
Expression routed(const Expression& g, const Expression& condition, bool where_true) {
  return where_true ? select(condition, g, 0) : select(condition, 0, g);
}

// The gradient of `a`, or else of `b`, with the same conventions.
Expression binary_gradient(ElementOp op, DType dtype, bool of_a, const Expression& g,
                           const Expression& a, const Expression& b, const Expression& y) {
  switch (op) {
    case kAdd:
      return g;
    case kSubtract:
      return of_a ? g : -g;
    case kMultiply:
      return g * (of_a ? b : a);
    case kDivide:
      return of_a ? g / b : -(g / b) * (a / b);
    case kMod:
    case kFmod:
      if (!is_floating(dtype)) return {};
      return of_a ? g : -g * map(op == kMod ? kFloor : kTrunc, a / b);
    case kPower:
      // The guards keep the gradients at a base of zero from being 0 * infinity.
      if (of_a) return g * b * map(kPower, a, b - map(kNotEqual, b, 0));
      return is_floating(dtype) ? g * y * log(a + map(kEqual, a, 0)) : Expression();
    case kMaximum:
      return routed(g, map(kGreaterEqual, a, b), of_a);
    case kMinimum:
      return routed(g, map(kLessEqual, a, b), of_a);
    // At the origin these two have no gradient, and give 0.
    case kHypot:
      return g * ((of_a ? a : b) / select(y, y, 1));
    case kArctan2: {
      const Expression distance = map(kHypot, a, b);
      const Expression divisor = select(distance, distance, 1);
      return g * ((of_a ? b : -a) / divisor / divisor);
    }
    case kCopysign:
      return of_a ? g * map(kCopysign, 1, a) * map(kCopysign, 1, b) : Expression();
    case kLeakyRelu:
      return of_a ? select(map(kGreater, a, 0), g, g * b) : g * minimum(a, 0);
    case kReluGradient:
      return of_a ? map(op, g, b) : Expression();
    case kSigmoidGradient:
      return of_a ? map(op, g, b) : g * a * (1 - 2 * b);
    case kTanhGradient:
      return of_a ? map(op, g, b) : g * a * (-2 * b);
    case kGeluGradient: {
      if (of_a) return map(op, g, b);
      constexpr double kPeakDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
      return g * a * (kPeakDensity * exp(-0.5 * square(b))) * (2 - square(b));
    }
    default:
      return {};
  }
}

Expression ternary_gradient(ElementOp op, size_t input, const Expression& g, Arrays operands) {
  const Expression a = operands[0];
  const Expression b = operands[1];
  const Expression c = operands[2];
  switch (op) {
    case kSelect:
      return input == 0 ? Expression() : routed(g, a, input == 1);
    case kMultiplyAdd:
      return input == 2 ? g : g * (input == 0 ? b : a);
    default:
      if (input == 0) return routed(g, map(kEqual, clip(a, b, c), a), true);
      return routed(g, input == 1 ? map(kLess, a, b) : map(kGreater, a, c), true);
  }
}

}  // namespace

Layout result_layout(Arrays operands, DType dtype) {
  const Layout* leader = &operands[0].layout();
  const auto follows = [&](const Array& x) { return x.rank() == 0 || x.shape() == leader->shape; };
  if (leader->is_row_major() && std::all_of(operands.begin() + 1, operands.end(), follows)) {
    return {leader->shape, leader->strides, dtype};
  }

  int64_t most = distinct_elements(*leader);
  bool shapes_agree = true;
  for (const Array& operand : operands.subspan(1)) {
    if (operand.rank() == 0) continue;
    shapes_agree &= operand.shape() == leader->shape;
    if (const int64_t count = distinct_elements(operand.layout()); count > most) {
      most = count;
      leader = &operand.layout();
    }
  }
  if (shapes_agree) {
    return most == 1 ? Layout::row_major(leader->shape, dtype) : Layout::dense_like(*leader, dtype);
  }

  Shape shape = operands[0].shape();
  for (const Array& operand : operands.subspan(1)) shape = broadcast_shapes(shape, operand.shape());
  return Layout::dense_like(shape == leader->shape ? *leader : broadcast_layout(*leader, shape),
                            dtype);
}

template <>
struct Rules<spec::Map> {
  static void infer(const spec::Map& spec, Arrays inputs, Layouts& outputs) {
    require(std::ssize(inputs) == operand_count(spec.op), "{} takes {} operands, but got {}",
            spec.op, operand_count(spec.op), inputs.size());
    const DType dtype = inputs.back().dtype();
    const bool has_bool_condition = spec.op == kSelect && inputs[0].dtype() == DType::kBool;
    for (const Array& input : inputs.subspan(has_bool_condition ? 1 : 0)) {
      require(input.dtype() == dtype, "operands must have one dtype, but got {} and {}",
              input.dtype(), dtype);
    }
    require(is_floating(dtype) ? !needs_integers(spec.op) : !needs_floats(spec.op),
            "{} needs {} operands, but got {}", spec.op,
            is_floating(dtype) ? "integer" : "floating-point", dtype);
    outputs.push_back(result_layout(inputs, spec.gives_bool ? DType::kBool : dtype));
  }

  static Saves saves(const spec::Map& spec) {
    if (is_test(spec.op) || needs_integers(spec.op)) return Saves::kNothing;
    if (spec.op >= kFloor && spec.op <= kRoundHalfEven) return Saves::kNothing;
    switch (spec.op) {
      case kNegative:
      case kSign:
      case kAdd:
      case kSubtract:
        return Saves::kNothing;
      case kRelu:
      case kReciprocal:
      case kSqrt:
      case kRsqrt:
      case kCbrt:
      case kExp:
      case kTan:
      case kTanh:
      case kSigmoid:
      case kErfinv:
        return Saves::kOutputs;
      case kGamma:
      case kPower:
      case kHypot:
        return Saves::kBoth;
      default:
        return Saves::kInputs;
    }
  }

  static void gradient(const spec::Map& spec, Backward& backward) {
    const Array g = backward.gradient();
    const Arrays inputs = backward.inputs();
    const Array& y = backward.output();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!backward.needs(i)) continue;
      if (inputs.size() == 1) {
        backward.set(i, unary_gradient(spec.op, g, inputs[0], y).array());
      } else if (inputs.size() == 2) {
        backward.set(
            i, binary_gradient(spec.op, g.dtype(), i == 0, g, inputs[0], inputs[1], y).array());
      } else {
        backward.set(i, ternary_gradient(spec.op, i, g, inputs).array());
      }
    }
  }

  static std::string describe(const spec::Map& spec) { return to_string(spec.op); }
};

namespace {

// The spec, which back ends see, and the layout that its caller wants.
struct PlacedFusedMap : spec::FusedMap {
  Layout layout;

  static constexpr std::string_view kFieldNames = "instructions, results, layout";
  void visit_fields(const auto& visit) const { visit(instructions, results, layout); }
  bool operator==(const PlacedFusedMap&) const = default;
};

}  // namespace

template <>
struct Rules<PlacedFusedMap> {
  static void infer(const PlacedFusedMap& spec, Arrays inputs, Layouts& outputs) {
    require(is_floating(spec.layout.dtype) && spec.layout.is_dense(),
            "a fused map gives dense floating arrays, but was asked for {}", spec.layout);
    // On a CPU, plans mix these two.
    const auto mixes = [](DType type) {
      return type == DType::kFloat32 || type == DType::kBFloat16;
    };
    for (const Array& input : inputs) {
      require(input.dtype() == spec.layout.dtype ||
                  (input.device().is_host() && mixes(input.dtype()) && mixes(spec.layout.dtype)),
              "a fused map of {} got {}", spec.layout.dtype, input);
      broadcast_layout(input.layout(), spec.layout.shape);
    }
    size_t defined = inputs.size();
    const auto are_defined = [&](const auto& values) {
      return std::all_of(values.begin(), values.end(), [&](size_t v) { return v < defined; });
    };
    for (const spec::FusedMap::Instruction& step : spec.instructions) {
      require(std::ssize(step.operands) == operand_count(step.op) && are_defined(step.operands),
              "a fused map has wrong operands for {}", step.op);
      ++defined;
    }
    require(!spec.results.empty() && are_defined(spec.results),
            "a fused map has results that are not among its {} values", defined);
    outputs.resize(spec.results.size(), spec.layout);
  }

  static ArrayList decompose(const PlacedFusedMap& spec, Arrays inputs) {
    ArrayList values = inputs.to_list();
    for (const spec::FusedMap::Instruction& step : spec.instructions) {
      ArrayList operands;
      for (const int32_t operand : step.operands) operands.push_back(values[operand]);
      values.push_back(map(step.op, operands));
    }
    ArrayList results;
    for (const int32_t result : spec.results) {
      results.push_back(copy_as(values[result], spec.layout));
    }
    return results;
  }

  static std::string describe(const PlacedFusedMap& spec) {
    std::string names;
    for (const spec::FusedMap::Instruction& step : spec.instructions) {
      names += (names.empty() ? "" : ", ") + to_string(step.op);
    }
    return text("{}({})", spec::FusedMap::kName, names);
  }
};

Array map(ElementOp op, Arrays operands) { return apply_one(spec::Map{op}, operands); }
Array test(ElementOp op, Arrays operands) { return apply_one(spec::Map{op, true}, operands); }

ArrayList fused_map(spec::FusedMap program, Arrays inputs, const Layout& output_layout) {
  return apply_all(PlacedFusedMap{std::move(program), output_layout}, inputs);
}

Array map(ElementOp op, const Operand& a, const Operand& b) { return apply_to_two({op}, a, b); }
Array test(ElementOp op, const Operand& a, const Operand& b) {
  return apply_to_two({op, true}, a, b);
}

Array operator+(const Operand& a, const Operand& b) { return map(kAdd, a, b); }
Array operator-(const Operand& a, const Operand& b) { return map(kSubtract, a, b); }
Array operator*(const Operand& a, const Operand& b) { return map(kMultiply, a, b); }
Array operator/(const Operand& a, const Operand& b) { return map(kDivide, a, b); }
Array operator-(const Array& x) { return map(kNegative, {x}); }
Array maximum(const Operand& a, const Operand& b) { return map(kMaximum, a, b); }
Array minimum(const Operand& a, const Operand& b) { return map(kMinimum, a, b); }

Array power(const Operand& base, const Operand& exponent) {
  // A general power costs a logarithm and an exponential.
  if (base.array() != nullptr && exponent.array() == nullptr) {
    const Array& x = *base.array();
    const double n = exponent.number().real();
    if (n == 2) return square(x);
    if (n == 3 && !is_half(x.dtype())) return cube(x);
    if (n == 0.5 && is_floating(x.dtype())) return sqrt(x);
    if (n == -0.5 && is_floating(x.dtype())) return rsqrt(x);
    if (n == -1 && is_floating(x.dtype())) return map(kReciprocal, {x});
  }
  return map(kPower, base, exponent);
}

Array select(const Array& condition, const Operand& if_true, const Operand& if_false) {
  const Array* choice = if_true.array() != nullptr ? if_true.array() : if_false.array();
  const Array& like = choice != nullptr ? *choice : condition;
  const bool fits = condition.dtype() == like.dtype() || condition.dtype() == DType::kBool;
  return map(kSelect, {fits ? condition : test(kNotEqual, condition, 0), array_of(if_true, like),
                       array_of(if_false, like)});
}

Array clip(const Array& x, const Operand& low, const Operand& high) {
  return map(kClip, {x, array_of(low, x), array_of(high, x)});
}

Array multiply_add(const Array& a, const Operand& b, const Operand& c) {
  return map(kMultiplyAdd, {a, array_of(b, a), array_of(c, a)});
}

}  // namespace glueball

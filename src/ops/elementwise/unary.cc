// Operators on each element of one array: functions, tests, casts and identities.
#include <cmath>
#include <limits>
#include <numbers>

#include "autograd/tape.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/activations.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"

namespace glueball {
namespace {

using enum ElementOp;
using Function = Array (*)(const Array&);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <ElementOp kOp>
Array mapped(const Array& x) {
  return map(kOp, {x});
}
// As a graph's `-x` does, which multiplies by -1.
Array negative(const Array& x) { return -(x.dtype() == DType::kBool ? cast(x, DType::kInt64) : x); }
Array degrees(const Array& x) { return x * (180 / std::numbers::pi); }
Array radians(const Array& x) { return x * (std::numbers::pi / 180); }
Array rcbrt(const Array& x) { return map(kReciprocal, {map(kCbrt, {x})}); }
Array softsign(const Array& x) { return x / (1 + abs(x)); }

// Where a function appears, besides `nd`, and how mixed precision treats it.
enum Traits : unsigned {
  kMethod = 1,
  kNp = 2,
  kNpx = 4,
  kCommon = kMethod | kNp,
  kWide = 8,      // `CastRule::kFloat32`
  kFollows = 16,  // `CastRule::kFollowsData`
};

struct Unary {
  const char* name;
  Function function;
  const char* doc;
  unsigned traits;
  const char* other_paths = "";  // in NumPy mode
};

// These are defined for integers too.
constexpr Unary kExactFunctions[] = {
    {"negative", negative, "Reverses the sign.", kNp},
    {"sign", mapped<kSign>, "Gives -1, 0 or 1, as the sign is, and 0 for NaN.", kCommon},
    {"square", mapped<kSquare>, "The square.", kCommon | kWide},
    {"relu", mapped<kRelu>, "Replaces negative elements by zero.", kMethod | kNpx | kFollows},
    {"floor", mapped<kFloor>, "Rounds down.", kCommon},
    {"ceil", mapped<kCeil>, "Rounds up.", kCommon},
    {"trunc", mapped<kTrunc>, "Rounds toward zero.", kCommon},
    {"fix", mapped<kTrunc>, "Rounds toward zero.", kCommon},
    {"round", mapped<kRoundHalfAway>, "Rounds to the nearest integer, halves away from zero.",
     kMethod},
    {"rint", mapped<kRoundHalfDown>, "Rounds to the nearest integer, halves down.", kCommon},
};

constexpr Unary kRealFunctions[] = {
    {"reciprocal", mapped<kReciprocal>, "One over the element.", kMethod | kWide},
    {"sqrt", mapped<kSqrt>, "The square root.", kCommon},
    {"rsqrt", mapped<kRsqrt>, "One over the square root.", kMethod | kWide},
    {"cbrt", mapped<kCbrt>, "The cube root.", kCommon},
    {"rcbrt", rcbrt, "One over the cube root.", kMethod | kWide},
    {"exp", mapped<kExp>, "The exponential.", kCommon | kWide},
    {"expm1", mapped<kExpm1>, "exp(x) - 1, accurate near zero.", kCommon | kWide},
    {"log", mapped<kLog>, "The natural logarithm.", kCommon | kWide},
    {"log2", mapped<kLog2>, "The logarithm to base 2.", kCommon | kWide},
    {"log10", mapped<kLog10>, "The logarithm to base 10.", kCommon | kWide},
    {"log1p", mapped<kLog1p>, "log(1 + x), accurate near zero.", kCommon | kWide},
    {"sin", mapped<kSin>, "The sine of an angle in radians.", kCommon},
    {"cos", mapped<kCos>, "The cosine of an angle in radians.", kCommon},
    {"tan", mapped<kTan>, "The tangent of an angle in radians.", kCommon | kWide},
    {"arcsin", mapped<kArcsin>, "The inverse sine, in radians.", kCommon | kWide},
    {"arccos", mapped<kArccos>, "The inverse cosine, in radians.", kCommon | kWide},
    {"arctan", mapped<kArctan>, "The inverse tangent, in radians.", kCommon},
    {"sinh", mapped<kSinh>, "The hyperbolic sine.", kCommon | kWide},
    {"cosh", mapped<kCosh>, "The hyperbolic cosine.", kCommon | kWide},
    {"tanh", mapped<kTanh>, "The hyperbolic tangent.", kCommon | kFollows},
    {"arcsinh", mapped<kArcsinh>, "The inverse hyperbolic sine.", kCommon},
    {"arccosh", mapped<kArccosh>, "The inverse hyperbolic cosine.", kCommon},
    {"arctanh", mapped<kArctanh>, "The inverse hyperbolic tangent.", kCommon | kWide},
    {"degrees", degrees, "Converts radians to degrees.", kCommon, "np.rad2deg"},
    {"radians", radians, "Converts degrees to radians.", kCommon, "np.deg2rad"},
    {"sigmoid", mapped<kSigmoid>, "The logistic function, 1 / (1 + exp(-x)).",
     kMethod | kNpx | kFollows},
    {"softsign", softsign, "x / (1 + |x|).", kNpx},
    {"erf", mapped<kErf>, "The error function.", kNpx},
    {"erfinv", mapped<kErfinv>, "The inverse of the error function.", kNpx | kWide},
    {"gamma", mapped<kGamma>, "The gamma function.", kNpx | kWide},
    {"gammaln", mapped<kLogGamma>, "The logarithm of the gamma function's magnitude.",
     kNpx | kWide},
    {"digamma", mapped<kDigamma>, "The derivative of `gammaln`.", kNpx | kWide},
    {"log_sigmoid", log_sigmoid, "log(sigmoid(x)), accurate far below zero.", kMethod | kWide},
    {"mish", mish, "x tanh(log(1 + exp(x))).", kMethod | kWide},
};

// A real function of integers is rounded toward zero, since classic operators keep the dtype.
Array in_own_dtype(Function function, const Array& x) {
  if (is_floating(x.dtype())) return function(x);
  return cast(function(cast(x, DType::kFloat64)), x.dtype());
}

DType floating_result(DType dtype, const Attributes& /*attributes*/) { return as_floating(dtype); }

Definition define_classic(Table& table, std::string_view name, std::string_view doc,
                          Function function, bool is_real = false) {
  const auto body = [=](const Array& data) {
    return is_real ? in_own_dtype(function, data) : function(data);
  };
  return table.define(name, "data", doc, body).infer_shapes(same_shapes);
}

// `_npi_<name>`, which is `np.<name>`.
Definition define_numpy(Table& table, std::string_view name, std::string_view doc,
                        Function function, bool is_real = false) {
  const auto body = [=](const Array& x) {
    return is_real && !is_floating(x.dtype()) ? function(cast(x, DType::kFloat32)) : function(x);
  };
  Definition definition = table.define(text("_npi_{}", name), "x", doc, body);
  if (is_real) definition.infer_dtypes(promoting(floating_result));
  return definition.infer_shapes(same_shapes).expose(text("np.{}", name));
}

void define_function(Table& table, const Unary& row, bool is_real) {
  const CastRule rule = (row.traits & kWide) != 0      ? CastRule::kFloat32
                        : (row.traits & kFollows) != 0 ? CastRule::kFollowsData
                                                       : CastRule::kWidest;
  Definition classic = define_classic(table, row.name, row.doc, row.function, is_real).casts(rule);
  if ((row.traits & kMethod) != 0) classic.method();
  if ((row.traits & kNpx) != 0) {
    classic.aliases(text("_npx_{}", row.name)).expose(text("npx.{}", row.name));
  }
  if ((row.traits & kNp) != 0) {
    define_numpy(table, row.name, row.doc, row.function, is_real)
        .expose(row.other_paths)
        .casts(rule);
  }
}

template <ElementOp kOp>
Array tested(const Array& x) {
  return test(kOp, {x});
}

template <int kSign>
Array is_infinity(const Array& x) {
  return test(kEqual, cast(x, as_floating(x.dtype())), kSign * kInfinity);
}

Array around(const Array& x, int64_t decimals) {
  if (decimals == 0 || (decimals > 0 && !is_floating(x.dtype()))) return map(kRoundHalfEven, {x});
  const double scale = std::pow(10.0, std::min(std::abs(static_cast<double>(decimals)), 270.0));
  // float32 is scaled as it is, as in NumPy, so that 6.35 counts as a tie. The rest is scaled in
  // double, where only absurd numbers of decimals overflow.
  const bool stays = x.dtype() == DType::kFloat32 && scale < std::numeric_limits<float>::max();
  const Array wide = stays ? x : cast(x, DType::kFloat64);
  const Array whole = map(kRoundHalfEven, {decimals > 0 ? wide * scale : wide / scale});
  return cast(select(map(kIsInf, {whole}), wide, decimals > 0 ? whole / scale : whole * scale),
              x.dtype());
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x1.ffcp15;
    case DType::kBFloat16:
      return 0x1.fep127;
    case DType::kFloat32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::max();
  }
}

Array nan_to_num(const Array& data, double nan, std::optional<double> posinf,
                 std::optional<double> neginf) {
  if (!is_floating(data.dtype())) return data;
  const double largest = largest_finite(data.dtype());
  Array result = select(map(kIsNan, {data}), nan, data);
  result = select(map(kEqual, data, kInfinity), posinf.value_or(largest), result);
  return select(map(kEqual, data, -kInfinity), neginf.value_or(-largest), result);
}

Array clip_to(const Array& data, std::optional<Scalar> a_min, std::optional<Scalar> a_max) {
  require(a_min || a_max, "expected at least one of a_min and a_max, got neither");
  if (is_floating(data.dtype())) {
    return clip(data, a_min.value_or(-kInfinity), a_max.value_or(kInfinity));
  }
  // A bound beyond the range of the dtype must not wrap around.
  const int64_t low = a_min.value_or(-kInfinity).integer();
  const int64_t high = a_max.value_or(kInfinity).integer();
  if (data.dtype() == DType::kUInt64) {
    return clip(data, std::max<int64_t>(low, 0), a_max ? std::max<int64_t>(high, 0) : -1);
  }
  return cast(clip(cast(data, DType::kInt64), low, high), data.dtype());
}

Array smooth_l1(const Array& data, double scalar) {
  const double curvature = scalar * scalar;
  const Array x = cast(data, working_float(data.dtype()));
  const Array magnitude = abs(x);
  return cast(select(map(kGreater, magnitude, 1 / curvature), magnitude - 0.5 / curvature,
                     square(x) * (0.5 * curvature)),
              data.dtype());
}

Array hard_sigmoid(const Array& data, double alpha, double beta) {
  const Array line = multiply_add(cast(data, working_float(data.dtype())), alpha, beta);
  // The bounds come first, so that on a bound the gradient is zero.
  return cast(minimum(1, maximum(0, line)), data.dtype());
}

// `result`, with `factor` times its gradient passed on to `x`.
Array with_scaled_gradient(const Array& x, const Array& result, double factor) {
  return with_gradient({x}, {stop_gradient(result)}, Saves::kNothing, [factor](Backward& backward) {
    backward.set(0, factor == 1 ? backward.gradient() : backward.gradient() * factor);
  })[0];
}

template <ElementOp kOp>
Array straight_through(const Array& x) {
  return with_scaled_gradient(x, map(kOp, {stop_gradient(x)}), 1);
}

Array make_loss(const Array& data) {
  return with_effect(Effect::kStartsGradient, {data}, {stop_gradient(data)}, Saves::kNothing,
                     [](Backward& backward) { backward.set(0, ones_like(backward.input(0))); })[0];
}

Array identity(const Array& x) { return x; }

// Mixed precision leaves integers alone.
DType amp_dtype(DType own, DType wanted) { return is_floating(own) ? wanted : own; }

// What `amp_multicast` makes of floats: the widest of their dtypes, or the narrowest.
DType amp_common_dtype(std::span<const DType> dtypes, bool narrows) {
  std::optional<DType> common;
  for (const DType dtype : dtypes) {
    if (!is_floating(dtype)) continue;
    if (!common || (narrows && size_of(dtype) < size_of(*common))) common = dtype;
    if (!narrows) common = promoted(*common, dtype);
  }
  return common.value_or(DType::kFloat32);
}

ArrayList amp_multicast(Arrays data, int64_t num_outputs, bool cast_narrow) {
  require(std::ssize(data) == num_outputs, "expected {} inputs, as num_outputs says, got {}",
          num_outputs, data.size());
  SmallVector<DType, 8> dtypes;
  for (const Array& x : data) dtypes.push_back(x.dtype());
  const DType common = amp_common_dtype(dtypes, cast_narrow);
  ArrayList results;
  for (const Array& x : data) results.push_back(cast(x, amp_dtype(x.dtype(), common)));
  return results;
}

void infer_multicast_dtypes(Inference& inference) {
  SmallVector<DType, 8> dtypes;
  for (const PartialArray& input : inference.inputs) {
    if (!input.dtype) return;
    dtypes.push_back(*input.dtype);
  }
  const DType common = amp_common_dtype(dtypes, inference.attributes.get<bool>("cast_narrow"));
  for (size_t i = 0; i < std::min(dtypes.size(), inference.outputs.size()); ++i) {
    inference.outputs[i].refine(amp_dtype(dtypes[i], common));
  }
}

void infer_multicast_shapes(Inference& inference) {
  for (size_t i = 0; i < std::min(inference.inputs.size(), inference.outputs.size()); ++i) {
    Inference pair{inference.attributes, inference.inputs.subspan(i, 1),
                   inference.outputs.subspan(i, 1)};
    same_shapes(pair);
  }
}

void define_functions(Table& table) {
  for (const Unary& row : kExactFunctions) define_function(table, row, false);
  for (const Unary& row : kRealFunctions) define_function(table, row, true);

  define_classic(table, "abs", "The magnitude.", mapped<kAbs>).method();
  define_numpy(table, "absolute", "The magnitude.", mapped<kAbs>)
      .aliases("_npi_abs")
      .expose("np.abs, np.fabs");
  define_numpy(table, "reciprocal", "One over the element, in its own dtype.", [](const Array& x) {
    return is_floating(x.dtype()) ? map(kReciprocal, {x}) : 1 / x;
  }).casts(CastRule::kFloat32);
  define_numpy(table, "bitwise_not", "Flips the bits of integers, or negates truth values.",
               mapped<kBitwiseNot>)
      .expose("np.invert");
  table.define("_npi_around", "x, decimals=0", "Rounds to some decimals, halves to even.", around)
      .infer_shapes(same_shapes)
      .expose("np.around, np.round, np.round_, ndarray.round");
  table
      .define("_npi_nan_to_num", "data, ~copy, nan=0, posinf=None, neginf=None",
              "Replaces NaN and infinities, by default with zero and the largest finite numbers.",
              nan_to_num)
      .infer_shapes(same_shapes)
      .expose("np._forms.nan_to_num", "data, nan, posinf, neginf, out");

  table
      .define("clip", "data, a_min, a_max", "Limits elements to the range from a_min to a_max.",
              clip_to)
      .infer_shapes(same_shapes)
      .aliases("_npi_clip")
      .method()
      .expose("np.clip", "a:data, a_min, a_max, out")
      .expose("ndarray.clip", "data, min:a_min=None, max:a_max=None, out")
      .casts(CastRule::kFollowsData);
  table
      .define("smooth_l1", "data, scalar=1",
              "(scalar x)^2 / 2 where |x| < 1 / scalar^2, and the tangent lines beyond.", smooth_l1)
      .infer_shapes(same_shapes)
      .aliases("_npx_smooth_l1")
      .expose("npx.smooth_l1")
      .casts(CastRule::kFloat32);
  table
      .define("hard_sigmoid", "data, alpha=0.2, beta=0.5", "alpha x + beta, limited to [0, 1].",
              hard_sigmoid)
      .infer_shapes(same_shapes);
  table
      .define("_contrib_quadratic", "data, a=0, b=0, c=0", "a x^2 + b x + c.",
              [](const Array& data, Scalar a, Scalar b, Scalar c) {
                return multiply_add(multiply_add(data, a, b), data, c);
              })
      .infer_shapes(same_shapes);
}

void define_tests(Table& table) {
  define_classic(table, "logical_not", "1 where the element is zero, else 0.", mapped<kLogicalNot>);
  define_classic(table, "_contrib_isnan", "1 where the element is NaN, else 0.", mapped<kIsNan>);
  define_classic(table, "_contrib_isinf", "1 where the element is infinite, else 0.",
                 mapped<kIsInf>);
  define_classic(table, "_contrib_isfinite", "0 where the element is infinite or NaN, else 1.",
                 mapped<kIsFinite>);

  constexpr Unary kNumpyTests[] = {
      {"logical_not", tested<kLogicalNot>, "Whether the element is zero.", kNp},
      {"isnan", tested<kIsNan>, "Whether the element is NaN.", kNp},
      {"isinf", tested<kIsInf>, "Whether the element is infinite.", kNp},
      {"isfinite", tested<kIsFinite>, "Whether the element is neither infinite nor NaN.", kNp},
      {"isposinf", is_infinity<1>, "Whether the element is positive infinity.", kNp},
      {"isneginf", is_infinity<-1>, "Whether the element is negative infinity.", kNp},
  };
  for (const Unary& row : kNumpyTests) {
    define_numpy(table, row.name, row.doc, row.function).infer_dtypes(fixed_dtype(DType::kBool));
  }
}

void define_identities(Table& table) {
  table.casts(CastRule::kFollowsData);
  define_classic(table, "_copy", "A copy.", identity).aliases("identity");
  define_classic(table, "_copyto", "A copy.", identity).aliases("_npi_copyto");
  table.define("_np_copy", "a", "A copy.", identity).infer_shapes(same_shapes).expose("np.copy");
  table
      .define("_identity_with_attr_like_rhs", "lhs, rhs",
              "A copy of lhs, which is shaped like rhs.",
              [](const Array& lhs, const Array& rhs) {
                require(lhs.shape() == rhs.shape(), "expected one shape, got {} and {}",
                        lhs.shape(), rhs.shape());
                return lhs;
              })
      .infer_shapes(same_shapes);
  define_classic(table, "BlockGrad", "A copy through which no gradient flows.", stop_gradient)
      .aliases("stop_gradient")
      .trait(Trait::kIgnoresHeadGradient)
      .trait(Trait::kUnnamedInput);
  define_classic(table, "make_loss", "A copy whose gradient is one, whatever follows it.",
                 make_loss)
      .output_names("loss")
      .trait(Trait::kIgnoresHeadGradient)
      .casts(CastRule::kFloat32);
  table
      .define(
          "_contrib_gradientmultiplier", "data, scalar=1",
          "A copy that multiplies its gradient by a number.",
          [](const Array& data, double scalar) { return with_scaled_gradient(data, data, scalar); })
      .infer_shapes(same_shapes);
  define_classic(table, "_contrib_round_ste", "Like round, but the gradient passes unchanged.",
                 straight_through<kRoundHalfAway>);
  define_classic(table, "_contrib_sign_ste", "Like sign, but the gradient passes unchanged.",
                 straight_through<kSign>);
}

void define_casts(Table& table) {
  table.casts(CastRule::kFollowsData);
  table.define("Cast", "data, dtype", "Converts to another dtype; floats round toward zero.", cast)
      .infer_shapes(same_shapes)
      .aliases("cast, _npi_cast, _npx_cast")
      .expose("npx.cast")
      .trait(Trait::kUnnamedInput);
  table
      .define(
          "amp_cast", "data, dtype", "Converts floats to another dtype, and copies integers.",
          [](const Array& data, DType dtype) { return cast(data, amp_dtype(data.dtype(), dtype)); })
      .infer_shapes(same_shapes)
      .infer_dtypes([](Inference& inference) {
        if (const std::optional<DType> own = inference.inputs[0].dtype) {
          inference.outputs[0].refine(amp_dtype(*own, inference.attributes.get<DType>("dtype")));
        }
      })
      .trait(Trait::kPrecisionCast);
  table
      .define("amp_multicast", "*data, num_outputs, cast_narrow=False",
              "Converts floats to the widest of their dtypes, or to the narrowest.", amp_multicast)
      .outputs([](const Attributes& attributes) {
        return static_cast<int>(attributes.get<int64_t>("num_outputs"));
      })
      .infer_shapes(infer_multicast_shapes)
      .infer_dtypes(infer_multicast_dtypes)
      .trait(Trait::kPrecisionCast)
      .casts(CastRule::kAsGiven);
}

const Family kFunctions(define_functions);
const Family kTests(define_tests);
const Family kIdentities(define_identities);
const Family kCasts(define_casts);

}  // namespace
}  // namespace glueball

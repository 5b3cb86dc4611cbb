// Operators on the corresponding elements of several arrays, or of an array and a number.
#include <cmath>
#include <utility>

#include "core/axes.h"
#include "core/check.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using enum ElementOp;

void require_same_shape(const Array& a, const Array& b) {
  require(a.shape() == b.shape(),
          "expected operands of one shape, as this operator does not broadcast, got {} and {}",
          a.shape(), b.shape());
}

// The extents that are known already: any operand's that is not 1.
void infer_broadcast_shape(Inference& inference) {
  size_t rank = 0;
  for (const PartialArray& input : inference.inputs) {
    if (!input.shape) return;
    rank = std::max(rank, input.shape->size());
  }
  Shape shape(rank, 1);
  for (const PartialArray& input : inference.inputs) {
    if (!input.shape) continue;
    int64_t* result = shape.end() - input.shape->size();
    for (const int64_t extent : *input.shape) {
      if (extent != 1 && (*result == 1 || *result == PartialArray::kUnknown)) *result = extent;
      ++result;
    }
  }
  inference.outputs[0].refine(shape);
}

// Powers and quotients of small numbers leave the range of 16 bits. Sums of arrays are residual
// connections, which stay narrow.
CastRule cast_rule_of(ElementOp op) {
  if (op == kPower || op == kHypot) return CastRule::kFloat32;
  return op == kAdd ? CastRule::kFollowsAll : CastRule::kWidest;
}
CastRule cast_rule_beside_number(ElementOp op, bool is_on_left) {
  if (op == kDivide && is_on_left) return CastRule::kFloat32;
  return op == kAdd ? CastRule::kWidest : cast_rule_of(op);
}

// ---- Classic operators, which never promote

Array classic(ElementOp op, const Operand& a, const Operand& b) {
  if (op == kPower) return power(a, b);
  if (op == kHypot && !is_floating(a.array()->dtype())) {
    const Array& x = *a.array();
    const Array y = b.array() != nullptr ? *b.array() : scalar_like(b.number(), x);
    return cast(map(op, cast(x, DType::kFloat64), cast(y, DType::kFloat64)), x.dtype());
  }
  return map(op, a, b);
}

// What an array is converted to before it meets a number. Symbol files say with `is_int` whether
// that was written as an integer.
DType dtype_beside_number(DType dtype, bool is_int) {
  if (!is_floating(dtype) && !is_int) return DType::kFloat64;
  return dtype == DType::kBool ? DType::kInt64 : dtype;
}

struct Classic {
  ElementOp op;
  const char* formula;
  const char* broadcasting;  // the names of each form; the first is the one that files have
  const char* same_shape;
  const char* scalar_on_right;
  const char* scalar_on_left;  // for a test or a commutative operation, another form's name
  const char* functions;
  const char* slot = nullptr;
};

// clang-format off
constexpr Classic kClassicOperators[] = {
    {kAdd, "a + b", "broadcast_add, broadcast_plus", "elemwise_add, _Plus, _plus, _add, _grad_add",
     "_plus_scalar, _PlusScalar", "_plus_scalar", "nd.add", "add"},
    {kSubtract, "a - b", "broadcast_sub, broadcast_minus", "elemwise_sub, _Minus, _minus, _sub",
     "_minus_scalar, _MinusScalar", "_rminus_scalar, _RMinusScalar", "nd.subtract", "sub"},
    {kMultiply, "a * b", "broadcast_mul", "elemwise_mul, _Mul, _mul",
     "_mul_scalar, _MulScalar", "_mul_scalar", "nd.multiply", "mul"},
    {kDivide, "a / b, rounded toward zero for integers", "broadcast_div", "elemwise_div, _Div, _div",
     "_div_scalar, _DivScalar", "_rdiv_scalar, _RDivScalar", "nd.divide, nd.true_divide", "truediv"},
    {kMod, "a % b, with the sign of b, or 0 where b is 0", "broadcast_mod", "_mod, _Mod",
     "_mod_scalar, _ModScalar", "_rmod_scalar, _RModScalar", "nd.modulo", "mod"},
    {kPower, "a ** b", "broadcast_power", "_power, _Power",
     "_power_scalar, _PowerScalar", "_rpower_scalar, _RPowerScalar", "nd.power", "pow"},
    {kMaximum, "the larger of a and b", "broadcast_maximum", "_maximum, _Maximum",
     "_maximum_scalar, _MaximumScalar", "_maximum_scalar", "nd.maximum"},
    {kMinimum, "the smaller of a and b", "broadcast_minimum", "_minimum, _Minimum",
     "_minimum_scalar, _MinimumScalar", "_minimum_scalar", "nd.minimum"},
    {kHypot, "sqrt(a^2 + b^2)", "broadcast_hypot", "_hypot, _Hypot",
     "_hypot_scalar, _HypotScalar", "_hypot_scalar", "nd.hypot"},
    {kEqual, "a == b", "broadcast_equal", "_equal, _Equal",
     "_equal_scalar, _EqualScalar", "_equal_scalar", "nd.equal", "eq"},
    {kNotEqual, "a != b", "broadcast_not_equal", "_not_equal, _Not_Equal",
     "_not_equal_scalar, _NotEqualScalar", "_not_equal_scalar", "nd.not_equal", "ne"},
    {kLess, "a < b", "broadcast_lesser", "_lesser, _Lesser",
     "_lesser_scalar, _LesserScalar", "_greater_scalar", "nd.lesser", "lt"},
    {kLessEqual, "a <= b", "broadcast_lesser_equal", "_lesser_equal, _Lesser_Equal",
     "_lesser_equal_scalar, _LesserEqualScalar", "_greater_equal_scalar", "nd.lesser_equal", "le"},
    {kGreater, "a > b", "broadcast_greater", "_greater, _Greater",
     "_greater_scalar, _GreaterScalar", "_lesser_scalar", "nd.greater", "gt"},
    {kGreaterEqual, "a >= b", "broadcast_greater_equal", "_greater_equal, _Greater_Equal",
     "_greater_equal_scalar, _GreaterEqualScalar", "_lesser_equal_scalar", "nd.greater_equal", "ge"},
    {kLogicalAnd, "whether a and b are both nonzero", "broadcast_logical_and",
     "_logical_and, _Logical_And", "_logical_and_scalar, _LogicalAndScalar", "_logical_and_scalar",
     "nd.logical_and"},
    {kLogicalOr, "whether a or b is nonzero", "broadcast_logical_or",
     "_logical_or, _Logical_Or", "_logical_or_scalar, _LogicalOrScalar", "_logical_or_scalar",
     "nd.logical_or"},
    {kLogicalXor, "whether just one of a and b is nonzero", "broadcast_logical_xor",
     "_logical_xor, _Logical_Xor", "_logical_xor_scalar, _LogicalXorScalar", "_logical_xor_scalar",
     "nd.logical_xor"},
};
// clang-format on

std::string_view first_name(std::string_view names) { return names.substr(0, names.find(',')); }
std::string_view other_names(std::string_view names) {
  return names.substr(std::min(first_name(names).size() + 2, names.size()));
}

std::string describe(std::string_view formula, std::string_view operands) {
  return text("Computes {}, where {}.", formula, operands);
}
constexpr std::string_view kBroadcastOperands = "a and b are the arrays, broadcast together";
std::string_view number_operands(bool is_on_left) {
  return is_on_left ? "a is the number and b the array" : "a is the array and b the number";
}

void define_classic_with_number(Table& table, const Classic& row, bool is_on_left) {
  const std::string_view names = is_on_left ? row.scalar_on_left : row.scalar_on_right;
  table
      .define(first_name(names), "data, scalar=1, is_int=True",
              describe(row.formula, number_operands(is_on_left)),
              [op = row.op, is_on_left](const Array& data, Scalar scalar, bool is_int) {
                const Array x = cast(data, dtype_beside_number(data.dtype(), is_int));
                // The number is rounded first, even where `power` has a shortcut for it.
                if (!is_floating(x.dtype())) scalar = scalar.integer();
                return is_on_left ? classic(op, scalar, x) : classic(op, x, scalar);
              })
      .aliases(other_names(names))
      .casts(cast_rule_beside_number(row.op, is_on_left))
      .infer_shapes(same_shapes)
      .infer_dtypes(promoting([](DType dtype, const Attributes& attributes) {
        return dtype_beside_number(dtype, attributes.get<bool>("is_int"));
      }));
}

void define_classic(Table& table, const Classic& row) {
  const std::string_view broadcasting = first_name(row.broadcasting);
  const std::string_view same_shape = first_name(row.same_shape);
  const std::string_view on_right = first_name(row.scalar_on_right);
  const std::string_view on_left = first_name(row.scalar_on_left);
  table
      .define(broadcasting, "lhs, rhs", describe(row.formula, kBroadcastOperands),
              [op = row.op](const Array& lhs, const Array& rhs) { return classic(op, lhs, rhs); })
      .aliases(other_names(row.broadcasting))
      .casts(cast_rule_of(row.op))
      .infer_shapes(infer_broadcast_shape);
  table
      .define(same_shape, "lhs, rhs", describe(row.formula, "a and b are arrays of one shape"),
              [op = row.op](const Array& lhs, const Array& rhs) {
                require_same_shape(lhs, rhs);
                return classic(op, lhs, rhs);
              })
      .aliases(other_names(row.same_shape))
      .casts(cast_rule_of(row.op))
      .infer_shapes(same_shapes);
  define_classic_with_number(table, row, false);
  if (on_left.starts_with("_r")) define_classic_with_number(table, row, true);

  table.binary_function(row.functions, broadcasting, on_right, on_left);
  if (row.slot == nullptr) return;
  table.binary_function(text("NDArray.__{}__", row.slot), broadcasting, on_right, on_left);
  table.binary_function(text("Symbol.__{}__", row.slot), same_shape, on_right, on_left);
}

// ---- NumPy-mode operators

// What an operation makes of operands that are not floats.
enum class Integers { kKept, kMadeFloats };

struct Numpy {
  const char* name;
  Array (*function)(const Operand&, const Operand&);
  const char* formula;
  const char* scalar_on_left;  // "r" and the name, or the name of an equivalent
  const char* other_paths = "";
  Integers integers = Integers::kKept;
  bool is_test = false;
};

template <ElementOp kOp>
Array mapped(const Operand& a, const Operand& b) {
  return is_test(kOp) ? test(kOp, a, b) : map(kOp, a, b);
}

Array as_array(const Operand& operand, const Operand& other) {
  return operand.array() != nullptr ? *operand.array()
                                    : scalar_like(operand.number(), *other.array());
}

Array scale_by_power_of_two(const Operand& a, const Operand& b) {
  return b.array() != nullptr ? a * power(2, b) : a * std::exp2(b.number().real());
}

Array floor_divide(const Operand& a, const Operand& b) {
  // Taking off the remainder leaves a multiple of b, so that rounding only removes noise.
  return map(kRoundHalfEven, {(a - map(kMod, a, b)) / b});
}

// The extreme of two, where NaN counts as missing.
template <ElementOp kOp>
Array extreme_of_numbers(const Operand& a, const Operand& b) {
  const Array& x = *a.array();
  if (!is_floating(x.dtype())) return map(kOp, a, b);
  const Array y = as_array(b, a);
  return map(kOp, select(map(kIsNan, {x}), y, x), select(map(kIsNan, {y}), x, y));
}

Array log_of_added_exponentials(const Operand& a, const Operand& b) {
  const Array x = cast(as_array(a, b), working_float(a.array()->dtype()));
  const Array y = cast(as_array(b, a), x.dtype());
  const Array is_ordered = test(kGreaterEqual, x, y);
  const Array larger = select(is_ordered, x, y);
  const Array gap = select(is_ordered, y, x) - larger;
  // Equal infinities have no difference.
  const Array is_undefined = map(kEqual, x, y) * map(kIsInf, {x});
  return cast(larger + map(kSoftplus, {select(is_undefined, 0, gap)}), a.array()->dtype());
}

int64_t integer_bits(const Array& x) {
  require(is_integer(x.dtype()), "expected integers, got {}", x.dtype());
  return 8 * static_cast<int64_t>(size_of(x.dtype()));
}

// Euclid's algorithm, for as many steps as its worst case takes.
Array greatest_common_divisor(const Operand& a, const Operand& b) {
  Array divisor = abs(as_array(a, b));
  Array rest = abs(as_array(b, a));
  for (int64_t steps = integer_bits(divisor) * 3 / 2 + 2; steps > 0; --steps) {
    Array next = map(kMod, divisor, rest);
    divisor = select(rest, rest, divisor);
    rest = std::move(next);
  }
  return divisor;
}

// It takes two steps, so that each power of two fits the dtype. As in NumPy, a negative count
// shifts everything out.
template <bool kIsLeft>
Array shifted(const Operand& a, const Operand& b) {
  const Array given = as_array(b, a);
  const int64_t bits = integer_bits(given);
  const Array count = select(test(kLess, given, 0), bits, minimum(given, bits));
  const Array first = power(2, count / 2);
  const Array second = power(2, count - count / 2);
  return kIsLeft ? a * first * second : floor_divide(floor_divide(a, first), second);
}

constexpr Integers kKept = Integers::kKept;
constexpr Integers kMadeFloats = Integers::kMadeFloats;

constexpr Numpy kNumpyOperators[] = {
    {"add", mapped<kAdd>, "a + b", "add", "ndarray.__add__"},
    {"subtract", mapped<kSubtract>, "a - b", "rsubtract", "ndarray.__sub__"},
    {"multiply", mapped<kMultiply>, "a * b", "multiply", "ndarray.__mul__"},
    {"true_divide", mapped<kDivide>, "a / b", "rtrue_divide", "np.divide, ndarray.__truediv__",
     kMadeFloats},
    {"floor_divide", floor_divide, "a / b, rounded down", "rfloor_divide"},
    {"mod", mapped<kMod>, "a % b, with the sign of b", "rmod", "np.remainder, ndarray.__mod__"},
    {"fmod", mapped<kFmod>, "the remainder of a / b, with the sign of a", "rfmod"},
    {"power", power, "a ** b", "rpower", "ndarray.__pow__"},
    {"maximum", mapped<kMaximum>, "the larger of a and b", "maximum"},
    {"minimum", mapped<kMinimum>, "the smaller of a and b", "minimum"},
    {"fmax", extreme_of_numbers<kMaximum>, "the larger of a and b that is not NaN", "fmax"},
    {"fmin", extreme_of_numbers<kMinimum>, "the smaller of a and b that is not NaN", "fmin"},
    {"logaddexp", log_of_added_exponentials, "log(exp(a) + exp(b))", "logaddexp", "", kMadeFloats},
    {"hypot", mapped<kHypot>, "sqrt(a^2 + b^2)", "hypot", "", kMadeFloats},
    {"arctan2", mapped<kArctan2>, "the angle of the point (b, a)", "rarctan2", "", kMadeFloats},
    {"copysign", mapped<kCopysign>, "|a| with the sign of b", "rcopysign", "", kMadeFloats},
    {"ldexp", scale_by_power_of_two, "a * 2 ** b", "rldexp", "", kMadeFloats},
    {"lcm", mapped<kLcm>, "the least common multiple of a and b", "lcm"},
    {"gcd", greatest_common_divisor, "the greatest common divisor of a and b", "gcd"},
    {"bitwise_left_shift", shifted<true>, "a << b", "rbitwise_left_shift"},
    {"bitwise_right_shift", shifted<false>, "a >> b", "rbitwise_right_shift"},
    {"bitwise_and", mapped<kBitwiseAnd>, "a & b", "bitwise_and", "ndarray.__and__"},
    {"bitwise_or", mapped<kBitwiseOr>, "a | b", "bitwise_or", "ndarray.__or__"},
    {"bitwise_xor", mapped<kBitwiseXor>, "a ^ b", "bitwise_xor", "ndarray.__xor__"},
    {"equal", mapped<kEqual>, "a == b", "equal", "ndarray.__eq__", kKept, true},
    {"not_equal", mapped<kNotEqual>, "a != b", "not_equal", "ndarray.__ne__", kKept, true},
    {"less", mapped<kLess>, "a < b", "greater", "ndarray.__lt__", kKept, true},
    {"less_equal", mapped<kLessEqual>, "a <= b", "greater_equal", "ndarray.__le__", kKept, true},
    {"greater", mapped<kGreater>, "a > b", "less", "ndarray.__gt__", kKept, true},
    {"greater_equal", mapped<kGreaterEqual>, "a >= b", "less_equal", "ndarray.__ge__", kKept, true},
    {"logical_and", mapped<kLogicalAnd>, "a and b", "logical_and", "", kKept, true},
    {"logical_or", mapped<kLogicalOr>, "a or b", "logical_or", "", kKept, true},
    {"logical_xor", mapped<kLogicalXor>, "a or b, but not both", "logical_xor", "", kKept, true},
};

CastRule cast_rule_of(const Numpy& row) {
  if (row.function == mapped<kAdd>) return cast_rule_of(kAdd);
  const bool is_power = std::string_view(row.name) == "power" || row.function == mapped<kHypot>;
  return is_power ? cast_rule_of(kPower) : CastRule::kWidest;
}

DType operand_dtype(const Numpy& row, DType dtype) {
  return row.integers == kMadeFloats ? as_floating(dtype) : dtype;
}

// A float makes integers float64. MXNet does that in graphs, but outside them it drops the
// fraction.
DType operand_dtype(const Numpy& row, DType dtype, Scalar number, bool is_int) {
  dtype = operand_dtype(row, dtype);
  if (is_floating(dtype)) return dtype;
  const bool is_whole = number.real() == static_cast<double>(number.integer());
  if (!is_whole || !is_int) return DType::kFloat64;
  const bool is_truth_value = number.integer() == 0 || number.integer() == 1;
  if (dtype == DType::kBool && is_truth_value && std::string_view(row.name).starts_with("bit")) {
    return dtype;
  }
  // A test must not wrap the number into a narrow dtype.
  return dtype == DType::kBool || (row.is_test && dtype != DType::kUInt64) ? DType::kInt64 : dtype;
}

void define_numpy_with_number(Table& table, const Numpy& row, bool is_on_left) {
  Definition definition = table.define(
      text("_npi_{}_scalar", is_on_left ? row.scalar_on_left : row.name),
      "data, scalar=1, is_int=True", describe(row.formula, number_operands(is_on_left)),
      [&row, is_on_left](const Array& data, Scalar scalar, bool is_int) {
        const Array x = cast(data, operand_dtype(row, data.dtype(), scalar, is_int));
        return is_on_left ? row.function(scalar, x) : row.function(x, scalar);
      });
  const auto result = [&row](DType dtype, const Attributes& attributes) {
    return operand_dtype(row, dtype, attributes.get<Scalar>("scalar"),
                         attributes.get<bool>("is_int"));
  };
  definition.infer_shapes(same_shapes)
      .infer_dtypes(row.is_test ? fixed_dtype(DType::kBool) : promoting(result));
}

void define_numpy(Table& table, const Numpy& row) {
  const std::string name = text("_npi_{}", row.name);
  table.casts(cast_rule_of(row));
  table
      .define(name, "lhs, rhs", describe(row.formula, kBroadcastOperands),
              [&row](const Array& lhs, const Array& rhs) {
                const DType dtype = operand_dtype(row, promoted(lhs.dtype(), rhs.dtype()));
                if (lhs.dtype() == dtype && rhs.dtype() == dtype) return row.function(lhs, rhs);
                return row.function(cast(lhs, dtype), cast(rhs, dtype));
              })
      .infer_shapes(infer_broadcast_shape)
      .infer_dtypes(promoting([&row](DType dtype, const Attributes& /*attributes*/) {
        return row.is_test ? DType::kBool : operand_dtype(row, dtype);
      }));
  if (row.function == mapped<kAdd>) table.casts(CastRule::kWidest);
  define_numpy_with_number(table, row, false);
  if (row.scalar_on_left[0] == 'r') define_numpy_with_number(table, row, true);
  table.casts(CastRule::kWidest);
  const bool has_other_paths = row.other_paths[0] != '\0';
  table.binary_function(text("np.{}{}{}", row.name, has_other_paths ? ", " : "", row.other_paths),
                        name, name + "_scalar", text("_npi_{}_scalar", row.scalar_on_left));
}

// ---- More than two operands

Array add_all(Arrays args, std::optional<int64_t> /*num_args*/) {
  require(!args.empty(), "expected at least one array, got {}", args.size());
  const DType dtype = args[0].dtype();
  // A running sum in 16 bits would round at each step.
  const bool is_widened = is_half(dtype) && args.size() > 2;
  const auto read = [&](const Array& x) {
    return is_widened && x.dtype() == dtype ? cast(x, DType::kFloat32) : x;
  };
  Array total = read(args[0]);
  for (const Array& term : args.subspan(1)) {
    require_same_shape(total, term);
    total = total + read(term);
  }
  return cast(total, dtype);
}

Array where(const Array& condition, const Array& x, const Array& y) {
  require_same_shape(x, y);
  if (condition.shape() == x.shape()) return select(condition, x, y);
  require(condition.rank() == 1 && x.rank() > 0 && condition.extent(0) == x.extent(0),
          "expected a condition of shape {}, or with one element for each row, got {}", x.shape(),
          condition.shape());
  Shape column(x.rank(), 1);
  column[0] = x.extent(0);
  return select(reshape(condition, column), x, y);
}

void infer_where_shapes(Inference& inference) {
  Inference choices{inference.attributes, inference.inputs.subspan(1), inference.outputs};
  same_shapes(choices);
  const std::optional<Shape>& condition = inference.inputs[0].shape;
  if (!condition || condition->size() != 1) same_shapes(inference);
}

DType unchanged(DType dtype, const Attributes& /*attributes*/) { return dtype; }

void define_selections(Table& table) {
  table
      .define("where", "condition, x, y",
              "Takes x where the condition is nonzero, else y. A vector condition picks rows.",
              where)
      .infer_shapes(infer_where_shapes)
      .infer_dtypes([](Inference& inference) {
        Inference choices{inference.attributes, inference.inputs.subspan(1), inference.outputs};
        dtype_of_input(0)(choices);
        dtype_of_input(1)(choices);
      })
      .casts(CastRule::kFollowsAll);

  constexpr std::string_view kDoc = "Takes x where the condition holds, else y, with broadcasting.";
  table
      .define("_npi_where", "condition, x, y", kDoc,
              [](const Array& condition, const Array& x, const Array& y) {
                const DType dtype = promoted(x.dtype(), y.dtype());
                return select(condition, cast(x, dtype), cast(y, dtype));
              })
      .infer_shapes(infer_broadcast_shape)
      .infer_dtypes(promoting(unchanged, 1))
      .expose("np._forms.where");
  // These two are named for the side that the number is on. Their arrays have each other's names.
  table
      .define(
          "_npi_where_lscalar", "condition, x, scalar=0", kDoc,
          [](const Array& condition, const Array& y, Scalar x) { return select(condition, x, y); })
      .infer_dtypes(dtype_of_input(1))
      .expose("np._forms.where_lscalar");
  table
      .define(
          "_npi_where_rscalar", "condition, y, scalar=0", kDoc,
          [](const Array& condition, const Array& x, Scalar y) { return select(condition, x, y); })
      .infer_dtypes(dtype_of_input(1))
      .expose("np._forms.where_rscalar");
  table
      .define("_npi_where_scalar2", "condition, x=0, y=0", kDoc,
              [](const Array& condition, Scalar x, Scalar y) {
                return select(condition, Array::scalar(x, DType::kFloat32, condition.device()), y);
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(fixed_dtype(DType::kFloat32))
      .expose("np._forms.where_scalar2");
}

Array all_close(const Array& a, const Array& b, double rtol, double atol, bool equal_nan) {
  require_same_shape(a, b);
  const Array x = cast(a, working_float(a.dtype()));
  const Array y = cast(b, x.dtype());
  const Array distance = abs(x - y);
  const Array is_near =
      map(kLessEqual, distance, multiply_add(abs(y), rtol, atol)) * map(kIsFinite, {distance});
  Array agrees = is_near + map(kEqual, x, y);
  if (equal_nan) agrees = agrees + map(kIsNan, {x}) * map(kIsNan, {y});
  const Array all =
      reduce(Reduction::kProduct, cast(agrees, DType::kBool), axis_range(0, a.rank()));
  return cast(all, DType::kUInt8);
}

Array polynomial_value(const Array& p, const Array& x) {
  require(p.rank() == 1, "expected a vector of coefficients, got the shape {}", p.shape());
  const DType dtype = promoted(p.dtype(), x.dtype());
  const DType wide = is_half(dtype) ? DType::kFloat32 : dtype;
  const Array points = cast(x, wide);
  if (p.size() == 0) return cast(zeros_like(points), dtype);
  const ArrayList coefficients = split(cast(p, wide), 0, Ints(p.size(), 1));
  Array total = broadcast_to(reshape(coefficients[0], {}), x.shape());
  for (size_t i = 1; i < coefficients.size(); ++i) {
    total = multiply_add(total, points, reshape(coefficients[i], {}));
  }
  return cast(total, dtype);
}

void define_binary_operators(Table& table) {
  for (const Classic& row : kClassicOperators) define_classic(table, row);
  for (const Numpy& row : kNumpyOperators) define_numpy(table, row);
  // As functions of symbols, these do not broadcast either.
  table.binary_function("sym.power, sym.pow", "_power", "_power_scalar", "_rpower_scalar");
  table.binary_function("sym.maximum", "_maximum", "_maximum_scalar", "_maximum_scalar");
  table.binary_function("sym.minimum", "_minimum", "_minimum_scalar", "_minimum_scalar");
  table.binary_function("sym.hypot", "_hypot", "_hypot_scalar", "_hypot_scalar");

  define_selections(table);
  table.define("add_n", "*args, num_args=None", "The sum of arrays of one shape.", add_all)
      .aliases("ElementWiseSum")
      .infer_shapes(same_shapes)
      .casts(CastRule::kFollowsAll);
  table
      .define("_npi_polyval", "p, x",
              "A polynomial's values, given its coefficients from the highest power down.",
              polynomial_value)
      .infer_dtypes(promoting(unchanged))
      .expose("np.polyval");
  table
      .define("_contrib_allclose", "a, b, rtol=1e-05, atol=1e-08, equal_nan=True",
              "1 if |a - b| <= atol + rtol |b| everywhere, else 0.", all_close)
      .infer_dtypes(fixed_dtype(DType::kUInt8));
}

const Family kBinaryOperators(define_binary_operators);

}  // namespace
}  // namespace glueball

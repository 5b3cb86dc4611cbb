// Operators that reduce over axes.
#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/statistics.h"
#include "primitives/wide_reduce.h"

namespace glueball {
namespace {

using enum Reduction;
using Axes = std::optional<Ints>;
using Reducer = Array (*)(const Array& x, const Ints& axes, bool keep_axes);

template <Reduction kReduction>
Array reduced(const Array& x, const Ints& axes, bool keep_axes) {
  return reduce(kReduction, x, axes, keep_axes);
}

template <Reduction kReduction>
Array reduced_without_nan(const Array& x, const Ints& axes, bool keep_axes) {
  const int identity = kReduction == kSum ? 0 : 1;
  return reduce(kReduction, select(map(ElementOp::kIsNan, {x}), identity, x), axes, keep_axes);
}

Array sum_of_squares(const Array& x, const Ints& axes, bool keep_axes) {
  return sum(square(x), axes, keep_axes);
}

int64_t count_over(const Array& x, const Ints& axes) {
  int64_t count = 1;
  for (const int64_t axis : normalize_axes(axes, x.rank())) count *= x.shape()[axis];
  return count;
}

Array kept_if(bool keep_axes, const Array& x, const Ints& axes) {
  return keep_axes ? x : squeeze(x, axes);
}

// int64 positions; without an axis, in the flattened array.
Array position_of(Reduction extreme, const Array& x, std::optional<int64_t> axis, bool keep_axes) {
  const bool is_scalar_axis = x.rank() == 0 && axis && (*axis == 0 || *axis == -1);
  if (axis && !is_scalar_axis) return arg_reduce(extreme, x, *axis, keep_axes);
  const Array position = arg_reduce(extreme, reshape(x, {x.size()}), 0, true);
  return reshape(position, Shape(keep_axes ? x.rank() : 0, 1));
}

DType chosen_or(const Attributes& attributes, std::string_view name, DType otherwise) {
  return attributes.is_none(name) ? otherwise : attributes.get<DType>(name);
}

// ---- Classic operators

// No axes means all of them, even with `exclude`.
Ints classic_axes(const Array& x, const Axes& axis, bool exclude = false) {
  if (!axis || axis->empty()) return axis_range(0, x.rank());
  return exclude ? other_axes(normalize_axes(*axis, x.rank()), x.rank()) : *axis;
}

// These give no 0-d results, even in NumPy's shape mode.
Array with_an_axis(const Array& result) {
  return result.rank() == 0 ? reshape(result, {1}) : result;
}

Definition define_classic(Table& table, std::string_view name, std::string_view result,
                          Reducer reducer) {
  return table.define(
      name, "data, axis=None, keepdims=False, exclude=False",
      text("{} over the given axes, or over the others with `exclude`; by default over all.",
           result),
      [reducer](const Array& data, const Axes& axis, bool keepdims, bool exclude) {
        return with_an_axis(reducer(data, classic_axes(data, axis, exclude), keepdims));
      });
}

Array norm(const Array& data, int64_t ord, const Axes& axis, std::optional<DType> out_dtype,
           bool keepdims) {
  require(ord == 1 || ord == 2, "expected ord 1 or 2, got {}", ord);
  const DType result = out_dtype.value_or(data.dtype());
  const Array x = cast(data, promoted(working_float(data.dtype()), result));
  const Ints axes = classic_axes(x, axis);
  const Array norms = ord == 1 ? sum(abs(x), axes, true) : euclidean_norm(x, axes);
  return with_an_axis(cast(kept_if(keepdims, norms, axes), result));
}

ArrayList mean_and_variance(const Array& data, const Axes& axes, bool keepdims) {
  const Array x = cast(data, working_float(data.dtype()));
  const Ints over = classic_axes(x, axes);
  const Statistics statistics = statistics_of(x, over);
  return {with_an_axis(cast(kept_if(keepdims, statistics.mean, over), data.dtype())),
          with_an_axis(cast(kept_if(keepdims, statistics.variance, over), data.dtype()))};
}

template <Reduction kExtreme>
Array classic_position(const Array& data, std::optional<int64_t> axis, bool keepdims) {
  return with_an_axis(cast(position_of(kExtreme, data, axis, keepdims), data.dtype()));
}

void define_classic_reductions(Table& table) {
  table.casts(CastRule::kFloat32);
  define_classic(table, "sum", "The sum", reduced<kSum>).aliases("sum_axis").method();
  define_classic(table, "mean", "The mean", mean).method();
  define_classic(table, "prod", "The product", reduced<kProduct>).method();
  define_classic(table, "nansum", "The sum of all but NaN", reduced_without_nan<kSum>).method();
  define_classic(table, "nanprod", "The product of all but NaN", reduced_without_nan<kProduct>)
      .method();
  define_classic(table, "_square_sum", "The sum of squares", sum_of_squares)
      .sparse_gradient([](const Attributes&, std::span<const StorageKind> kinds) {
        return kinds[0] == StorageKind::kRowSparse ? std::optional<size_t>(0) : std::nullopt;
      });

  table
      .define("norm", "data, ord=2, axis=None, out_dtype=None, keepdims=False",
              "The L1 or L2 norm of the elements on the given axes; by default of all.", norm)
      .infer_dtypes(promoting([](DType dtype, const Attributes& attributes) {
        return chosen_or(attributes, "out_dtype", dtype);
      }))
      .method();
  table
      .define("moments", "data, axes=None, keepdims=False",
              "The mean and the biased variance over the given axes.", mean_and_variance)
      .outputs(2);

  table.casts(CastRule::kWidest);
  define_classic(table, "max", "The maximum", reduced<kMax>).aliases("max_axis").method();
  define_classic(table, "min", "The minimum", reduced<kMin>).aliases("min_axis").method();
  constexpr std::string_view kSignature = "data, axis=None, keepdims=False";
  table
      .define("argmax", kSignature, "The position of the first maximum, in the data's dtype.",
              classic_position<kMax>)
      .method()
      .trait(Trait::kIgnoresHeadGradient)
      .trait(Trait::kOldAxisMeansAll);
  table
      .define("argmin", kSignature, "The position of the first minimum, in the data's dtype.",
              classic_position<kMin>)
      .method()
      .trait(Trait::kIgnoresHeadGradient)
      .trait(Trait::kOldAxisMeansAll);
  table
      .define("argmax_channel", "data", "argmax along axis 1.",
              [](const Array& data) { return classic_position<kMax>(data, 1, false); })
      .method();
}

// ---- NumPy-mode operators

// An empty tuple means no axes. A 0-d array may be reduced along axis 0 or -1.
Ints numpy_axes(const Array& x, const Axes& axis) {
  if (x.rank() == 0 && axis && (*axis == Ints{0} || *axis == Ints{-1})) return {};
  return axis ? *axis : axis_range(0, x.rank());
}

DType counted(DType dtype) { return dtype == DType::kBool ? DType::kInt64 : dtype; }

template <Reduction kReduction>
Array accumulated(const Array& a, const Axes& axis, std::optional<DType> dtype, bool keepdims,
                  std::optional<Scalar> initial) {
  const DType result = dtype.value_or(counted(a.dtype()));
  Array total =
      reduce_as(kReduction, a, promoted(a.dtype(), result), numpy_axes(a, axis), keepdims);
  if (initial) total = kReduction == kSum ? total + *initial : total * *initial;
  return cast(total, result);
}

template <Reduction kExtreme>
Array extreme(const Array& a, const Axes& axis, bool keepdims, std::optional<Scalar> initial) {
  const Ints axes = numpy_axes(a, axis);
  if (!initial) return reduce(kExtreme, a, axes, keepdims);
  if (count_over(a, axes) == 0) return full_like(sum(a, axes, keepdims), *initial);
  return map(kExtreme == kMax ? ElementOp::kMaximum : ElementOp::kMinimum,
             reduce(kExtreme, a, axes, keepdims), *initial);
}

template <Reduction kReduction>
Array of_truth_values(const Array& data, const Axes& axis, bool keepdims) {
  return reduce(kReduction, cast(data, DType::kBool), numpy_axes(data, axis), keepdims);
}

Array for_statistics(const Array& a, std::optional<DType> dtype) {
  return cast(a, promoted(working_float(a.dtype()), dtype.value_or(a.dtype())));
}

Array numpy_mean(const Array& a, const Axes& axis, std::optional<DType> dtype, bool keepdims) {
  const Ints axes = numpy_axes(a, axis);
  // As in NumPy, integers are summed in the integer dtype that is asked for.
  if (dtype && is_integer(*dtype) && !is_floating(a.dtype())) {
    const Array total = reduce_as(kSum, a, *dtype, axes, keepdims);
    return cast(cast(total, DType::kFloat64) / count_over(a, axes), *dtype);
  }
  return cast(mean(for_statistics(a, dtype), axes, keepdims),
              dtype.value_or(as_floating(a.dtype())));
}

template <bool kTakesRoot>
Array spread(const Array& a, const Axes& axis, std::optional<DType> dtype, int64_t ddof,
             bool keepdims) {
  const Array x = for_statistics(a, dtype);
  const Ints axes = numpy_axes(a, axis);
  const Statistics statistics = statistics_of(x, axes);
  Array result = kTakesRoot ? statistics.deviation : statistics.variance;
  if (ddof != 0) {
    const auto count = static_cast<double>(count_over(x, axes));
    const Array correction =
        scalar_like(count, x) / std::max(count - static_cast<double>(ddof), 0.0);
    result = result * (kTakesRoot ? sqrt(correction) : correction);
  }
  return cast(kept_if(keepdims, result, axes), dtype.value_or(as_floating(a.dtype())));
}

// A vector of weights lies along the one axis that is averaged.
Array aligned_weights(const Array& a, const Array& weights, const Ints& axes) {
  if (weights.shape() == a.shape()) return weights;
  if (axes.size() != 1 || weights.shape() != Shape{count_over(a, axes)}) {
    fail(ErrorKind::kValue, "expected weights of shape {}, or a vector along one axis, got {}",
         a.shape(), weights.shape());
  }
  Shape shape(a.rank(), 1);
  shape[normalize_axis(axes[0], a.rank())] = weights.size();
  return reshape(weights, shape);
}

ArrayList average(const Array& a, const Array& weights, const Axes& axis, bool returned) {
  const DType result = as_floating(weights ? promoted(a.dtype(), weights.dtype()) : a.dtype());
  const Array x = cast(a, working_float(result));
  const Ints axes = numpy_axes(a, axis);
  Array total;
  Array weight;
  if (weights) {
    const Array aligned = aligned_weights(x, cast(weights, x.dtype()), axes);
    total = sum(x * aligned, axes);
    weight = sum(aligned, axes);
  } else {
    total = sum(x, axes);
    weight = scalar_like(count_over(x, axes), x);
  }
  ArrayList results = {cast(total / weight, result)};
  if (returned) results.push_back(broadcast_to(cast(weight, result), total.shape()));
  return results;
}

template <Reduction kExtreme>
Array numpy_position(const Array& data, std::optional<int64_t> axis, bool keepdims) {
  return position_of(kExtreme, data, axis, keepdims);
}

Array check_constraint(const Array& input, const std::string& msg) {
  Array holds = of_truth_values<kProduct>(input, std::nullopt, false);
  if (holds.item().real() == 0) fail(ErrorKind::kValue, "{}", msg);
  return holds;
}

void define_accumulations(Table& table) {
  table.casts(CastRule::kFloat32);
  constexpr std::string_view kSignature = "a, axis=None, dtype=None, keepdims=False, initial=None";
  constexpr std::string_view kNumpyOrder = "a, axis, dtype, out, keepdims, initial";
  const InferenceRule rule = promoting([](DType dtype, const Attributes& attributes) {
    return chosen_or(attributes, "dtype", counted(dtype));
  });
  table.define("_np_sum", kSignature, "The sum over the given axes.", accumulated<kSum>)
      .infer_dtypes(rule)
      .expose("np.sum")
      .expose("ndarray.sum", kNumpyOrder);
  table.define("_np_prod", kSignature, "The product over the given axes.", accumulated<kProduct>)
      .aliases("_np_product")
      .infer_dtypes(rule)
      .expose("np.prod, np.product, ndarray.prod", kNumpyOrder);
}

void define_statistics(Table& table) {
  table.casts(CastRule::kFloat32);
  const InferenceRule rule = promoting([](DType dtype, const Attributes& attributes) {
    return chosen_or(attributes, "dtype", as_floating(dtype));
  });
  table
      .define("_npi_mean", "a, axis=None, dtype=None, keepdims=False",
              "The mean over the given axes.", numpy_mean)
      .infer_dtypes(rule)
      .expose("np.mean, ndarray.mean", "a, axis, dtype, out, keepdims");

  constexpr std::string_view kSignature = "a, axis=None, dtype=None, ddof=0, keepdims=False";
  constexpr std::string_view kNumpyOrder = "a, axis, dtype, out, ddof, keepdims";
  table.define("_npi_var", kSignature, "The variance, over count - ddof.", spread<false>)
      .infer_dtypes(rule)
      .stored_outputs(2)
      .expose("np.var, ndarray.var", kNumpyOrder);
  table.define("_npi_std", kSignature, "The square root of the variance.", spread<true>)
      .infer_dtypes(rule)
      .stored_outputs(2)
      .expose("np.std, ndarray.std", kNumpyOrder);

  table
      .define("_npi_average", "a, weights=None, axis=None, returned=False, ~weighted",
              "The weighted mean, and with `returned` also the sum of the weights.", average)
      .outputs(
          [](const Attributes& attributes) { return attributes.get<bool>("returned") ? 2 : 1; })
      .infer_dtypes(promoting([](DType dtype, const Attributes&) { return as_floating(dtype); }))
      .expose("np.average", "a, axis, weights, returned, out");
}

void define_extremes(Table& table) {
  constexpr std::string_view kSignature = "a, axis=None, keepdims=False, initial=None";
  constexpr std::string_view kFunctionOrder = "a, axis, keepdims, out, initial";
  constexpr std::string_view kMethodOrder = "a, axis, out, keepdims, initial";
  table.define("_np_max", kSignature, "The maximum over the given axes.", extreme<kMax>)
      .aliases("_np_amax")
      .expose("np.max, np.amax", kFunctionOrder)
      .expose("ndarray.max", kMethodOrder);
  table.define("_np_min", kSignature, "The minimum over the given axes.", extreme<kMin>)
      .aliases("_np_amin")
      .expose("np.min, np.amin", kFunctionOrder)
      .expose("ndarray.min", kMethodOrder);

  constexpr std::string_view kPlain = "data, axis=None, keepdims=False";
  constexpr std::string_view kOutFirst = "a:data, axis, out, keepdims";
  constexpr std::string_view kOutLast = "a:data, axis, keepdims, out";
  table.define("_npi_argmax", kPlain, "The position of the first maximum.", numpy_position<kMax>)
      .infer_dtypes(fixed_dtype(DType::kInt64))
      .expose("np.argmax, ndarray.argmax", kOutFirst);
  table.define("_npi_argmin", kPlain, "The position of the first minimum.", numpy_position<kMin>)
      .infer_dtypes(fixed_dtype(DType::kInt64))
      .expose("np.argmin, ndarray.argmin", kOutFirst);
  table.define("_np_all", kPlain, "Whether every element is nonzero.", of_truth_values<kProduct>)
      .infer_dtypes(fixed_dtype(DType::kBool))
      .expose("np.all", kOutLast)
      .expose("ndarray.all", kOutFirst);
  table.define("_np_any", kPlain, "Whether some element is nonzero.", of_truth_values<kSum>)
      .aliases("_np_sometrue")
      .infer_dtypes(fixed_dtype(DType::kBool))
      .expose("np.any, np.sometrue", kOutLast)
      .expose("ndarray.any", kOutFirst);
  table
      .define("_npx_constraint_check", "input, msg=Constraint violated.",
              "Gives True if every element is nonzero, and otherwise raises a ValueError.",
              check_constraint)
      .infer_shapes([](Inference& inference) { inference.outputs[0].refine(Shape()); })
      .infer_dtypes(fixed_dtype(DType::kBool))
      .expose("npx.constraint_check");
}

const Family kClassicReductions(define_classic_reductions);
const Family kAccumulations(define_accumulations);
const Family kStatistics(define_statistics);
const Family kExtremes(define_extremes);

}  // namespace
}  // namespace glueball

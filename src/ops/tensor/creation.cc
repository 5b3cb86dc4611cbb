#include "ops/tensor/creation.h"

#include <cmath>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using OptionalDType = std::optional<DType>;
constexpr DType kDefault = DType::kFloat32;

int64_t count_steps(Scalar start, Scalar stop, Scalar step) {
  require(step.real() != 0, "the step cannot be 0");
  // Beyond 2^53 the difference is exact only in integers.
  const double span = start.is_integer() && stop.is_integer()
                          ? static_cast<double>(__int128_t{stop.integer()} - start.integer())
                          : stop.real() - start.real();
  const double count = std::ceil(span / step.real());
  require(count < 0x1p62, "cannot count from {} to {} in steps of {}", start, stop, step);
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

// An integer dtype truncates the start and the step, not each result.
Array steps(Scalar start, Scalar step, int64_t count, DType dtype, Device device) {
  if (is_floating(dtype)) return arange(start, step, count, dtype, device);
  return arange(start.integer(), step.integer(), count, dtype, device);
}

Array range(Scalar start, std::optional<Scalar> stop, Scalar step, int64_t repeats, Device device,
            OptionalDType dtype) {
  const Scalar first = stop ? start : 0;
  const int64_t count = count_steps(first, stop.value_or(start), step);
  const Array values = steps(first, step, count, dtype.value_or(kDefault), device);
  return repeats == 1 ? values : repeat(values, repeats, 0);
}

std::optional<std::pair<std::string_view, Argument>> stop_for_length(const Attributes& attributes,
                                                                     int64_t length) {
  if (!attributes.get<bool>("infer_range") || !attributes.is_none("stop")) return std::nullopt;
  const int64_t count = length / std::max<int64_t>(attributes.get<int64_t>("repeat"), 1);
  // Half a step short, so that rounding cannot add an element.
  const double span = attributes.get<Scalar>("step").real() * (static_cast<double>(count) - 0.5);
  return {{"stop", Scalar(attributes.get<Scalar>("start").real() + span)}};
}

Array range_like(const Array& data, Scalar start, Scalar step, int64_t repeats,
                 std::optional<int64_t> axis) {
  require(repeats > 0, "expected a positive repeat, got {}", repeats);
  const Shape shape = axis ? Shape{data.extent(normalize_axis(*axis, data.rank()))} : data.shape();
  const int64_t count = element_count(shape);
  repeats = derived_size([=](auto n) { return most(least(n, repeats), 1); }, count);
  const Array values =
      steps(start, step, derived_quotient_up(count, repeats), data.dtype(), data.device());
  return reshape(slice_axis(repeat(values, repeats, 0), 0, 0, count), shape);
}

template <int kValue>
Array filled(const Ints& shape, Device ctx, OptionalDType dtype) {
  return full(shape, kValue, dtype.value_or(kDefault), ctx);
}

template <int kValue>
Array classic_filled(const Ints& shape, Device ctx, OptionalDType dtype) {
  require(
      modes().numpy_shapes || (!shape.empty() && std::count(shape.begin(), shape.end(), 0) == 0),
      "the shape {} counts as unknown outside NumPy shape mode", shape);
  return filled<kValue>(shape, ctx, dtype);
}

Array filled_with(const Ints& shape, Device ctx, OptionalDType dtype, Scalar value) {
  return full(shape, value, dtype.value_or(kDefault), ctx);
}

void define_creation(Table& table) {
  const InferenceRule declared = dtype_attribute_or(kDefault);
  constexpr std::string_view kFilled = "shape=(), ctx=None, dtype=float32";
  constexpr std::string_view kFull = "shape=(), ctx=None, dtype=float32, value";
  constexpr std::string_view kRange =
      "start, stop=None, step=1, repeat=1, ~infer_range, ctx=None, dtype=float32";

  table.define("_zeros", kFilled, "An array of zeros.", classic_filled<0>).infer_dtypes(declared);
  table.define("_ones", kFilled, "An array of ones.", classic_filled<1>).infer_dtypes(declared);
  table.define("_full", kFull, "An array of one value.", filled_with).infer_dtypes(declared);
  table
      .define("_arange",
              "start, stop=None, step=1, repeat=1, infer_range=False, ctx=None, dtype=float32",
              "Evenly spaced values from `start` up to `stop`, or from 0 up to `start`. With "
              "`infer_range`, a graph decides where they stop.",
              [](Scalar start, std::optional<Scalar> stop, Scalar step, int64_t repeats,
                 bool infer_range, Device ctx, OptionalDType dtype) {
                require(stop || !infer_range, "only a graph can infer where the range stops");
                return range(start, stop, step, repeats, ctx, dtype);
              })
      .infer_dtypes(declared)
      .setting_for_length(stop_for_length);
  table
      .define("_linspace", "start, stop, num, endpoint=True, ctx=None, dtype=float32",
              "`num` evenly spaced values from `start` to `stop`.",
              [](double start, double stop, int64_t num, bool endpoint, Device ctx,
                 OptionalDType dtype) {
                return linspace(start, stop, num, endpoint, dtype.value_or(kDefault), ctx);
              })
      .expose("nd.linspace")
      .infer_dtypes(declared);
  table
      .define("_eye", "N, M=0, k=0, ctx=None, dtype=float32",
              "An N by M matrix, square if M is 0, with ones `k` places above the main diagonal.",
              [](int64_t rows, int64_t columns, int64_t k, Device ctx, OptionalDType dtype) {
                return eye(rows, columns == 0 ? rows : columns, k, dtype.value_or(kDefault), ctx);
              })
      .expose("nd.eye")
      .infer_dtypes(declared);
  table.define("zeros_like", "data", "Zeros of the same shape and dtype.", zeros_like)
      .method()
      .infer_shapes(same_shapes);
  table.define("ones_like", "data", "Ones of the same shape and dtype.", ones_like)
      .method()
      .infer_shapes(same_shapes);
  table
      .define("_contrib_arange_like", "data, start=0, step=1, repeat=1, ~ctx, axis=None",
              "Evenly spaced values in the shape of `data`, or as many as one of its axes has.",
              range_like)
      .aliases("_npx_arange_like")
      .expose("npx.arange_like");

  // The order of elements in memory is the engine's choice, and no result depends on it.
  table.define("_npi_zeros", kFilled, "An array of zeros.", filled<0>)
      .expose("np.zeros", "shape, dtype, ~order, ctx")
      .infer_dtypes(declared);
  table.define("_npi_ones", kFilled, "An array of ones.", filled<1>)
      .expose("np.ones", "shape, dtype, ~order, ctx")
      .infer_dtypes(declared);
  table.define("_npi_full", kFull, "An array of one value.", filled_with)
      .expose("np.full", "shape, fill_value:value, dtype, ~order, ctx, out")
      .infer_dtypes(declared);
  table
      .define("_npi_arange", kRange,
              "Evenly spaced values from `start` up to `stop`, or from 0 up to `start`.", range)
      .expose("np.arange", "start, stop, step, dtype, ctx")
      .infer_dtypes(declared);
  table
      .define("_npi_full_like", "a, fill_value, ctx=None, dtype=None",
              "An array of one value, in the shape of `a`.",
              [](const Array& a, Scalar value, std::optional<Device> ctx, OptionalDType dtype) {
                return full(a.shape(), value, dtype.value_or(a.dtype()), ctx.value_or(a.device()));
              })
      .expose("np.full_like", "a, fill_value, dtype, ~order, ctx, out")
      .expose("np.zeros_like", "a, dtype, ~order, ctx, out, fill_value=0")
      .expose("np.ones_like", "a, dtype, ~order, ctx, out, fill_value=1")
      .infer_shapes(same_shapes);
}

const Family kCreation(define_creation);

}  // namespace

Array linspace(double start, double stop, int64_t count, bool endpoint, DType dtype,
               Device device) {
  require(count >= 0, "expected a count of 0 or more, got {}", count);
  const double step = (stop - start) / std::max<double>(endpoint ? count - 1 : count, 1);
  if (!endpoint || count < 2) return arange(start, step, count, dtype, device);
  // The end is exact, however the step was rounded.
  return concatenate(
      {arange(start, step, count - 1, dtype, device), full({1}, stop, dtype, device)}, 0);
}

Array eye(int64_t rows, int64_t columns, int64_t offset, DType dtype, Device device) {
  const Array zeros = full({rows, columns}, 0, dtype, device);
  const Array wanted = positions_along(zeros, 0) + std::clamp(offset, -rows, columns);
  return cast(test(ElementOp::kEqual, wanted, positions_along(zeros, 1)), dtype);
}

Array positions_along(const Array& like, int64_t axis) {
  const int along = normalize_axis(axis, like.rank());
  Shape shape(like.rank(), 1);
  shape[along] = like.extent(along);
  return reshape(arange(0, 1, shape[along], DType::kInt64, like.device()), shape);
}

InferenceRule dtype_attribute_or(DType fallback) {
  return [fallback](Inference& inference) {
    const auto* dtype = std::get_if<DType>(&inference.attributes["dtype"]);
    inference.outputs[0].refine(dtype != nullptr ? *dtype : fallback);
  };
}

}  // namespace glueball

// Operators that keep the elements and change their arrangement.
#include "ops/tensor/shapes.h"

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/views.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using OptionalInt = std::optional<int64_t>;
constexpr int64_t kUnknown = PartialArray::kUnknown;

// The numbers that stand for each way of consuming the input's axes.
struct ReshapeCodes {
  int64_t keep, keep_rest, merge, split;
  std::optional<int64_t> drop;
};
constexpr ReshapeCodes kClassicCodes = {0, -2, -3, -4, std::nullopt};
constexpr ReshapeCodes kNumpyCodes = {-2, -4, -5, -6, -3};

Shape apply_codes(const ReshapeCodes& meaning, Shape shape, Ints codes, bool reverse) {
  if (reverse) {
    std::reverse(shape.begin(), shape.end());
    std::reverse(codes.begin(), codes.end());
  }
  Shape result;
  size_t axis = 0;
  for (size_t i = 0; i < codes.size(); ++i) {
    const int64_t code = codes[i];
    const auto next_extent = [&] {
      require(axis < shape.size(), "no axis of the input is left for the code {}", code);
      return shape[axis++];
    };
    if (code == meaning.keep) {
      result.push_back(next_extent());
    } else if (code == meaning.keep_rest) {
      while (axis < shape.size()) result.push_back(next_extent());
    } else if (code == meaning.merge) {
      result.push_back(next_extent());
      result.back() = derived_product(result.back(), next_extent());
    } else if (code == meaning.split) {
      require(i + 2 < codes.size(), "expected two extents after the code {}", code);
      const int64_t whole = next_extent();
      const int64_t first = codes[++i];
      const int64_t second = codes[++i];
      const int64_t given = std::max(first, second);
      const int64_t other = std::min(first, second);
      require(given > 0 && whole % given == 0 && (other == -1 || other == whole / given),
              "cannot split an extent of {} into {} and {}", whole, first, second);
      result.push_back(first == -1 ? derived_quotient(whole, given) : first);
      result.push_back(second == -1 ? derived_quotient(whole, given) : second);
    } else if (code == meaning.drop) {
      const int64_t extent = next_extent();
      require(extent == 1, "the code {} drops an extent of 1, got {}", code, extent);
    } else {
      result.push_back(code);
      ++axis;
    }
  }
  if (reverse) std::reverse(result.begin(), result.end());
  return result;
}

Array classic_reshape(const Array& data, const Ints& shape, bool reverse, const Ints& target_shape,
                      bool keep_highest) {
  if (!shape.empty() || target_shape.empty()) {
    return reshape(data, apply_reshape_codes(data.shape(), shape, reverse));
  }
  Ints codes = target_shape;  // the oldest spelling, in which 0 is the extent to infer
  std::replace(codes.begin(), codes.end(), 0, -1);
  if (keep_highest) codes[0] = kClassicCodes.keep;
  return reshape(data, apply_reshape_codes(data.shape(), codes, false));
}

// The input's one unknown extent follows from the size of the output.
void infer_from_size(Inference& inference) {
  const PartialArray& output = inference.outputs[0];
  if (!inference.inputs[0].shape || !output.has_full_shape()) return;
  Shape shape = *inference.inputs[0].shape;
  if (std::count(shape.begin(), shape.end(), kUnknown) != 1) return;
  const int64_t known = element_count(shape) / kUnknown;
  if (known == 0) return;
  std::replace(shape.begin(), shape.end(), kUnknown, element_count(*output.shape) / known);
  inference.inputs[0].refine(shape);
}

std::pair<const int64_t*, const int64_t*> extents_between(const Shape& shape, OptionalInt begin,
                                                          OptionalInt end) {
  const int64_t rank = std::ssize(shape);
  const auto resolve = [rank](int64_t axis) { return axis < 0 ? axis + rank : axis; };
  const int64_t first = resolve(begin.value_or(0));
  const int64_t last = resolve(end.value_or(rank));
  require(0 <= first && first <= last && last <= rank, "the shape {} has no axes from {} to {}",
          shape, first, last);
  return {shape.begin() + first, shape.begin() + last};
}

Array reshape_like(const Array& lhs, const Array& rhs, OptionalInt lhs_begin, OptionalInt lhs_end,
                   OptionalInt rhs_begin, OptionalInt rhs_end) {
  const auto replaced = extents_between(lhs.shape(), lhs_begin, lhs_end);
  const auto borrowed = extents_between(rhs.shape(), rhs_begin, rhs_end);
  Shape shape(lhs.shape().begin(), replaced.first);
  shape.append(borrowed.first, borrowed.second);
  shape.append(replaced.second, lhs.shape().end());
  return reshape(lhs, shape);
}

Array numpy_reshape(const Array& a, const Shape& shape, const std::string& order) {
  if (order != "F") return reshape(a, shape);
  const Shape reversed(std::make_reverse_iterator(shape.end()),
                       std::make_reverse_iterator(shape.begin()));
  return reverse_axes(reshape(reverse_axes(a), reversed));
}

Array squeeze_axes(const Array& x, const std::optional<Ints>& axes) {
  if (axes) {
    const bool is_scalar_axis = x.rank() == 0 && (*axes == Ints{0} || *axes == Ints{-1});
    return is_scalar_axis ? x : squeeze(x, *axes);
  }
  Shape shape = x.shape();
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return reshape(x, shape);
}

void infer_transpose(Inference& inference) {
  PartialArray& input = inference.inputs[0];
  PartialArray& output = inference.outputs[0];
  if (!input.shape && !output.shape) return;
  const int rank = static_cast<int>((input.shape ? input.shape : output.shape)->size());
  const auto* given = std::get_if<Ints>(&inference.attributes["axes"]);
  Ints axes = axis_range(0, rank);
  std::reverse(axes.begin(), axes.end());
  if (given != nullptr && !given->empty()) axes = normalize_axes(*given, rank);
  require(std::ssize(axes) == rank, "expected a permutation of {} axes, got {}", rank, axes);
  input.refine(Shape(rank, kUnknown));
  output.refine(Shape(rank, kUnknown));
  Shape moved(rank);
  for (int i = 0; i < rank; ++i) moved[i] = (*input.shape)[axes[i]];
  output.refine(moved);
  for (int i = 0; i < rank; ++i) moved[axes[i]] = (*output.shape)[i];
  input.refine(moved);
}

// Gives each of `axes` the matching extent.
Array broadcast_axes(const Array& x, const Ints& axes, const Ints& extents) {
  require(axes.size() == extents.size(), "expected a size for each of the axes {}, got {}", axes,
          extents);
  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) shape[normalize_axis(axes[i], x.rank())] = extents[i];
  return broadcast_to(x, shape);
}

Array broadcast_like(const Array& lhs, const Array& rhs, const std::optional<Ints>& lhs_axes,
                     const std::optional<Ints>& rhs_axes) {
  require(lhs_axes.has_value() == rhs_axes.has_value(),
          "expected both lhs_axes and rhs_axes, or neither");
  if (!lhs_axes) return broadcast_to(lhs, rhs.shape());
  require(!lhs_axes->empty(), "expected at least one axis in lhs_axes");
  Ints extents;
  for (const int64_t axis : *rhs_axes) {
    extents.push_back(rhs.extent(normalize_axis(axis, rhs.rank())));
  }
  return broadcast_axes(lhs, *lhs_axes, extents);
}

void check_blocks(const Array& image, int64_t block) {
  require(image.rank() == 4 && image.size() > 0,
          "expected a non-empty (batch, channels, height, width), got shape {}", image.shape());
  require(block > 0, "expected a positive block_size, got {}", block);
}

Array depth_to_space(const Array& x, int64_t block) {
  check_blocks(x, block);
  const Shape& s = x.shape();
  require(s[1] % block == 0 && s[1] / block % block == 0,
          "expected channels in multiples of {} squared, got {}", block, s[1]);
  const int64_t channels = s[1] / block / block;
  const Array blocks = reshape(x, {s[0], block, block, channels, s[2], s[3]});
  return reshape(transpose(blocks, {0, 3, 4, 1, 5, 2}),
                 {s[0], channels, s[2] * block, s[3] * block});
}

Array space_to_depth(const Array& x, int64_t block) {
  check_blocks(x, block);
  const Shape& s = x.shape();
  require(s[2] % block == 0 && s[3] % block == 0,
          "expected a height and width in multiples of {}, got {} and {}", block, s[2], s[3]);
  const Array blocks = reshape(x, {s[0], s[1], s[2] / block, block, s[3] / block, block});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {s[0], s[1] * block * block, s[2] / block, s[3] / block});
}

Array diag(const Array& data, int64_t k, int64_t axis1, int64_t axis2) {
  if (data.rank() == 1) return diagonal_matrix(data, k);
  Array result = diagonal(data, k, axis1, axis2);
  // A diagonal that lies just past a corner is empty, as in MXNet.
  const int64_t extent = data.extent(normalize_axis(k > 0 ? axis2 : axis1, data.rank()));
  require((k >= -extent && k <= extent) || modes().numpy_shapes, "the shape {} has no diagonal {}",
          data.shape(), k);
  return result;
}

Array to_int64_array(const Ints& values, Device device) {
  return Array::from_host(values.data(), {std::ssize(values)}, DType::kInt64, device);
}

void define_reshaping(Table& table) {
  table.casts(CastRule::kFollowsData);
  table
      .define("Reshape", "data, shape=(), reverse=False, target_shape=(), keep_highest=False",
              "Gives the same elements another shape. In `shape`, -1 is inferred, 0 keeps an axis, "
              "-2 keeps all the rest, -3 merges two, and -4 splits one into the next two numbers. "
              "With `reverse`, axes are matched from the right.",
              classic_reshape)
      .aliases("reshape")
      .infer_shapes(infer_from_size)
      .trait(Trait::kUnnamedInput);
  table
      .define("reshape_like",
              "lhs, rhs, lhs_begin=None, lhs_end=None, rhs_begin=None, rhs_end=None",
              "Replaces a run of the axes of `lhs`, by default all, with a run of those of `rhs`.",
              reshape_like)
      .aliases("_npx_reshape_like")
      .expose("npx.reshape_like")
      .method()
      .infer_dtypes(dtype_of_input(0));
  table
      .define(
          "Flatten", "data", "Merges all axes but the first.",
          [](const Array& data) {
            require(data.rank() > 0, "expected at least one axis");
            return reshape(data, {data.extent(0), extent_product(data.shape(), 1, data.rank())});
          })
      .aliases("flatten, _npx_batch_flatten")
      .expose("NDArray.flatten, npx.batch_flatten")
      .infer_shapes(infer_from_size)
      .trait(Trait::kUnnamedInput);
  table.define("expand_dims", "data, axis", "Inserts an axis of extent 1.", expand_dims)
      .method()
      .infer_shapes(infer_from_size);
  table
      .define("squeeze", "data, axis=None", "Drops axes of extent 1, by default all.", squeeze_axes)
      .method()
      .trait(Trait::kUnnamedInput, false);

  table
      .define("_np_reshape", "a, newshape, order{C|F|A}=C",
              "Gives the same elements another shape, in which one extent may be -1.",
              numpy_reshape)
      .expose("np.reshape")
      .infer_shapes(infer_from_size);
  table
      .define("_npx_reshape", "a, newshape, reverse=False, order{C}=C",
              "Gives the same elements another shape. In `newshape`, -1 is inferred, -2 keeps an "
              "axis, -3 drops one of extent 1, -4 keeps all the rest, -5 merges two, and -6 splits "
              "one into the next two numbers. With `reverse`, axes are matched from the right.",
              [](const Array& a, const Ints& newshape, bool reverse, const std::string& /*order*/) {
                return reshape(a, apply_codes(kNumpyCodes, a.shape(), newshape, reverse));
              })
      .aliases("_npi_reshape")
      .expose("npx.reshape")
      .infer_shapes(infer_from_size);
  table.define("_npi_expand_dims", "data, axis", "Inserts an axis of extent 1.", expand_dims)
      .expose("np.expand_dims", "a:data, axis");
  table
      .define("_np_squeeze", "a, axis=None", "Drops axes of extent 1, by default all.",
              squeeze_axes)
      .expose("np.squeeze, ndarray.squeeze");

  table
      .define("shape_array", "data", "The shape, as an int64 array.",
              [](const Array& data) { return to_int64_array(data.shape(), data.device()); })
      .aliases("_npx_shape_array")
      .expose("npx.shape_array")
      .method()
      .infer_dtypes(fixed_dtype(DType::kInt64))
      .trait(Trait::kIgnoresHeadGradient);
  table
      .define("size_array", "data", "The number of elements, as an int64 array of shape (1,).",
              [](const Array& data) { return to_int64_array({data.size()}, data.device()); })
      .method()
      .infer_dtypes(fixed_dtype(DType::kInt64))
      .trait(Trait::kIgnoresHeadGradient);
}

void define_permutations(Table& table) {
  table.casts(CastRule::kFollowsData);
  table
      .define("transpose", "data, axes=()", "Permutes the axes. By default it reverses them.",
              [](const Array& data, const Ints& axes) {
                return axes.empty() ? reverse_axes(data) : transpose(data, axes);
              })
      .method()
      .infer_shapes(infer_transpose);
  table.define("SwapAxis", "data, dim1=0, dim2=0", "Exchanges two axes.", swap_axes)
      .aliases("swapaxes")
      .expose("NDArray.swapaxes");
  table.define("reverse", "data, axis", "Reverses the order along one or more axes.", flip)
      .aliases("flip")
      .expose("NDArray.flip")
      .infer_shapes(same_shapes)
      .trait(Trait::kUnnamedInput, false);
  table
      .define("depth_to_space", "data, block_size",
              "Spreads the channels of (batch, channels, height, width) over square blocks.",
              depth_to_space)
      .method();
  table
      .define("space_to_depth", "data, block_size",
              "Gathers square blocks of (batch, channels, height, width) into channels.",
              space_to_depth)
      .method();
  table
      .define("diag", "data, k=0, axis1=0, axis2=1",
              "Takes the diagonal `k` places above the main one, or builds a matrix from a vector.",
              diag)
      .method()
      .trait(Trait::kUnnamedInput, false);

  table
      .define("_np_transpose", "a, axes=None", "Permutes the axes. By default it reverses them.",
              [](const Array& a, const std::optional<Ints>& axes) {
                return axes ? transpose(a, *axes) : reverse_axes(a);
              })
      .expose("np.transpose")
      .expose("ndarray.transpose", "a, *axes")
      .infer_shapes(infer_transpose);
  table
      .define("_np_trace", "data, offset=0, axis1=0, axis2=1", "Sums along a diagonal.",
              [](const Array& data, int64_t offset, int64_t axis1, int64_t axis2) {
                return sum(diagonal(data, offset, axis1, axis2), {-1});
              })
      .expose("np.trace", "a:data, offset, axis1, axis2, out")
      .casts(CastRule::kFloat32);
}

void define_repetitions(Table& table) {
  table
      .define("tile", "data, reps", "Repeats the whole array `reps[i]` times along each axis.",
              [](const Array& data, const Ints& reps) {
                require(modes().numpy_shapes || std::count(reps.begin(), reps.end(), 0) == 0,
                        "expected positive repetitions, got {}", reps);
                return tile(data, reps);
              })
      .method()
      .trait(Trait::kUnnamedInput, false);
  table
      .define("_npi_tile", "data, reps", "Repeats the whole array `reps[i]` times along each axis.",
              tile)
      .expose("np.tile", "A:data, reps");
  table
      .define("repeat", "data, repeats, axis=None",
              "Repeats each element along an axis, or else in the flattened array.",
              [](const Array& data, int64_t repeats, OptionalInt axis) {
                return repeat(axis ? data : reshape(data, {data.size()}), repeats,
                              axis.value_or(0));
              })
      .method()
      .trait(Trait::kUnnamedInput, false);
  table
      .define("broadcast_to", "data, shape=()",
              "Repeats axes of extent 1 to reach `shape`, in which 0 keeps an axis as it is.",
              [](const Array& data, const Ints& shape) {
                Shape target = shape;
                for (int i = 1; i <= std::min<int>(data.rank(), std::ssize(target)); ++i) {
                  if (target.end()[-i] == 0) target.end()[-i] = data.extent(-i);
                }
                return broadcast_to(data, target);
              })
      .method();
  table
      .define("broadcast_axis", "data, axis=(), size=()",
              "Repeats the given axes, of extent 1, to the given sizes.", broadcast_axes)
      .aliases("broadcast_axes")
      .expose("NDArray.broadcast_axes");
  table
      .define("broadcast_like", "lhs, rhs, lhs_axes=None, rhs_axes=None",
              "Repeats axes of `lhs` to the extents of `rhs`: all of them, or the given pairs.",
              broadcast_like)
      .expose("NDArray.broadcast_like", "lhs, other:rhs, lhs_axes, rhs_axes")
      .infer_dtypes(dtype_of_input(0));
}

const Family kReshaping(define_reshaping);
const Family kPermutations(define_permutations);
const Family kRepetitions(define_repetitions);

}  // namespace

Shape apply_reshape_codes(const Shape& shape, const Ints& codes, bool reverse) {
  return apply_codes(kClassicCodes, shape, codes, reverse);
}

Array with_leading_axes(const Array& x, int rank) {
  if (x.rank() >= rank) return x;
  Shape shape(rank - x.rank(), 1);
  shape.append(x.shape().begin(), x.shape().end());
  return reshape(x, shape);
}

Array reverse_axes(const Array& x) {
  Ints axes;
  for (int axis = x.rank() - 1; axis >= 0; --axis) axes.push_back(axis);
  return transpose(x, axes);
}

Array tile(const Array& x, const Ints& repetitions) {
  // Each repeated axis gets a new one before it, which a single copy fills by broadcasting.
  Shape spaced;
  Shape filled;
  Shape merged;
  const int counts = static_cast<int>(repetitions.size());
  for (int from_end = std::max(x.rank(), counts); from_end > 0; --from_end) {
    const int64_t count = from_end <= counts ? repetitions[counts - from_end] : 1;
    const int64_t extent = from_end <= x.rank() ? x.extent(-from_end) : 1;
    require(count >= 0, "expected repetitions of 0 or more, got {}", repetitions);
    if (count != 1) {
      spaced.push_back(1);
      filled.push_back(count);
    }
    spaced.push_back(extent);
    filled.push_back(extent);
    if (int64_t total = 0; __builtin_mul_overflow(count, extent, &total)) {
      fail(ErrorKind::kMemory, "too many repetitions: {}", repetitions);
    }
    merged.push_back(derived_product(count, extent));
  }
  return reshape(copy_as(reshape(x, spaced), Layout::row_major(filled, x.dtype())), merged);
}

Array repeat(const Array& x, int64_t count, int64_t axis) {
  require(count >= 0, "expected repetitions of 0 or more, got {}", count);
  const int along = normalize_axis(axis, x.rank());
  const Array spaced = expand_dims(x, along + 1);
  Shape shape = spaced.shape();
  shape[along + 1] = count;
  const Array filled = broadcast_to(spaced, shape);
  shape = x.shape();
  shape[along] *= count;
  return reshape(filled, shape);
}

Array diagonal_matrix(const Array& vector, int64_t offset) {
  require(offset > -INT32_MAX && offset < INT32_MAX, "the diagonal {} is too far out", offset);
  const int64_t length = vector.size();
  const int64_t side = length + std::abs(offset);
  const Array places = arange(offset >= 0 ? offset : derived_product(-offset, side), side + 1,
                              length, DType::kInt64, vector.device());
  const Array flat = scatter_into_zeros({derived_product(side, side)}, {places}, 0, vector,
                                        Combine::kReplace, Bounds::kStrict);
  return reshape(flat, {side, side});
}

}  // namespace glueball

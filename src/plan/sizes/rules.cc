#include "plan/sizes/rules.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/specs/products.h"
#include "core/specs/reduce.h"
#include "primitives/assemble.h"
#include "primitives/view_specs.h"

namespace glueball::plan {
namespace {

using Extents = std::vector<std::optional<Size>>;

Setting list_of(const Sizes& sizes) {
  Setting::List items;
  for (const Size& size : sizes) items.push_back({size});
  return {std::move(items)};
}

Setting one_field(const char* name, Setting value) {
  return {Setting::Struct{{name}, {std::move(value)}}};
}

// A number of the spec that a rule needs as it is.
template <class ValueIn>
int64_t fixed_number(const StepSamples& step, const ValueIn& value_in) {
  const Column column = step.known.column(value_in);
  const std::optional<int64_t> number = constant_in(column);
  return step.known.confirm(number ? std::optional(Size(*number)) : std::nullopt, column).offset();
}

// Reshaping

// The one extent that is not known takes what the others leave.
void share_out(std::span<const Size> before, std::span<std::optional<Size>> after) {
  if (std::count(after.begin(), after.end(), std::nullopt) != 1) return;
  Sizes dividends(before.begin(), before.end());
  Size divisor = 1;
  for (const std::optional<Size>& extent : after) {
    if (!extent) continue;
    const auto same = std::find(dividends.begin(), dividends.end(), *extent);
    if (same != dividends.end()) {
      dividends.erase(same);
    } else {
      divisor = divisor * *extent;
    }
  }
  *std::find(after.begin(), after.end(), std::nullopt) = product_of(dividends) / divisor;
}

// Of the first 0, 1, 2... extents, leaving out any that is always 0.
std::vector<Column> running_products(const std::vector<Column>& extents, size_t sample_count) {
  std::vector<Column> products = {Column(sample_count, 1)};
  for (const Column& extent : extents) {
    Column product = products.back();
    if (constant_in(extent) != 0) {
      for (size_t sample = 0; sample < sample_count; ++sample) product[sample] *= extent[sample];
    }
    products.push_back(std::move(product));
  }
  return products;
}

// Both shapes fall into runs of axes that hold the same elements.
Ruling reshape_rule(const StepSamples& step) {
  const Sizes& input = step.operands[0];
  std::vector<Column> input_extents;
  for (const Size& extent : input) input_extents.push_back(step.known.values_of(extent));
  const auto before = running_products(input_extents, step.known.sample_count());
  const auto after = running_products(step.extents, step.known.sample_count());

  Extents extents;
  size_t input_begin = 0;
  size_t begin = 0;
  for (const Column& extent : step.extents) {
    extents.push_back(step.known.find(extent));
    const size_t input_end =
        std::find(before.begin() + input_begin, before.end(), after[extents.size()]) -
        before.begin();
    if (input_end == before.size()) continue;
    share_out(std::span(input).subspan(input_begin, input_end - input_begin),
              std::span(extents).subspan(begin));
    input_begin = input_end;
    begin = extents.size();
  }
  return {std::move(extents), {}};
}

// Slicing

struct Selection {
  SizedRange range;
  int64_t step;
  Size begin;
  Size end;

  Setting setting() const {
    return {Setting::Struct{{"start", "count", "step", "begin", "end"},
                            {{range.start}, {range.count}, {Size(step)}, {begin}, {end}}}};
  }
};

// Bounds that are constants where they can be, by counting from the end.
Selection with_bounds(const SizedRange& range, int64_t step, const Size& extent) {
  constexpr int64_t kFar = std::numeric_limits<int64_t>::max();
  const auto bound = [&](const Size& position) {
    const Size from_end = position - extent;
    if (position.is_constant()) return position.offset() < 0 ? Size(-kFar) : position;
    if (from_end.is_constant()) return from_end.offset() < 0 ? from_end : Size(kFar);
    return step > 0 ? position : from_end;  // going down, it may lie before the first element
  };
  return {range, step, bound(range.start), bound(range.start + range.count * step)};
}

// A range that a body has worked out. Each end is a known size, or a fixed way from the axis's end.
Selection follow_range(KnownSizes& known, const Size& extent, const std::vector<Range>& ranges) {
  const Column counts = known.column([&](size_t i) { return ranges[i].count; });
  const Column starts =
      known.column([&](size_t i) { return counts[i] == 0 ? kAnyValue : ranges[i].start; });
  const Column steps =
      known.column([&](size_t i) { return counts[i] <= 1 ? kAnyValue : ranges[i].step; });
  require_alike(ranges.size(), "the step of a slice",
                [&](size_t) { return constant_in(steps).has_value(); });
  const int64_t step = constant_in(steps) == 0 ? 1 : constant_in(steps).value_or(1);

  Size start = known.confirm(known.find_near(starts, extent), starts);
  std::optional<Size> count = known.find(counts);
  if (!count && std::abs(step) == 1) {
    const Column ends = known.column(
        [&](size_t i) { return counts[i] == 0 ? kAnyValue : starts[i] + counts[i] * step; });
    if (const std::optional<Size> end = known.find_near(ends, extent)) {
      count = (*end - start) * step;
      if (!known.agrees(*count, counts)) count = most(*count, 0);
    }
  }
  const Size taken = known.confirm(count, counts);
  if (std::count(counts.begin(), counts.end(), 0) != 0) {
    start = most(least(start, step > 0 ? extent - taken : extent - 1), 0);
  }
  known.add(start + taken * step);
  return with_bounds({start, taken}, step, extent);
}

// A range that `Range::from_slice` has made.
std::optional<Selection> follow_bounds(const KnownSizes& known, const Size& extent,
                                       const std::vector<Range>& ranges) {
  const auto clamped = [&](int64_t SliceBounds::*field) {
    return known.column([&](size_t i) {
      return std::clamp(ranges[i].bounds.*field, -kBeyondEveryExtent, kBeyondEveryExtent);
    });
  };
  const int64_t step = constant_in(clamped(&SliceBounds::step)).value_or(0);
  const std::optional<Size> begin = known.find_near(clamped(&SliceBounds::begin), extent);
  const std::optional<Size> end = known.find_near(clamped(&SliceBounds::end), extent);
  if (step == 0 || !begin || !end) return std::nullopt;

  const SizedRange range = sized_range(*begin, *end, step, extent);
  const Column counts = known.column([&](size_t i) { return ranges[i].count; });
  const Column starts =
      known.column([&](size_t i) { return counts[i] == 0 ? kAnyValue : ranges[i].start; });
  if (!known.agrees(range.count, counts) || !known.agrees(range.start, starts)) return std::nullopt;
  // Going down from before the first element, Python takes nothing, and ONNX takes that element.
  if (range.start.limits().lowest < 0) {
    return with_bounds({most(range.start, 0), range.count}, step, extent);
  }
  return Selection{range, step, *begin, *end};
}

Ruling slice_rule(const StepSamples& step) {
  const Sizes& input = step.operands[0];
  const size_t axes =
      fixed_number(step, [&](size_t i) { return step.spec<spec::Slice>(i).ranges.size(); });
  Extents extents(input.begin(), input.end());
  Setting::List settings;
  for (size_t axis = 0; axis < axes; ++axis) {
    std::vector<Range> ranges;
    ranges.reserve(step.primitives.size());
    for (size_t i = 0; i < step.primitives.size(); ++i) {
      ranges.push_back(step.spec<spec::Slice>(i).ranges[axis]);
    }
    const std::optional<Selection> asked = follow_bounds(step.known, input[axis], ranges);
    const Selection selection = asked ? *asked : follow_range(step.known, input[axis], ranges);
    extents[axis] = selection.range.count;
    settings.push_back(selection.setting());
  }
  return {std::move(extents), one_field("ranges", {std::move(settings)})};
}

Ruling diagonal_rule(const StepSamples& step) {
  const auto& diagonal = step.spec<spec::Diagonal>();
  const int64_t offset = std::clamp(diagonal.offset, -kBeyondEveryExtent, kBeyondEveryExtent);
  const Size rows = step.operands[0][diagonal.first_axis] + std::min<int64_t>(offset, 0);
  const Size columns = step.operands[0][diagonal.second_axis] - std::max<int64_t>(offset, 0);
  Extents extents(step.extents.size());
  extents.back() = most(least(rows, columns), 0);
  return {std::move(extents), {}};
}

// Assembling

Ruling concatenation_rule(const StepSamples& step) {
  const auto sum_along = [&](size_t axis) {
    Size sum;
    for (const Sizes& part : step.operands) sum = sum + part[axis];
    return sum;
  };
  const auto is_shared = [&](size_t axis) {
    return std::all_of(step.operands.begin(), step.operands.end(), [&](const Sizes& part) {
      return step.known.agrees(part[axis], step.extents[axis]);
    });
  };
  // Where the parts differ from the whole. If there is no such axis, any whose extents add up.
  size_t joined = 0;
  for (size_t axis = 0; axis < step.extents.size(); ++axis) {
    if (step.known.agrees(sum_along(axis), step.extents[axis])) joined = axis;
    if (!is_shared(axis)) break;
  }
  Extents extents(step.extents.size());
  extents[joined] = sum_along(joined);
  return {std::move(extents), one_field("axis", {Scalar(joined)})};
}

Ruling replace_ranges_rule(const StepSamples& step) {
  KnownSizes& known = step.known;
  Extents extents;
  Setting::List settings;
  for (size_t axis = 0; axis < step.extents.size(); ++axis) {
    std::vector<Range> ranges;
    for (size_t i = 0; i < step.primitives.size(); ++i) {
      const Layout& whole = step.spec<spec::Assemble>(i).output;
      const auto& [part, offset] = step.spec<spec::Assemble>(i).parts[1];
      const int64_t stride = whole.strides[axis];
      ranges.push_back({offset / stride % std::max<int64_t>(whole.shape[axis], 1), part.shape[axis],
                        part.strides[axis] / stride});
    }
    const Size extent = known.name(step.extents[axis]);
    extents.emplace_back(extent);
    settings.push_back(follow_range(known, extent, ranges).setting());
  }
  return {std::move(extents), one_field("ranges", {std::move(settings)})};
}

// A diagonal's stride is the sum of two axes' strides, and its offset is a multiple of one.
Ruling replace_strided_rule(const StepSamples& step) {
  KnownSizes& known = step.known;
  const auto part = [&](size_t i) -> const spec::Assemble::Part& {
    return step.spec<spec::Assemble>(i).parts[1];
  };
  Sizes axis_strides = {1};
  for (size_t axis = step.extents.size(); axis-- > 1;) {
    axis_strides.push_back(axis_strides.back() * known.name(step.extents[axis]));
  }
  const Column offsets = known.column(
      [&](size_t i) { return part(i).layout.size() == 0 ? kAnyValue : part(i).offset; });
  for (const Size& stride : axis_strides) {
    known.add(stride);
    for (const Size& other : axis_strides) known.add(stride + other);
    const Column values = known.values_of(stride);
    const Column multiples = known.column([&](size_t i) {
      return offsets[i] == kAnyValue || values[i] == 0 ? kAnyValue : offsets[i] / values[i];
    });
    known.add(stride * constant_in(multiples).value_or(0));
  }

  Sizes extents;
  Sizes strides;
  const int64_t rank = fixed_number(step, [&](size_t i) { return part(i).layout.rank(); });
  for (int64_t axis = 0; axis < rank; ++axis) {
    extents.push_back(
        known.name(known.column([&](size_t i) { return part(i).layout.shape[axis]; })));
    strides.push_back(
        known.name(known.column([&](size_t i) { return part(i).layout.strides[axis]; })));
  }
  return {{},
          Setting{Setting::Struct{{"offset", "strides", "extents"},
                                  {{known.name(offsets)}, list_of(strides), list_of(extents)}}}};
}

Ruling assemble_rule(const StepSamples& step) {
  const auto& assemble = step.spec<spec::Assemble>();
  if (!assemble.has_base) return concatenation_rule(step);
  if (assemble.parts[1].layout.rank() == assemble.output.rank()) return replace_ranges_rule(step);
  if (!assemble.output.is_row_major()) {
    fail(ErrorKind::kNotImplemented, "there is no translation of a write to a transposed array");
  }
  return replace_strided_rule(step);
}

// Reductions and convolutions

// A mean goes on to divide by the number of terms.
Ruling reduce_rule(const StepSamples& step) {
  Size count = 1;
  for (const int64_t axis : step.spec<spec::Reduce>().axes) count = count * step.operands[0][axis];
  step.known.add(count);
  return {};
}

// How far a window reaches beyond the padding on both sides.
Size unpadded_reach(const spec::ConvolutionGeometry& geometry, const Sizes& weight, size_t axis) {
  return (weight[axis + 2] - 1) * geometry.dilation[axis] + 1 - 2 * geometry.padding[axis];
}

Ruling convolution_rule(const StepSamples& step) {
  const spec::ConvolutionGeometry& geometry = step.spec<spec::Convolution>().geometry;
  Extents extents(2);
  for (size_t axis = 0; axis < geometry.stride.size(); ++axis) {
    const Size room = step.operands[0][axis + 2] - unpadded_reach(geometry, step.operands[1], axis);
    extents.emplace_back(room / geometry.stride[axis] + 1);
  }
  return {std::move(extents), {}};
}

// Each side has a fixed margin that no window reaches.
Ruling transposed_convolution_rule(const StepSamples& step) {
  const spec::ConvolutionGeometry& geometry = step.spec<spec::ConvolutionInputGradient>().geometry;
  Extents extents = {std::nullopt, step.operands[1][1] * geometry.groups};
  if (!step.known.agrees(*extents[1], step.extents[1])) extents[1].reset();  // the groups vary
  for (size_t axis = 0; axis < geometry.stride.size(); ++axis) {
    const Size reached = (step.operands[0][axis + 2] - 1) * geometry.stride[axis] +
                         unpadded_reach(geometry, step.operands[1], axis);
    extents.push_back(step.known.find_near(step.extents[axis + 2], reached));
  }
  return {std::move(extents), {}};
}

}  // namespace

Ruling apply_size_rule(const StepSamples& step) {
  const Primitive& primitive = *step.primitives[0];
  if (primitive.as<spec::Reshape>()) return reshape_rule(step);
  if (primitive.as<spec::Slice>()) return slice_rule(step);
  if (primitive.as<spec::Diagonal>()) return diagonal_rule(step);
  if (primitive.as<spec::Assemble>()) return assemble_rule(step);
  if (primitive.as<spec::Reduce>()) return reduce_rule(step);
  if (primitive.as<spec::Convolution>()) return convolution_rule(step);
  if (primitive.as<spec::ConvolutionInputGradient>()) return transposed_convolution_rule(step);
  return {};
}

}  // namespace glueball::plan

// Reductions and running sums. Where there are too few lines to fill the device, each is cut into
// chunks, whose results a second launch combines.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/specs/indexing.h"
#include "core/specs/reduce.h"
#include "core/strided_space.h"
#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

constexpr std::string_view kFile = "reduce.cuh";

// Some of the input's axes, fastest first.
struct Walk {
  // In the order of `leader`, whose shape it has.
  Walk(const Layout& leader, const Layout& source) {
    const Layout part{leader.shape, source.strides, source.dtype};
    const Layout* layouts[] = {&leader, &part};
    const StridedSpace space(layouts);
    extents = space.extents;
    strides = space.strides[1];
    if (extents.back() != 1) return;
    extents.pop_back();
    strides.pop_back();
  }
  Walk(int64_t extent, int64_t stride) : extents{extent}, strides{stride} {}

  int64_t count() const { return element_count(extents); }

  // Counts the first axis in vectors, if it is contiguous, and returns their width.
  int take_vectors(const Walk& other, size_t element_bytes, Recipe& recipe) {
    if (strides[0] != 1) return 1;
    int64_t multiple = std::gcd(extents[0], 8);
    for (size_t i = 1; i < strides.size(); ++i) multiple = std::gcd(multiple, strides[i]);
    for (const int64_t stride : other.strides) multiple = std::gcd(multiple, stride);
    const int width = recipe.vector_width(element_bytes, multiple);
    extents[0] /= width;
    strides[0] = width;
    return width;
  }

  device::Axes axes() const {
    device::Axes axes{.count = count(), .rank = static_cast<int32_t>(extents.size())};
    std::transform(extents.begin(), extents.end(), axes.extents, divisor_of);
    std::copy(strides.begin(), strides.end(), axes.strides);
    return axes;
  }

  Ints extents;
  Ints strides;
};

// Each line gives one result, in the order of the output's memory.
struct Pass {
  static Pass of(const KernelRequest& request) {
    const Layout& source = request.input(0);
    Layout reduced = source;
    for (int axis = 0; axis < source.rank(); ++axis) {
      if (request.output().shape[axis] != 1) reduced.shape[axis] = 1;
    }
    return {Walk(request.output(), source), Walk(reduced, source)};
  }

  bool lines_are_adjacent() const {
    const int64_t between = std::abs(lines.strides[0]);
    return lines.count() > 1 &&
           (along.strides[0] == 0 || (between != 0 && between < std::abs(along.strides[0])));
  }
  device::Teams teams(const Recipe& recipe) const {
    return recipe.teams_for(lines.count(), along.count(), lines_are_adjacent() ? lines.count() : 1);
  }

  void launch(Recipe& recipe, const std::string& reduction, int64_t chunks, Address source,
              Address target) const {
    const device::ReduceParameters p{lines.axes(), along.axes(), divide_up(along.count(), chunks),
                                     teams(recipe)};
    recipe.launch(
        {kFile, instance("reduce", reduction, along_width, across_width, p.along.rank == 1)},
        Grid::for_teams(lines.count(), p.teams, chunks), p, {source, target});
  }

  Walk lines;
  Walk along;
  int along_width = 1;
  int across_width = 1;
};

// `reduction` is a type of `reduce.cuh`.
void add_reduction(Recipe& recipe, const std::string& reduction, const KernelRequest& request) {
  constexpr int64_t kLeastLoads = 16;  // for each member, if a second launch is to pay
  constexpr int64_t kMostStateBytes = 16;
  const Layout& source = request.input(0);
  Pass pass = Pass::of(request);
  if (source.size() >= recipe.resident_threads() / 16) {
    if (pass.lines_are_adjacent()) {
      pass.across_width = pass.lines.take_vectors(pass.along, size_of(source.dtype), recipe);
    } else {
      pass.along_width = pass.along.take_vectors(pass.lines, size_of(source.dtype), recipe);
    }
  }

  const int64_t members = int64_t{1} << pass.teams(recipe).size_bits;
  const int64_t chunks = std::min(recipe.resident_threads() / (pass.lines.count() * members),
                                  pass.along.count() / (members * kLeastLoads));
  if (chunks < 2) return pass.launch(recipe, reduction, 1, input(0), output());
  const int64_t results = request.output().size();
  const int64_t rows = std::min(chunks, Grid::kMostRows);
  const Address states = recipe.reserve(rows * results * kMostStateBytes);
  pass.launch(recipe, instance("OfChunks", reduction), rows, input(0), states);
  Pass{{results, 1}, {rows, results}}.launch(recipe, instance("OfStates", reduction), 1, states,
                                             output());
}

void write_reduce(const spec::Reduce& reduce, const KernelRequest& request, Recipe& recipe) {
  const Reduction kind = reduce.reduction;
  const bool is_extreme = kind == Reduction::kMax || kind == Reduction::kMin;
  add_reduction(recipe,
                instance(is_extreme ? "Extreme" : "Accumulation", request.input(0).dtype,
                         kind == Reduction::kMax || kind == Reduction::kProduct),
                request);
}

void write_arg_reduce(const spec::ArgReduce& reduce, const KernelRequest& request, Recipe& recipe) {
  add_reduction(
      recipe,
      instance("PositionOfExtreme", request.input(0).dtype, reduce.reduction == Reduction::kMax),
      request);
}

template <class Spec>
bool has_few_axes(const Spec& /*reduce*/, const KernelRequest& request) {
  if (request.input(0).rank() <= device::kMostAxes) return true;
  const Pass pass = Pass::of(request);
  return std::max(pass.lines.extents.size(), pass.along.extents.size()) <= device::kMostAxes;
}

void write_cumulative_sum(const spec::CumulativeSum& sum, const KernelRequest& request,
                          Recipe& recipe) {
  add_running_sums(recipe, {request.output(), output()}, {request.input(0), input(0)}, sum.axis);
}

const Registration<spec::Reduce> kReduce(generated<write_reduce>, has_few_axes);
const Registration<spec::ArgReduce> kArgReduce(generated<write_arg_reduce>, has_few_axes);
const Registration<spec::CumulativeSum> kCumulativeSum(generated<write_cumulative_sum>);

}  // namespace

// Each chunk starts from the running sum of those before it, which is found in the same way.
void add_running_sums(Recipe& recipe, const Placed& target, const Placed& source, int axis) {
  constexpr int64_t kChunk = 32;
  const Shape& shape = source.layout.shape;
  const int64_t outer = extent_product(shape, 0, axis);
  const int64_t length = shape[axis];
  const int64_t inner = extent_product(shape, axis + 1, source.layout.rank());
  const bool has_enough_lines =
      inner >= device::kWarpThreads && outer * inner >= recipe.resident_threads() / 4;
  const int64_t chunk = has_enough_lines || length <= 2 * kChunk ? length : kChunk;
  const int64_t chunks = divide_up(length, chunk);
  const device::ScanParameters p{outer * chunks * inner, length, chunk, divisor_of(chunks),
                                 divisor_of(inner)};

  const DType total = total_dtype(target.layout.dtype);
  Placed sums{Layout::row_major({outer, chunks, inner}, total)};
  if (chunks > 1) {
    sums.address = recipe.reserve(static_cast<int64_t>(sums.layout.bytes()));
    recipe.launch({kFile, instance("sum_chunks", total, source.layout.dtype)},
                  Grid::for_threads(p.count), p, {source.address, sums.address});
    add_running_sums(recipe, sums, sums, 1);
  }
  recipe.launch({kFile, instance("scan_chunks", total, source.layout.dtype, target.layout.dtype)},
                Grid::for_threads(p.count), p, {source.address, sums.address, target.address});
}

}  // namespace glueball::cuda

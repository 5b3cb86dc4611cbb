#include "primitives/detection.h"

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/primitive.h"

namespace glueball {
namespace {

void require_floating(const Array& x) {
  require(is_floating(x.dtype()), "expected a floating dtype, got {}", x.dtype());
}

Layout layout_of_bins(const spec::RegionBins& bins, Arrays inputs, DType dtype) {
  const Array& images = inputs[0];
  const Array& regions = inputs[1];
  require_floating(images);
  require(regions.rank() == 2 && regions.extent(1) == 5,
          "expected regions of shape (count, 5), got {}", regions.shape());
  require(bins.rows > 0 && bins.columns > 0, "expected a positive pooled size, got ({}, {})",
          bins.rows, bins.columns);
  return Layout::row_major({regions.extent(0), bins.rows, bins.columns, images.extent(-1)}, dtype);
}

template <class Spec>
Array apply_to_regions(Spec spec, const Array& x, const Array& regions) {
  return apply_one(std::move(spec), {row_major(x), row_major(cast(regions, x.dtype()))});
}

}  // namespace

template <>
struct Rules<spec::SuppressOverlaps> {
  static void infer(const spec::SuppressOverlaps& /*spec*/, Arrays inputs, Layouts& outputs) {
    require_floating(inputs[0]);
    outputs.push_back(Layout::row_major(inputs[2].shape(), DType::kBool));
  }
};

template <>
struct Rules<spec::GreedyMatch> {
  static void infer(const spec::GreedyMatch& /*spec*/, Arrays inputs, Layouts& outputs) {
    const Array& scores = inputs[0];
    require_floating(scores);
    for (const int axis : {1, 2}) {
      outputs.push_back(Layout::row_major({scores.extent(0), scores.extent(axis)}, DType::kInt64));
    }
  }
};

template <>
struct Rules<spec::AverageRegions> {
  static void infer(const spec::AverageRegions& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(layout_of_bins(spec.bins, inputs, inputs[0].dtype()));
  }
  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::AverageRegions& spec, Backward& backward);
};

template <>
struct Rules<spec::SpreadRegions> {
  static void infer(const spec::SpreadRegions& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major(spec.images, inputs[0].dtype()));
  }
  static constexpr Saves kSaves = Saves::kInputs;
  static void gradient(const spec::SpreadRegions& spec, Backward& backward) {
    if (!backward.needs(0)) return;
    backward.set(0, average_regions(backward.gradient(), backward.input(1), spec.bins));
  }
};

void Rules<spec::AverageRegions>::gradient(const spec::AverageRegions& spec, Backward& backward) {
  if (!backward.needs(0)) return;
  backward.set(0, apply_to_regions(spec::SpreadRegions{spec.bins, backward.input(0).shape()},
                                   backward.gradient(), backward.input(1)));
}

template <>
struct Rules<spec::LocateRegionMaxima> {
  static void infer(const spec::LocateRegionMaxima& spec, Arrays inputs, Layouts& outputs) {
    outputs.push_back(layout_of_bins(spec.bins, inputs, DType::kInt64));
  }
};

Array suppress_overlaps(const Array& corners, const Array& classes, const Array& is_candidate,
                        const spec::SuppressOverlaps& rule) {
  const Shape shape = {corners.extent(0), corners.extent(1)};
  return apply_one(rule,
                   {row_major(corners), copy_as(classes, Layout::row_major(shape, DType::kInt64)),
                    copy_as(is_candidate, Layout::row_major(shape, DType::kBool))});
}

ArrayList greedy_match(const Array& scores, const spec::GreedyMatch& rule) {
  return apply_all(rule, {row_major(scores)});
}

Array average_regions(const Array& images, const Array& regions, const spec::RegionBins& bins) {
  return apply_to_regions(spec::AverageRegions{bins}, images, regions);
}

Array max_of_regions(const Array& images, const Array& regions, const spec::RegionBins& bins) {
  const Array pixels = row_major(images);
  const Array places = apply_to_regions(spec::LocateRegionMaxima{bins}, pixels, regions);
  const Array largest = gather(reshape(pixels, {pixels.size()}), {places}, 0, Bounds::kClip);
  return select(test(ElementOp::kGreaterEqual, places, 0), largest, 0);
}

}  // namespace glueball

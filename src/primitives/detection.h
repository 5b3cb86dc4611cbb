// Selecting boxes and pooling regions: see `core/specs/detection.h`. Operands may have any strides.
#pragma once

#include "core/specs/detection.h"
#include "glueball/array.h"

namespace glueball {

// `classes` broadcast, and may have any dtype.
Array suppress_overlaps(const Array& corners, const Array& classes, const Array& is_candidate,
                        const spec::SuppressOverlaps& rule);
ArrayList greedy_match(const Array& scores, const spec::GreedyMatch& rule);

// Gradients reach the images, and not the regions.
Array average_regions(const Array& images, const Array& regions, const spec::RegionBins& bins);
Array max_of_regions(const Array& images, const Array& regions, const spec::RegionBins& bins);

}  // namespace glueball

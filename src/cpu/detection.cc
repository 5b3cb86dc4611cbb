#include "core/specs/detection.h"

#include <algorithm>
#include <cmath>

#include "core/axes.h"
#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/loops.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

template <class T>
struct Box {
  T left, top, right, bottom;
  int64_t label;

  T area() const { return (right - left) * (bottom - top); }
  T overlap(const Box& other) const {
    const T width = std::min(right, other.right) - std::max(left, other.left);
    const T height = std::min(bottom, other.bottom) - std::max(top, other.top);
    if (std::min(width, height) <= 0) return 0;
    return width * height / (area() + other.area() - width * height);
  }
};

std::unique_ptr<Kernel> prepare_suppression(const spec::SuppressOverlaps& spec,
                                            const KernelRequest& request) {
  const int64_t images = request.output().shape[0];
  const int64_t count = request.output().shape[1];
  const int64_t limit = std::min(spec.limit, count);
  return visit_real(request.input(0).dtype, [&]<class T>() {
    const auto exact = static_cast<T>(spec.threshold);
    const T threshold = spec.suppresses_at_threshold ? std::nextafter(exact, T{-1}) : exact;
    const auto run = [=](const KernelArguments& arguments) {
      parallel_tasks(images, [&](int64_t image, int thread) {
        Box<T>* const kept = static_cast<Box<T>*>(arguments.scratch) + thread * limit;
        Box<T>* end = kept;
        for (int64_t i = image * count; i < (image + 1) * count; ++i) {
          const T* corners = arguments.input<T>(0) + 4 * i;
          const Box<T> box = {corners[0], corners[1], corners[2], corners[3],
                              arguments.input<int64_t>(1)[i]};
          const bool stays = arguments.input<bool>(2)[i] && end - kept < limit &&
                             std::none_of(kept, end, [&](const Box<T>& other) {
                               return other.label == box.label && other.overlap(box) > threshold;
                             });
          if (stays) *end++ = box;
          arguments.output<bool>()[i] = stays;
        }
      });
    };
    return make_kernel(run, thread_count() * limit * sizeof(Box<T>));
  });
}

// Each free column remembers its best free row, and looks again only when another takes that row.
template <class T>
void match_greedily(const T* scores, int64_t rows, int64_t columns, const spec::GreedyMatch& spec,
                    int64_t* row_partners, int64_t* column_partners, int64_t* wanted) {
  const auto score = [&](int64_t row, int64_t column) { return scores[row * columns + column]; };
  const auto choose_row = [&](int64_t column) {
    wanted[column] = -1;
    auto best = static_cast<T>(spec.threshold);
    for (int64_t row = 0; row < rows; ++row) {
      if (score(row, column) > best && row_partners[row] < 0) {
        best = score(row, column);
        wanted[column] = row;
      }
    }
  };
  const auto rank = [&](int64_t column) {
    return std::pair(score(wanted[column], column), -wanted[column]);
  };
  std::fill_n(row_partners, rows, -1);
  std::fill_n(column_partners, columns, -1);
  for (int64_t column = 0; column < columns; ++column) choose_row(column);
  for (int64_t matches = 0; matches < spec.limit; ++matches) {
    int64_t winner = -1;
    for (int64_t column = 0; column < columns; ++column) {
      if (wanted[column] >= 0 && row_partners[wanted[column]] >= 0) choose_row(column);
      if (wanted[column] >= 0 && (winner < 0 || rank(column) > rank(winner))) winner = column;
    }
    if (winner < 0) return;
    row_partners[wanted[winner]] = winner;
    column_partners[winner] = std::exchange(wanted[winner], -1);
  }
}

std::unique_ptr<Kernel> prepare_match(const spec::GreedyMatch& spec, const KernelRequest& request) {
  const int64_t batch = request.input(0).shape[0];
  const int64_t rows = request.input(0).shape[1];
  const int64_t columns = request.input(0).shape[2];
  return visit_real(request.input(0).dtype, [&]<class T>() {
    const auto run = [=](const KernelArguments& arguments) {
      parallel_tasks(batch, [&](int64_t i, int thread) {
        match_greedily(arguments.input<T>(0) + i * rows * columns, rows, columns, spec,
                       arguments.output<int64_t>(0) + i * rows,
                       arguments.output<int64_t>(1) + i * columns,
                       static_cast<int64_t*>(arguments.scratch) + thread * columns);
      });
    };
    return make_kernel(run, thread_count() * columns * sizeof(int64_t));
  });
}

// The pixels [first, last) of one axis.
struct Span {
  int64_t first = 0;
  int64_t last = 0;

  // Cut to the axis. NaN gives an empty one.
  static Span between(double low, double high, int64_t extent) {
    if (!(low < high)) return {};
    return {std::clamp<int64_t>(truncate_to_int64(std::floor(low)), 0, extent),
            std::clamp<int64_t>(truncate_to_int64(std::ceil(high)), 0, extent)};
  }
};

// Means over bins are separable: a pixel's weight is the product of one for each axis. This gives
// those of bin `index` of `count`, between the coordinates `low` and `high`.
template <class T>
Span weigh_axis(const spec::RegionBins& bins, T low, T high, int64_t index, int64_t count,
                int64_t extent, T* weights) {
  using Method = spec::RegionBins::Method;
  const auto scale = static_cast<T>(bins.scale);
  if (bins.method == Method::kWholePixels) {
    const T start = std::round(low) * scale;
    const T size = std::max((std::round(high) + 1) * scale - start, T(0.1)) / count;
    const Span span = Span::between(index * size + start, (index + 1) * size + start, extent);
    std::fill(weights + span.first, weights + span.last, T{1} / (span.last - span.first));
    return span;
  }
  const bool is_centered = bins.method == Method::kCenteredBilinear;
  const T size = std::max(high * scale - low * scale, is_centered ? T{0} : T{1}) / count;
  const T start = low * scale - (is_centered ? T(0.5) : T{0}) + index * size;
  if (extent == 0 || !std::isfinite(start + size)) return {};
  const T samples = bins.samples > 0 ? bins.samples : std::max(std::ceil(size), T{1});
  const T spacing = size / samples;
  // Samples up to a pixel outside take the value of the edge, and the rest count as zeros.
  const int64_t total = truncate_to_int64(samples);
  const Span near =
      spacing > 0 ? Span::between((-2 - start) / spacing - 1, (extent + 1 - start) / spacing, total)
                  : Span{0, total};
  Span span;
  for (int64_t i = near.first; i < near.last; ++i) {
    const T place = start + (i + T(0.5)) * spacing;
    if (place < -1 || place > extent) continue;
    const T inside = std::clamp<T>(place, 0, extent - 1);
    const int64_t below = std::min(static_cast<int64_t>(inside), extent - 1);
    const int64_t above = std::min(below + 1, extent - 1);
    if (span.last == 0) span = {below, below};
    for (; span.last <= above; ++span.last) weights[span.last] = 0;
    weights[below] += (1 - (inside - below)) / samples;
    weights[above] += (inside - below) / samples;
  }
  return span;
}

struct Regions {
  Regions(const spec::RegionBins& bins, const Shape& images, const KernelRequest& request)
      : bins(bins),
        batch(images[0]),
        map_rows(images[1]),
        map_columns(images[2]),
        height(images[3]),
        width(images[4]),
        channels(images[5]),
        count(request.input(1).shape[0]),
        multiply_add(vector_loop(ElementOp::kMultiplyAdd, request.input(0).dtype)) {
    if (multiply_add == nullptr)
      multiply_add = scalar_loop(ElementOp::kMultiplyAdd, DType::kFloat64);
  }

  template <class T>
  void add_scaled(const T* source, T factor, T* target, int64_t length) const {
    const void* operands[] = {source, &factor, target};
    multiply_add(operands, target, length, /*the factor repeats*/ 0b10);
  }

  int64_t bins_per_region() const { return bins.rows * bins.columns; }
  size_t scratch_bytes() const { return thread_count() * (height + width) * sizeof(double); }
  template <class T>
  bool has_image(const T* region) const {
    return region[0] >= 0 && region[0] < batch;
  }

  // Calls `visit(bin, pixel, weight)` with the offsets of their first channels.
  template <class T, class Visit>
  void for_each_weight(const KernelArguments& arguments, int64_t index, int thread,
                       const Visit& visit) const {
    const T* region = arguments.input<T>(1) + 5 * index;
    if (!has_image(region)) return;
    T* y_weights = static_cast<T*>(arguments.scratch) + thread * (height + width);
    T* x_weights = y_weights + height;
    for (int64_t row = 0; row < bins.rows; ++row) {
      const Span ys = weigh_axis(bins, region[2], region[4], row, bins.rows, height, y_weights);
      for (int64_t column = 0; column < bins.columns; ++column) {
        const Span xs =
            weigh_axis(bins, region[1], region[3], column, bins.columns, width, x_weights);
        const int64_t bin = index * bins_per_region() + row * bins.columns + column;
        const int64_t map =
            (static_cast<int64_t>(region[0]) * map_rows + row * map_rows / bins.rows) *
                map_columns +
            column * map_columns / bins.columns;
        for (int64_t y = ys.first; y < ys.last; ++y) {
          for (int64_t x = xs.first; x < xs.last; ++x) {
            const T weight = y_weights[y] * x_weights[x];
            if (weight != 0)
              visit(bin * channels, ((map * height + y) * width + x) * channels, weight);
          }
        }
      }
    }
  }

  spec::RegionBins bins;
  int64_t batch, map_rows, map_columns, height, width, channels;
  int64_t count;
  Loop multiply_add;
};

std::unique_ptr<Kernel> prepare_average(const spec::AverageRegions& spec,
                                        const KernelRequest& request) {
  const Regions r(spec.bins, request.input(0).shape, request);
  return visit_real(request.output().dtype, [&]<class T>() {
    const auto run = [r](const KernelArguments& arguments) {
      T* bins = arguments.output<T>();
      const int64_t size = r.bins_per_region() * r.channels;
      parallel_tasks(r.count, [&](int64_t region, int thread) {
        std::fill_n(bins + region * size, size, 0);
        r.for_each_weight<T>(arguments, region, thread, [&](int64_t bin, int64_t pixel, T weight) {
          r.add_scaled(arguments.input<T>(0) + pixel, weight, bins + bin, r.channels);
        });
      });
    };
    return make_kernel(run, r.scratch_bytes());
  });
}

// Regions overlap, so tasks divide the channels.
std::unique_ptr<Kernel> prepare_spread(const spec::SpreadRegions& spec,
                                       const KernelRequest& request) {
  const Regions r(spec.bins, spec.images, request);
  const int64_t share = round_up(divide_up(r.channels, thread_count()), 32);
  const int64_t size = request.output().size();
  return visit_real(request.output().dtype, [&]<class T>() {
    const auto run = [=](const KernelArguments& arguments) {
      std::fill_n(arguments.output<T>(), size, 0);
      parallel_tasks(divide_up(r.channels, share), [&](int64_t task, int thread) {
        const T* bins = arguments.input<T>(0) + task * share;
        T* images = arguments.output<T>() + task * share;
        const int64_t channels = std::min(share, r.channels - task * share);
        for (int64_t region = 0; region < r.count; ++region) {
          r.for_each_weight<T>(arguments, region, thread,
                               [&](int64_t bin, int64_t pixel, T weight) {
                                 r.add_scaled(bins + bin, weight, images + pixel, channels);
                               });
        }
      });
    };
    return make_kernel(run, r.scratch_bytes());
  });
}

template <class T>
Span whole_pixels(T low, T high, T scale, int64_t index, int64_t count, int64_t extent) {
  const T start = std::round(low * scale);
  const T size = std::max(std::round(high * scale) - start + 1, T{1}) / count;
  return Span::between(start + std::floor(index * size), start + std::ceil((index + 1) * size),
                       extent);
}

template <class T>
void locate_maxima(const Regions& r, const T* images, const T* region, T* best, int64_t* places) {
  std::fill_n(places, r.bins_per_region() * r.channels, -1);
  if (!r.has_image(region)) return;
  const auto scale = static_cast<T>(r.bins.scale);
  const int64_t channels = r.channels;
  for (int64_t bin = 0; bin < r.bins_per_region(); ++bin, places += channels) {
    const Span ys =
        whole_pixels(region[2], region[4], scale, bin / r.bins.columns, r.bins.rows, r.height);
    const Span xs =
        whole_pixels(region[1], region[3], scale, bin % r.bins.columns, r.bins.columns, r.width);
    for (int64_t y = ys.first; y < ys.last; ++y) {
      for (int64_t x = xs.first; x < xs.last; ++x) {
        const int64_t pixel =
            ((static_cast<int64_t>(region[0]) * r.height + y) * r.width + x) * channels;
        const bool is_first = y == ys.first && x == xs.first;
        for (int64_t c = 0; c < channels; ++c) {  // without branches, which data would defeat
          const T value = images[pixel + c];
          const T previous = is_first ? value : best[c];
          places[c] += (pixel + c - places[c]) * (is_first | (value > previous));
          best[c] = std::max(previous, value);
        }
      }
    }
  }
}

std::unique_ptr<Kernel> prepare_maxima(const spec::LocateRegionMaxima& spec,
                                       const KernelRequest& request) {
  const Regions r(spec.bins, request.input(0).shape, request);
  return visit_real(request.input(0).dtype, [&]<class T>() {
    const auto run = [r](const KernelArguments& arguments) {
      parallel_tasks(r.count, [&](int64_t region, int thread) {
        locate_maxima(r, arguments.input<T>(0), arguments.input<T>(1) + 5 * region,
                      static_cast<T*>(arguments.scratch) + thread * r.channels,
                      arguments.output<int64_t>() + region * r.bins_per_region() * r.channels);
      });
    };
    return make_kernel(run, thread_count() * r.channels * sizeof(T));
  });
}

const Registration<spec::SuppressOverlaps> kSuppression(prepare_suppression, reals_only);
const Registration<spec::GreedyMatch> kMatch(prepare_match, reals_only);
const Registration<spec::AverageRegions> kAverage(prepare_average, reals_only);
const Registration<spec::SpreadRegions> kSpread(prepare_spread, reals_only);
const Registration<spec::LocateRegionMaxima> kMaxima(prepare_maxima, reals_only);

}  // namespace
}  // namespace glueball::cpu

// The choice of the range that codes span.
#include <cmath>
#include <limits>

#include "core/check.h"
#include "ops/table.h"
#include "primitives/copies.h"

namespace glueball {
namespace {

// Running totals over a histogram's bins, from which each candidate's divergence takes a time that
// does not depend on the number of bins.
class Histogram {
 public:
  explicit Histogram(const std::vector<double>& counts) : totals_(1) {
    for (const double count : counts) {
      require(count >= 0, "expected counts of 0 or more, got {}", count);
      const Totals& last = totals_.back();
      totals_.push_back(
          {last.count + count, last.filled + (count > 0), last.entropy + x_log_x(count)});
    }
  }

  // Kullback-Leibler, from the first `bins` with all later counts clipped into the last of them, to
  // those bins merged into `levels` groups.
  double divergence(int64_t bins, int64_t levels) const {
    const double total = totals_.back().count;
    const double kept = totals_[bins].count;
    const double clipped = total - kept;
    const double last = kept - totals_[bins - 1].count;
    double sum = totals_[bins - 1].entropy + x_log_x(last + clipped);
    // Outliers that are clipped into an empty bin would otherwise cost infinitely much.
    const double assumed = last == 0 && clipped > 0 ? 0.5 : 0;
    if (assumed > 0) sum -= clipped * std::log(assumed);
    for (int64_t level = 0; level < levels; ++level) {
      const Totals& begin = totals_[level * bins / levels];
      const Totals& end = totals_[(level + 1) * bins / levels];
      const double count = end.count - begin.count;
      if (count == 0) continue;
      const double weight = count + (level + 1 == levels && last > 0 ? clipped : 0);
      sum -= weight * std::log(count / (end.filled - begin.filled));
    }
    return sum / total + std::log((kept + assumed) / total);
  }

 private:
  struct Totals {
    double count = 0;
    double filled = 0;
    double entropy = 0;
  };
  static double x_log_x(double x) { return x > 0 ? x * std::log(x) : 0; }

  std::vector<Totals> totals_;
};

struct Clipping {
  int64_t bins;
  double divergence;
};

Clipping least_divergent(const std::vector<double>& counts, int64_t levels) {
  const Histogram histogram(counts);
  Clipping best = {std::ssize(counts), std::numeric_limits<double>::infinity()};
  for (int64_t bins = std::ssize(counts); bins >= levels; --bins) {
    const double divergence = histogram.divergence(bins, levels);
    if (divergence < best.divergence) best = {bins, divergence};
  }
  return best;
}

std::vector<double> numbers_in(const Array& x) {
  return cast(x, DType::kFloat64).to_vector<double>();
}

Array count_magnitudes(const Array& data, int64_t bins, double width) {
  constexpr int64_t kMostBins = 1 << 20;
  require(bins > 0 && bins <= kMostBins && width > 0,
          "expected 1 to {} bins and a positive width, got {} and {}", kMostBins, bins, width);
  const Array values = cast(data, DType::kFloat32);
  std::vector<int64_t> counts(bins);
  const double scale = bins / width;
  const auto last = static_cast<double>(bins - 1);
  for (const float value : values.to_vector<float>()) {
    const double position = std::abs(value) * scale;
    if (position > 0) ++counts[static_cast<size_t>(position < last ? position : last)];
  }
  return Array::from_vector(counts, {bins}, data.device());
}

Array bins_to_keep(const Array& counts, int64_t levels) {
  require(counts.rank() == 1 && levels > 0 && levels <= counts.size(),
          "expected a vector of at least `levels` counts, and a positive `levels`");
  return full({1}, least_divergent(numbers_in(counts), levels).bins, DType::kInt64,
              counts.device());
}

ArrayList symmetric_threshold(const Array& hist, const Array& edges, int64_t levels) {
  require(hist.rank() == 1 && edges.shape() == Shape{hist.size() + 1} && hist.size() % 2 == 1,
          "expected an odd number of counts and one more edge, got {} and {}", hist, edges);
  require(levels > 0 && levels <= hist.size(), "expected num_quantized_bins from 1 to {}, got {}",
          hist.size(), levels);
  const std::vector<double> counts = numbers_in(hist);
  const int64_t middle = hist.size() / 2;
  std::vector<double> magnitudes(counts.begin() + middle, counts.end());
  for (int64_t i = 1; i <= middle; ++i) magnitudes[i] += counts[middle - i];
  const Clipping best = least_divergent(magnitudes, levels / 2 + 1);
  return {full({1}, numbers_in(edges)[middle + best.bins], DType::kFloat32, hist.device()),
          full({1}, best.divergence, DType::kFloat32, hist.device())};
}

void infer_numbers(Inference& inference) {
  for (PartialArray& output : inference.outputs) output.refine(Shape{1});
}

void define_calibration(Table& table) {
  table.casts(CastRule::kFloat32);
  table
      .define("_count_magnitudes", "data, bins, width",
              "A histogram of the magnitudes up to `width`, with greater ones in its last bin. "
              "Zeros are left out, since they are exact in any range.",
              count_magnitudes)
      .infer_shapes([](Inference& inference) {
        inference.outputs[0].refine(Shape{inference.attributes.get<int64_t>("bins")});
      })
      .infer_dtypes(fixed_dtype(DType::kInt64));
  table
      .define("_entropy_clip", "counts, levels",
              "How many leading bins of a histogram of magnitudes `levels` codes should span, so "
              "as to lose the least information.",
              bins_to_keep)
      .infer_shapes(infer_numbers)
      .infer_dtypes(fixed_dtype(DType::kInt64));
  table
      .define("_contrib_calibrate_entropy", "hist, hist_edges, num_quantized_bins=255",
              "The magnitude to clip at so as to lose the least information, and that loss, from a "
              "histogram that is centred on 0.",
              symmetric_threshold)
      .outputs(2)
      .output_names("threshold, divergence")
      .infer_shapes(infer_numbers)
      .infer_dtypes(fixed_dtype(DType::kFloat32));
}

const Family kCalibration(define_calibration);

}  // namespace
}  // namespace glueball

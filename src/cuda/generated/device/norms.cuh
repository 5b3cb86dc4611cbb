// Batch and layer normalisation of a matrix whose columns are the channels. Beside 16-bit data, the
// statistics, gamma and beta are float32.
//
// A sum over rows takes two kernels: each chunk of rows leaves a pair of sums for each channel, and
// a small kernel adds those up.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/team.cuh"

namespace glueball::cuda::device {

// One team's part of the matrix: a vector of channels, in a chunk of rows. So whatever belongs to
// the channels stays in registers.
template <int kWidth>
class Column : public Team {
 public:
  explicit Column(const ColumnParameters& p) : Team(p.teams), p_(p) {}

  bool exists() const { return line() < p_.columns; }
  // Its part of a vector of channels, or of one row. A team past the last column takes the last.
  template <class T>
  Vector<T, kWidth> own(const T* channels, int64_t row = 0) const {
    return load<kWidth>(channels, row * p_.columns + lesser(line(), p_.columns - 1));
  }

  // Calls `use(place, fetch(place, row))` for this member's share.
  template <int kDepth, class Fetch, class Use>
  void each(const Fetch& fetch, const Use& use) const {
    const int64_t first = blockIdx.y * p_.chunk;
    share<kDepth>(
        first, exists() ? lesser(first + p_.chunk, p_.rows) : 0,
        [&](int64_t row) { return fetch(row * p_.columns + line(), row); },
        [&](int64_t row, const auto& fetched) { use(row * p_.columns + line(), fetched); });
  }

  // Sums `a` and `a * b`, where `terms(place, fetched)` gives a vector of each.
  template <int kDepth, class R, class Fetch, class Terms>
  void sum_chunk(Pair<R>* chunk_sums, const Fetch& fetch, const Terms& terms) const {
    Pair<R> sums[kWidth] = {};
    each<kDepth>(fetch, [&](int64_t place, const auto& fetched) {
      const Pair<Vector<R, kWidth>> both = terms(place, fetched);
      for_each_lane<kWidth>([&](int lane) {
        sums[lane].first += both.first[lane];
        sums[lane].second = std::fma(both.first[lane], both.second[lane], sums[lane].second);
      });
    });
    for_each_lane<kWidth>([&](int lane) {
      const Pair<R> total = sum(sums[lane]);
      if (!exists() || member() != 0) return;
      chunk_sums[(blockIdx.y * p_.columns + line()) * kWidth + lane] = total;
    });
  }

 private:
  const ColumnParameters& p_;
};

// Calls `finish(channel, sums)` once for each channel.
template <class R, class Finish>
void total_chunks(const TotalParameters& p, const Pair<R>* chunk_sums, const Finish& finish) {
  const Team team(p.teams);
  const bool exists = team.line() < p.channels;
  Pair<R> total = {};
  team.share(
      0, exists ? p.chunks : 0,
      [&](int64_t chunk) { return load<1>(chunk_sums, chunk * p.channels + team.line())[0]; },
      [&](int64_t, const Pair<R>& sums) { total = total + sums; });
  total = team.sum(total);
  if (exists && team.member() == 0) finish(team.line(), total);
}

// One pass is accurate if it measures from near the mean, which a few rows are enough to find.
template <class R, int kWidth, class ReadRow>
Vector<R, kWidth> rough_mean(int64_t rows, const ReadRow& read_row) {
  constexpr int kSamples = 4;
  Vector<R, kWidth> mean = {};
  for_each_lane<kSamples>([&](int i) {
    const auto values = read_row(rows * (2 * i + 1) / (2 * kSamples));
    for_each_lane<kWidth>([&](int lane) { mean[lane] += R{values[lane]} / kSamples; });
  });
  return mean;
}

template <class T, int kWidth>
void sum_deviations(const ColumnParameters& p, const T* x, Pair<Real<T>>* chunk_sums) {
  using R = Real<T>;
  const Column<kWidth> column(p);
  const auto origin =
      rough_mean<R, kWidth>(p.rows, [&](int64_t row) { return column.own(x, row); });
  column.template sum_chunk<8>(
      chunk_sums, [&](int64_t place, int64_t) { return load<kWidth>(x, place); },
      [&](int64_t, const Vector<T, kWidth>& values) {
        const auto deviations = vector_of<R, kWidth>([&](int i) { return values[i] - origin[i]; });
        return Pair<Vector<R, kWidth>>{deviations, deviations};
      });
}

template <class T>
void finish_moments(const TotalParameters& p, const Pair<Real<T>>* chunk_sums, const T* x,
                    Real<T>* mean, Real<T>* variance) {
  using R = Real<T>;
  total_chunks(p, chunk_sums, [&](int64_t channel, Pair<R> sums) {
    const auto read_row = [&](int64_t row) { return load<1>(x, row * p.channels + channel); };
    const R offset = sums.first / p.rows;
    mean[channel] = rough_mean<R, 1>(p.rows, read_row)[0] + offset;
    variance[channel] = scalar::relu(std::fma(-offset, offset, sums.second / p.rows));
  });
}

// Both directions compute the output through this, so that they agree on a ReLU's mask.
template <class R, int kWidth>
struct ChannelTransform {
  using V = Vector<R, kWidth>;

  ChannelTransform(const Column<kWidth>& column, R epsilon, const R* means, const R* variances,
                   const R* gammas, const R* betas)
      : mean(column.own(means)), shift(column.own(betas)) {
    const V variance = column.own(variances);
    const V gamma = column.own(gammas);
    precision = vector_of<R, kWidth>([&](int i) { return scalar::rsqrt(variance[i] + epsilon); });
    scale = vector_of<R, kWidth>([&](int i) { return gamma[i] * precision[i]; });
  }

  R output(R x, int lane) const { return std::fma(x - mean[lane], scale[lane], shift[lane]); }
  R masked(R gradient, R x, int lane) const { return output(x, lane) > 0 ? gradient : 0; }

  V mean;
  V shift;
  V precision;
  V scale;
};

template <class T, int kWidth, bool kHasResidual, bool kHasRelu>
void batch_norm(const ColumnParameters& p, const T* x, const Real<T>* mean, const Real<T>* variance,
                const Real<T>* gamma, const Real<T>* beta, const T* residual, T* y) {
  using R = Real<T>;
  using Both = Pair<Vector<T, kWidth>>;
  const Column<kWidth> column(p);
  const ChannelTransform<R, kWidth> transform(column, p.epsilon, mean, variance, gamma, beta);
  column.template each<kHasResidual ? 2 : 4>(
      [&](int64_t place, int64_t) {
        Both both = {load<kWidth>(x, place)};
        if constexpr (kHasResidual) both.second = load<kWidth>(residual, place);
        return both;
      },
      [&](int64_t place, const Both& both) {
        const auto result = [&](int lane) {
          R value = transform.output(both.first[lane], lane);
          if constexpr (kHasResidual) value += both.second[lane];
          return kHasRelu ? scalar::relu(value) : value;
        };
        store(vector_of<T, kWidth>(result), y, place);
      });
}

// With kRecomputesMask a ReLU's mask is found from x. With kReadsOutput it is found from y, and the
// masked gradient is written as the residual's.
template <class T, int kWidth, bool kRecomputesMask, bool kReadsOutput>
void sum_batch_norm_gradients(const ColumnParameters& p, const T* dy, const T* x,
                              const Real<T>* mean, const Real<T>* variance, const Real<T>* gamma,
                              const Real<T>* beta, const T* y, T* dresidual,
                              Pair<Real<T>>* chunk_sums) {
  using R = Real<T>;
  struct Fetched {
    Vector<T, kWidth> dy, x, y;
  };
  const Column<kWidth> column(p);
  const ChannelTransform<R, kWidth> transform(column, p.epsilon, mean, variance, gamma, beta);
  column.template sum_chunk<4>(
      chunk_sums,
      [&](int64_t place, int64_t) {
        Fetched in = {load<kWidth>(dy, place), load<kWidth>(x, place)};
        if constexpr (kReadsOutput) in.y = load<kWidth>(y, place);
        return in;
      },
      [&](int64_t place, const Fetched& in) {
        const auto gradient = vector_of<R, kWidth>([&](int i) -> R {
          if constexpr (kRecomputesMask) return transform.masked(in.dy[i], in.x[i], i);
          return !kReadsOutput || R{in.y[i]} > 0 ? R{in.dy[i]} : 0;
        });
        if constexpr (kReadsOutput) {
          store(vector_of<T, kWidth>([&](int i) { return gradient[i]; }), dresidual, place);
        }
        return Pair<Vector<R, kWidth>>{
            gradient, vector_of<R, kWidth>([&](int i) { return in.x[i] - transform.mean[i]; })};
      });
}

// Without a variance, the data in the sums was already standardised.
template <class R>
void finish_norm_gradients(const TotalParameters& p, const Pair<R>* chunk_sums, const R* variance,
                           R* dgamma, R* dbeta) {
  total_chunks(p, chunk_sums, [&](int64_t channel, Pair<R> sums) {
    const R epsilon = p.epsilon;
    dgamma[channel] = sums.second * (variance ? scalar::rsqrt(variance[channel] + epsilon) : 1);
    dbeta[channel] = sums.first;
  });
}

template <class T, int kWidth, bool kRecomputesMask>
void batch_norm_gradient(const ColumnParameters& p, const T* dy, const T* x, const Real<T>* mean,
                         const Real<T>* variance, const Real<T>* gamma, const Real<T>* beta,
                         const Real<T>* dgamma, const Real<T>* dbeta, T* dx) {
  using R = Real<T>;
  using Both = Pair<Vector<T, kWidth>>;
  const Column<kWidth> column(p);
  const ChannelTransform<R, kWidth> transform(column, p.epsilon, mean, variance, gamma, beta);
  const R share = R{1} / p.rows;
  Vector<R, kWidth> slope = column.own(dgamma);
  Vector<R, kWidth> offset = column.own(dbeta);
  for_each_lane<kWidth>([&](int lane) {
    slope[lane] *= share * transform.precision[lane];
    offset[lane] *= share;
  });
  column.template each<2>(
      [&](int64_t place, int64_t) {
        return Both{load<kWidth>(dy, place), load<kWidth>(x, place)};
      },
      [&](int64_t place, const Both& both) {
        const auto result = [&](int i) {
          const R value = both.second[i];
          const R given = both.first[i];
          const R gradient = kRecomputesMask ? transform.masked(given, value, i) : given;
          const R common = std::fma(value - transform.mean[i], slope[i], offset[i]);
          return (gradient - common) * transform.scale[i];
        };
        store(vector_of<T, kWidth>(result), dx, place);
      });
}

template <class R>
struct RowMoments {
  R standardize(R x) const { return (x - origin - offset) * precision; }

  R origin;
  R offset;  // of the mean
  R precision;
  R unused;  // so that it can be loaded as one aligned vector
};

// It measures from the first element, so that a large mean costs no digits, and in units of the
// usual distance from there, so that no square overflows.
template <int kWidth, class T>
RowMoments<Real<T>> moments_of(const Line& row, const LineParameters& p, const T* x) {
  using R = Real<T>;
  const R origin = row.exists() ? R{load<kWidth>(x, row.start())[0]} : R{0};
  const R share = R{1} / (p.length * kWidth);
  const auto sum_of = [&](const auto& function) {
    decltype(function(origin)) total = {};
    row.each([&](int64_t place, int64_t) { return load<kWidth>(x, place); },
             [&](int64_t, const Vector<T, kWidth>& values) {
               for_each_lane<kWidth>(
                   [&](int lane) { total = total + function(R{values[lane]} - origin); });
             });
    return row.sum(total);
  };
  const Pair<R> sums = sum_of([](R distance) {
    return Pair<R>{distance, larger(distance, -distance)};
  });
  const R offset = sums.first * share;
  const R scale = 1 / larger(sums.second * share, R{1});
  const R variance =
      sum_of([&](R distance) { return scalar::square((distance - offset) * scale); }) * share;
  return {origin, offset,
          scalar::rsqrt(variance + static_cast<R>(p.setting) * scale * scale) * scale, 0};
}

template <class T, int kWidth>
void layer_norm(const LineParameters& p, const T* x, const Real<T>* gamma, const Real<T>* beta,
                T* y) {
  struct Fetched {
    Vector<T, kWidth> x;
    Vector<Real<T>, kWidth> gamma, beta;
  };
  const Line row(p);
  const auto moments = moments_of<kWidth>(row, p, x);
  row.each<1>(
      [&](int64_t place, int64_t i) {
        return Fetched{load<kWidth>(x, place), load<kWidth>(gamma, i), load<kWidth>(beta, i)};
      },
      [&](int64_t place, const Fetched& in) {
        const auto result = [&](int i) {
          return std::fma(moments.standardize(in.x[i]), in.gamma[i], in.beta[i]);
        };
        store(vector_of<T, kWidth>(result), y, place);
      });
}

// Leaves the moments of each row for `sum_layer_norm_gradients`.
template <class T, int kWidth>
void layer_norm_gradient(const LineParameters& p, const T* dy, const T* x, const Real<T>* gamma,
                         T* dx, RowMoments<Real<T>>* all_moments) {
  using R = Real<T>;
  using Both = Pair<Vector<R, kWidth>>;
  const Line row(p);
  const RowMoments<R> moments = moments_of<kWidth>(row, p, x);
  if (row.exists() && row.member() == 0) all_moments[row.line()] = moments;
  // The gradient times gamma, and the standardised data.
  const auto fetch = [&](int64_t place, int64_t column) {
    const auto gradient = load<kWidth>(dy, place);
    const auto values = load<kWidth>(x, place);
    const auto scale = load<kWidth>(gamma, column);
    return Both{vector_of<R, kWidth>([&](int i) { return gradient[i] * scale[i]; }),
                vector_of<R, kWidth>([&](int i) { return moments.standardize(values[i]); })};
  };
  Pair<R> sums = {};
  row.each<2>(fetch, [&](int64_t, const Both& both) {
    for_each_lane<kWidth>([&](int i) {
      sums = sums + Pair<R>{both.first[i], both.first[i] * both.second[i]};
    });
  });
  sums = row.sum(sums);
  const R offset = sums.first / (p.length * kWidth);
  const R slope = sums.second / (p.length * kWidth);
  row.each<1>(fetch, [&](int64_t place, const Both& both) {
    const auto result = [&](int i) {
      return (both.first[i] - std::fma(both.second[i], slope, offset)) * moments.precision;
    };
    store(vector_of<T, kWidth>(result), dx, place);
  });
}

template <class T, int kWidth>
void sum_layer_norm_gradients(const ColumnParameters& p, const T* dy, const T* x,
                              const RowMoments<Real<T>>* moments, Pair<Real<T>>* chunk_sums) {
  using R = Real<T>;
  struct Fetched {
    Vector<T, kWidth> dy, x;
    RowMoments<R> moments;
  };
  const Column<kWidth> column(p);
  column.template sum_chunk<4>(
      chunk_sums,
      [&](int64_t place, int64_t row) {
        return Fetched{load<kWidth>(dy, place), load<kWidth>(x, place), load<1>(moments, row)[0]};
      },
      [&](int64_t, const Fetched& in) {
        return Pair<Vector<R, kWidth>>{
            vector_of<R, kWidth>([&](int i) { return in.dy[i]; }),
            vector_of<R, kWidth>([&](int i) { return in.moments.standardize(in.x[i]); })};
      });
}

}  // namespace glueball::cuda::device

// Norms and statistics of float32, in one pass. Sums are kept in float64, where no square overflows
// or vanishes. Statistics measure from each result's first element, which is near enough to the
// mean for float64. Sums are made in pieces that depend only on the layout.
#include "core/specs/statistics.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/axes.h"
#include "core/strided_space.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/statistics.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

#ifndef GLUEBALL_CPU_STATISTICS_TYPES
#define GLUEBALL_CPU_STATISTICS_TYPES
namespace glueball::cpu {
namespace {

constexpr int64_t kShortRun = 32;
constexpr int64_t kMostColumns = 512;

struct Sums {
  double values = 0;
  double squares = 0;
};

// Part of [row][group][run], with a result for each group. Short runs are whole, and there are at
// most `kMostColumns` of their elements in a row.
struct Block {
  const float* data;
  const float*
      firsts;  // the start of its first group in the whole; null if only squares are wanted
  int64_t rows;
  int64_t row_stride;
  int64_t groups;
  int64_t group_stride;
  int64_t run;
};
using SumBlock = void (*)(const Block& block, Sums* sums);

double origin_at(const float* firsts, int64_t offset) {
  return firsts != nullptr && std::isfinite(firsts[offset]) ? firsts[offset] : 0;
}

}  // namespace
}  // namespace glueball::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = kLanesOf<double>;

// Adds the terms of `x`, measured from `origin`.
HWY_INLINE void add_terms(const float* x, Vec<double> origin, Vec<double>& values,
                          Vec<double>& squares) {
  const hn::Rebind<float, Tag<double>> narrow;
  const Vec<double> terms = hn::PromoteTo(Tag<double>(), hn::LoadU(narrow, x)) - origin;
  values += terms;
  squares = hn::MulAdd(terms, terms, squares);
}

HWY_INLINE void add_term(double term, double& values, double& squares) {
  values += term;
  squares += term * term;
}

// The sum of a group's squares, from short pieces in float32, which take half the time. Nothing if
// that may have overflowed or lost digits to underflow.
std::optional<double> plain_squares(const Block& block, int64_t group) {
  constexpr int64_t kPiece = 128 * kLanes;
  constexpr double kLeastPlain = 1e-25;
  double total = 0;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* x = block.data + row * block.row_stride + group * block.group_stride;
    for (int64_t i = 0; i < block.run;) {
      const int64_t end = std::min(i + kPiece, block.run);
      const FloatVec zero = splat(0.0f);
      FloatVec squares[4] = {zero, zero, zero, zero};
      const auto add = [&](FloatVec terms, int j)
                           HWY_ATTR { squares[j] = hn::MulAdd(terms, terms, squares[j]); };
      for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) add(load(x + i + j * kLanes), j);
      }
      for_each_vector(end - i,
                      [&](int64_t j, auto part) HWY_ATTR { add(load(x + i + j, part), 0); });
      total += sum_of_lanes((squares[0] + squares[1]) + (squares[2] + squares[3]));
      i = end;
    }
  }
  return total >= kLeastPlain && std::isfinite(total) ? std::optional(total) : std::nullopt;
}

void sum_long_runs(const Block& block, Sums* sums) {
  for (int64_t group = 0; group < block.groups; ++group) {
    if (const auto squares = block.firsts == nullptr ? plain_squares(block, group) : std::nullopt) {
      sums[group] = {0, *squares};
      continue;
    }
    const double origin = origin_at(block.firsts, group * block.group_stride);
    const Vec<double> origins = splat(origin);
    const Vec<double> zero = splat(0.0);
    Vec<double> values[4] = {zero, zero, zero, zero};
    Vec<double> squares[4] = {zero, zero, zero, zero};
    Sums rest;
    for (int64_t row = 0; row < block.rows; ++row) {
      const float* x = block.data + row * block.row_stride + group * block.group_stride;
      int64_t i = 0;
      for (; i + 4 * kStep <= block.run; i += 4 * kStep) {
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) add_terms(x + i + j * kStep, origins, values[j], squares[j]);
      }
      for (; i + kStep <= block.run; i += kStep) add_terms(x + i, origins, values[0], squares[0]);
      for (; i < block.run; ++i) add_term(x[i] - origin, rest.values, rest.squares);
    }
    sums[group] = {rest.values + sum_of_lanes(values[0] + values[1] + values[2] + values[3]),
                   rest.squares + sum_of_lanes(squares[0] + squares[1] + squares[2] + squares[3])};
  }
}

// Each column has a lane of its own.
void sum_short_runs(const Block& block, Sums* sums) {
  constexpr int64_t kRows = 8;
  const int64_t columns = block.groups * block.run;
  double origins[kMostColumns];
  double values[kMostColumns];
  double squares[kMostColumns];
  std::fill_n(values, columns, 0.0);
  std::fill_n(squares, columns, 0.0);
  for (int64_t i = 0; i < columns; i += block.run) {
    std::fill_n(origins + i, block.run, origin_at(block.firsts, i));
  }
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const float* x = block.data + first * block.row_stride;
    const int64_t end = std::min(kRows, block.rows - first) * block.row_stride;
    int64_t i = 0;
    for (; i + kStep <= columns; i += kStep) {
      Vec<double> value = load(values + i);
      Vec<double> square = load(squares + i);
      for (int64_t row = 0; row < end; row += block.row_stride) {
        add_terms(x + row + i, load(origins + i), value, square);
      }
      store(value, values + i);
      store(square, squares + i);
    }
    for (; i < columns; ++i) {
      for (int64_t row = 0; row < end; row += block.row_stride) {
        add_term(x[row + i] - origins[i], values[i], squares[i]);
      }
    }
  }
  for (int64_t group = 0; group < block.groups; ++group) {
    Sums total;
    for (int64_t i = group * block.run; i < (group + 1) * block.run; ++i) {
      total.values += values[i];
      total.squares += squares[i];
    }
    sums[group] = total;
  }
}

void sum_lone_short_runs(const Block& block, Sums* sums) {
  for (int64_t group = 0; group < block.groups; ++group) {
    const float* x = block.data + group * block.run;
    const double origin = origin_at(block.firsts, group * block.run);
    Sums total;
    for (int64_t i = 0; i < block.run; ++i) add_term(x[i] - origin, total.values, total.squares);
    sums[group] = total;
  }
}

SumBlock choose_sum_block(int64_t rows, int64_t run) {
  if (rows == 1) return run < 4 * kStep ? sum_lone_short_runs : sum_long_runs;
  return run <= kShortRun ? sum_short_runs : sum_long_runs;
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(choose_sum_block);

// A dense array as [slab][row][group][run], with a result for each slab and group.
class Grouping {
 public:
  // Nothing if reduced and kept axes alternate more often than that.
  static std::optional<Grouping> of(const KernelRequest& request) {
    const Layout& input = request.input(0);
    if (!float32_only(request) || input.size() == 0 || !input.is_dense()) return std::nullopt;
    const Layout* operands[] = {&input, &request.output()};
    const StridedSpace space(operands);
    int64_t extents[4] = {1, 1, 1, 1};
    int place = 0;
    for (int axis = 0; axis < space.rank(); ++axis) {
      if (space.extents[axis] == 1) continue;
      if ((space.strides[1][axis] != 0) != (place % 2 == 1)) ++place;
      if (place == 4) return std::nullopt;
      extents[place] *= space.extents[axis];
    }
    return Grouping(extents[3], extents[2], extents[1], extents[0]);
  }

  double count() const { return static_cast<double>(rows_ * run_); }
  size_t scratch_bytes() const { return pieces() * results() * sizeof(Sums); }

  // Calls `finish(result, origin, sums)` for each result.
  template <class Finish>
  void sum(const KernelArguments& arguments, bool is_centered, const Finish& finish) const {
    const float* x = arguments.input<float>(0);
    auto* sums = static_cast<Sums*>(arguments.scratch);
    const int64_t bands = divide_up(groups_, block_groups_);
    const int64_t grain = kBlockElements / (block_rows_ * block_groups_ * block_run_);
    parallel_for(slabs_ * pieces() * bands, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t piece = i / bands % pieces();
        const int64_t slab = i / bands / pieces();
        const int64_t group = i % bands * block_groups_;
        const int64_t row = piece / cuts() * block_rows_;
        const int64_t start = piece % cuts() * block_run_;
        const float* firsts = x + offset_of(slab, group);
        sum_block_(
            {firsts + row * groups_ * run_ + start, is_centered ? firsts : nullptr,
             std::min(block_rows_, rows_ - row), groups_ * run_,
             std::min(block_groups_, groups_ - group), run_, std::min(block_run_, run_ - start)},
            sums + piece * results() + slab * groups_ + group);
      }
    });
    const int64_t all_pieces = pieces();
    parallel_for(results(), kBlockElements / 8 / all_pieces, [&](int64_t begin, int64_t end) {
      int64_t slab = begin / groups_;
      int64_t group = begin % groups_;
      for (int64_t i = begin; i < end; ++i) {
        Sums total;
        for (int64_t piece = 0; piece < all_pieces; ++piece) {
          total.values += sums[piece * results() + i].values;
          total.squares += sums[piece * results() + i].squares;
        }
        finish(i, origin_at(is_centered ? x : nullptr, offset_of(slab, group)), total);
        if (++group == groups_) {
          group = 0;
          ++slab;
        }
      }
    });
  }

 private:
  static constexpr int64_t kBlockElements = 32 << 10;

  Grouping(int64_t slabs, int64_t rows, int64_t groups, int64_t run)
      : sum_block_(HWY_DYNAMIC_DISPATCH(choose_sum_block)(rows, run)),
        slabs_(slabs),
        rows_(rows),
        groups_(groups),
        run_(run),
        block_run_(std::min(run, kBlockElements)),
        block_groups_(std::clamp<int64_t>(kMostColumns / run, 1, groups)),
        block_rows_(std::min(rows, kBlockElements / (block_groups_ * block_run_))) {}

  int64_t results() const { return slabs_ * groups_; }
  int64_t cuts() const { return divide_up(run_, block_run_); }
  int64_t pieces() const { return divide_up(rows_, block_rows_) * cuts(); }  // of each result
  int64_t offset_of(int64_t slab, int64_t group) const {
    return (slab * rows_ * groups_ + group) * run_;
  }

  SumBlock sum_block_;
  int64_t slabs_;
  int64_t rows_;
  int64_t groups_;
  int64_t run_;
  int64_t block_run_;
  int64_t block_groups_;
  int64_t block_rows_;
};

bool supports(const KernelRequest& request) { return Grouping::of(request).has_value(); }

// The decomposition is quicker for many lengths of a few elements each.
bool supports_norm(const KernelRequest& request) {
  constexpr int64_t kMany = 1024;
  const int64_t results = request.output().size();
  return (results < kMany || request.input(0).size() > 8 * results) && supports(request);
}

std::unique_ptr<Kernel> prepare_norm(const spec::EuclideanNorm& spec,
                                     const KernelRequest& request) {
  const Grouping grouping = *Grouping::of(request);  // NOLINT(bugprone-unchecked-optional-access)
  return make_kernel(
      [grouping, epsilon = spec.epsilon](const KernelArguments& arguments) {
        grouping.sum(arguments, false, [&](int64_t i, double /*origin*/, const Sums& sums) {
          arguments.output<float>()[i] = static_cast<float>(std::sqrt(sums.squares + epsilon));
        });
      },
      grouping.scratch_bytes());
}

std::unique_ptr<Kernel> prepare_statistics(const spec::Statistics& spec,
                                           const KernelRequest& request) {
  const Grouping grouping = *Grouping::of(request);  // NOLINT(bugprone-unchecked-optional-access)
  return make_kernel(
      [grouping, epsilon = spec.epsilon](const KernelArguments& arguments) {
        const double count = grouping.count();
        grouping.sum(arguments, true, [&](int64_t i, double origin, const Sums& sums) {
          const double offset = sums.values / count;
          const double variance = std::max(sums.squares / count - offset * offset, 0.0);
          const auto mean = static_cast<float>(origin + offset);
          arguments.output<float>(0)[i] = mean;
          arguments.output<float>(1)[i] = static_cast<float>(origin - mean + offset);
          arguments.output<float>(2)[i] = static_cast<float>(variance);
          arguments.output<float>(3)[i] = static_cast<float>(std::sqrt(variance + epsilon));
        });
      },
      grouping.scratch_bytes());
}

const Registration<spec::EuclideanNorm> kEuclideanNorm(prepare_norm, supports_norm);
const Registration<spec::Statistics> kStatistics(prepare_statistics, supports);

}  // namespace
}  // namespace glueball::cpu
#endif

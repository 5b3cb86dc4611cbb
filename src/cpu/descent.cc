// The optimizer step: one pass over all weights, gradients and states, shared among the threads.
// Each rule is unrolled into a loop of its own, whose values stay in registers.
#include <algorithm>
#include <utility>

#include "core/axes.h"
#include "core/descent_rules.h"
#include "core/thread_pool.h"
#include "cpu/loops.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#ifndef GLUEBALL_CPU_DESCENT_ONCE
#define GLUEBALL_CPU_DESCENT_ONCE
namespace glueball::cpu {

// Consecutive elements of one weight.
struct DescentPiece {
  std::array<float*, DescentRule::kArrays> arrays;
  float* costly;
  const float* coefficients;
  std::array<float, DescentRule::kMostNumbers> numbers;  // a measuring pass adds to them
  int64_t count;
};
using DescentPass = void (*)(DescentPiece&);

}  // namespace glueball::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/descent.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

template <ElementOp kOp>
HWY_INLINE FloatVec compute(FloatVec a, FloatVec b, FloatVec c) {
  using enum ElementOp;
  if constexpr (kOp == kAdd) {
    return a + b;
  } else if constexpr (kOp == kSubtract) {
    return a - b;
  } else if constexpr (kOp == kMultiply) {
    return a * b;
  } else if constexpr (kOp == kDivide) {
    return a / b;
  } else if constexpr (kOp == kMultiplyAdd) {
    return hn::MulAdd(a, b, c);
  } else if constexpr (kOp == kSqrt) {
    return hn::Sqrt(a);
  } else if constexpr (kOp == kAbs) {
    return hn::Abs(a);
  } else if constexpr (kOp == kMaximum) {
    return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), b, a);
  } else if constexpr (kOp == kClip) {
    return clamp(a, b, c);
  } else if constexpr (kOp == kGreater) {
    return hn::IfThenElseZero(a > b, splat(1.0f));
  } else {
    static_assert(kOp == kSelect);
    return hn::IfThenElse(a == splat(0.0f), c, b);
  }
}

template <class Part>
HWY_INLINE void add_square(FloatVec x, Part part, FloatVec& sum) {
  const FloatVec own = first_lanes(x, part, splat(0.0f));
  sum = hn::MulAdd(own, own, sum);
}

// The compiler drops the values that a pass has no use for.
template <size_t kIndex, bool kIsMeasuring>
class Pass {
 public:
  static void run(DescentPiece& given) {
    const DescentPiece piece = given;  // so that no store seems to change it
    Pass pass;
    pass.start(piece, Values());
    int64_t i = 0;
    for (; i + kWays * kLanes <= piece.count; i += kWays * kLanes) {
      pass.step<kWays>(piece, i, Whole(), Values());
    }
    for (; i < piece.count; i += kLanes) {
      pass.step<1>(piece, i, std::min(kLanes, piece.count - i), Values());
    }
    if constexpr (kIsMeasuring) {
      given.numbers[0] += sum_of_lanes(pass.sums_[0]);
      given.numbers[1] += sum_of_lanes(pass.sums_[1]);
    }
  }

 private:
  using Source = DescentRule::Source;
  using Stage = DescentRule::Stage;
  static constexpr const DescentRule& kRule = rules::kAll[kIndex];
  using Values = std::make_integer_sequence<int, kRule.value_count>;
  // A rule is one long chain, so several vectors take turns: as many as have room in the registers.
  static constexpr int kWays = kVectorRegisters - kRule.coefficient_count >= 10 ? 4 : 2;

  template <int... kValue>
  HWY_INLINE void start(const DescentPiece& piece, std::integer_sequence<int, kValue...> /*all*/) {
    sums_[0] = sums_[1] = splat(0.0f);
    (evaluate<kValue, false, kWays>(piece, 0, Whole()), ...);
  }

  template <int kCount, class Part, int... kValue>
  HWY_INLINE void step(const DescentPiece& piece, int64_t i, Part part,
                       std::integer_sequence<int, kValue...> /*all*/) {
    (evaluate<kValue, true, kCount>(piece, i, part), ...);
#pragma GCC unroll 4
    for (int way = 0; way < kCount; ++way) {
      deliver(values_[way], piece, i + way * kLanes, part,
              std::make_integer_sequence<int, DescentRule::kGradient>());
    }
  }

  template <class Part, int... kArray>
  HWY_INLINE void deliver(const FloatVec* values, const DescentPiece& piece, int64_t i, Part part,
                          std::integer_sequence<int, kArray...> /*written*/) {
    (write<kArray>(values, piece, i, part), ...);
    if constexpr (kIsMeasuring) {
      static_assert(kRule.number_count == 2);
      constexpr int kFirst = kRule.summed[0], kSecond = kRule.summed[1];
      add_square(values[kFirst], part, sums_[0]);
      add_square(values[kSecond], part, sums_[1]);
      if constexpr (kRule.costly >= 0) store(values[kRule.costly], piece.costly + i, part);
    }
  }

  template <int kValue, bool kIsInLoop, int kCount, class Part>
  HWY_INLINE void evaluate(const DescentPiece& piece, int64_t i, Part part) {
    constexpr DescentRule::Value kOwn = kRule.values[kValue];
    constexpr bool kIsNeeded = kOwn.stage != Stage::kOnHost || kOwn.coefficient >= 0;
    if constexpr (kIsNeeded && kIsInLoop == (kOwn.stage == Stage::kPerElement)) {
#pragma GCC unroll 4
      for (int way = 0; way < kCount; ++way) {
        values_[way][kValue] = value<kValue>(values_[way], piece, i + way * kLanes, part);
      }
    }
  }

  template <int kValue, class Part>
  static HWY_INLINE FloatVec value(const FloatVec* values, const DescentPiece& piece, int64_t i,
                                   Part part) {
    constexpr DescentRule::Value kOwn = kRule.values[kValue];
    constexpr int kA = kOwn.operands[0], kB = kOwn.operands[1], kC = kOwn.operands[2];
    constexpr int kState = kRule.measured_state(kValue);
    if constexpr (kOwn.stage == Stage::kOnHost) {
      return splat(piece.coefficients[kOwn.coefficient]);
    } else if constexpr (kOwn.source == Source::kNumber) {
      return splat(piece.numbers[kA]);
    } else if constexpr (kOwn.source == Source::kArray) {
      return load(piece.arrays[kA] + i, part);
    } else if constexpr (!kIsMeasuring && kValue == kRule.costly) {
      return load(piece.costly + i, part);
    } else if constexpr (!kIsMeasuring && kState >= 0) {
      return load(piece.arrays[kState] + i, part);
    } else {
      return compute<kOwn.op>(values[kA], values[kB], values[kC]);
    }
  }

  template <int kArray, class Part>
  static HWY_INLINE void write(const FloatVec* values, const DescentPiece& piece, int64_t i,
                               Part part) {
    if constexpr (kRule.writes(kArray, kIsMeasuring)) {
      constexpr int kResult = kRule.results[kArray];
      store(values[kResult], piece.arrays[kArray] + i, part);
    }
  }

  FloatVec values_[kWays][kRule.value_count];
  FloatVec sums_[DescentRule::kMostNumbers];
};

template <size_t... kIndex>
DescentPass pass_among(std::index_sequence<kIndex...> /*all*/, size_t rule, bool is_measuring) {
  // A rule that measures nothing has only the one.
  static constexpr DescentPass kPasses[][2] = {
      {Pass<kIndex, false>::run, Pass<kIndex, rules::kAll[kIndex].measures()>::run}...};
  return kPasses[rule][is_measuring ? 1 : 0];
}

}  // namespace

DescentPass choose_descent_pass(const DescentRule& rule, bool is_measuring) {
  return pass_among(std::make_index_sequence<std::size(rules::kAll)>(),
                    &rule - descent_rules().data(), is_measuring);
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
HWY_EXPORT(choose_descent_pass);
namespace {

constexpr int64_t kGrain = 16384;

// The weights are taken as one long row, so that threads share them evenly whatever their sizes.
// It borrows the spec, since a step is prepared for one run.
class DescentKernel final : public Kernel {
 public:
  DescentKernel(const spec::Descend& step, const KernelRequest& request)
      : step_(step), rule_(*step.rule), update_(pass(false)) {
    starts_.push_back(0);
    for (size_t i = 0; i < request.outputs.size(); i += step.output_count()) {
      starts_.push_back(starts_.back() + request.output(i).size());
    }
    if (step.has_halves) {
      widen_ = vector_cast_loop(request.input(0).dtype, DType::kFloat32);
      narrow_ = vector_cast_loop(DType::kFloat32, request.input(0).dtype);
    }
    if (rule_.measures()) divide_into_batches();
  }

  size_t scratch_bytes() const override {
    return sums_bytes_ + (rule_.costly >= 0 ? longest_batch_ * sizeof(float) : 0);
  }

  void run(const KernelArguments& arguments) const override {
    // The momentum of a weight that gets no gradient decays into the denormals.
    const FlushDenormals flush;
    if (rule_.measures()) {
      for (size_t i = 1; i < batches_.size(); ++i)
        run_batch(arguments, batches_[i - 1], batches_[i]);
      return;
    }
    for_each_piece(
        arguments, 0, weight_count(), [&](size_t weight, int64_t at, DescentPiece& piece) {
          for (int k = 0; k < rule_.given_count(); ++k) {
            piece.numbers[k] = *arguments.input<float>(weight * rule_.input_count() + 1 + k);
          }
          apply(update_, arguments, weight, at, piece);
        });
  }

 private:
  using Sums = std::array<float, DescentRule::kMostNumbers>;

  size_t weight_count() const { return starts_.size() - 1; }
  DescentPass pass(bool is_measuring) const {
    return HWY_DYNAMIC_DISPATCH(choose_descent_pass)(rule_, is_measuring);
  }

  // Both passes take a few weights at a time, so that the second finds them in the caches.
  void divide_into_batches() {
    const int64_t capacity = 8 * kGrain * thread_count();
    batches_.push_back(0);
    for (size_t i = 1; i <= weight_count(); ++i) {
      const int64_t first = starts_[batches_.back()];
      if (i < weight_count() && starts_[i + 1] - first <= capacity) continue;
      longest_batch_ = std::max(longest_batch_, starts_[i] - first);
      batches_.push_back(static_cast<int64_t>(i));
    }
    sums_bytes_ = round_up((longest_batch_ / kGrain + 1 + weight_count()) * sizeof(Sums), 64);
  }

  // A piece's sums have a place that follows from where it lies, so totals are taken in one order.
  void run_batch(const KernelArguments& arguments, size_t first, size_t last) const {
    auto* const sums = static_cast<Sums*>(arguments.scratch);
    auto* const costly =
        reinterpret_cast<float*>(static_cast<std::byte*>(arguments.scratch) + sums_bytes_);
    const auto sums_at = [&](size_t weight, int64_t at) -> Sums& {
      return sums[(at - starts_[first]) / kGrain + (weight - first)];
    };
    const auto run_pass = [&](DescentPass pass, size_t weight, int64_t at, DescentPiece& piece) {
      if (rule_.costly >= 0) piece.costly = costly + (at - starts_[first]);
      apply(pass, arguments, weight, at, piece);
    };
    const DescentPass measure = pass(true);
    for_each_piece(arguments, first, last, [&](size_t weight, int64_t at, DescentPiece& piece) {
      run_pass(measure, weight, at, piece);
      sums_at(weight, at) = piece.numbers;
    });
    for (size_t weight = first; weight < last; ++weight) {
      if (starts_[weight] == starts_[weight + 1]) continue;
      add_up({&sums_at(weight, starts_[weight]), &sums_at(weight, starts_[weight + 1] - 1) + 1});
    }
    for_each_piece(arguments, first, last, [&](size_t weight, int64_t at, DescentPiece& piece) {
      piece.numbers = sums_at(weight, starts_[weight]);
      run_pass(update_, weight, at, piece);
    });
  }

  // Into the first.
  static void add_up(std::span<Sums> parts) {
    for (int k = 0; k < DescentRule::kMostNumbers; ++k) {
      double total = 0;
      for (const Sums& part : parts) total += part[k];
      parts[0][k] = static_cast<float>(total);
    }
  }

  // Calls `body(weight, place in the row, piece)`. No piece crosses a multiple of the grain.
  template <class Body>
  void for_each_piece(const KernelArguments& arguments, size_t first, size_t last,
                      const Body& body) const {
    const int64_t origin = starts_[first];
    parallel_for(starts_[last] - origin, kGrain, [&](int64_t begin, int64_t end) {
      size_t weight =
          std::upper_bound(starts_.begin(), starts_.end(), origin + begin) - starts_.begin() - 1;
      while (begin < end) {
        while (starts_[weight + 1] <= origin + begin) ++weight;
        const int64_t stop = std::min(round_up(begin + 1, kGrain), starts_[weight + 1] - origin);
        DescentPiece piece =
            piece_of(arguments, weight, origin + begin - starts_[weight], stop - begin);
        body(weight, origin + std::exchange(begin, stop), piece);
      }
    });
  }

  DescentPiece piece_of(const KernelArguments& arguments, size_t weight, int64_t offset,
                        int64_t count) const {
    DescentPiece piece{.coefficients = step_.coefficients.data() + weight * rule_.coefficient_count,
                       .count = count};
    for (int k = 0; k <= rule_.state_count; ++k) {
      piece.arrays[k] = arguments.output<float>(weight * step_.output_count() + k) + offset;
    }
    // Inputs are only read, but share the arrays' type.
    const auto input = [&](int k) {
      return const_cast<float*>(arguments.input<float>(weight * rule_.input_count() + k)) + offset;
    };
    if (!step_.has_halves) piece.arrays[DescentRule::kGradient] = input(0);
    if (rule_.has_noise) piece.arrays[DescentRule::kNoise] = input(1);
    return piece;
  }

  // Halves are converted in strips that stay in the first-level cache.
  void apply(DescentPass pass, const KernelArguments& arguments, size_t weight, int64_t at,
             DescentPiece& piece) const {
    if (!step_.has_halves) return pass(piece);
    constexpr int64_t kStrip = 512;
    alignas(64) float gradient[kStrip];
    const int64_t begin = at - starts_[weight];
    const int64_t end = begin + piece.count;
    for (int64_t i = begin; i < end; i += kStrip) {
      piece.count = std::min(kStrip, end - i);
      piece.arrays[DescentRule::kGradient] = gradient;
      const void* source = arguments.input<uint16_t>(weight * rule_.input_count()) + i;
      widen_(&source, gradient, piece.count, 0);
      pass(piece);
      if (pass == update_) {
        source = piece.arrays[DescentRule::kWeight];
        narrow_(&source, arguments.output<uint16_t>((weight + 1) * step_.output_count() - 1) + i,
                piece.count, 0);
      }
      for (float*& array : piece.arrays) array += array != nullptr ? piece.count : 0;
      if (piece.costly != nullptr) piece.costly += piece.count;
    }
  }

  const spec::Descend& step_;
  const DescentRule& rule_;
  DescentPass update_;
  Loop widen_ = nullptr;
  Loop narrow_ = nullptr;
  SmallVector<int64_t, 16> starts_;  // of each weight in the row, and then the row's length
  Ints batches_;                     // the first weight of each, and then the number of weights
  int64_t longest_batch_ = 0;
  size_t sums_bytes_ = 0;
};

std::unique_ptr<Kernel> prepare_descent(const spec::Descend& step, const KernelRequest& request) {
  return std::make_unique<DescentKernel>(step, request);
}

bool supports_descent(const spec::Descend& step, const KernelRequest& request) {
  return !step.has_halves || vector_cast_loop(DType::kFloat32, request.input(0).dtype) != nullptr;
}

const Registration<spec::Descend> kDescend(prepare_descent, supports_descent);

}  // namespace
}  // namespace glueball::cpu
#endif

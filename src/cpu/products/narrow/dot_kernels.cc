#include "cpu/products/narrow/dot_kernels.h"

#include <algorithm>
#include <utility>

#include "core/axes.h"
#include "cpu/products/narrow/finish.h"
#include "cpu/products/narrow/instructions.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow/dot_kernels.cc"
#include <hwy/foreach_target.h>

#include "cpu/products/narrow/bfloat16_finish-inl.h"
#include "cpu/products/narrow/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// A block with as much of the depth as stays in the first-level cache.
struct Stage : DotBlock {
  int64_t first_stride = 0;
  // What follows in the panels is drawn into the cache a little at each turn of the loop, so that
  // weights arrive from memory while the ones before them are in use.
  uintptr_t upcoming = 0;
  uintptr_t upcoming_step = 0;
};

template <class Dot>
struct Panels {
  static constexpr int64_t kWidth = Dot::kVectors * Dot::kWords;
  static constexpr int64_t kWordElements = kWordBytes / sizeof(typename Dot::Left);
  static constexpr int64_t kVectorBytes = Dot::kWords * kWordElements * sizeof(typename Dot::Right);
  static constexpr int64_t kRowBytes = Dot::kVectors * kVectorBytes;
  static constexpr int64_t kWordsPerTurn = Dot::kVectors == 2 ? 2 : 1;
  // Pairs of int16 were measured to do better with whole strips of sums.
  static constexpr bool kCanFinish = GLUEBALL_AVX && std::is_base_of_v<InRegisters, Dot> &&
                                     !std::is_same_v<typename Dot::Left, int16_t>;
};

template <class Dot, int kRows, int kVectors>
class Tile {
 public:
  // Computes `count` tiles, one below the other from `row` on.
  static HWY_NOINLINE void run(Stage& stage, int64_t row, int64_t count) {
    constexpr int64_t kTurn = Panels<Dot>::kWordsPerTurn;
    const uint32_t* first = stage.first + row * stage.first_stride;
    for (; count > 0; --count, row += kRows) {
#if GLUEBALL_AVX
      if (Panels<Dot>::kCanFinish && stage.finish != nullptr) {
        const int64_t later = stage.target + (row + 3 * kDotRows) * stage.target_stride;
        constexpr int64_t kBytes = sizeof(typename Dot::Left);
        for (int64_t i = 0; i < kVectors * Dot::kWords * kBytes; i += kLineBytes) {
          prefetch_rows<kRows>(*stage.finish, later * kBytes + i, stage.target_stride * kBytes);
        }
      }
#endif
      Words sums[kRows][kVectors];
      const std::byte* a[kRows];
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
        GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = Dot::read(first + j * Dot::kWords);
        }
        first += stage.first_stride;
      }
      if (const int64_t* offsets = stage.a.offsets) {
        GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) a[i] = stage.a.data + offsets[row + i];
      } else {
        a[0] = stage.a.data + row * stage.a.stride;
        GLUEBALL_UNROLL for (int i = 1; i < kRows; ++i) a[i] = a[i - 1] + stage.a.stride;
      }
      const std::byte* b = stage.b;
      uintptr_t upcoming = stage.upcoming;
      const uintptr_t step = stage.upcoming_step;
      // If a loop might make no turn, GCC keeps a second copy of the sums in memory.
      const int64_t* run = stage.a.runs.data();
      do {
        const int64_t last = *run + (stage.words - 1) * kWordBytes;
        int64_t k = *run;
        do {
          __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
          upcoming += step;
          take_word(a, k, b, sums);
          if constexpr (kTurn == 2) {
            if (HWY_UNLIKELY(k == last)) break;
            take_word(a, k + kWordBytes, b, sums);
          }
          k += kTurn * kWordBytes;
        } while (k <= last);
      } while (++run != std::to_address(stage.a.runs.end()));
      stage.upcoming = upcoming;
#if GLUEBALL_AVX
      if constexpr (Panels<Dot>::kCanFinish) {
        if (stage.finish != nullptr) {
          // Made only now, since the loop above has no registers to spare.
          const FinishOf<Dot, kVectors> finish(*stage.finish, stage.channel, stage.columns);
          finish.write(sums, stage.target + row * stage.target_stride, stage.target_stride);
          continue;
        }
      }
#endif
      uint32_t* target = stage.sums + row * stage.stride;
      const int64_t stride = stage.stride;
      GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i, target += stride) {
        GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
          const Words words = sums[i][j];
          std::memcpy(target + j * Dot::kWords, &words, sizeof(words));
        }
      }
    }
  }

 private:
  using Words = typename Dot::Words;

  static HWY_INLINE void take_word(const std::byte* const* a, int64_t k, const std::byte*& b,
                                   Words (&sums)[kRows][kVectors]) {
    Words right[kVectors];
    GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) {
      right[j] = Dot::read_right(b + j * Panels<Dot>::kVectorBytes);
    }
    b += Panels<Dot>::kRowBytes;
    GLUEBALL_UNROLL for (int i = 0; i < kRows; ++i) {
      const Words left = Dot::broadcast(a[i] + k);
      if constexpr (kVectors == 2 && requires { &Dot::add_two; }) {
        Dot::add_two(sums[i], left, right);
      } else {
        GLUEBALL_UNROLL for (int j = 0; j < kVectors; ++j) Dot::add(sums[i][j], left, right[j]);
      }
    }
  }
};

template <class Dot, int kVectors = Dot::kVectors>
void multiply_stage(Stage& stage) {
  if constexpr (kVectors > 1) {
    if (stage.columns <= (kVectors - 1) * Dot::kWords) {
      return multiply_stage<Dot, kVectors - 1>(stage);
    }
  }
  const int64_t rest = stage.rows % kDotRows;
  Tile<Dot, kDotRows, kVectors>::run(stage, 0, stage.rows / kDotRows);
  if ((rest & 4) != 0) Tile<Dot, 4, kVectors>::run(stage, stage.rows - rest, 1);
  if ((rest & 2) != 0) Tile<Dot, 2, kVectors>::run(stage, stage.rows - rest, 1);
  if ((rest & 1) != 0) Tile<Dot, 1, kVectors>::run(stage, stage.rows - 1, 1);
}

template <class Dot>
void multiply(const DotBlock& block) {
  constexpr int64_t kRowBytes = Panels<Dot>::kRowBytes;
  constexpr int64_t kMostWords = (16 << 10) / kRowBytes;
  constexpr uint32_t kTurnBytes = Panels<Dot>::kWordsPerTurn * kRowBytes;
  const auto tiles = static_cast<uint32_t>(divide_up(block.rows, kDotRows));
  Stage stage{block};
  stage.upcoming_step = std::min<uint32_t>((kTurnBytes + tiles - 1) / tiles, kLineBytes);
  // A stage is some whole runs, or a part of one.
  for (std::span<const int64_t> runs = block.a.runs; !runs.empty();
       runs = runs.subspan(stage.a.runs.size())) {
    const bool is_short = std::ssize(runs) * block.words < kMostWords * 3 / 2;
    stage.a.runs = is_short ? runs : runs.first(std::max<int64_t>(kMostWords / block.words, 1));
    for (int64_t done = 0; done < block.words; done += stage.words) {
      const int64_t left = block.words - done;
      stage.words = left < kMostWords * 3 / 2 ? left : kMostWords;
      stage.a.data = block.a.data + done * kWordBytes;
      const bool is_last = stage.words == left && stage.a.runs.size() == runs.size();
      stage.finish = is_last ? block.finish : nullptr;
      const std::byte* next = stage.b + std::ssize(stage.a.runs) * stage.words * kRowBytes;
      stage.upcoming = reinterpret_cast<uintptr_t>(next);
      multiply_stage<Dot>(stage);
      stage.b = next;
      stage.first = stage.sums;
      stage.first_stride = stage.stride;
    }
  }
}

template <class Dot>
const DotKernels* kernels_of() {
  using Left = typename Dot::Left;
  static_assert(kWidestDots % Panels<Dot>::kWidth == 0);
  static constexpr DotKernels kKernels = {Panels<Dot>::kWidth,
                                          Panels<Dot>::kWordElements,
                                          sizeof(typename Dot::Right),
                                          dtype_of<Left>(),
                                          multiply<Dot>,
                                          Panels<Dot>::kCanFinish ? kPlainFinishGrain : 0};
  return &kKernels;
}

const DotKernels* find_int16_kernels([[maybe_unused]] const DotInstructions& has) {
#if GLUEBALL_AVX
  if (has_vnni(has)) return kernels_of<FusedPairDot>();
#endif
  return kernels_of<PairDot<int16_t>>();
}

const DotKernels* find_int8_kernels(const DotInstructions& has, bool is_kept) {
#if GLUEBALL_AVX
  if (has_vnni(has)) return kernels_of<CodeDot>();
#elif defined(__aarch64__)
  if (has.int8) return kernels_of<CodeDot>();
#endif
  return is_kept ? kernels_of<PairDot<int8_t>>() : find_int16_kernels(has);
}

const DotKernels* find_bfloat16_kernels([[maybe_unused]] const DotInstructions& has) {
#if GLUEBALL_AVX512 || defined(__aarch64__)
  if (has.bfloat16) return kernels_of<BFloat16Dot>();
#endif
  return nullptr;
}

#if HWY_TARGET == HWY_STATIC_TARGET
const DotKernels* find_int8_stand_in(DotRoute route) {
  if (route == DotRoute::kArmStandIn) return kernels_of<StandIn<int8_t, int8_t, 4, 4>>();
  if (route == DotRoute::kAvxVnniStandIn) return kernels_of<StandIn<uint8_t, int8_t, 8, 2>>();
  return kernels_of<StandIn<uint8_t, int8_t, 16, 4>>();
}

const DotKernels* find_bfloat16_stand_in(DotRoute route) {
  if (route == DotRoute::kAvxVnniStandIn) return nullptr;
  if (route == DotRoute::kArmStandIn) return kernels_of<StandIn<BFloat16, BFloat16, 4, 4>>();
  return kernels_of<StandIn<BFloat16, BFloat16, 16, 4>>();
}
#endif

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(find_int16_kernels);
HWY_EXPORT(find_int8_kernels);
HWY_EXPORT(find_bfloat16_kernels);

}  // namespace

const DotKernels& code_dot_kernels(DType right, bool is_kept) {
  if (right == DType::kUInt8) return int16_dot_kernels();
  if (uses_stand_ins()) return *HWY_STATIC_DISPATCH(find_int8_stand_in)(dot_route());
  return *HWY_DYNAMIC_DISPATCH(find_int8_kernels)(allowed_instructions(), is_kept);
}

const DotKernels& int16_dot_kernels() {
  return *HWY_DYNAMIC_DISPATCH(find_int16_kernels)(allowed_instructions());
}

const DotKernels* bfloat16_dot_kernels() {
  if (uses_stand_ins()) return HWY_STATIC_DISPATCH(find_bfloat16_stand_in)(dot_route());
  return HWY_DYNAMIC_DISPATCH(find_bfloat16_kernels)(allowed_instructions());
}

}  // namespace glueball::cpu
#endif

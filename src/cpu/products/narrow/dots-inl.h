// The instructions that `dot_kernels.cc` is generic over, compiled once for each target. Those that
// are written as assembly need no target of their own.
#if defined(GLUEBALL_CPU_PRODUCTS_NARROW_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLUEBALL_CPU_PRODUCTS_NARROW_DOTS_INL_H
#undef GLUEBALL_CPU_PRODUCTS_NARROW_DOTS_INL_H
#else
#define GLUEBALL_CPU_PRODUCTS_NARROW_DOTS_INL_H
#endif

#include <array>
#include <bit>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "cpu/products/narrow/instructions.h"
#include "cpu/simd_narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {

// The registers of this target. Highway's baseline may have one lane, where the processor has four.
struct InRegisters {
  static constexpr int64_t kWords = std::max<int64_t>(kLanes, 4);
  // Six rows of sums, one row of the panel and a broadcast must fit.
  static constexpr int kVectors = kVectorRegisters == 32 ? 4 : 2;
  using Words [[gnu::vector_size(4 * kWords)]] = uint32_t;

  static HWY_INLINE Words read(const void* source) {
    Words words;
    std::memcpy(&words, source, sizeof(words));
    return words;
  }
  static HWY_INLINE Words read_right(const void* source) { return read(source); }
  static HWY_INLINE Words broadcast(const void* source) {
    uint32_t word = 0;
    std::memcpy(&word, source, sizeof(word));
    return Words{} + word;
  }
};

// Pairs of int16, for processors without an instruction for codes. VPMADDUBSW would take a fifth
// less time, but saturates.
template <class RightElement>
struct PairDot : InRegisters {
  using Left = int16_t;
  using Right = RightElement;

  static HWY_INLINE Words read_right(const void* source) {
    if constexpr (sizeof(Right) == 2) return read(source);
#if GLUEBALL_AVX512
    return Words(_mm512_cvtepi8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(source))));
#elif GLUEBALL_AVX
    return Words(_mm256_cvtepi8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(source))));
#elif defined(__x86_64__)
    const __m128i codes = _mm_loadl_epi64(static_cast<const __m128i*>(source));
    return Words(_mm_srai_epi16(_mm_unpacklo_epi8(codes, codes), 8));
#elif defined(__aarch64__)
    return Words(vmovl_s8(vld1_s8(static_cast<const int8_t*>(source))));
#else
    int16_t pairs[2 * kWords];
    std::copy_n(static_cast<const int8_t*>(source), 2 * kWords, pairs);
    return read(pairs);
#endif
  }

  static HWY_INLINE void add(Words& sums, Words a, Words b) {
#if GLUEBALL_AVX
    // One statement, or GCC does all the multiplications first and runs out of registers.
    Words products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sums), "=&v"(products)
                 : "v"(a), "v"(b));
#elif defined(__x86_64__)
    asm volatile("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sums), "+x"(a) : "x"(b));
#elif defined(__aarch64__)
    Words low, high;
    asm volatile(
        "smull %1.4s, %3.4h, %4.4h\n\tsmull2 %2.4s, %3.8h, %4.8h\n\t"
        "addp %1.4s, %1.4s, %2.4s\n\tadd %0.4s, %0.4s, %1.4s"
        : "+w"(sums), "=&w"(low), "=&w"(high)
        : "w"(a), "w"(b));
#else
    using Signed [[gnu::vector_size(4 * kWords)]] = int32_t;
    sums += Words((Signed(a << 16) >> 16) * (Signed(b << 16) >> 16)) +
            Words((Signed(a) >> 16) * (Signed(b) >> 16));
#endif
  }

#if GLUEBALL_AVX
  // In this order, fewer additions take a multiplier's turn.
  static HWY_INLINE void add_two(Words (&sums)[2], Words a, const Words (&b)[2]) {
    Words products;
    asm volatile(
        "vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
        : "+v"(sums[0]), "+v"(sums[1]), "=&v"(products), "+&v"(a)
        : "v"(b[0]), "v"(b[1]));
  }
#endif
};

#if GLUEBALL_AVX

struct CodeDot : InRegisters {
  using Left = uint8_t;
  using Right = int8_t;
  static HWY_INLINE void add(Words& sums, Words a, Words b) {
#if GLUEBALL_AVX512
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
  }
};

// What `PairDot` does, in one instruction of the same family.
struct FusedPairDot : InRegisters {
  using Left = int16_t;
  using Right = int16_t;
  static HWY_INLINE void add(Words& sums, Words a, Words b) {
#if GLUEBALL_AVX512
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#endif
  }
};

inline bool has_vnni(const DotInstructions& has) {
  return GLUEBALL_AVX512 ? has.int8 : has.avx_vnni;
}

#endif
#if GLUEBALL_AVX512

struct BFloat16Dot : InRegisters {
  using Left = BFloat16;
  using Right = BFloat16;
  static HWY_INLINE void add(Words& sums, Words a, Words b) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  }
};

#elif defined(__aarch64__)

// Lets the assembler take both instructions, and takes nothing from a build for a later processor.
#if defined(__ARM_FEATURE_DOTPROD)
#define GLUEBALL_ALLOW_DOTS ".arch_extension bf16\n\t"
#else
#define GLUEBALL_ALLOW_DOTS ".arch armv8.4-a+dotprod+bf16\n\t"
#endif

// These instructions take the left word from one lane, so it need not be spread.
struct ByElement : InRegisters {
  static HWY_INLINE Words broadcast(const void* source) {
    Words word;
    asm("ldr %s0, %1" : "=w"(word) : "m"(*static_cast<const std::array<std::byte, 4>*>(source)));
    return word;
  }
};

struct CodeDot : ByElement {
  using Left = int8_t;
  using Right = int8_t;
  static HWY_INLINE void add(Words& sums, Words a, Words b) {
    asm volatile(GLUEBALL_ALLOW_DOTS "sdot %0.4s, %2.16b, %1.4b[0]" : "+w"(sums) : "w"(a), "w"(b));
  }
};

struct BFloat16Dot : ByElement {
  using Left = BFloat16;
  using Right = BFloat16;
  static HWY_INLINE void add(Words& sums, Words a, Words b) {
    asm volatile(GLUEBALL_ALLOW_DOTS "bfdot %0.4s, %2.8h, %1.2h[0]" : "+w"(sums) : "w"(a), "w"(b));
  }
};

#endif

// What one of those instructions does, on registers of any size.
template <class LeftElement, class RightElement, int64_t kOwnWords, int kOwnVectors>
struct StandIn {
  using Left = LeftElement;
  using Right = RightElement;
  using Words = std::array<uint32_t, kOwnWords>;
  static constexpr int64_t kWords = kOwnWords;
  static constexpr int kVectors = kOwnVectors;

  static HWY_NOINLINE Words read(const void* source) {
    Words words;
    std::memcpy(&words, source, sizeof(words));
    return words;
  }
  static Words read_right(const void* source) { return read(source); }
  static HWY_NOINLINE Words broadcast(const void* source) {
    Words words;
    for (uint32_t& word : words) std::memcpy(&word, source, sizeof(word));
    return words;
  }
  static HWY_NOINLINE void add(Words& sums, const Words& a, const Words& b) {
    constexpr size_t kElements = 4 / sizeof(Left);
    for (int64_t lane = 0; lane < kWords; ++lane) {
      const auto left = std::bit_cast<std::array<Left, kElements>>(a[lane]);
      const auto right = std::bit_cast<std::array<Right, kElements>>(b[lane]);
      auto sum = std::bit_cast<std::conditional_t<kElements == 4, uint32_t, float>>(sums[lane]);
      for (size_t i = 0; i < kElements; ++i) sum += left[i] * right[i];
      sums[lane] = std::bit_cast<uint32_t>(sum);
    }
  }
};

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

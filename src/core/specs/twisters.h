// Samplers that read the CPU's Mersenne twisters, word for word as MXNet's do. They move the
// twisters on, so their order matters. Input 0 is a key, which they do not read: it keeps a plan
// from merging two of them, or from taking one for a constant. All operands are row-major.
#pragma once

#include "core/specs/random.h"

namespace glueball::spec {

enum class Stream : uint8_t {
  kLanes,   // up to 1,024 twisters, each of which fills one run of the elements
  kSerial,  // one more twister, which fills them all
};
constexpr std::string_view names_of(Stream) { return "lanes, serial"; }

// Any distribution but masks, which are `RandomBits`.
struct TwistedFill {
  static constexpr std::string_view kName = "twisted_fill";
  RandomFill fill;
  Stream stream;
  GLUEBALL_FIELDS(TwistedFill, fill, stream);
};

// (key) -> uint8: bit `i % 8` of byte `i / 8` says whether the i-th of `count` uniform float32
// samples is from `least` to `most`. Zeros follow, so that 8 bytes can be read from the byte of any
// bit.
struct RandomBits {
  static constexpr std::string_view kName = "random_bits";
  static constexpr int64_t kPaddingBytes = 8;
  int64_t count;
  double least;
  double most;
  bool is_wide;  // whether a sample takes two words, as one in float64 does
  Stream stream;
  GLUEBALL_FIELDS(RandomBits, count, least, most, is_wide, stream);
};

// (float32 data, bits as `RandomBits` gives them) -> the data times `scale` where their bit is set,
// and times 0 elsewhere. The data may also be one element that is broadcast.
struct ScaleByBits {
  static constexpr std::string_view kName = "scale_by_bits";
  double scale;
  GLUEBALL_FIELDS(ScaleByBits, scale);
};

// (key, floating parameters...) -> a sample for each. Throws for parameters outside the domain.
struct TwistedPerElement {
  static constexpr std::string_view kName = "twisted_per_element";
  enum class Distribution : uint8_t {
    kGamma,           // (shapes), from the lanes
    kSerialGamma,     // (shapes)
    kPoisson,         // (rates), from the lanes
    kPoissonOfGamma,  // (shapes, scales), from the lanes: see `random_poisson_of_gamma`
  };
  friend constexpr std::string_view names_of(Distribution) {
    return "gamma, serial_gamma, poisson, poisson_of_gamma";
  }
  Distribution distribution;
  GLUEBALL_FIELDS(TwistedPerElement, distribution);
};

// As `RandomCategories`, from the serial stream.
struct TwistedCategories {
  static constexpr std::string_view kName = "twisted_categories";
  int64_t count;
  bool is_wide;  // whether it works in float64
  GLUEBALL_FIELDS(TwistedCategories, count, is_wide);
};

// (key) -> int64: the numbers below `count`, after swaps that the serial stream chooses.
struct TwistedOrder {
  static constexpr std::string_view kName = "twisted_order";
  enum class Method : uint8_t {
    kRising,   // each place, from the second on, swaps with any up to itself
    kFalling,  // the same, from the last place back
    kSplit,    // only shares out the numbers: any of them may end up from `split` on
  };
  friend constexpr std::string_view names_of(Method) { return "rising, falling, split"; }
  Method method;
  int64_t count;
  int64_t split;
  GLUEBALL_FIELDS(TwistedOrder, method, count, split);
};

}  // namespace glueball::spec

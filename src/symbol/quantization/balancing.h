// Evens out the channels that go into dense layers.
//
// In trained transformers a few channels are tens of times the size of the rest, and one range for
// all would leave the rest only a few codes. Dividing each channel by a factor, and multiplying the
// weights' columns by it, changes no result in float32 and moves part of that spread into the
// weights, which have a step for each row. It costs a pass over the value, so it is done only where
// it at least halves the layer's expected rounding error.
#pragma once

#include "symbol/quantization/quantize.h"

namespace glueball {

class ChannelBalancer {
 public:
  struct Result {
    Symbol symbol;
    NamedArrays parameters;
    ValueRanges ranges;  // of the values that it adds
  };

  ChannelBalancer(const Symbol& symbol, NamedArrays parameters, const RoundingOptions& options);

  // What `observe` is to be shown, for each batch of the calibration data. It ignores the rest.
  Names wanted_values() const;
  void observe(std::string_view name, const Array& array);
  Result balanced() const;

 private:
  struct Input {
    std::vector<NodePointer> layers;
    int64_t rows = 0;
    Array least, most, sum_of_squares;  // of each channel
  };

  const Array& weight_of(const SymbolNode& layer) const;
  double expected_error(const Input& input, const Array& magnitudes, const Array& factors) const;
  // Null if there is too little to gain.
  Array best_factors(const Input& input) const;

  Symbol symbol_;
  NamedArrays parameters_;
  std::map<std::string, Input, std::less<>> inputs_;
};

}  // namespace glueball

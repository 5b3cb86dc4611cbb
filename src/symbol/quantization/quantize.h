// From a float32 model to one whose heavy layers take 8-bit codes.
//
// The result is the same graph with *roundings* in it: `quantize_v2` followed by `dequantize`, in
// front of the layers, and weights that are int8 codes times a step. MXNet runs that as written,
// and a plan makes integer kernels of it. There are three steps, since calibration lies between the
// first two:
//
//   with_roundings      puts them in, each to take its range from the data of every call
//   with_ranges         fixes the ranges that calibration found
//   parameters_for      encodes the weights
#pragma once

#include <functional>
#include <map>
#include <string>

#include "symbol/rewriter.h"

namespace glueball {

using NamedArrays = std::map<std::string, Array, std::less<>>;

struct RoundingOptions {
  Names excluded_nodes;
  Names excluded_operators;
  std::string codes = "auto";  // or "int8" or "uint8"
  // Whether `with_ranges` will follow. Only then can values stay 8-bit from layer to layer.
  bool is_calibrated = true;
  bool rounds_tables = true;  // of `Embedding`
  bool has_row_steps = true;  // in matrices; each filter of a convolution always has its own step
};

// A layer is rounded if its weight is a float32 array among `parameters`.
Symbol with_roundings(const Symbol& symbol, const NamedArrays& parameters,
                      const RoundingOptions& options);
// The names of the nodes that `with_roundings` would give int8 weights.
std::vector<std::string> quantizable_layers(const Symbol& symbol, const NamedArrays& parameters,
                                            const RoundingOptions& options);

// By the name of a value of the float32 graph: its least and its greatest number.
using ValueRanges = std::map<std::string, std::pair<double, double>, std::less<>>;
// The values whose ranges the roundings wait for.
Names values_to_calibrate(const Symbol& rounded);
// Runs as much of a graph as the wanted values need, and shows each when it has been computed.
using ValueObserver = std::function<void(const std::string& name, const Array&)>;
void observe_values(const Symbol& symbol, const Names& wanted, const NamedArrays& variables,
                    const ValueObserver& observer);
// A rounding whose range is not given goes on taking it from the data.
Symbol with_ranges(const Symbol& rounded, const ValueRanges& ranges);

// Those of `parameters` that the graph reads, and the codes and steps of its weights.
NamedArrays parameters_for(const Symbol& rounded, const NamedArrays& parameters);

// A graph in which the weights that are computed from `parameters` alone are variables, so that
// their layers can be rounded. It adds their values to `parameters`.
Symbol with_stored_weights(const Symbol& symbol, NamedArrays& parameters);
// A graph in which MXNet's fused float32 operators are replaced by what they hold.
Symbol without_fused_layers(const Symbol& symbol, const Names& kept = {});

}  // namespace glueball

// Samplers. Each takes one key from the device's generator (see `random_state.h`), and throws for
// parameters outside the distribution's domain. No gradient flows through them.
#pragma once

#include "glueball/array.h"

namespace glueball {

// In [low, high).
Array random_uniform(const Shape& shape, DType dtype, Device device, double low = 0,
                     double high = 1);
Array random_normal(const Shape& shape, DType dtype, Device device, double mean = 0,
                    double deviation = 1);
// In [low, high), of any dtype that holds them.
Array random_integers(const Shape& shape, DType dtype, Device device, int64_t low, int64_t high);
// `value` with the given probability, and otherwise 0. The dense `layout` is filled in memory
// order.
Array random_mask(const Layout& layout, Device device, double probability, double value = 1);
// int64: the numbers below `count` in a random order.
Array random_permutation(int64_t count, Device device);

// These give one sample for each element of their floating parameters, in the same dtype. Broadcast
// the parameters to draw more.

// With a scale of 1.
Array random_gamma(const Array& alpha);
Array random_poisson(const Array& rate);

// int64 (..., count): positions on the last axis of `weights`, with chances in proportion to them.
Array random_categories(const Array& weights, int64_t count);
// For each row, draws log-uniform numbers below `limit` until `count` of them differ. Gives those,
// as int64 (rows, count), and the number of draws that each row took.
ArrayList random_unique_zipfian(int64_t rows, int64_t count, int64_t limit, Device device);

}  // namespace glueball

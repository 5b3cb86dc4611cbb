// Samplers. Each draws from its device's generator (see `random_state.h`), and throws for
// parameters outside the distribution's domain. No gradient flows through them.
#pragma once

#include "core/specs/twisters.h"
#include "glueball/array.h"

namespace glueball {

using spec::Stream;

// Where samples come from. Only a device with twisters has two streams: MXNet takes the lanes for
// its classic samplers and Dropout, and the serial one for all else.
struct Generator {
  Generator(Device device, Stream stream = Stream::kLanes) : device(device), stream(stream) {}
  static Generator serial(Device device) { return {device, Stream::kSerial}; }

  Device device;
  Stream stream;
};

// The dtype in which uniform and normal samples of a floating dtype are drawn.
DType sampling_dtype(DType dtype, Generator generator);

// In [low, high).
Array random_uniform(const Shape& shape, DType dtype, Generator generator, double low = 0,
                     double high = 1);
Array random_normal(const Shape& shape, DType dtype, Generator generator, double mean = 0,
                    double deviation = 1);
// In [low, high), of any dtype that holds them.
Array random_integers(const Shape& shape, DType dtype, Generator generator, int64_t low,
                      int64_t high);

// int64: the numbers below `count` in a random order. MXNet shuffles rows from the back, and
// single elements from the front.
Array random_permutation(int64_t count, Device device, bool from_the_back = false);
// int64: `count` different numbers below `limit`, in a random order.
Array random_selection(int64_t count, int64_t limit, Device device);

// These give one sample for each element of their floating parameters, in the same dtype. Broadcast
// the parameters to draw more.

// With a scale of 1.
Array random_gamma(const Array& alpha, Stream stream = Stream::kLanes);
Array random_poisson(const Array& rate);
// Counts whose rates are gamma samples. With an infinite `alpha`, the rate is `scale` itself.
Array random_poisson_of_gamma(const Array& alpha, const Array& scale);

// int64 (..., count): positions on the last axis of `weights`, with chances in proportion to them.
// Twisters resolve those chances as finely as `precision` does.
Array random_categories(const Array& weights, int64_t count, DType precision = DType::kFloat32);
// For each row, draws log-uniform numbers below `limit` until `count` of them differ. Gives those,
// as int64 (rows, count), and the number of draws that each row took.
ArrayList random_unique_zipfian(int64_t rows, int64_t count, int64_t limit, Device device);

}  // namespace glueball

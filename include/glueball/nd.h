// Computing with arrays, as `mx.nd` does: the same operators, with the same results and errors. So
// operands must share a dtype, and a reduction over all axes has the shape (1,).
#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/array.h"
#include "glueball/operator.h"

#pragma GCC visibility push(default)
namespace glueball {

using NamedArrays = std::map<std::string, Array, std::less<>>;

// Apart from the engine's own arithmetic, which knows nothing of MXNet's rules.
inline namespace arithmetic {

// Arrays broadcast against each other, and a number takes the array's dtype.
Array operator+(const Array& a, const Array& b);
Array operator+(const Array& a, Scalar b);
Array operator+(Scalar a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator-(const Array& a, Scalar b);
Array operator-(Scalar a, const Array& b);
Array operator*(const Array& a, const Array& b);
Array operator*(const Array& a, Scalar b);
Array operator*(Scalar a, const Array& b);
Array operator/(const Array& a, const Array& b);
Array operator/(const Array& a, Scalar b);
Array operator/(Scalar a, const Array& b);
Array operator-(const Array& x);

}  // namespace arithmetic

// The values in nested brackets, and then the dtype and shape. Of more than 1,000 values, only
// those at the ends of each axis are shown.
std::ostream& operator<<(std::ostream& stream, const Array& array);

namespace nd {

// These make their arrays on `default_device()`. Values are listed row-major.
template <class T = float>
Array array(const std::vector<T>& values, const Shape& shape) {
  return Array::from_vector(values, shape, default_device());
}
template <class T = float>
Array array(const std::vector<T>& values) {
  return nd::array(values, {std::ssize(values)});
}
Array full(const Shape& shape, Scalar value, DType dtype = DType::kFloat32);
inline Array zeros(const Shape& shape, DType dtype = DType::kFloat32) {
  return nd::full(shape, 0, dtype);
}
inline Array ones(const Shape& shape, DType dtype = DType::kFloat32) {
  return nd::full(shape, 1, dtype);
}
Array arange(Scalar start, Scalar stop, Scalar step = 1, DType dtype = DType::kFloat32);
Array uniform(const Shape& shape, double low = 0, double high = 1);
Array normal(const Shape& shape, double mean = 0, double deviation = 1);
// Seeds the generators of all devices. They then give what they do after `mx.random.seed`.
void seed(uint64_t value);

// Any operator with one output: `op("Pooling", {x}, {{"kernel", {2, 2}}, {"pool_type", "avg"}})`.
// `call` gives all the outputs of one that has several.
Array op(std::string_view name, Arrays inputs, const NamedAttributes& attributes = {});

// Short forms of the commonest calls.
inline Array dot(const Array& a, const Array& b) { return op("dot", {a, b}); }
inline Array exp(const Array& x) { return op("exp", {x}); }
inline Array log(const Array& x) { return op("log", {x}); }
inline Array sqrt(const Array& x) { return op("sqrt", {x}); }
inline Array relu(const Array& x) { return op("relu", {x}); }
inline Array sigmoid(const Array& x) { return op("sigmoid", {x}); }
inline Array tanh(const Array& x) { return op("tanh", {x}); }
inline Array softmax(const Array& x, int axis = -1) { return op("softmax", {x}, {{"axis", axis}}); }
inline Array argmax(const Array& x, int axis) { return op("argmax", {x}, {{"axis", axis}}); }
// No axes means all of them.
inline Array sum(const Array& x, const Ints& axes = {}) { return op("sum", {x}, {{"axis", axes}}); }
inline Array mean(const Array& x, const Ints& axes = {}) {
  return op("mean", {x}, {{"axis", axes}});
}
inline Array reshape(const Array& x, const Shape& shape) {
  return op("Reshape", {x}, {{"shape", shape}});
}
inline Array transpose(const Array& x, const Ints& axes = {}) {
  return op("transpose", {x}, {{"axes", axes}});
}
inline Array slice_axis(const Array& x, int axis, int64_t begin, int64_t end) {
  return op("slice_axis", {x}, {{"axis", axis}, {"begin", begin}, {"end", end}});
}
inline Array cast(const Array& x, DType dtype) { return op("Cast", {x}, {{"dtype", dtype}}); }

// `x` itself if it is there already. Gradients flow back.
Array to_device(const Array& x, Device device);
// Writes to `target` what `value` broadcasts to. `target = value` would only rebind the handle.
void assign(const Array& target, const Array& value);

// The arrays of a params, npy, npz or safetensors file, dense and on the host. Those that the file
// does not name are called "0", "1" and so on.
NamedArrays load(const std::string& path);
void save(const std::string& path, const NamedArrays& arrays);

}  // namespace nd
}  // namespace glueball
#pragma GCC visibility pop

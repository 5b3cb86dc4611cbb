// Fourier transforms and count sketches.
#include <numbers>

#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/promotion.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/products.h"
#include "primitives/views.h"

namespace glueball {
namespace {

using enum ElementOp;

struct Complex {
  Array real;
  Array imaginary;

  template <class Function>
  Complex each(const Function& function) const {
    return {function(real), function(imaginary)};
  }
};

// exp(-2 pi i row column / period), as a matrix.
Complex roots_of_unity(int64_t rows, int64_t columns, int64_t period, const Array& like) {
  const auto count = [&](int64_t n) { return arange(0, 1, n, DType::kFloat64, like.device()); };
  const Array angles = expand_dims(count(rows), 1) * count(columns) *
                       (-2 * std::numbers::pi / static_cast<double>(period));
  return {cast(map(kCos, {angles}), like.dtype()), cast(map(kSin, {angles}), like.dtype())};
}

// Transforms the rows of a matrix. A length p * q takes q transforms of length p and p of length q
// (Cooley and Tukey); a short or prime one is a matrix product.
Complex transform_rows(const Complex& x) {
  constexpr int64_t kLongestProduct = 64;
  const int64_t rows = x.real.extent(0);
  const int64_t length = x.real.extent(1);
  int64_t p = 1;
  for (int64_t factor = 2; length > kLongestProduct && factor * factor <= length; ++factor) {
    if (length % factor == 0) p = factor;
  }
  if (p == 1) {
    const Complex w = roots_of_unity(length, length, length, x.real);
    return {matmul(x.real, w.real) - matmul(x.imaginary, w.imaginary),
            matmul(x.real, w.imaginary) + matmul(x.imaginary, w.real)};
  }
  const int64_t q = length / p;
  const auto transposed = [rows](const Complex& z, int64_t height, int64_t width,
                                 const Shape& shape) {
    return z.each([&](const Array& part) {
      return reshape(swap_axes(reshape(part, {rows, height, width}), 1, 2), shape);
    });
  };
  const Complex y = transform_rows(transposed(x, p, q, {rows * q, p})).each([&](const Array& part) {
    return reshape(part, {rows, q, p});
  });
  const Complex w = roots_of_unity(q, p, length, x.real);
  const Complex turned = {y.real * w.real - y.imaginary * w.imaginary,
                          y.real * w.imaginary + y.imaginary * w.real};
  return transposed(transform_rows(transposed(turned, q, p, {rows * p, q})), p, q, {rows, length});
}

Array as_rows(const Array& data) {
  require(is_floating(data.dtype()) && data.rank() > 0 && data.shape().back() > 0,
          "expected floats with a last axis that is not empty, got {}", data);
  const int64_t length = data.shape().back();
  return reshape(cast(data, working_float(data.dtype())), {data.size() / length, length});
}

// `rows` with the dtype and the leading axes of `data`.
Array like_data(const Array& rows, const Array& data, int64_t length) {
  Shape shape = data.shape();
  shape.back() = length;
  return cast(reshape(rows, shape), data.dtype());
}

Array fft(const Array& data) {
  const Array rows = as_rows(data);
  const Complex spectrum = transform_rows({rows, zeros_like(rows)});
  return like_data(stack({spectrum.real, spectrum.imaginary}, 2), data, 2 * rows.extent(1));
}

// Conjugating the input turns the forward transform into the inverse, as far as real parts go.
Array ifft(const Array& data) {
  const Array rows = as_rows(data);
  require(rows.extent(1) % 2 == 0, "expected pairs of real and imaginary parts, got {}", data);
  const int64_t length = rows.extent(1) / 2;
  const auto part = [&](int64_t first) {
    return slice(rows, {{0, rows.extent(0), 1}, {first, length, 2}});
  };
  return like_data(transform_rows({part(0), -part(1)}).real, data, length);
}

Array count_sketch(const Array& data, const Array& h, const Array& s, int64_t out_dim) {
  const Array rows = as_rows(data);
  const int64_t length = rows.extent(1);
  require(h.size() == length && s.size() == length,
          "expected {} positions and signs, got shapes {} and {}", length, h.shape(), s.shape());
  require(out_dim > 0, "expected a positive out_dim, got {}", out_dim);
  const Array signs = cast(reshape(stop_gradient(s), {length}), rows.dtype());
  return like_data(scatter_into_zeros({rows.extent(0), out_dim}, {reshape(h, {length})}, 1,
                                      rows * signs, Combine::kAdd, Bounds::kStrict),
                   data, out_dim);
}

void define_signal_operators(Table& table) {
  table.casts(CastRule::kFloat32);
  table.define("_contrib_fft", "data, ~compute_size",
               "The Fourier transform along the last axis, with real and imaginary parts in turn.",
               fft);
  table.define("_contrib_ifft", "data, ~compute_size",
               "The real part of the inverse of `fft`, not divided by the length.", ifft);
  table.define("_contrib_count_sketch", "data, h, s, out_dim, ~processing_batch_size",
               "Adds `data[..., i] * s[i]` to position `h[i]` of a last axis of `out_dim` zeros.",
               count_sketch);
}

const Family kSignalOperators(define_signal_operators);

}  // namespace
}  // namespace glueball

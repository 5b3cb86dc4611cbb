#include "ops/training/gradient_exchange.h"

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/primitive.h"
#include "primitives/write.h"

namespace glueball {
namespace {

// A byte holds four digits in base 4, the lowest first. Each is a sign plus 1.
constexpr int kCodeOfZeros = 0b01'01'01'01;
constexpr int kCodeCount = 256;

}  // namespace

Array pack_bucket(Arrays arrays) {
  require(!arrays.empty(), "a bucket needs at least one array");
  ArrayList rows;
  for (const Array& array : arrays) rows.push_back(reshape(array, {array.size()}));
  return row_major(rows.size() == 1 ? rows[0] : concatenate(rows, 0));
}

ArrayList unpack_bucket(const Array& bucket, std::span<const Shape> shapes) {
  ArrayList arrays;
  int64_t begin = 0;
  for (const Shape& shape : shapes) {
    const int64_t end = begin + element_count(shape);
    require(bucket.rank() == 1 && end <= bucket.size(),
            "expected a bucket of at least {} elements, got {}", end, bucket);
    arrays.push_back(reshape(slice_axis(bucket, 0, begin, end), shape));
    begin = end;
  }
  return arrays;
}

void add_in_order(Arrays terms, const Array& bucket, int64_t begin) {
  require(terms.size() >= 2, "a sum needs at least two terms, got {}", terms.size());
  const Array part = bucket.alias(terms[0].shape(), begin);
  for (const Array& term : terms) {
    require(term.shape() == part.shape() && term.dtype() == part.dtype(),
            "expected terms of {}, got {}", part, term);
  }
  const bool is_narrow = is_floating(part.dtype()) && size_of(part.dtype()) == 2;
  const DType wide = is_narrow ? DType::kFloat32 : part.dtype();
  const Destination destination(part);
  const bool is_in_place =
      !is_narrow && run_into(spec::Map{ElementOp::kAdd}, terms.first(2), {&destination, 1});
  const Array total = is_in_place ? part : cast(terms[0], wide) + cast(terms[1], wide);
  for (const Array& term : terms.subspan(2)) update(total, ElementOp::kAdd, cast(term, wide));
  if (!is_in_place) assign(part, total);
}

ArrayList quantize(const Array& gradient, const Array& residual, double threshold) {
  require(is_floating(gradient.dtype()), "only floating gradients can be compressed, not {}",
          gradient);
  const Array owed = gradient + residual;
  const Array sent = map(ElementOp::kGreaterEqual, owed, threshold);
  update(sent, ElementOp::kSubtract, map(ElementOp::kLessEqual, owed, -threshold));
  update(sent, ElementOp::kMultiply, scalar_like(threshold, sent));
  update(owed, ElementOp::kSubtract, sent);
  return {sent, owed};
}

Array pack_signs(const Array& bucket) {
  const int64_t bytes = (bucket.size() + kSignsPerByte - 1) / kSignsPerByte;
  Array signs = map(ElementOp::kSign, {bucket});
  if (const int64_t missing = bytes * kSignsPerByte - bucket.size(); missing != 0) {
    signs = pad(signs, {0}, {missing}, 0);
  }
  signs = reshape(signs, {bytes, kSignsPerByte});
  Array codes = scalar_like(kCodeOfZeros, bucket);
  for (int64_t digit = 0; digit < kSignsPerByte; ++digit) {
    codes = multiply_add(slice_axis(signs, 1, digit, digit + 1), 1 << (2 * digit), codes);
  }
  return pack_bucket({cast(codes, DType::kUInt8)});
}

Array unpack_signs(const Array& codes, double magnitude, DType dtype) {
  std::vector<double> values;
  for (int code = 0; code < kCodeCount; ++code) {
    for (int digit = 0; digit < kSignsPerByte; ++digit) {
      values.push_back(((code >> (2 * digit) & 3) - 1) * magnitude);
    }
  }
  const Array table = Array::from_vector(values, {kCodeCount, kSignsPerByte}, codes.device());
  return pack_bucket({gather(cast(table, dtype), {codes}, 0, Bounds::kClip)});
}

}  // namespace glueball

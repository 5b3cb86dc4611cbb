// Arithmetic on each element, with broadcasting. Operands must share a dtype: promotion is the
// business of operators. A Scalar is cast to the array's dtype. Results keep the operands' axis
// order.
#pragma once

#include "core/specs/elementwise.h"
#include "glueball/array.h"

namespace glueball {

// Tests give 0 or 1 in the operands' dtype.
Array map(ElementOp op, Arrays operands);
// A test that gives bool.
Array test(ElementOp op, Arrays operands);
ArrayList fused_map(spec::FusedMap program, Arrays inputs, const Layout& output_layout);

// An array, or a number that takes the dtype and device of the other operand. For parameters only.
class Operand {
 public:
  Operand(const Array& array) : array_(&array) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : number_(number) {}

  const Array* array() const { return array_; }
  Scalar number() const { return number_; }

 private:
  const Array* array_ = nullptr;
  Scalar number_;
};

Array map(ElementOp op, const Operand& a, const Operand& b);
Array test(ElementOp op, const Operand& a, const Operand& b);

Array operator+(const Operand& a, const Operand& b);
Array operator-(const Operand& a, const Operand& b);
Array operator*(const Operand& a, const Operand& b);
Array operator/(const Operand& a, const Operand& b);
Array operator-(const Array& x);
// On a tie the gradient goes to `a`.
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
Array power(const Operand& base, const Operand& exponent);

// The condition may have any dtype. If both choices are numbers they take its dtype.
Array select(const Array& condition, const Operand& if_true, const Operand& if_false);
// The gradient passes where low <= x <= high.
Array clip(const Array& x, const Operand& low, const Operand& high);
Array multiply_add(const Array& a, const Operand& b, const Operand& c);

inline Array abs(const Array& x) { return map(ElementOp::kAbs, {x}); }
inline Array square(const Array& x) { return map(ElementOp::kSquare, {x}); }
inline Array sqrt(const Array& x) { return map(ElementOp::kSqrt, {x}); }
inline Array rsqrt(const Array& x) { return map(ElementOp::kRsqrt, {x}); }
inline Array exp(const Array& x) { return map(ElementOp::kExp, {x}); }
inline Array log(const Array& x) { return map(ElementOp::kLog, {x}); }
inline Array tanh(const Array& x) { return map(ElementOp::kTanh, {x}); }
inline Array sigmoid(const Array& x) { return map(ElementOp::kSigmoid, {x}); }
inline Array relu(const Array& x) { return map(ElementOp::kRelu, {x}); }

}  // namespace glueball

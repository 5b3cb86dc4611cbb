// Elementwise formulas that eager calls compute in one pass over memory:
//
//   const Array gradient = (Expression(g) / (1 + square(Expression(x)))).array();
//
// Steps on large float32 arrays of the host wait until the result is asked for, and then run as one
// `FusedMap`. Any other step runs at once, as does one that the tape or a tracer must see. The
// values are the same either way. No operand may be written while an Expression holds it.
#pragma once

#include <memory>

#include "primitives/elementwise.h"

namespace glueball {

class Expression {
 public:
  Expression() = default;
  Expression(Array array) : array_(std::move(array)) {}
  // A number takes the dtype and device of the other operands.
  template <class T>
  requires std::is_arithmetic_v<T> Expression(T number) : number_(number) {}

  // Null for an Expression that was made of nothing.
  Array array() const;

  friend Expression map(ElementOp op, const Expression& x) { return apply(op, {&x}); }
  friend Expression map(ElementOp op, const Expression& a, const Expression& b) {
    return apply(op, {&a, &b});
  }
  friend Expression operator+(const Expression& a, const Expression& b) {
    return map(ElementOp::kAdd, a, b);
  }
  friend Expression operator-(const Expression& a, const Expression& b) {
    return map(ElementOp::kSubtract, a, b);
  }
  friend Expression operator*(const Expression& a, const Expression& b) {
    return map(ElementOp::kMultiply, a, b);
  }
  friend Expression operator/(const Expression& a, const Expression& b) {
    return map(ElementOp::kDivide, a, b);
  }
  friend Expression operator-(const Expression& x) { return map(ElementOp::kNegative, x); }
  friend Expression square(const Expression& x) { return map(ElementOp::kSquare, x); }
  friend Expression rsqrt(const Expression& x) { return map(ElementOp::kRsqrt, x); }
  friend Expression exp(const Expression& x) { return map(ElementOp::kExp, x); }
  friend Expression log(const Expression& x) { return map(ElementOp::kLog, x); }
  friend Expression sigmoid(const Expression& x) { return map(ElementOp::kSigmoid, x); }
  friend Expression minimum(const Expression& a, const Expression& b) {
    return map(ElementOp::kMinimum, a, b);
  }
  // The condition has the dtype of the choices, or is bool.
  friend Expression select(const Expression& condition, const Expression& a, const Expression& b) {
    return apply(ElementOp::kSelect, {&condition, &a, &b});
  }
  friend Expression clip(const Expression& x, const Expression& low, const Expression& high) {
    return apply(ElementOp::kClip, {&x, &low, &high});
  }
  friend Expression multiply_add(const Expression& a, const Expression& b, const Expression& c) {
    return apply(ElementOp::kMultiplyAdd, {&a, &b, &c});
  }

 private:
  struct Step;
  class Writer;

  static Expression apply(ElementOp op, std::initializer_list<const Expression*> operands);

  // The first of these that is set.
  std::shared_ptr<const Step> step_;
  Array array_;
  Scalar number_;
};

// The layout of an elementwise result: dense, with the axis order of the largest operand.
Layout result_layout(Arrays operands, DType dtype);

}  // namespace glueball

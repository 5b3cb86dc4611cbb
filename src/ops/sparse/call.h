// A call of an operator that has a sparse input, and the ways to differentiate one.
#pragma once

#include <vector>

#include "glueball/autograd.h"
#include "glueball/operator.h"

namespace glueball {

// An operator's body with the attributes of one call, as a function of its inputs. It holds no
// values, so a gradient rule may keep it.
class BoundBody {
 public:
  BoundBody(const Operator& op, Arguments arguments);
  ArrayList operator()(Arrays inputs) const;

 private:
  const Operator* op_;
  std::vector<Argument> arguments_;
};

// The gradient rule of a sparse method. It may read the inputs.
using SparseGradient = void (*)(const BoundBody& body, Backward& backward);

// That of the body on dense values.
void dense_gradient(const BoundBody& body, Backward& backward);
// For elementwise operators: a sparse gradient gives sparse ones, which store the same places.
void elementwise_gradient(const BoundBody& body, Backward& backward);
// For norms and sums of squares, which give none to the rows that a row-sparse input lacks.
void stored_rows_gradient(const BoundBody& body, Backward& backward);

struct SparseCall {
  SparseCall(const Operator& op, Arguments arguments, const Array& out);

  // The body on dense values. An input that is mostly zeros does not keep its expansion.
  ArrayList densely() const;
  // The body on other arrays, such as stored values.
  Array on(Arrays replacements) const { return body(replacements)[0]; }
  // The results of the call, given one that was computed from the inputs' parts.
  ArrayList giving(const Array& result, SparseGradient gradient) const;

  const Operator& op;
  const Attributes attributes;
  const BoundBody body;
  const Array& out;
  ArrayList inputs;
};

}  // namespace glueball

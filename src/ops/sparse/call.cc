#include "ops/sparse/call.h"

#include <algorithm>

#include "primitives/sparse.h"

namespace glueball {
namespace {

template <class Holder, class Visit>
void for_each_array(Holder& argument, Visit visit) {
  if (auto* array = std::get_if<Array>(&argument); array != nullptr && *array) visit(*array);
  if (auto* list = std::get_if<ArrayList>(&argument)) {
    for (auto& element : *list) visit(element);
  }
}

bool is_mostly_zeros(const Array& x) {
  return is_sparse(x) && held_kind(x) != StorageKind::kDense &&
         sparse_parts(x, held_kind(x)).values.size() < x.size() / 2;
}

// The gradients that `backward` needs, of the body on parts of its inputs.
ArrayList gradients_of_parts(const BoundBody& body, const Backward& backward, Arrays parts,
                             const Array& gradient) {
  SmallVector<bool, 16> needed;
  for (size_t i = 0; i < parts.size(); ++i) needed.push_back(backward.needs(i));
  Backward inner(parts, {&gradient, 1}, {&gradient, 1}, needed);
  differentiate_through(body, inner);
  return inner.results();
}

// The tape cannot see through a sparse form, so higher derivatives take the dense way.
bool may_give_sparse_gradients() { return !modes().recording; }

}  // namespace

BoundBody::BoundBody(const Operator& op, Arguments arguments) : op_(&op) {
  for (const Argument* argument : arguments) {
    for_each_array(arguments_.emplace_back(*argument),
                   [](Array& input) { input = Array::abstract(input.layout(), input.device()); });
  }
}

ArrayList BoundBody::operator()(Arrays inputs) const {
  std::vector<Argument> arguments = arguments_;
  std::vector<const Argument*> pointers;
  size_t next = 0;
  for (Argument& argument : arguments) {
    for_each_array(argument, [&](Array& input) { input = inputs[next++]; });
    pointers.push_back(&argument);
  }
  return op_->body(pointers);
}

void dense_gradient(const BoundBody& body, Backward& backward) {
  differentiate_through(body, backward);
}

void elementwise_gradient(const BoundBody& body, Backward& backward) {
  const Array gradient = backward.gradient();
  const Shape& shape = gradient.shape();
  bool stays_sparse = may_give_sparse_gradients() && held_kind(gradient) != StorageKind::kDense;
  for (size_t i = 0; i < backward.inputs().size(); ++i) {
    stays_sparse &= !backward.needs(i) || backward.input(i).shape() == shape;
  }
  if (!stays_sparse) return dense_gradient(body, backward);

  SparseParts parts = ordered_parts(gradient, held_kind(gradient));
  ArrayList values;
  for (const Array& input : backward.inputs()) values.push_back(values_at(input, shape, parts));
  const ArrayList results = gradients_of_parts(body, backward, values, parts.values);
  for (size_t i = 0; i < results.size(); ++i) {
    parts.values = results[i];
    if (parts.values) backward.set(i, make_sparse(shape, parts));
  }
}

void stored_rows_gradient(const BoundBody& body, Backward& backward) {
  const Array& x = backward.input(0);
  if (!may_give_sparse_gradients() || !holds_rows(x)) return dense_gradient(body, backward);
  SparseParts parts = ordered_parts(x, StorageKind::kRowSparse);
  if (parts.indices.size() == 0) return backward.set(0, make_sparse(x.shape(), parts));
  // A result that has a row for each of the input's is shorter on the stored rows.
  Array gradient = backward.gradient();
  if (body({parts.values})[0].shape() != gradient.shape()) {
    gradient = gather_rows(gradient, parts.indices);
  }
  parts.values = gradients_of_parts(body, backward, {parts.values}, gradient)[0];
  backward.set(0, make_sparse(x.shape(), parts));
}

SparseCall::SparseCall(const Operator& op, Arguments arguments, const Array& out)
    : op(op), attributes(op, arguments), body(op, arguments), out(out) {
  for (const Argument* argument : arguments) {
    for_each_array(*argument, [&](const Array& input) { inputs.push_back(input); });
  }
}

ArrayList SparseCall::densely() const {
  ArrayList copies = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_mostly_zeros(inputs[i])) continue;
    copies[i] = inputs[i].lazy_copy();
    copies[i].annotations() = inputs[i].annotations();
  }
  ArrayList results = body(copies);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (copies[i].is(inputs[i])) continue;
    // It is a state, which the body has written.
    if (copies[i].sparse_form() != inputs[i].sparse_form()) inputs[i].overwrite_with(copies[i]);
    std::replace_if(
        results.begin(), results.end(), [&](const Array& y) { return y.is(copies[i]); }, inputs[i]);
  }
  return results;
}

ArrayList SparseCall::giving(const Array& result, SparseGradient gradient) const {
  return with_gradient(inputs, {result}, Saves::kInputs,
                       [bound = body, gradient](Backward& backward) { gradient(bound, backward); });
}

}  // namespace glueball

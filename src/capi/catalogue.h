// The operators as the C API lists them. Bindings generate their code from the descriptions.
#pragma once

#include "capi/handles.h"
#include "ops/spelled_call.h"

namespace glueball::capi {

struct OperatorObject final : Object {
  static constexpr const char* kKind = "an operator";

  // One of the table, or else a description of one that takes its inputs from a factory or needs
  // more than the table may use. Its body is then `call`, or else the factory's.
  const Operator* op = nullptr;
  ArrayList (*call)(Arrays inputs, const Pairs& settings, const Array& out) = nullptr;
  bool is_in_table = false;
  size_t subgraph_count = 0;
};

// By any of its names. Throws if there is none.
void* operator_handle(std::string_view name);

// Writes the results to the arrays that the caller lists, or else gives it new ones. See
// `MXImperativeInvoke`.
class Outputs {
 public:
  Outputs(int* count, NDArrayHandle** handles);

  // The caller's array, if it lists just one.
  Array only() const { return given_.size() == 1 ? given_[0]->array : Array(); }
  // `storage_kinds` may be null.
  void deliver(Arrays results, const int** storage_kinds) const;

 private:
  int* count_;
  NDArrayHandle** handles_;
  std::vector<std::shared_ptr<ArrayObject>> given_;
};

}  // namespace glueball::capi

// The one binder: every Python function and method that calls an operator is made from the table.
//
// `mxnet._operators.functions(namespace, symbolic)` gives those of "nd", "nd.contrib", "np",
// "NDArray", "ndarray" and so on. They bind as methods do. A symbolic function parses its arguments
// just as its eager twin does, and hands them to the `SymbolFrontEnd`. The symbolic "NDArray" and
// "ndarray" include `__add__`, `__radd__` and their kin.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "glueball/operator.h"
#include "python/arrays.h"

namespace glueball::python {

// A parsed call of a symbolic function.
struct NodeRequest {
  struct Input {
    int parameter;  // several share the index of a list parameter
    nb::handle symbol;
  };

  const Operator& op;
  Flavor flavor;
  // One for each parameter, with defaults filled in. Those of inputs are None.
  Arguments arguments;
  // The attributes that JSON must spell: the caller gave them, or the function's default did.
  std::span<const int> given;
  // In the order of the parameters. Any may be missing, even a required one.
  std::span<const Input> inputs;
  // Hints, and keywords that the operator does not know (`lr_mult`, `__layout__`, a misspelling).
  std::vector<std::pair<std::string, std::string>> other_keywords;
  nb::handle name;  // `name=` and `attr=`; null if absent or None
  nb::handle attr;
  std::string function;  // as it was called, which automatic names come from
};

struct SymbolFrontEnd {
  bool (*is_symbol)(nb::handle object) = nullptr;
  nb::object (*make_node)(const NodeRequest& request) = nullptr;
};
void set_symbol_front_end(SymbolFrontEnd front_end);

}  // namespace glueball::python

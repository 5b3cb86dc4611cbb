// A symbol joined to stored parameters: what `Model`, the C predict API, the ONNX exporter and the
// command line share.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/files.h"
#include "glueball/model.h"

namespace glueball {

// A sparse array is expanded, so that threads can share it. A placeholder gives a null array.
Array dense_values(const StoredArray& stored);
// Dense values. Arrays without names get their positions.
NamedArrays by_name(const ArrayFile& file);

// It never changes once made.
class Network {
 public:
  struct Variable {
    std::string name;
    Array parameter;  // on the device; null for a variable that gets its values from elsewhere
    bool is_auxiliary = false;
    bool is_missing = false;  // a layer's weight that is neither stored nor among the inputs
    // Labels are known by their names. Output layers take one, but only their gradients read it.
    bool is_label() const { return !parameter && name.ends_with("label"); }
  };

  // `options.inputs` get no parameters. They need not all be in the graph.
  Network(const Symbol& whole, const NamedArrays& stored, const ModelOptions& options);
  // The same, but it throws if a weight is missing.
  static Network runnable(const Symbol& whole, const NamedArrays& stored,
                          const ModelOptions& options);

  const Symbol& symbol() const { return symbol_; }
  Device device() const { return device_; }
  // Each name comes once. `function` takes the arrays in this order.
  const std::vector<Variable>& variables() const { return variables_; }
  SymbolFunction function() const;
  std::optional<size_t> find(std::string_view name) const;

  // Adds to what is known of each variable, and finds what follows for the outputs; with `inner`,
  // for those of all nodes. What `known` leaves open of a parameter is as stored.
  InferredArrays infer(std::vector<PartialArray> known, bool inner = false) const;
  // The same, but it throws unless that settles the shapes and dtypes of all variables.
  InferredArrays complete(const std::vector<PartialArray>& known) const;

 private:
  InferredArrays infer_on(const Symbol& graph, const std::vector<PartialArray>& known) const;

  Symbol symbol_;
  Device device_;
  std::vector<Variable> variables_;
  std::vector<size_t> sources_;  // the variable for each of the symbol's inputs
};

// "'a', 'b'", cut short after a few.
std::string quoted_list(const std::vector<std::string>& names);

}  // namespace glueball

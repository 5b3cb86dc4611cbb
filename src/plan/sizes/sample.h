// A function traced at one set of sizes, with its values numbered as `SizedGraph` has them.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "plan/sizes/setting.h"
#include "trace/derived_size.h"
#include "trace/trace.h"

namespace glueball::plan {

class Sample {
 public:
  struct Step {
    std::string_view kind;
    const Primitive* primitive;  // null for a constant or a key
    Ints operands;
    Ints results;
  };

  Sample(Ints sizes, const std::function<Graph()>& trace);

  // The value of each name.
  const Ints& sizes() const { return sizes_; }
  size_t input_count() const { return graph_.inputs.size(); }
  const std::vector<Step>& steps() const { return steps_; }
  const Ints& outputs() const { return outputs_; }
  const std::vector<Derivation>& derivations() const { return derivations_; }
  const Layout& layout(int64_t value) const { return graph_.values[ids_[value]].layout; }
  // A constant has its distinct `elements`, which broadcast to its shape.
  Setting settings(size_t step) const;

  // Whether they can differ only in extents and settings.
  bool has_steps_of(const Sample& other) const;

 private:
  int64_t add_value(ValueId id);
  int64_t use(ValueId id);
  void add_node(const Graph::Node& node);

  Ints sizes_;
  std::vector<Derivation> derivations_;
  Graph graph_;
  std::vector<Step> steps_;
  Ints outputs_;
  std::vector<ValueId> ids_;      // by number
  std::vector<int64_t> numbers_;  // by id
};

}  // namespace glueball::plan

// The shape rules of primitives, over named sizes.
#pragma once

#include <optional>
#include <vector>

#include "plan/sizes/known_sizes.h"
#include "plan/sizes/setting.h"

namespace glueball::plan {

// One step of a function, as each of its samples has it.
struct StepSamples {
  template <class Spec>
  const Spec& spec(size_t sample = 0) const {
    return *static_cast<const Spec*>(primitives[sample]->spec());
  }

  std::vector<const Primitive*> primitives;
  std::vector<Sizes> operands;
  std::vector<Column> extents;  // of its first result
  KnownSizes& known;            // a rule may add what later steps can use
};

// What a rule leaves out must be among the known sizes.
struct Ruling {
  std::vector<std::optional<Size>> extents;  // of the first result
  std::optional<Setting> settings;           // in place of the spec's fields
};

// A slice's settings are its `ranges`. Each has a `start`, `count` and `step`, and a `begin` and
// `end` that select the same in Python and in ONNX. A concatenation has an `axis`. What replaces a
// part of an array has `ranges`, or if the part has fewer axes, as a diagonal does, its `extents`
// and a row-major `offset` and `strides`.
Ruling apply_size_rule(const StepSamples& step);

}  // namespace glueball::plan

// Carries named sizes through a function, to give its primitives with a formula for each size.
//
// Formulas come from two places:
// - A primitive's rule, in `rules.cc`, gives the extents of its result from those of its operands.
//   One that only passes extents on needs no rule.
// - A body that computes a size says how, with `trace/derived_size.h`, unless it only adds a
// constant.
//
// Bodies work on plain integers, which costs eager calls nothing. So to tell which formula a number
// in a spec stands for, the function is traced at several *samples*. Each open extent of its inputs
// is moved on its own: to its neighbours, to the smallest sizes, and beyond any limit in sight.
// Every formula must agree with every sample, and a number that varies without a formula is an
// obstacle. Only an extent of 1 is excused, since code may skip work there.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plan/sizes/setting.h"
#include "trace/trace.h"

namespace glueball::plan {

struct SizedValue {
  Sizes shape;
  DType dtype;
};

// A primitive, by the name and the fields of its spec, or else a "constant" or a "random_key".
struct SizedStep {
  std::string kind;
  Setting settings;
  Ints operands;
  std::vector<SizedValue> results;
};

// Values are numbered: first the inputs, and then the results of each step. Strides are left out,
// and with them the copies that only change strides. A constant is a step for each use.
struct SizedGraph {
  struct Obstacle {
    std::string what;  // that depends on a size, and has no formula
    Size cause;        // the extent of an input
  };

  // Extents that the function wants equal have become the same here.
  std::vector<Sizes> input_shapes;
  // These may be known in spite of an obstacle, which leaves the rest empty.
  std::optional<std::vector<Sizes>> output_shapes;
  std::optional<Obstacle> obstacle;
  std::vector<SizedStep> steps;
  Ints outputs;
};

struct SizedCall {
  // Throws an `Error` for shapes that the function does not take.
  std::function<Graph(const std::vector<Shape>&)> trace;
  // The inputs' shapes, and then any others that `trace` needs.
  std::vector<Sizes> shapes;
  // Values of the names that the function takes. There is at least one list.
  std::vector<Ints> points;
  // Numbers that the function may compare an extent with.
  Ints limits;
};

SizedGraph carry_sizes(const SizedCall& call);

}  // namespace glueball::plan

// An optimised program in which every extent, stride and offset is a polynomial in a few variables,
// of degree 2 at most in each. It is fitted to programs on a grid, so it holds only there until
// `predicts` has confirmed more: see `families.h`.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "plan/program.h"

namespace glueball::plan {

class SizedProgram {
 public:
  // The grid has the values 0, 1 and 2 for each variable.
  static constexpr int64_t kGridSide = 3;

  // Absent if the programs differ in more than their integers.
  static std::optional<SizedProgram> fit(size_t variables,
                                         const std::function<Program(const Ints&)>& compile_at);

  // Absent if a back end has no kernel for one of its nodes.
  std::optional<Program> at(const Ints& point) const;
  bool predicts(const Ints& point, const Program& program) const;
  // Whether the programs at all points can share a prologue.
  bool has_fixed_constants() const { return has_fixed_constants_; }

 private:
  // A value or a node that varies, with the polynomial for each of its integers.
  struct Varying {
    size_t position;
    std::vector<size_t> polynomials;
  };
  // A polynomial is given by its values on the grid.
  using Numbering = std::map<Ints, size_t, decltype(std::ranges::lexicographical_compare)>;

  template <class Item>
  static bool find_varying(const std::vector<Program>& samples, std::vector<Item> Graph::*items,
                           Numbering& numbering, std::vector<Varying>& found);
  void mark_sized_nodes();
  Program evaluate(const Ints& point) const;

  Program program_;
  std::vector<Ints> polynomials_;
  std::vector<Varying> values_;
  std::vector<Varying> nodes_;
  std::vector<size_t> sized_kernels_;  // nodes
  bool has_fixed_constants_ = true;
};

}  // namespace glueball::plan

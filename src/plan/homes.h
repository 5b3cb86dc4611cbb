// Which values lie in the memory of others. Views do. So do, on a CPU, the parts of a
// concatenation, which are then written in place, and copies that would only close the gaps of an
// image (see `core/gaps.h`).
#pragma once

#include <functional>
#include <unordered_map>

#include "core/backend.h"
#include "plan/program.h"

namespace glueball::plan {

class Homes {
 public:
  struct Home {
    ValueId root = 0;    // a value with memory of its own
    int64_t offset = 0;  // in bytes
  };
  using Prepare = std::function<std::unique_ptr<Kernel>(const Graph::Node&)>;

  explicit Homes(const Graph& graph);
  // Moves values into their concatenations and out of their copies. `prepare` reads `layout`.
  void avoid_copies(std::span<const Stage> stages, const Prepare& prepare);

  const Home& operator[](ValueId value) const { return homes_[value]; }
  // The graph's, unless the value has got gaps.
  const Layout& layout(ValueId value) const;
  // Whether the node's output is complete without it.
  bool is_idle(const Graph::Node& node) const { return is_idle_[&node - graph_.nodes.data()]; }

 private:
  class Mover;

  void follow_views();

  const Graph& graph_;
  std::vector<Home> homes_;
  std::unordered_map<ValueId, Layout> gapped_;
  std::vector<bool> is_idle_;
};

}  // namespace glueball::plan

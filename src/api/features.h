// What this build can do, under the names that MXNet gives its features.
#pragma once

#include <string_view>
#include <vector>

namespace glueball {

struct Feature {
  const char* name;
  bool is_enabled;
};
std::vector<Feature> list_features();

// Throws unless it names one of MXNet's own graph back ends. They have nothing to do, since every
// plan is fused when it is made.
void check_graph_back_end(std::string_view name);

}  // namespace glueball

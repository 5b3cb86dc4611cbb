#pragma once

#include <string_view>

namespace glueball::spec {

// Another spec, which the CPU runs on copies of the operands, for a device that has no kernel for
// it. That spec is borrowed until the kernel is prepared.
struct OnHost {
  static constexpr std::string_view kName = "on_host";
  int number;
  const void* spec;
};

}  // namespace glueball::spec

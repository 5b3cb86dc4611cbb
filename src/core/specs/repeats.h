#pragma once

#include <string_view>

namespace glueball::spec {

// Row-major x -> bool, which is false only for elements that equal an earlier one.
struct MayBeNew {
  static constexpr std::string_view kName = "may_be_new";
  bool operator==(const MayBeNew&) const = default;
};

}  // namespace glueball::spec

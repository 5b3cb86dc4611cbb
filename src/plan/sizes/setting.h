// A spec's settings as a nest of plain data, in which a number may be a formula.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plan/sizes/known_sizes.h"
#include "primitives/primitive.h"

namespace glueball::plan {

struct Setting {
  using List = std::vector<Setting>;
  struct Struct {
    std::vector<std::string> names;
    List fields;
  };

  // An enumeration is the name of its member, and a layout is a shape and a dtype.
  std::variant<Struct, List, bool, Scalar, Size, std::string, Array> value;
};

Setting settings_of(const Primitive& primitive);
// One nest from one for each sample. Throws `Inexpressible` unless only known sizes differ.
Setting merge_settings(const std::vector<Setting>& versions, const KnownSizes& known);
void substitute_names(Setting& setting, std::span<const Size> values);

}  // namespace glueball::plan

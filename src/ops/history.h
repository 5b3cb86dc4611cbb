// Which operator made each recorded array. The tape itself knows only primitives, so this is what
// `autograd.get_symbol` reads. A call hangs on the nodes of its results, and keeps nothing alive.
#pragma once

#include <compare>
#include <string_view>

#include "glueball/operator.h"

namespace glueball {

// An array's place on the tape. All arrays that are not tracked have the default one.
struct TapePlace {
  static TapePlace of(const Array& array);

  uint64_t sequence = 0;
  int32_t output = 0;
  auto operator<=>(const TapePlace&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct RecordedCall final : RefCounted {
  const Operator* op = nullptr;
  // These two go by the index of the parameter. Settings at their defaults are left out.
  SmallVector<std::pair<size_t, Argument>, 1> settings;
  SmallVector<std::pair<size_t, TapePlace>, 3> inputs;
  SmallVector<TapePlace, 1> results;
};

void remember_call(const Operator& op, Arguments arguments, Arrays results);

void remember_call(std::string_view op, const Array& input, const Ints& setting,
                   const Array& result);
// For methods that bypass the table. Returns `result`, which the named operator makes of `input`,
// with `setting` as its second argument if there is one.
inline Array remembered_as(std::string_view op, const Array& input, const Ints& setting,
                           Array result) {
  if (result.annotations().tape_node) remember_call(op, input, setting, result);
  return result;
}

}  // namespace glueball

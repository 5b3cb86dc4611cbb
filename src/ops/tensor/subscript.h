// `x[key]` and `x[key] = value`, by NumPy's rules but with MXNet's aliasing: a basic key that
// selects consecutive row-major elements gives an alias, and any other key gives a copy.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "glueball/array.h"

namespace glueball {

// One of the comma-separated parts of a key.
struct Subscript {
  enum class Kind : uint8_t { kInteger, kSlice, kNewAxis, kEllipsis, kArray };

  Kind kind;
  std::optional<int64_t> begin;  // or the integer
  std::optional<int64_t> end;
  std::optional<int64_t> step;
  Array array;  // positions, or a mask if it is bool
};
using Key = std::span<const Subscript>;

// Without `allows_scalar`, a single element has the shape (1,).
Array subscript(const Array& x, Key key, bool allows_scalar);
// The same for a key of one integer.
Array row(const Array& x, int64_t index, bool allows_scalar);
// `value` broadcasts to the shape of `target[key]`, and may have extra leading axes of extent 1.
void assign_subscript(const Array& target, Key key, const Array& value);
// What `x` would be after that.
Array with_subscript(const Array& x, Key key, const Array& value);

// As the operators `_subscript` and `_subscript_assign` take it.
std::string spelling_of(Key key);

}  // namespace glueball

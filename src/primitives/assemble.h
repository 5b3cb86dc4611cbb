// Reading and writing parts of an array that are given by their strides. Each is the other's
// gradient, and the gradients of slices, diagonals and concatenation reduce to them.
#pragma once

#include "core/specs/assemble.h"
#include "core/specs/elementwise.h"
#include "core/specs/fields.h"
#include "primitives/primitive.h"
#include "primitives/views.h"

namespace glueball {

// The primitive behind `copy_as`. Back ends see a `spec::Copy`.
struct CopyAs : spec::Copy {
  Layout layout;
  GLUEBALL_FIELDS(CopyAs, layout);
};

// The part of `layout` that `ranges` select. Throws if they do not fit.
View slice_view(const Layout& layout, const Ranges& ranges);

// For passes, which have the spec at hand.
Array assemble(spec::Assemble spec, Arrays parts);

// A new array in the dense `layout`: `base`, with `update` in `part`.
Array overlay(const Array& base, const Layout& layout, const View& part, const Array& update);

}  // namespace glueball

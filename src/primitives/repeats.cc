#include "primitives/repeats.h"

#include "core/specs/repeats.h"
#include "primitives/copies.h"
#include "primitives/primitive.h"

namespace glueball {

template <>
struct Rules<spec::MayBeNew> {
  static void infer(const spec::MayBeNew& /*spec*/, Arrays inputs, Layouts& outputs) {
    outputs.push_back(Layout::row_major(inputs[0].shape(), DType::kBool));
  }
  static ArrayList decompose(const spec::MayBeNew& /*spec*/, Arrays inputs) {
    return {full(inputs[0].shape(), 1, DType::kBool, inputs[0].device())};
  }
};

Array may_be_new(const Array& x) {
  return apply_one(spec::MayBeNew{}, {row_major(stop_gradient(x))});
}

}  // namespace glueball

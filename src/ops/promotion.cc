#include "ops/promotion.h"

namespace glueball {

DType promoted(DType a, DType b) {
  if (a == b || b == DType::kBool) return a;
  if (a == DType::kBool) return b;
  if (is_floating(a) != is_floating(b)) return is_floating(a) ? a : b;
  if (is_half(a) && is_half(b)) return DType::kFloat32;
  if (size_of(a) < size_of(b)) std::swap(a, b);
  if (is_unsigned(a) == is_unsigned(b) || (!is_unsigned(a) && size_of(a) > size_of(b))) return a;
  // A signed dtype must be twice as wide as the unsigned one to hold it.
  switch (size_of(a)) {
    case 1:
      return DType::kInt16;
    case 2:
      return DType::kInt32;
    case 4:
      return DType::kInt64;
    default:
      return DType::kFloat64;
  }
}

InferenceRule promoting(std::function<DType(DType, const Attributes&)> result, size_t first_input) {
  return [result = std::move(result), first_input](Inference& inference) {
    const std::span<PartialArray> inputs = inference.inputs.subspan(first_input);
    std::optional<DType> common;
    bool knows_all = true;
    for (const PartialArray& input : inputs) {
      knows_all &= input.dtype.has_value();
      if (input.dtype) common = promoted(common.value_or(*input.dtype), *input.dtype);
    }
    if (!common) {
      common = inference.outputs[0].dtype;
      if (!common || result(*common, inference.attributes) != *common) return;
    }
    // An integer or a mask says nothing about what it is combined with.
    if (!knows_all && !is_floating(*common)) return;
    for (PartialArray& input : inputs) input.dtype = input.dtype.value_or(*common);
    for (PartialArray& output : inference.outputs) {
      output.refine(result(*common, inference.attributes));
    }
  };
}

}  // namespace glueball

#include "primitives/images.h"

#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/primitive.h"

namespace glueball {

template <>
struct Rules<spec::ResizeImages> {
  static void infer(const spec::ResizeImages& resize, Arrays inputs, Layouts& outputs) {
    const Array& images = inputs[0];
    require(images.rank() == 4 && images.extent(1) > 0 && images.extent(2) > 0,
            "expected images with at least one pixel, got {}", images);
    require(resize.height > 0 && resize.width > 0,
            "expected a positive width and height, got {} and {}", resize.width, resize.height);
    outputs.push_back(Layout::row_major(
        {images.extent(0), resize.height, resize.width, images.extent(3)}, images.dtype()));
  }
};

Array resize_images(const Array& images, const spec::ResizeImages& resize) {
  if (images.dtype() == DType::kUInt8) return apply_one(resize, {row_major(images)});
  Array resized = apply_one(resize, {row_major(cast(images, DType::kFloat32))});
  if (!is_floating(images.dtype())) resized = map(ElementOp::kRoundHalfEven, {resized});
  return cast(resized, images.dtype());
}

}  // namespace glueball

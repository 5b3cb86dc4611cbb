#pragma once

#include "core/specs/images.h"
#include "glueball/array.h"

namespace glueball {

// Resizes (images, height, width, channels) of any dtype. No gradient flows through it.
Array resize_images(const Array& images, const spec::ResizeImages& resize);

}  // namespace glueball

// The stages of a depth-first chain whose images are bfloat16 or codes. Each is a narrow kernel
// that makes a band at a time, so it gives the bits, and shares the packed weight, of that kernel.
#pragma once

#include "cpu/products/line_stages.h"

namespace glueball::cpu {

bool has_narrow_stage(const spec::DepthFirst::Stage& stage, const LineStore& source);
std::unique_ptr<LineStage> narrow_stage(const LineStage::Setting& setting);

}  // namespace glueball::cpu

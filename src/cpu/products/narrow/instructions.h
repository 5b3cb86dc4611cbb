// Which dot-product instructions the int8 and bfloat16 kernels use.
#pragma once

#include <cstdint>

namespace glueball::cpu {

// Those that Highway knows nothing of. Each is used only under a SIMD target of its width.
struct DotInstructions {
  bool int8 = false;      // AVX-512 VNNI, or Arm's SDOT
  bool avx_vnni = false;  // the same at AVX2's width
  bool bfloat16 = false;  // AVX-512 BF16, or Arm's BFDOT
};

// None if `GLUEBALL_DOT_INSTRUCTIONS` is 0.
const DotInstructions& dot_instructions();

// A stand-in does an instruction's work in portable code, on tiles and panels of the same shape, so
// that tests can run every kernel on any processor.
enum class DotRoute : uint8_t {
  kBest,
  kPlain,  // only what the SIMD target always has
  kAvx512StandIn,
  kAvxVnniStandIn,
  kArmStandIn,
};
DotRoute dot_route();
inline bool uses_stand_ins() { return dot_route() > DotRoute::kPlain; }
// Those that the route allows.
DotInstructions allowed_instructions();

// Kernels that are prepared during this scope take `route`. No other thread may be computing.
class DotRouteScope {
 public:
  explicit DotRouteScope(DotRoute route);
  DotRouteScope(const DotRouteScope&) = delete;
  DotRouteScope& operator=(const DotRouteScope&) = delete;
  ~DotRouteScope();
};

}  // namespace glueball::cpu

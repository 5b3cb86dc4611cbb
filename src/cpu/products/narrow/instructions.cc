#include "cpu/products/narrow/instructions.h"

#include <cstdlib>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace glueball::cpu {
namespace {

DotInstructions find_instructions() {
  const char* setting = std::getenv("GLUEBALL_DOT_INSTRUCTIONS");
  if (setting != nullptr && std::string_view(setting) == "0") return {};
  [[maybe_unused]] const auto has = [](uint64_t bits, int bit) { return (bits >> bit & 1) != 0; };
#if defined(__x86_64__)
  struct Leaf {
    explicit Leaf(unsigned leaf, unsigned part = 0) {
      __get_cpuid_count(leaf, part, &a, &b, &c, &d);
    }
    unsigned a = 0, b = 0, c = 0, d = 0;
  };
  const Leaf features(7);
  const unsigned more = features.a >= 1 ? Leaf(7, 1).a : 0;
  // Only AMD's VDPBF16PS is known to outrun float32.
  const bool is_amd = Leaf(0).b == signature_AMD_ebx;
  return {
      .int8 = has(features.c, 11), .avx_vnni = has(more, 4), .bfloat16 = is_amd && has(more, 5)};
#elif defined(__aarch64__) && defined(__linux__)
  // HWCAP_ASIMDDP and HWCAP2_BF16, which older headers lack.
  return {.int8 = has(getauxval(AT_HWCAP), 20), .bfloat16 = has(getauxval(AT_HWCAP2), 14)};
#else
  return {};
#endif
}

DotRoute current_route = DotRoute::kBest;

}  // namespace

const DotInstructions& dot_instructions() {
  static const DotInstructions kFound = find_instructions();
  return kFound;
}

DotRoute dot_route() { return current_route; }

DotInstructions allowed_instructions() {
  return dot_route() == DotRoute::kBest ? dot_instructions() : DotInstructions{};
}

DotRouteScope::DotRouteScope(DotRoute route) { current_route = route; }

DotRouteScope::~DotRouteScope() { current_route = DotRoute::kBest; }

}  // namespace glueball::cpu

#include "cpu/centered_map.h"

#include <limits>

#include "core/strided_space.h"
#include "core/thread_pool.h"
#include "cpu/in_place.h"
#include "cpu/simd.h"
#include "cpu/tiling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/centered_map.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

// The space's operands are the output, and then the inputs. `kVaries` says whether the last three
// change along a row.
template <bool kVaries>
void map_tile(const StridedSpace& space, const Tile& tile, const KernelArguments& arguments,
              float lowest) {
  const int64_t columns = tile.columns;
  const Ints& starts = tile.offsets;
  const auto step_of = [&](size_t operand) { return space.strides[operand][1]; };
  const int64_t steps[] = {step_of(0), step_of(1), step_of(2), step_of(3), step_of(4)};
  float* y = arguments.output<float>() + starts[0];
  const float* x = arguments.input<float>(0) + starts[1];
  const float* center = arguments.input<float>(1) + starts[2];
  const float* scale = arguments.input<float>(2) + starts[3];
  const float* shift = arguments.input<float>(3) + starts[4];
  for (int64_t rows = tile.rows; rows > 0; --rows) {
    for_each_vector(columns, [=](int64_t i, auto part) HWY_ATTR {
      const auto read = [&](const float* operand) HWY_ATTR {
        return kVaries ? load(operand + i, part) : splat(*operand);
      };
      const FloatVec result =
          hn::MulAdd(load(x + i, part) - read(center), read(scale), read(shift));
      store(at_least(result, splat(lowest)), y + i, part);
    });
    y += steps[0];
    x += steps[1];
    center += steps[2];
    scale += steps[3];
    shift += steps[4];
  }
}

std::unique_ptr<Kernel> make_centered_map(const StridedSpace& space, float lowest) {
  constexpr int64_t kTileElements = 4096;
  constexpr int64_t kTaskElements = 16384;
  const Tiling tiling(space, kTileElements, kTileElements / space.extents[0]);
  const auto map = space.strides[2][0] == 1 ? map_tile<true> : map_tile<false>;
  return make_in_place_kernel([=](const KernelArguments& arguments) {
    parallel_for(tiling.count(), tiling.tiles_of(kTaskElements), [&](int64_t begin, int64_t end) {
      Tile tile;
      for (int64_t index = begin; index < end; ++index) {
        tiling.locate(space, index, tile);
        map(space, tile, arguments, lowest);
      }
    });
  });
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {

HWY_EXPORT(make_centered_map);

std::unique_ptr<Kernel> prepare_centered_map(const spec::FusedMap& spec,
                                             const KernelRequest& request) {
  using Step = spec::FusedMap::Instruction;
  constexpr int64_t kLeastRow = 16;
  const std::vector<Step>& steps = spec.instructions;
  const bool has_relu = steps.size() == 3 && steps[2] == Step{ElementOp::kRelu, {5}};
  if (request.output().dtype != DType::kFloat32 || request.inputs.size() != 4 ||
      steps.size() != (has_relu ? 3 : 2) || steps[0] != Step{ElementOp::kSubtract, {0, 1}} ||
      steps[1] != Step{ElementOp::kMultiplyAdd, {4, 2, 3}} || spec.results.size() != 1 ||
      spec.results[0] != (has_relu ? 6 : 5)) {
    return nullptr;
  }
  const Layout* operands[] = {&request.output(), &request.input(0), &request.input(1),
                              &request.input(2), &request.input(3)};
  const StridedSpace space(operands);
  const auto step_of = [&](size_t operand) { return space.strides[operand][0]; };
  if (space.extents[0] < kLeastRow || step_of(0) != 1 || step_of(1) != 1 ||
      (step_of(2) != 0 && step_of(2) != 1) || step_of(3) != step_of(2) ||
      step_of(4) != step_of(2)) {
    return nullptr;
  }
  return HWY_DYNAMIC_DISPATCH(make_centered_map)(
      space, has_relu ? 0 : -std::numeric_limits<float>::infinity());
}

}  // namespace glueball::cpu
#endif

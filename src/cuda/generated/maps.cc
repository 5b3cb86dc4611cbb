// Elementwise kernels and copies. The device indexes with 32 bits and a few axes, so the host cuts
// whatever is larger into regions.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/check.h"
#include "core/specs/assemble.h"
#include "core/specs/elementwise.h"
#include "core/strided_space.h"
#include "cuda/generated/block_copies.h"
#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

using device::kBlockThreads;
using device::kMostAxes;
using device::kTileSide;

constexpr std::string_view kFile = "map.cuh";
constexpr int64_t kMostReach = 1 << 28;  // leaves room for strides that count tiles
constexpr int64_t kWidestVector = 8;
constexpr size_t kMostOperands =
    (kMostParameterBytes - sizeof(device::MapSpace)) / (sizeof(device::MapStrides) + sizeof(void*));

// The same elements of all operands of a map.
struct Region : StridedSpace {
  static Region of(std::span<const Placed> operands) {
    SmallVector<const Layout*, 4> layouts;
    for (const Placed& operand : operands) layouts.push_back(&operand.layout);
    Region region{StridedSpace(layouts)};
    for (const Placed& operand : operands) {
      region.dtypes.push_back(operand.layout.dtype);
      region.addresses.push_back(operand.address);
    }
    return region.part(0, 0, region.extents[0]);
  }

  int64_t count() const { return element_count(extents); }
  int64_t element_bytes(size_t operand) const {
    return static_cast<int64_t>(size_of(dtypes[operand]));
  }
  // The furthest that an axis takes any operand.
  int64_t reach(int axis) const {
    int64_t longest = 0;
    for (const Ints& operand : strides) longest = std::max(longest, std::abs(operand[axis]));
    return longest * (extents[axis] - 1);
  }

  // Without its axes of extent 1, unless no other is left.
  Region part(int axis, int64_t first, int64_t end) const {
    Region result = *this;
    result.extents[axis] = end - first;
    for (size_t k = 0; k < strides.size(); ++k) {
      result.addresses[k].offset += first * strides[k][axis] * element_bytes(k);
    }
    int kept = 0;
    for (int other = 0; other < rank(); ++other) {
      if (result.extents[other] != 1) result.promote(other, kept++);
    }
    result.extents.resize(std::max(kept, 1));
    for (Ints& operand : result.strides) operand.resize(result.extents.size());
    return result;
  }

  // An axis to cut in two, or -1 if the device can take the region as it is.
  int axis_to_cut() const {
    if (rank() > kMostAxes) {
      return static_cast<int>(std::min_element(extents.begin(), extents.end()) - extents.begin());
    }
    int furthest = 0;
    int64_t total = 0;
    for (int axis = 0; axis < rank(); ++axis) {
      total += reach(axis);
      if (reach(axis) > reach(furthest)) furthest = axis;
    }
    return total > kMostReach ? furthest : -1;
  }

  // Makes each position along the axis stand for `size` elements.
  void group(int axis, int64_t size) {
    extents[axis] = divide_up(extents[axis], size);
    for (Ints& operand : strides) operand[axis] *= size;
  }

  template <int kOperands>
  device::MapParameters<kOperands> parameters() const {
    device::MapParameters<kOperands> p{{{}, static_cast<uint32_t>(count()), rank()}};
    for (int axis = 0; axis < rank(); ++axis) {
      p.space.extents[axis] = divisor_of(extents[axis]);
      for (size_t k = 0; k < strides.size(); ++k) {
        p.strides[k].of_axis[axis] = static_cast<int32_t>(strides[k][axis]);
      }
    }
    return p;
  }

  std::vector<DType> dtypes;
  Addresses addresses;
};

// What a map computes. Its operands are the outputs, and then the inputs.
struct Program {
  static Program of_copy(DType source) { return {"copy", {{}, {0}}, source}; }

  size_t output_count() const { return steps.results.size(); }

  std::string name;
  spec::FusedMap steps;
  DType computed;
};

std::string expression_of(const spec::FusedMap::Instruction& step, DType dtype) {
  const bool rounds = step.op >= ElementOp::kFloor && step.op <= ElementOp::kRoundHalfEven;
  if (rounds && !is_floating(dtype)) return text("v{}", step.operands[0]);
  std::string operands;
  for (const int32_t operand : step.operands) {
    operands += text("{}v{}", operands.empty() ? "" : ", ", operand);
  }
  return text("scalar::{}({})", step.op, operands);
}

// A function in which each thread takes `depth` vectors of `width` elements.
DeviceFunction function_of(const Program& program, const Region& region, int width, int depth) {
  const size_t outputs = program.output_count();
  const std::string computed = spelling_of(program.computed);
  std::string pointers, members, loads, results, values, assignments, stores;
  size_t value = 0;
  for (size_t k = 0; k < region.dtypes.size(); ++k) {
    const std::string type = spelling_of(region.dtypes[k]);
    pointers += text(", {}{}* a{}", k < outputs ? "" : "const ", type, k);
    if (k < outputs) {
      results += text("Vector<{}, {}> y{};\n", type, width, k);
      assignments += text("y{}[i] = convert<{}>(v{});\n", k, type, program.steps.results[k]);
      stores += text("store(y{0}, a{0} + at[{0}]);\n", k);
    } else {
      const int own_width = region.strides[k][0] == 0 ? 1 : width;
      members += text("Vector<{}, {}> x{}; ", type, own_width, k);
      loads += text("load<{0}>(a{1} + at[{1}]), ", own_width, k);
      values += text("const auto v{} = convert<{}>(in.x{}[i]);\n", value++, computed, k);
    }
  }
  for (const spec::FusedMap::Instruction& step : program.steps.instructions) {
    values +=
        text("const {} v{} = {};\n", computed, value++, expression_of(step, program.computed));
  }
  return {kFile, program.name,
          text(R"(inline void {0}(const MapParameters<{1}>& p{2}) {{
struct Inputs {{ {3}}};
for_each_element<{4}>(p, [&](const Offsets<{1}>& at) {{ return Inputs{{{5}}}; }},
[&](const Offsets<{1}>& at, const Inputs& in) {{
{6}for_each_lane<{7}>([&](int i) {{
{8}{9}}});
{10}}});
}})",
               program.name, region.dtypes.size(), pointers, members, depth, loads, results, width,
               values, assignments, stores)};
}

// Below this, time goes on waiting rather than on bytes, and one plain kernel serves all layouts.
bool is_large(const Region& region, const Recipe& recipe) {
  return region.count() >= recipe.resident_threads() / 8;
}

int vector_width(const Region& region, size_t outputs, Recipe& recipe) {
  int64_t multiple = std::gcd(region.extents[0], kWidestVector);
  int64_t narrowest = region.element_bytes(0);
  for (size_t k = 0; k < region.strides.size(); ++k) {
    const Ints& strides = region.strides[k];
    if (strides[0] == 0 && k >= outputs) continue;
    if (strides[0] != 1) return 1;
    const int64_t bytes = region.element_bytes(k);
    narrowest = std::min(narrowest, bytes);
    multiple = std::gcd(multiple, 2 * device::kVectorBytes / bytes);
    multiple = std::gcd(multiple, region.addresses[k].offset / bytes);
    for (int axis = 1; axis < region.rank(); ++axis) multiple = std::gcd(multiple, strides[axis]);
  }
  return recipe.vector_width(narrowest, multiple);
}

// Returns false unless the target and the source are contiguous along different, long axes.
bool add_transposition(Recipe& recipe, Region region) {
  constexpr int64_t kLeastSide = 8;
  if (region.rank() < 2 || region.strides[0][0] != 1 || !region.choose_second_axis() ||
      std::min(region.extents[0], region.extents[1]) < kLeastSide) {
    return false;
  }
  device::TransposeParameters p{
      {}, static_cast<int32_t>(region.extents[0]), static_cast<int32_t>(region.extents[1])};
  region.group(0, kTileSide);
  region.group(1, kTileSide);
  p.tiles = region.parameters<2>();
  recipe.launch({kFile, instance("transpose", region.dtypes[0], region.dtypes[1])},
                {region.count()}, p, region.addresses);
  return true;
}

void add_map(Recipe& recipe, const Program& program, Region region) {
  const int64_t resident = recipe.resident_threads();
  int axis = region.axis_to_cut();
  int64_t cut = axis < 0 ? 0 : region.extents[axis] / 2;
  if (axis < 0 && region.rank() == 1 && region.count() >= 4 * resident) {
    axis = 0;  // a launch for the odd elements at the end costs less than doing without vectors
    cut = region.count();
  }
  if (cut > kWidestVector) cut -= cut % kWidestVector;
  if (axis >= 0 && cut < region.extents[axis]) {
    add_map(recipe, program, region.part(axis, 0, cut));
    return add_map(recipe, program, region.part(axis, cut, region.extents[axis]));
  }

  const bool is_copy = program.steps.instructions.empty() && region.dtypes.size() == 2;
  if (is_copy && is_large(region, recipe) && add_transposition(recipe, region)) return;
  const int width =
      is_large(region, recipe) ? vector_width(region, program.output_count(), recipe) : 1;
  const int depth = width == 1 && region.count() >= 2 * resident ? 4 : 1;
  region.group(0, width);
  const auto p = region.parameters<kMostOperands>();
  const size_t bytes = sizeof(p.space) + region.dtypes.size() * sizeof(p.strides[0]);
  recipe.launch_with_bytes(function_of(program, region, width, depth),
                           Grid::for_threads(divide_up(region.count(), depth)),
                           std::as_bytes(std::span(&p, 1)).first(bytes), region.addresses);
}

void add_map(Recipe& recipe, const Program& program, const KernelRequest& request) {
  std::vector<Placed> operands;
  operands.reserve(request.outputs.size());
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    operands.push_back({request.output(i), output(i)});
  }
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    operands.push_back({request.input(i), input(i)});
    recipe.allow_overwriting(i);
  }
  add_map(recipe, program, Region::of(operands));
}

void write_map(const spec::Map& map, const KernelRequest& request, Recipe& recipe) {
  const DType dtype = request.inputs.back()->dtype;
  const bool negates = map.op == ElementOp::kBitwiseNot && dtype == DType::kBool;
  spec::FusedMap::Instruction step{negates ? ElementOp::kLogicalNot : map.op, {0, 1, 2}};
  step.operands.resize(request.inputs.size());
  const DType computed =
      is_floating(dtype) || dtype == DType::kUInt64 ? real_dtype(dtype) : DType::kInt64;
  add_map(recipe, {"map_" + to_string(step.op), {{step}, {operand_count(step.op)}}, computed},
          request);
}

template <class Predicate>
bool any_operand(const KernelRequest& request, const Predicate& has) {
  return std::any_of(request.inputs.begin(), request.inputs.end(),
                     [&](const Layout* layout) { return has(layout->dtype); }) ||
         std::any_of(request.outputs.begin(), request.outputs.end(),
                     [&](const Layout& layout) { return has(layout.dtype); });
}

// Operands may have any floating dtypes.
bool supports_fused_map(const spec::FusedMap& /*steps*/, const KernelRequest& request) {
  return request.inputs.size() + request.outputs.size() <= kMostOperands &&
         !any_operand(request, [](DType dtype) { return !is_floating(dtype); });
}

void write_fused_map(const spec::FusedMap& steps, const KernelRequest& request, Recipe& recipe) {
  const bool is_double = any_operand(request, [](DType dtype) { return dtype == DType::kFloat64; });
  add_map(recipe, {"fused_map", steps, is_double ? DType::kFloat64 : DType::kFloat32}, request);
}

// Copies that convert nothing share the kernels of the unsigned integers.
Region region_of_copy(const Placed& target, const Placed& source) {
  constexpr DType kWords[] = {DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};
  const Placed operands[] = {target, source};
  Region region = Region::of(operands);
  if (target.layout.dtype == source.layout.dtype) {
    region.dtypes.assign(2, kWords[bits_for(region.element_bytes(0))]);
  }
  return region;
}

void write_copy(const spec::Copy& /*copy*/, const KernelRequest& request, Recipe& recipe) {
  add_copy(recipe, {request.output(), output()}, {request.input(0), input(0)});
}

// Small copies of one dtype, in one launch.
void add_parts(Recipe& recipe, std::span<const Region> parts) {
  device::PartsParameters p{};
  Addresses addresses(2 * device::kMostParts);
  int64_t largest = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    p.parts[i] = parts[i].parameters<2>();
    std::copy_n(parts[i].addresses.begin(), 2, &addresses[2 * i]);
    largest = std::max(largest, parts[i].count());
  }
  recipe.launch(
      {.file = kFile, .name = instance("copy_parts", parts[0].dtypes[0]), .takes_list = true},
      {divide_up(largest, kBlockThreads), std::ssize(parts)}, p, addresses);
}

void write_assemble(const spec::Assemble& assemble, const KernelRequest& request, Recipe& recipe) {
  const auto element_bytes = static_cast<int64_t>(size_of(assemble.output.dtype));
  std::vector<Region> small;
  for (size_t i = 0; i < assemble.parts.size(); ++i) {
    const Placed target{assemble.parts[i].layout,
                        output() + assemble.parts[i].offset * element_bytes};
    const Placed source{request.input(i), input(i)};
    if (target.layout.size() == 0) continue;
    if (i == 0 && assemble.has_base) {
      if (source.layout == assemble.output) recipe.allow_overwriting(0);
      recipe.unless_same(output(), input(0), [&] { add_copy(recipe, target, source); });
      continue;
    }
    Region region = region_of_copy(target, source);
    if (source.layout.dtype == target.layout.dtype && region.axis_to_cut() < 0 &&
        region.count() < recipe.resident_threads()) {
      small.push_back(std::move(region));
    } else {
      add_copy(recipe, target, source);
    }
  }
  for (std::span<const Region> rest = small; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), device::kMostParts);
    add_parts(recipe, rest.first(count));
    rest = rest.subspan(count);
  }
}

void write_arange(const spec::Arange& range, const KernelRequest& request, Recipe& recipe) {
  const auto launch = [&]<class T>(T start, T step) {
    recipe.launch({kFile, instance("arange", dtype_of<T>())}, Grid::for_threads(range.count),
                  device::RangeParameters<T>{range.count, start, step}, {output()});
  };
  if (request.output().dtype == DType::kFloat64)
    return launch(range.start.real(), range.step.real());
  // Unsigned, so that overflow wraps.
  launch(static_cast<uint64_t>(range.start.integer()), static_cast<uint64_t>(range.step.integer()));
}

const Registration<spec::Map> kMap(generated<write_map>);
const Registration<spec::FusedMap> kFusedMap(generated<write_fused_map>, supports_fused_map);
const Registration<spec::Copy> kCopy(generated<write_copy>);
const Registration<spec::Assemble> kAssemble(generated<write_assemble>);
const Registration<spec::Arange> kArange(generated<write_arange>);

}  // namespace

void add_copy(Recipe& recipe, const Placed& target, const Placed& source) {
  const Region region = region_of_copy(target, source);
  add_map(recipe, Program::of_copy(region.dtypes[1]), region);
}

void copy_blocks(Gpu& gpu, std::span<const BlockCopy> copies) {
  device::Items<device::CopyItem> items{};
  ItemLauncher launcher(gpu, {kFile, "copy_blocks"}, items, items);
  for (const BlockCopy& copy : copies) {
    const auto bytes = static_cast<int64_t>(copy.bytes);
    launcher.add({copy.target, copy.source, bytes}, divide_up(bytes, device::kCopiedBytes));
  }
  launcher.flush();
}

}  // namespace glueball::cuda

// Recurrent layers. `device/recurrence.cuh` says how they run.
#include "core/specs/products.h"
#include "core/specs/sequences.h"
#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

using spec::Cell;

constexpr int64_t kFloatBytes = sizeof(float);

class Layer {
 public:
  Layer(Cell cell, bool reverse, const Shape& hiddens, Recipe& recipe)
      : steps(hiddens[0]),
        batch(hiddens[1]),
        units(hiddens[2]),
        width(spec::gate_count(cell) * units),
        cell_(cell),
        reverse_(reverse),
        recipe_(recipe) {}

  // Whether blocks that each read the whole weight on every step are quicker than two launches.
  bool is_small() const {
    constexpr int64_t kMostWeightBytes = 640 << 10;
    static_assert(
        kMostWeightBytes < kFloatBytes * device::kRecurrenceThreads * device::kRecurrenceThreads,
        "each unit has a thread");
    return width * units * kFloatBytes <= kMostWeightBytes &&
           batch <= 2 * recipe_.gpu().properties().multiprocessors &&
           recipe_.vector_width(kFloatBytes, units) == 4;
  }

  // Where the step that is taken `index`th lies in a sequence with so many features.
  Address at_step(Address sequence, int64_t index, int64_t features) const {
    return sequence + (reverse_ ? steps - 1 - index : index) * batch * features * kFloatBytes;
  }
  Address reserve(int64_t features) const {
    return recipe_.reserve(batch * features * kFloatBytes);
  }

  // `own` are the kernel's first pointers.
  void launch_all_steps(const char* name, const Addresses& own, const Addresses& operands) const {
    launch(name, device::kRecurrenceThreads, {batch}, 0, own, operands);
  }
  void launch_step(const char* name, int64_t index, const Addresses& own,
                   const Addresses& operands) const {
    launch(name, device::kBlockThreads, Grid::for_threads(batch * units), index, own, operands);
  }

  // Returns a function that adds the product of a matrix with a row for each sample, and `right`.
  auto multiplier(const Placed& right, Address result) const {
    const auto rows_of = [&](int64_t features) {
      return Layout::row_major({batch, features}, DType::kFloat32);
    };
    const std::shared_ptr<const Kernel> kernel =
        prepare_part(spec::MatMul{}, {rows_of(right.layout.shape[0]), right.layout},
                     {rows_of(right.layout.shape[1])}, recipe_.gpu());
    const Address scratch = recipe_.reserve(static_cast<int64_t>(kernel->scratch_bytes()));
    return [=, &recipe = recipe_, weight = right.address](Address left) {
      recipe.add_step([=](const KernelArguments& arguments) {
        const void* inputs[] = {left.resolve(arguments), weight.resolve(arguments)};
        void* target = result.resolve(arguments);
        kernel->run({inputs, &target, scratch.resolve(arguments)});
      });
    };
  }

  const int64_t steps;
  const int64_t batch;
  const int64_t units;
  const int64_t width;

 private:
  void launch(const char* name, unsigned threads, Grid grid, int64_t index, Addresses addresses,
              const Addresses& operands) const {
    constexpr const char* kCells[] = {"Cell::kRelu", "Cell::kTanh", "Cell::kLstm", "Cell::kGru"};
    std::string arguments = kCells[static_cast<int>(cell_)];
    for (const Address& operand : operands) {
      arguments += ", float*";
      addresses.push_back(operand);
    }
    recipe_.launch({"recurrence.cuh", instance(name, arguments), "", threads}, grid,
                   device::RecurrenceParameters{steps, batch, divisor_of(units), index, reverse_},
                   std::move(addresses));
  }

  Cell cell_;
  bool reverse_;
  Recipe& recipe_;
};

void write_recurrence(const spec::Recurrence& spec, const KernelRequest& request, Recipe& recipe) {
  const Layer layer(spec.cell, spec.reverse, request.output().shape, recipe);
  const bool is_lstm = spec.cell == Cell::kLstm;
  // The members of `Forward`.
  const Addresses operands = {input(0),
                              input(2),
                              request.inputs.size() > 3 ? input(3) : Address(),
                              output(0),
                              is_lstm ? output(1) : Address(),
                              spec.keeps_gates ? output(is_lstm ? 2 : 1) : Address()};
  const Placed transposed{{{layer.units, layer.width}, {1, layer.units}}, input(1)};
  if (layer.is_small()) {
    const Layout layout = Layout::row_major(transposed.layout.shape, DType::kFloat32);
    const Address weight = recipe.reserve(static_cast<int64_t>(layout.bytes()));
    add_copy(recipe, {layout, weight}, transposed);
    return layer.launch_all_steps("all_steps_forward", {weight}, operands);
  }
  const Address products = layer.reserve(layer.width);
  const auto add_product = layer.multiplier(transposed, products);
  for (int64_t index = 0; index < layer.steps; ++index) {
    add_product(index == 0 ? input(2) : layer.at_step(output(0), index - 1, layer.units));
    layer.launch_step("step_forward", index, {products}, operands);
  }
}

void write_recurrence_gradient(const spec::RecurrenceGradient& spec, const KernelRequest& request,
                               Recipe& recipe) {
  const Layer layer(spec.cell, spec.reverse, request.input(2).shape, recipe);
  const bool is_lstm = spec.cell == Cell::kLstm;
  const bool has_gates = spec::gate_count(spec.cell) > 1;
  // The members of `Backward`.
  const Addresses operands = {input(3),
                              request.inputs.size() == 8 ? input(7) : Address(),
                              has_gates ? input(4) : Address(),
                              input(is_lstm ? 5 : 1),
                              input(is_lstm ? 6 : 2),
                              output(0),
                              output(1),
                              has_gates ? output(2) : Address()};
  if (layer.is_small()) return layer.launch_all_steps("all_steps_back", {input(0)}, operands);
  const Addresses carried = {layer.reserve(layer.units), layer.reserve(layer.units)};
  const auto add_product = layer.multiplier({request.input(0), input(0)}, carried[0]);
  for (int64_t index = layer.steps - 1; index >= 0; --index) {
    layer.launch_step("step_back", index, carried, operands);
    add_product(layer.at_step(output(spec.cell == Cell::kGru ? 2 : 0), index, layer.width));
  }
  layer.launch_step("step_back", -1, carried, operands);
}

template <class Spec>
bool is_float32(const Spec& /*spec*/, const KernelRequest& request) {
  return request.input(0).dtype == DType::kFloat32;
}

const Registration<spec::Recurrence> kRecurrence(generated<write_recurrence>, is_float32);
const Registration<spec::RecurrenceGradient> kRecurrenceGradient(
    generated<write_recurrence_gradient>, is_float32);

}  // namespace
}  // namespace glueball::cuda

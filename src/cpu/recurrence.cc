// Recurrent layers. Samples never meet, so each thread takes some of them through every step
// without waiting for another, and the packed weight stays in its cache. A batch too small to be
// shared out is one task, whose products use the threads instead.
#include <algorithm>
#include <string>

#include "core/axes.h"
#include "core/specs/sequences.h"
#include "core/thread_pool.h"
#include "cpu/gemm.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrence.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

using spec::Cell;

// Each of these is one step of one sample. Gates are `units` apart.

void plain_step(bool is_relu, int64_t units, const float* input_share, const float* hidden_share,
                float* hidden) {
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec total = load(input_share + i, part) + load(hidden_share + i, part);
    store(is_relu ? at_least(total, splat(0.0f)) : simd::tanh(total), hidden + i, part);
  });
}

// Short loops keep many of the long chains of dependent instructions in flight at once.
HWY_NOINLINE void sigmoid_of_sum(int64_t count, const float* a, const float* b, float* result) {
  for_each_vector(count, [&](int64_t i, auto part) HWY_ATTR {
    store(simd::sigmoid(load(a + i, part) + load(b + i, part)), result + i, part);
  });
}

// `gates` may be `hidden_share`, here and below.
void lstm_step(int64_t units, const float* input_share, const float* hidden_share,
               const float* old_cell, float* gates, float* cell, float* hidden) {
  sigmoid_of_sum(2 * units, input_share, hidden_share, gates);
  plain_step(false, units, input_share + 2 * units, hidden_share + 2 * units, gates + 2 * units);
  sigmoid_of_sum(units, input_share + 3 * units, hidden_share + 3 * units, gates + 3 * units);
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const auto gate = [&](int index) HWY_ATTR { return load(gates + index * units + i, part); };
    const FloatVec memory = hn::MulAdd(gate(1), load(old_cell + i, part), gate(0) * gate(2));
    store(memory, cell + i, part);
    store(gate(3) * simd::tanh(memory), hidden + i, part);
  });
}

void gru_step(int64_t units, const float* input_share, const float* hidden_share,
              const float* old_hidden, float* gates, float* hidden) {
  sigmoid_of_sum(2 * units, input_share, hidden_share, gates);
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec recalled = load(hidden_share + 2 * units + i, part);
    const FloatVec candidate = simd::tanh(
        hn::MulAdd(load(gates + i, part), recalled, load(input_share + 2 * units + i, part)));
    store(candidate, gates + 2 * units + i, part);
    store(recalled, gates + 3 * units + i, part);
    const FloatVec change = load(old_hidden + i, part) - candidate;
    store(hn::MulAdd(load(gates + units + i, part), change, candidate), hidden + i, part);
  });
}

HWY_INLINE FloatVec sigmoid_slope(FloatVec y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE FloatVec tanh_slope(FloatVec y) { return hn::NegMulAdd(y, y, splat(1.0f)); }

// In these, `carried` is the gradient that the hidden state has from the step after.

void plain_step_back(bool is_relu, int64_t units, const float* hidden, const float* dhidden,
                     const float* carried, float* dshare) {
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec y = load(hidden + i, part);
    const FloatVec dy = load(dhidden + i, part) + load(carried + i, part);
    store(is_relu ? hn::IfThenElseZero(y > splat(0.0f), dy) : dy * tanh_slope(y), dshare + i, part);
  });
}

// Moves `carried_cell` back a step. `dcell` may be null.
void lstm_step_back(int64_t units, const float* gates, const float* old_cell, const float* cell,
                    const float* dhidden, const float* dcell, const float* carried,
                    float* carried_cell, float* dshare) {
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec input = load(gates + i, part);
    const FloatVec forget = load(gates + units + i, part);
    const FloatVec candidate = load(gates + 2 * units + i, part);
    const FloatVec output = load(gates + 3 * units + i, part);
    const FloatVec squashed = simd::tanh(load(cell + i, part));
    const FloatVec dy = load(dhidden + i, part) + load(carried + i, part);
    FloatVec dc = hn::MulAdd(dy * output, tanh_slope(squashed), load(carried_cell + i, part));
    if (dcell != nullptr) dc += load(dcell + i, part);
    store(dc * candidate * sigmoid_slope(input), dshare + i, part);
    store(dc * load(old_cell + i, part) * sigmoid_slope(forget), dshare + units + i, part);
    store(dc * input * tanh_slope(candidate), dshare + 2 * units + i, part);
    store(dy * squashed * sigmoid_slope(output), dshare + 3 * units + i, part);
    store(dc * forget, carried_cell + i, part);
  });
}

// Leaves in `carried` the part that bypasses the weight.
void gru_step_back(int64_t units, const float* gates, const float* old_hidden, const float* dhidden,
                   float* carried, float* dinput_share, float* dhidden_share) {
  for_each_vector(units, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec reset = load(gates + i, part);
    const FloatVec update = load(gates + units + i, part);
    const FloatVec candidate = load(gates + 2 * units + i, part);
    const FloatVec dy = load(dhidden + i, part) + load(carried + i, part);
    const FloatVec dcandidate = hn::NegMulAdd(dy, update, dy) * tanh_slope(candidate);
    const FloatVec dreset = dcandidate * load(gates + 3 * units + i, part) * sigmoid_slope(reset);
    const FloatVec dupdate = dy * (load(old_hidden + i, part) - candidate) * sigmoid_slope(update);
    for (float* dshare : {dinput_share, dhidden_share}) {
      store(dreset, dshare + i, part);
      store(dupdate, dshare + units + i, part);
    }
    store(dcandidate, dinput_share + 2 * units + i, part);
    store(dcandidate * reset, dhidden_share + 2 * units + i, part);
    store(dy * update, carried + i, part);
  });
}

// The order of steps and the sharing of samples. A *row* is a sample at a step.
struct Schedule {
  Schedule(Cell cell, bool reverse, const Shape& hiddens)
      : steps(hiddens[0]),
        batch(hiddens[1]),
        units(hiddens[2]),
        width(spec::gate_count(cell) * units),
        reverse(reverse) {}

  // The row of the first sample, at the step that is taken `index`th.
  int64_t row(int64_t index) const { return (reverse ? steps - 1 - index : index) * batch; }
  // The states of all samples before that step.
  const float* before(int64_t index, const float* first_state, const float* states) const {
    return index == 0 ? first_state : states + row(index - 1) * units;
  }

  template <class Body>
  void share_samples(const Body& body) const {
    constexpr int64_t kSamplesPerTask = 4;
    constexpr int64_t kMultiplicationsPerTask = 1 << 17;
    const int64_t most =
        std::min(batch / kSamplesPerTask, steps * batch * units * width / kMultiplicationsPerTask);
    const int64_t tasks = std::clamp<int64_t>(most, 1, thread_count());
    parallel_tasks(tasks, [&](int64_t task, int /*thread*/) {
      body(batch * task / tasks, batch * (task + 1) / tasks);
    });
  }

  int64_t steps;
  int64_t batch;
  int64_t units;
  int64_t width;
  bool reverse;
};

class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const spec::Recurrence& spec, const KernelRequest& request)
      : spec_(spec),
        schedule_(spec.cell, spec.reverse, request.output().shape),
        is_packed_(request.is_constant(1)),
        packing_{1, packed_matrix_floats(schedule_.units, schedule_.width) * sizeof(float),
                 "recurrence " + simd_target_name(HWY_TARGET)} {}

  size_t scratch_bytes() const override {
    return own_packing_bytes() + schedule_.batch * 4 * schedule_.units * sizeof(float);
  }
  std::span<const Packing> packings() const override { return {&packing_, is_packed_ ? 1U : 0U}; }
  void pack(const Packing& /*packing*/, const void* input, void* packed) const override {
    const MatrixView weight = {static_cast<const float*>(input), schedule_.units};
    pack_matrix(weight.transposed(), schedule_.units, schedule_.width, static_cast<float*>(packed));
  }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flushed;
    if (!is_packed_) pack(packing_, arguments.inputs[1], arguments.scratch);
    schedule_.share_samples([&](int64_t first, int64_t end) {
      for (int64_t index = 0; index < schedule_.steps; ++index) step(arguments, index, first, end);
    });
  }

 private:
  size_t own_packing_bytes() const { return is_packed_ ? 0 : packing_.bytes; }

  void step(const KernelArguments& arguments, int64_t index, int64_t first, int64_t end) const {
    const int64_t units = schedule_.units;
    const bool is_lstm = spec_.cell == Cell::kLstm;
    auto* scratch = static_cast<float*>(arguments.scratch);
    const size_t packing_floats = own_packing_bytes() / sizeof(float);
    float* hidden_shares = scratch + packing_floats;
    float* hiddens = arguments.output<float>(0);
    const float* old_hiddens = schedule_.before(index, arguments.input<float>(2), hiddens);
    multiply_packed(
        {old_hiddens + first * units, units}, is_packed_ ? arguments.input<float>(1) : scratch,
        {end - first, schedule_.width, units}, hidden_shares + first * 4 * units, 4 * units,
        {.bias = spec_.cell == Cell::kGru ? arguments.input<float>(3) : nullptr});
    for (int64_t sample = first; sample < end; ++sample) {
      const int64_t row = schedule_.row(index) + sample;
      const float* input_share = arguments.input<float>(0) + row * schedule_.width;
      float* hidden_share = hidden_shares + sample * 4 * units;
      float* hidden = hiddens + row * units;
      float* gates = spec_.keeps_gates ? arguments.output<float>(is_lstm ? 2 : 1) + row * 4 * units
                                       : hidden_share;
      if (is_lstm) {
        float* cells = arguments.output<float>(1);
        const float* old_cells = schedule_.before(index, arguments.input<float>(3), cells);
        lstm_step(units, input_share, hidden_share, old_cells + sample * units, gates,
                  cells + row * units, hidden);
      } else if (spec_.cell == Cell::kGru) {
        gru_step(units, input_share, hidden_share, old_hiddens + sample * units, gates, hidden);
      } else {
        plain_step(spec_.cell == Cell::kRelu, units, input_share, hidden_share, hidden);
      }
    }
  }

  spec::Recurrence spec_;
  Schedule schedule_;
  bool is_packed_;
  Packing packing_;
};

// The gradients of the first states carry those of the present step's, until time runs out.
class RecurrenceGradientKernel final : public Kernel {
 public:
  RecurrenceGradientKernel(const spec::RecurrenceGradient& spec, const KernelRequest& request)
      : cell_(spec.cell),
        schedule_(spec.cell, spec.reverse, request.input(2).shape),
        has_cell_gradient_(request.inputs.size() == 8) {}

  size_t scratch_bytes() const override {
    return packed_matrix_floats(schedule_.width, schedule_.units) * sizeof(float);
  }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flushed;
    const int64_t units = schedule_.units;
    pack_matrix({arguments.input<float>(0), units}, schedule_.width, units,
                static_cast<float*>(arguments.scratch));
    std::fill_n(arguments.output<float>(1), schedule_.batch * units, 0.0f);
    if (cell_ == Cell::kLstm)
      std::fill_n(arguments.output<float>(2), schedule_.batch * units, 0.0f);
    schedule_.share_samples([&](int64_t first, int64_t end) {
      for (int64_t index = schedule_.steps; index-- > 0;) step_back(arguments, index, first, end);
    });
  }

 private:
  void step_back(const KernelArguments& arguments, int64_t index, int64_t first,
                 int64_t end) const {
    const int64_t units = schedule_.units;
    const int64_t width = schedule_.width;
    const float* hiddens = arguments.input<float>(2);
    float* dhidden_shares = arguments.output<float>(cell_ == Cell::kGru ? 2 : 0);
    for (int64_t sample = first; sample < end; ++sample) {
      const int64_t row = schedule_.row(index) + sample;
      const int64_t own = sample * units;
      const float* dhidden = arguments.input<float>(3) + row * units;
      float* dshare = arguments.output<float>(0) + row * width;
      float* carried = arguments.output<float>(1) + own;
      if (cell_ == Cell::kLstm) {
        const float* cells = arguments.input<float>(6);
        lstm_step_back(units, arguments.input<float>(4) + row * 4 * units,
                       schedule_.before(index, arguments.input<float>(5), cells) + own,
                       cells + row * units, dhidden,
                       has_cell_gradient_ ? arguments.input<float>(7) + row * units : nullptr,
                       carried, arguments.output<float>(2) + own, dshare);
      } else if (cell_ == Cell::kGru) {
        gru_step_back(units, arguments.input<float>(4) + row * 4 * units,
                      schedule_.before(index, arguments.input<float>(1), hiddens) + own, dhidden,
                      carried, dshare, dhidden_shares + row * width);
      } else {
        plain_step_back(cell_ == Cell::kRelu, units, hiddens + row * units, dhidden, carried,
                        dshare);
      }
    }
    float* carried = arguments.output<float>(1) + first * units;
    multiply_packed({dhidden_shares + (schedule_.row(index) + first) * width, width},
                    static_cast<const float*>(arguments.scratch), {end - first, units, width},
                    carried, units, {.residual = cell_ == Cell::kGru ? carried : nullptr});
  }

  Cell cell_;
  Schedule schedule_;
  bool has_cell_gradient_;
};

std::unique_ptr<Kernel> prepare_recurrence(const spec::Recurrence& spec,
                                           const KernelRequest& request) {
  return std::make_unique<RecurrenceKernel>(spec, request);
}

std::unique_ptr<Kernel> prepare_recurrence_gradient(const spec::RecurrenceGradient& spec,
                                                    const KernelRequest& request) {
  return std::make_unique<RecurrenceGradientKernel>(spec, request);
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(prepare_recurrence);
HWY_EXPORT(prepare_recurrence_gradient);

const Registration<spec::Recurrence> kRecurrence(
    [](const spec::Recurrence& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_recurrence)(spec, request);
    },
    float32_only);
const Registration<spec::RecurrenceGradient> kRecurrenceGradient(
    [](const spec::RecurrenceGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_recurrence_gradient)(spec, request);
    },
    float32_only);

}  // namespace
}  // namespace glueball::cpu
#endif

// The forward-backward algorithm over a label with blanks around each symbol. It works on
// logarithms in float64, since an alignment's probability underflows within a few hundred steps.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/element_types.h"
#include "core/specs/sequences.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

double log_add(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kImpossible ? a : a + std::log1p(std::exp(b - a));
}

// Even states are blanks, and state 2i + 1 is symbol i.
struct States {
  int64_t count() const { return 2 * length + 1; }
  int64_t symbol(int64_t state) const { return state % 2 == 0 ? blank : label[state / 2]; }
  // Whether an alignment may come to this state from two before it.
  bool can_skip_to(int64_t state) const {
    return state >= 2 && state < count() && symbol(state) != symbol(state - 2);
  }

  const int64_t* label;
  int64_t length;
  int64_t blank;
};

// Returns the loss, and adds its gradient. Steps are `stride` apart, and `scratch` has room for one
// more row of states than there are steps.
template <class T>
double align(const States& states, const T* scores, T* gradient, int64_t steps, int64_t stride,
             double* scratch) {
  const int64_t count = states.count();
  // Before the first step, an alignment is in the first blank.
  std::fill_n(scratch, count, kImpossible);
  scratch[0] = 0;
  for (int64_t t = 0; t < steps; ++t) {
    const double* before = scratch + t * count;
    double* prefixes = scratch + (t + 1) * count;
    for (int64_t s = 0; s < count; ++s) {
      double total = s == 0 ? before[0] : log_add(before[s], before[s - 1]);
      if (states.can_skip_to(s)) total = log_add(total, before[s - 2]);
      prefixes[s] = total + scores[t * stride + states.symbol(s)];
    }
  }
  const double* last = scratch + steps * count;
  const double likelihood = count == 1 ? last[0] : log_add(last[count - 1], last[count - 2]);
  if (likelihood == kImpossible) return 0;

  double* suffixes = scratch;  // from each state at step t, not counting that step
  std::fill_n(suffixes, count, kImpossible);
  std::fill(suffixes + std::max<int64_t>(count - 2, 0), suffixes + count, 0.0);
  for (int64_t t = steps - 1; t >= 0; --t) {
    const double* prefixes = scratch + (t + 1) * count;
    for (int64_t s = 0; s < count; ++s) {
      const int64_t at = t * stride + states.symbol(s);
      gradient[at] -= static_cast<T>(std::exp(prefixes[s] + suffixes[s] - likelihood));
      suffixes[s] += scores[at];
    }
    for (int64_t s = 0; s + 1 < count; ++s) {
      suffixes[s] = log_add(suffixes[s], suffixes[s + 1]);
      if (states.can_skip_to(s + 2)) suffixes[s] = log_add(suffixes[s], suffixes[s + 2]);
    }
  }
  return -likelihood;
}

std::unique_ptr<Kernel> prepare_ctc_loss(const spec::CtcLoss& spec, const KernelRequest& request) {
  const int64_t steps = request.input(0).shape[0];
  const int64_t batch = request.input(0).shape[1];
  const int64_t classes = request.input(0).shape[2];
  const int64_t longest = request.input(1).shape[1];
  const int64_t table_size = (steps + 1) * (2 * longest + 1);
  const DType dtype = request.input(0).dtype;
  const auto run = [=](const KernelArguments& arguments) {
    const auto* labels = arguments.input<int64_t>(1);
    const auto* step_counts = arguments.input<int64_t>(2);
    const auto* lengths = arguments.input<int64_t>(3);
    for (int64_t n = 0; n < batch; ++n) {
      require(step_counts[n] >= 0 && step_counts[n] <= steps,
              "expected data lengths from 0 to {}, got {}", steps, step_counts[n]);
      require(lengths[n] >= 0 && lengths[n] <= longest,
              "expected label lengths from 0 to {}, got {}", longest, lengths[n]);
      for (const int64_t symbol : std::span(labels + n * longest, lengths[n])) {
        require(symbol >= 0 && symbol < classes, "expected labels from 0 to {}, got {}",
                classes - 1, symbol);
      }
    }
    visit_real(dtype, [&]<class T>() {
      T* gradient = arguments.output<T>(1);
      std::fill_n(gradient, steps * batch * classes, T{0});
      parallel_tasks(batch, [&](int64_t n, int thread) {
        arguments.output<T>()[n] = static_cast<T>(
            align({labels + n * longest, lengths[n], spec.blank},
                  arguments.input<T>(0) + n * classes, gradient + n * classes, step_counts[n],
                  batch * classes, static_cast<double*>(arguments.scratch) + thread * table_size));
      });
    });
  };
  return make_kernel(run, thread_count() * table_size * sizeof(double));
}

const Registration<spec::CtcLoss> kCtcLoss(prepare_ctc_loss, reals_only);

}  // namespace
}  // namespace glueball::cpu

// The optimizer step: one pass over all weights, gradients and states, shared among the threads.
#include "core/specs/descent.h"

#include <algorithm>
#include <limits>

#include "core/thread_pool.h"
#include "cpu/registry.h"
#include "cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/descent.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

template <DescentRule kRule>
void descend_by(const DescentSettings& settings, const spec::Descend::Weight& own,
                const float* gradient, float* const* targets, int64_t count) {
  const float bound = settings.clip < 0 ? std::numeric_limits<float>::infinity() : settings.clip;
  const FloatVec low = splat(-bound), high = splat(bound);
  const FloatVec rate = splat(own.rate), decay = splat(own.decay);
  const FloatVec rescale = splat<float>(settings.rescale), epsilon = splat<float>(settings.epsilon);
  const FloatVec momentum = splat<float>(settings.momentum), beta2 = splat<float>(settings.beta2);
  const FloatVec share1 = splat<float>(1 - settings.momentum);
  const FloatVec share2 = splat<float>(1 - settings.beta2);
  float* const weight = targets[0];
  float* const first = targets[1];
  float* const second = targets[2];

  for_each_vector(count, [&](int64_t i, auto part) HWY_ATTR {
    const FloatVec w = load(weight + i, part);
    const FloatVec scaled = rescale * load(gradient + i, part);
    if constexpr (kRule == DescentRule::kAdam) {
      const FloatVec g = clamp(hn::MulAdd(decay, w, scaled), low, high);
      const FloatVec m = hn::MulAdd(momentum, load(first + i, part), share1 * g);
      const FloatVec v = hn::MulAdd(beta2, load(second + i, part), share2 * g * g);
      store(m, first + i, part);
      store(v, second + i, part);
      store(w - rate * m / (hn::Sqrt(v) + epsilon), weight + i, part);
    } else {
      const FloatVec step = rate * hn::MulAdd(decay, w, clamp(scaled, low, high));
      if constexpr (kRule == DescentRule::kPlain) {
        store(w - step, weight + i, part);
      } else {
        const FloatVec m = hn::MulSub(momentum, load(first + i, part), step);
        store(m, first + i, part);
        const FloatVec change = kRule == DescentRule::kNesterov ? hn::MulSub(momentum, m, step) : m;
        store(w + change, weight + i, part);
      }
    }
  });
}

}  // namespace

void descend_elements(const DescentSettings& settings, const spec::Descend::Weight& own,
                      const float* gradient, float* const* targets, int64_t count) {
  switch (own.rule) {
    case DescentRule::kPlain:
      return descend_by<DescentRule::kPlain>(settings, own, gradient, targets, count);
    case DescentRule::kMomentum:
      return descend_by<DescentRule::kMomentum>(settings, own, gradient, targets, count);
    case DescentRule::kNesterov:
      return descend_by<DescentRule::kNesterov>(settings, own, gradient, targets, count);
    case DescentRule::kAdam:
      return descend_by<DescentRule::kAdam>(settings, own, gradient, targets, count);
  }
}

}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
HWY_EXPORT(descend_elements);
namespace {

// The weights are taken as one long row, so that threads share them evenly whatever their sizes.
class DescentKernel final : public Kernel {
 public:
  DescentKernel(const spec::Descend& step, const KernelRequest& request) : step_(step) {
    places_.reserve(step.weights.size());
    int64_t end = 0;
    size_t output = 0;
    for (size_t i = 0; i < step.weights.size(); ++i) {
      const int64_t begin = std::exchange(end, end + request.input(i).size());
      places_.push_back({begin, end, output});
      output += 1 + state_count(step.weights[i].rule);
    }
  }

  void run(const KernelArguments& arguments) const override {
    // The momentum of a weight that gets no gradient decays into the denormals.
    const FlushDenormals flush;
    constexpr int64_t kGrain = 16384;
    parallel_for(places_.back().end, kGrain,
                 [&](int64_t begin, int64_t end) { run_part(arguments, begin, end); });
  }

 private:
  struct Place {
    int64_t begin;
    int64_t end;
    size_t output;
  };

  void run_part(const KernelArguments& arguments, int64_t begin, int64_t end) const {
    size_t i = std::partition_point(places_.begin(), places_.end(),
                                    [&](const Place& place) { return place.end <= begin; }) -
               places_.begin();
    for (; begin < end; begin = places_[i++].end) {
      const Place& place = places_[i];
      const int64_t offset = begin - place.begin;
      float* targets[3] = {};
      for (int k = 0; k <= state_count(step_.weights[i].rule); ++k) {
        targets[k] = arguments.output<float>(place.output + k) + offset;
      }
      HWY_DYNAMIC_DISPATCH(descend_elements)
      (step_.settings, step_.weights[i], arguments.input<float>(i) + offset, targets,
       std::min(end, place.end) - begin);
    }
  }

  spec::Descend step_;
  std::vector<Place> places_;
};

std::unique_ptr<Kernel> prepare_descent(const spec::Descend& step, const KernelRequest& request) {
  return std::make_unique<DescentKernel>(step, request);
}

const Registration<spec::Descend> kDescend(prepare_descent, float32_only);

}  // namespace
}  // namespace glueball::cpu
#endif

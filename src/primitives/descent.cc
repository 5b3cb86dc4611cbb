#include "primitives/descent.h"

#include <cmath>

#include "core/check.h"
#include "core/locks.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/primitive.h"
#include "primitives/write.h"

namespace glueball {
namespace {

void check(const Descent& descent) {
  require(std::ssize(descent.states) == state_count(descent.rule),
          "expected {} state arrays for each weight, got {}", state_count(descent.rule),
          descent.states.size());
  check_update(descent.weight, descent.gradient, descent.states);
}

// What the kernel does, for any dtype and device.
Array decompose(const DescentSettings& settings, const Descent& descent) {
  const Array& weight = descent.weight;
  const Array scaled = descent.gradient * settings.rescale;
  if (descent.rule == DescentRule::kAdam) {
    const Array g = clip_magnitude(scaled + weight * descent.decay, settings.clip);
    const Array mean = update_average(descent.states[0], g, settings.momentum);
    const Array variance = update_average(descent.states[1], square(g), settings.beta2);
    return weight - descent.rate * mean / (sqrt(variance) + settings.epsilon);
  }
  const Array step =
      descent.rate * (clip_magnitude(scaled, settings.clip) + weight * descent.decay);
  if (descent.rule == DescentRule::kPlain) return weight - step;
  const Array velocity = descent.states[0] * settings.momentum - step;
  assign(descent.states[0], velocity);
  if (descent.rule == DescentRule::kMomentum) return weight + velocity;
  return weight + (velocity * settings.momentum - step);
}

// Gathers the operands of one `spec::Descend`.
class FusedStep {
 public:
  FusedStep(const DescentSettings& settings, size_t count) : spec_{settings, {}} {
    spec_.weights.reserve(count);
    gradients_.reserve(count);
    targets_.reserve(3 * count);
  }

  // Returns false for a weight that the kernel cannot take.
  bool add(const Descent& descent) {
    const Array& weight = descent.weight;
    if (weight.dtype() != DType::kFloat32) return false;
    if (!gradients_.empty() && weight.device() != gradients_[0].device()) return false;
    Destination target(weight);
    if (!target.layout.is_dense()) return false;
    const size_t first = targets_.size();
    targets_.push_back(std::move(target));
    for (const Array& state : descent.states) {
      if (!targets_.emplace_back(state).layout.has_strides_of(weight.layout())) {
        while (targets_.size() > first) targets_.pop_back();
        return false;
      }
    }
    gradients_.push_back(with_strides_of(descent.gradient, weight.layout()));
    spec_.weights.push_back(
        {descent.rule, static_cast<float>(descent.rate), static_cast<float>(descent.decay)});
    return true;
  }

  // Returns false, having changed nothing, if the device has no such kernel.
  bool run() const { return gradients_.empty() || run_into(spec_, gradients_, targets_); }

 private:
  spec::Descend spec_;
  std::vector<Array> gradients_;
  std::vector<Destination> targets_;
};

}  // namespace

void descend(const DescentSettings& settings, std::span<const Descent> descents) {
  const ModeScope paused(&Modes::recording, false);
  const UninterruptedScope uninterrupted;
  for (const Descent& descent : descents) check(descent);
  FusedStep step(settings, descents.size());
  SmallVector<bool, 64> is_fused;
  for (const Descent& descent : descents) is_fused.push_back(step.add(descent));
  const bool has_run = step.run();
  for (size_t i = 0; i < descents.size(); ++i) {
    if (!has_run || !is_fused[i]) assign(descents[i].weight, decompose(settings, descents[i]));
  }
}

Array descended(const DescentSettings& settings, const Descent& descent) {
  const ModeScope paused(&Modes::recording, false);
  if (is_tracing() || descent.weight.is_abstract()) {
    check(descent);
    return decompose(settings, descent);
  }
  Descent on_copy = descent;
  on_copy.weight = descent.weight.lazy_copy();
  descend(settings, {&on_copy, 1});
  return on_copy.weight;
}

double adam_correction(const DescentSettings& settings, int64_t step) {
  return std::sqrt(1 - std::pow(settings.beta2, step)) / (1 - std::pow(settings.momentum, step));
}

void check_update(const Array& weight, const Array& gradient, Arrays states) {
  require(is_floating(weight.dtype()), "expected a floating weight, got {}", weight);
  const auto check_like_weight = [&](const Array& other, std::string_view role) {
    require(other.shape() == weight.shape() && other.dtype() == weight.dtype(),
            "expected a {} like the weight, {}, got {}", role, weight, other);
    require(other.device() == weight.device(), "the weight is on {}, but its {} is on {}",
            weight.device(), role, other.device());
  };
  check_like_weight(gradient, "gradient");
  for (const Array& state : states) check_like_weight(state, "state");
}

Array clip_magnitude(const Array& x, double bound) {
  return bound < 0 ? x : clip(x, -bound, bound);
}

Array update_average(const Array& average, const Array& sample, double keep) {
  Array updated = multiply_add(average, keep, sample * (1 - keep));
  assign(average, updated);
  return updated;
}

}  // namespace glueball

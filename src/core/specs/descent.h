#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace glueball {

// With g = clip(rescale * gradient) + decay * weight; for Adam the decay is inside the clip.
enum class DescentRule : uint8_t {
  kPlain,     // weight -= rate * g
  kMomentum,  // m = momentum * m - rate * g; weight += m
  kNesterov,  // m likewise; weight += momentum * m - rate * g
  kAdam,      // m and v follow g and g^2; weight -= rate * m / (sqrt(v) + epsilon)
};

constexpr int state_count(DescentRule rule) {
  return rule == DescentRule::kPlain ? 0 : rule == DescentRule::kAdam ? 2 : 1;
}

// What all the weights of one step have in common.
struct DescentSettings {
  double rescale = 1;
  double clip = -1;     // none if negative
  double momentum = 0;  // Adam's beta1
  double beta2 = 0;
  double epsilon = 0;
};

namespace spec {

// One optimizer step on many weights, in place. The inputs are their gradients. The outputs, which
// are also read, are each weight followed by its states: dense, and laid out like its gradient.
struct Descend {
  static constexpr std::string_view kName = "descend";
  struct Weight {
    DescentRule rule;
    float rate;
    float decay;
  };
  DescentSettings settings;
  std::vector<Weight> weights;
};

}  // namespace spec
}  // namespace glueball

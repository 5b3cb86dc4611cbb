// Checks of samplers' parameters, which come before any number is drawn.
#pragma once

#include <cmath>
#include <string_view>

#include "core/backend.h"
#include "core/check.h"

namespace glueball::cpu {

inline bool has_real_parameters(const KernelRequest& request) {
  return !is_half(request.input(1).dtype);
}

template <class T>
void check_parameters(std::string_view name, const T* parameters, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    require(parameters[i] >= 0 && std::isfinite(parameters[i]),
            "expected a finite {} of 0 or more, got {}", name, parameters[i]);
  }
}

template <class T>
void accumulate_weights(const T* weights, int64_t count, double* sums) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    require(weights[i] >= 0, "expected probabilities of 0 or more, got {}", weights[i]);
    sums[i] = sum += weights[i];
  }
  require(sum > 0 && std::isfinite(sum), "expected probabilities with a positive sum, got {}", sum);
}

}  // namespace glueball::cpu

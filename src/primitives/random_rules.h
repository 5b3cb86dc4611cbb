// What the files that apply samplers share.
#pragma once

#include "core/specs/twisters.h"
#include "primitives/primitive.h"
#include "primitives/random_replay.h"

namespace glueball {

template <>
struct Rules<spec::RandomFill> {
  static void infer(const spec::RandomFill& spec, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(spec.layout);
  }
};

// For the specs in `core/specs/twisters.h`. It cannot be run twice, so a replay gives its result.
template <class Spec>
Array draw_from_twisters(const Spec& spec, Device device, Arrays parameters = {}) {
  ArrayList inputs = {next_random_key(device)};
  inputs.append(parameters.begin(), parameters.end());
  Array samples = is_replaying_samples() ? take_replayed_samples() : apply_one(spec, inputs);
  log_samples(samples);
  return samples;
}

}  // namespace glueball

#include "glueball/executor.h"

#include "autograd/tape.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/random_replay.h"
#include "primitives/sparse.h"
#include "primitives/write.h"
#include "symbol/node.h"

namespace glueball {
namespace {

const void* place_of(const Array& array) {
  return array.sparse_form() != nullptr ? nullptr : array.data();
}

}  // namespace

Executor::Executor(std::shared_ptr<const CompiledSymbol> symbol, std::vector<Input> inputs,
                   ArrayList outputs, Device device)
    : symbol_(std::move(symbol)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      device_(device) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    require(static_cast<bool>(input.value), "input {} of the executor is missing", i);
    if (!input.gradient) input.request = GradReq::kNull;
    first_uses_.push_back(i);
    if (input.request == GradReq::kNull) continue;
    require(input.gradient.shape() == input.value.shape(),
            "input {} is {}, but its gradient array is {}", i, input.value, input.gradient);
    has_gradients_ = true;
    for (size_t earlier = i; earlier-- > 0;) {
      const Input& other = inputs_[earlier];
      if (other.request != GradReq::kNull && other.gradient.is(input.gradient) &&
          other.value.is(input.value)) {
        first_uses_[i] = earlier;
      }
    }
  }
}

void Executor::feed(size_t input, const Array& values) {
  const Array& target = inputs_.at(input).value;
  require(values.shape() == target.shape(), "expected an array of shape {}, but got {}",
          target.shape(), values);
  const ModeScope paused(&Modes::recording, false);
  release_tape();
  if (!values.is(target))
    target.overwrite_with(cast(to_device(values, target.device()), target.dtype()));
}

// The tape is attached to O(1) copies, since the caller may have one of its own on the originals.
Array Executor::leaf_for(size_t index) {
  const Input& input = inputs_[index];
  if (first_uses_[index] != index) return leaves_[first_uses_[index]];
  if (input.request == GradReq::kNull && (input.is_auxiliary || !is_tracked(input.value))) {
    return input.value;
  }
  Array leaf = snapshot(input.value);
  leaf.annotations().is_parameter = input.value.annotations().is_parameter;
  if (input.request != GradReq::kNull) mark_variable(leaf, input.gradient, input.request);
  return leaf;
}

ArrayList Executor::run(bool recording, const SymbolFunction::Observer& observer) {
  release_tape();
  const ModeScope recorded(&Modes::recording, recording);
  const ModeScope training(&Modes::training, was_training_);
  const DeviceScope here(device_);
  ArrayList arguments;
  arguments.reserve(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Array& value = recording ? leaves_.emplace_back(leaf_for(i)) : inputs_[i].value;
    if (value.device() == device_) {
      arguments.push_back(value);
      continue;
    }
    arguments.push_back(to_device(value, device_));
    if (inputs_[i].is_auxiliary) moved_states_.emplace_back(value, arguments.back());
  }
  ArrayList results = observer ? symbol_->eager(arguments, observer) : symbol_->planned(arguments);
  write_back_states();
  if (recording) heads_ = results;
  return results;
}

void Executor::write_back_states() {
  if (moved_states_.empty()) return;
  const ModeScope paused(&Modes::recording, false);
  for (const auto& [state, copy] : moved_states_) assign(state, to_device(copy, state.device()));
}

void Executor::compile() const {
  const ModeScope recorded(&Modes::recording, has_gradients_);
  const ModeScope training(&Modes::training, has_gradients_);
  const DeviceScope here(device_);
  ArrayList arguments;
  for (const Input& input : inputs_) {
    const Array& leaf = arguments.emplace_back(to_device(snapshot(input.value), device_));
    leaf.annotations().is_parameter = input.value.annotations().is_parameter;
    mark_variable(leaf, input.gradient, input.request);
  }
  symbol_->planned.compile(arguments);
}

void Executor::forward(bool training) {
  was_training_ = training;
  const RandomLog log(random_keys_, random_samples_);
  const ArrayList results = run(training && has_gradients_, observer_);
  outputs_.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Array& output = outputs_[i];
    if (output && output.shape() == results[i].shape() && output.dtype() == results[i].dtype() &&
        output.annotations().storage_kind == results[i].annotations().storage_kind) {
      output.overwrite_with(results[i]);
    } else {
      output = snapshot(results[i]);
    }
  }
}

void Executor::backward(Arrays head_gradients, bool training) {
  const auto is_state = std::mem_fn(&Input::is_auxiliary);
  // Without gradients, all there is to do is update statistics, which a GPU has done already.
  const bool updates_states =
      was_training_ && device_.is_host() && std::ranges::any_of(inputs_, is_state);
  if (!has_gradients_ && !updates_states) return;
  if (heads_.empty()) {
    const RandomReplay replay(random_keys_, random_samples_);
    run(true, nullptr);
  }
  require(head_gradients.size() <= heads_.size(), "got {} head gradients for {} outputs",
          head_gradients.size(), heads_.size());
  const ModeScope paused(&Modes::recording, false);
  ArrayList heads;
  ArrayList gradients;
  for (size_t i = 0; i < heads_.size(); ++i) {
    if (!is_tracked(heads_[i])) continue;
    heads.push_back(heads_[i]);
    const bool is_given = i < head_gradients.size() && head_gradients[i];
    gradients.push_back(is_given ? cast(to_device(head_gradients[i], device_), heads_[i].dtype())
                                 : Array());
  }
  SmallVector<const void*, 32> places(inputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].request == GradReq::kNull) continue;
    set_fresh_gradient(leaves_[i], false);
    places[i] = place_of(leaves_[i]);
  }
  if (!heads.empty()) {
    glueball::backward(heads, gradients, {.retain_graph = true, .training = training});
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    if (input.request == GradReq::kNull) continue;
    // A leaf shares its memory, so it has moved if the pass wrote to it, as `fix_gamma` does.
    if (place_of(leaves_[i]) != places[i]) assign(input.value, leaves_[i]);
    if (input.request == GradReq::kWrite && !has_fresh_gradient(leaves_[i])) {
      assign(input.gradient, stored_zeros_like(input.gradient));
    }
  }
  write_back_states();
}

void Executor::release_tape() {
  heads_.clear();
  leaves_.clear();
  moved_states_.clear();
}

}  // namespace glueball

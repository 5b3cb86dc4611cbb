#include "plan/plan.h"

#include "core/check.h"
#include "core/launch.h"
#include "core/profiler.h"

namespace glueball::plan {
namespace {

// Bases are only ever written through if they are the plan's own.
std::byte* base_of(const Array& array) {
  return static_cast<std::byte*>(const_cast<void*>(array.data()));
}

Ref<Buffer> copy_of(const Buffer& buffer, size_t bytes, Device device) {
  const Shape shape = {static_cast<int64_t>(std::max(bytes, kArenaAlignment))};
  const Array original = Array::wrap(buffer.data(), shape, DType::kUInt8, device, nullptr);
  return original.copy(original.layout()).buffer();
}

}  // namespace

void Frame::reset() {
  constants.reset();
  returned.clear();
  random_keys.clear();
  held.clear();
}

ArrayList Plan::forward(Frame& frame, Arrays inputs) const {
  const size_t arena_bytes = std::max(arena_size_.bytes, kArenaAlignment);
  if (!frame.arena || frame.arena->bytes() < arena_bytes) {
    frame.arena = {};  // first, so that both are never held at once
    frame.arena = aligned_buffer(arena_bytes, device_);
    frame.device = device_;
  }
  frame.constants = prologue_->results(inputs);
  frame.returned.resize(arena_base_ - first_returned_);
  for (const auto& [device, offset] : random_keys_) {
    const RandomKey& key = frame.random_keys.emplace_back(draw_random_key(device));
    backend_for(device).copy_from_host(frame.arena->data() + offset, key.data(), sizeof(key),
                                       device.id);
  }
  return run(directions_[0], frame, inputs, *frame.arena);
}

ArrayList Plan::backward(Frame& frame, Arrays inputs, bool keep_frame) const {
  // The backward pass writes over the values that it has finished with.
  const Ref<Buffer> arena =
      keep_frame ? copy_of(*frame.arena, arena_size_.bytes, device_) : frame.arena;
  return run(directions_[1], frame, inputs, *arena);
}

Array Plan::array_at(const Place& place, const Frame& frame, Arrays inputs) const {
  const int32_t base = place.address.base;
  const Array& whole = base < first_constant_   ? inputs[base]
                       : base < first_returned_ ? (*frame.constants)[base - first_constant_]
                                                : frame.returned[base - first_returned_];
  const auto element_bytes = static_cast<int64_t>(size_of(place.layout.dtype));
  return whole.view(place.layout, place.address.offset / element_bytes);
}

void Plan::bind_bases(const Direction& direction, Frame& frame, Arrays inputs) const {
  frame.bases.resize(base_count_);
  const auto bind = [&](Arrays arrays, int32_t first_base) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i]) frame.bases[first_base + i] = base_of(arrays[i]);
    }
  };
  for (const auto& [index, layout] : direction.allocations) {
    frame.returned[index] = Array::empty(layout, device_);
  }
  bind(inputs, 0);
  bind(*frame.constants, first_constant_);
  bind(frame.returned, first_returned_);
  for (const PackedInput& packed : direction.packed_inputs) {
    const Array source = array_at(packed.source, frame, inputs);
    frame.held.push_back(source.buffer()->packed(source, *packed.kernel, *packed.packing));
    frame.bases[packed.base] = frame.held.back()->data();
  }
}

void Plan::run_steps(const Direction& direction, Frame& frame, Replayer::Bases bases) {
  frame.addresses.clear();
  for (const auto [base, offset] : direction.addresses) {
    frame.addresses.push_back(bases[base] + offset);
  }
  void* const* addresses = frame.addresses.data();
  for (const Step& step : direction.steps) {
    const profiler::Scope timed(profiler::kPlanStep, [&] { return step.primitive->describe(); });
    step.kernel->run(
        {addresses + step.first_input, addresses + step.first_output, addresses[step.scratch]});
  }
}

ArrayList Plan::run(const Direction& direction, Frame& frame, Arrays inputs,
                    const Buffer& arena) const {
  bind_bases(direction, frame, inputs);
  frame.bases[arena_base_] = arena.data();
  // Taken first, since an output may be a view of an input that another thread goes on to write.
  ArrayList outputs;
  for (const Place& output : direction.outputs) outputs.push_back(array_at(output, frame, inputs));

  {
    std::optional<BlockingScope> blocking;
    if (direction.elements >= kBlockingElements) {
      for (const Array& input : inputs) {
        if (input) frame.held.push_back(input.buffer());
      }
      blocking.emplace();
    }
    if (direction.replayer == nullptr || profiler::is_on(profiler::kPlanStep)) {
      run_steps(direction, frame, frame.bases);
    } else {
      direction.replayer->run(frame.bases, arena_base_,
                              [&](Replayer::Bases bases) { run_steps(direction, frame, bases); });
    }
  }
  frame.held.clear();
  return outputs;
}

std::string Plan::describe() const {
  std::string listing;
  for (const Direction& direction : directions_) {
    const char* name = &direction == directions_.data() ? "forward" : "backward";
    for (const Step& step : direction.steps) {
      listing += text("{}: {} -> {}\n", name, step.primitive->describe(), step.output);
    }
  }
  return listing;
}

}  // namespace glueball::plan

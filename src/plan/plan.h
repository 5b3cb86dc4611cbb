// A Plan is immutable: prepared kernels, and where their operands lie. What changes from call to
// call is in a Frame. So threads share a plan, and many forward passes may precede their backward.
//
// Every address is an offset from one of the plan's *bases*, which are numbered in this order: the
// graph's inputs, the prologue's results, the arrays that it returns, the arena, and packed inputs.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/accelerator.h"
#include "core/buffer.h"
#include "core/specs/append.h"
#include "plan/arena.h"
#include "plan/prologue.h"
#include "primitives/random_state.h"

namespace glueball::plan {

// The state of one call. Its memory is used again by later calls, of any plan.
struct Frame {
  // Lets go of everything but its own memory.
  void reset();

  Ref<Buffer> arena;
  Device device;  // of the arena
  std::shared_ptr<const ArrayList> constants;
  std::vector<Array> returned;
  std::vector<RandomKey> random_keys;
  std::vector<Ref<Buffer>> held;  // what kernels read, while other threads may run
  std::vector<std::byte*> bases;
  std::vector<void*> addresses;
};

class Plan {
 public:
  using OutputListener = std::function<void(size_t output, Array value)>;

  // It may swap the plan's prologue for an equal one.
  using Share = std::function<void(std::shared_ptr<Prologue>&)>;

  // The prologue may be given, if it is known to be the same.
  Plan(Program program, const Share& share, std::shared_ptr<Prologue> prologue = nullptr);

  // Each returns its share of the graph's outputs, and `inputs` are the graph's: see `Program`.
  ArrayList forward(Frame& frame, Arrays inputs) const;
  // Follows `forward` on the same frame. With `keep_frame`, it can be run again. On the host, any
  // `on_output` is given each output as soon as it is complete.
  ArrayList backward(Frame& frame, Arrays inputs, bool keep_frame,
                     const OutputListener& on_output = nullptr) const;

  // The part of `backward` that gives the new values of `Program::backward_writes`.
  ArrayList new_states(Frame& frame, Arrays inputs, bool keep_frame) const;

  // Its graph has kept only its inputs, which are its first values.
  const Program& program() const { return program_; }
  bool reads_input(size_t input) const { return reads_input_[input]; }
  const std::shared_ptr<Prologue>& prologue() const { return prologue_; }
  Device device() const { return device_; }
  ArenaSize arena_size() const { return arena_size_; }
  size_t step_count() const { return directions_[0].steps.size() + directions_[1].steps.size(); }
  std::string describe() const;

 private:
  friend class Builder;

  struct Address {
    int32_t base = 0;
    int64_t offset = 0;  // in bytes
  };
  // An array's worth of memory.
  struct Place {
    Address address;
    Layout layout;
  };
  struct Step {
    std::unique_ptr<Kernel> kernel;
    std::shared_ptr<const Primitive> primitive;
    Layout output;
    // In `Direction::addresses`. The address of its scratch follows those of its outputs.
    size_t first_input;
    size_t first_output;
    size_t scratch;
  };
  struct PackedInput {
    const Kernel* kernel;
    const Packing* packing;
    Place source;
    int32_t base;
  };
  // A returned array that may be given the memory of an input.
  struct Room {
    size_t returned;
    size_t input;
    const spec::Append* append;
  };
  struct Direction {
    std::vector<Step> steps;
    std::vector<Address> addresses;
    std::vector<PackedInput> packed_inputs;
    std::vector<bool> reads_base;  // by address, and so not just through a packed copy
    std::vector<std::pair<size_t, Layout>> allocations;  // of `Frame::returned`
    std::vector<Room> rooms;                             // the rest of those
    std::vector<Place> outputs;
    int64_t elements = 0;                // read and written
    std::unique_ptr<Replayer> replayer;  // on a GPU, if the steps can be recorded
  };

  void find_rooms();
  ArrayList run(const Direction& direction, Frame& frame, Arrays inputs, const Buffer& arena) const;
  ArrayList run_in_stages(const Direction& direction, Frame& frame, Arrays inputs,
                          const Buffer& arena, const OutputListener& on_output) const;
  // Binds the bases, and returns the outputs. Those that steps have yet to write are null, since
  // a view of a small part is a copy.
  ArrayList bind(const Direction& direction, Frame& frame, Arrays inputs,
                 const Buffer& arena) const;
  static void resolve_addresses(const Direction& direction, Frame& frame, Replayer::Bases bases);
  static void run_steps(std::span<const Step> steps, const Frame& frame);
  void bind_packed(const Direction& direction, Frame& frame, Arrays inputs) const;
  void bind_bases(const Direction& direction, Frame& frame, Arrays inputs) const;
  Array array_at(const Place& place, const Frame& frame, Arrays inputs) const;

  Program program_;
  Device device_;
  std::shared_ptr<Prologue> prologue_;
  std::array<Direction, 2> directions_;  // forward, backward
  std::vector<size_t> state_steps_;      // those of the backward steps that `new_states` runs
  std::vector<bool> reads_input_;
  std::vector<std::pair<Device, int64_t>> random_keys_;  // and their offsets in the arena
  ArenaSize arena_size_;
  int32_t first_constant_ = 0;
  int32_t first_returned_ = 0;
  int32_t arena_base_ = 0;
  int32_t base_count_ = 0;
};

}  // namespace glueball::plan

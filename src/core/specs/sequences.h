// Loops over time. Sequences are (steps, batch, features), and all operands are row-major.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/specs/fields.h"

namespace glueball::spec {

// The gates of an LSTM are input, forget, candidate and output; those of a GRU are reset, update
// and candidate.
enum class Cell : uint8_t { kRelu, kTanh, kLstm, kGru };
constexpr std::string_view names_of(Cell) { return "relu, tanh, lstm, gru"; }

constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1;
}

// One direction of one layer. Inputs:
//   the input's share of the gates, with the biases: (steps, batch, gates * units)
//   the hidden weight: (gates * units, units)
//   the first hidden state: (batch, units)
//   an LSTM's first cell state, or the hidden bias of a GRU, which stays apart from the input's
// Outputs:
//   every hidden state
//   an LSTM's cell states: (steps, batch, units)
//   with `keeps_gates`, (steps, batch, 4 * units): an LSTM's activated gates, or a GRU's followed
//   by the hidden share of its candidate
struct Recurrence {
  static constexpr std::string_view kName = "recurrence";
  Cell cell;
  bool reverse = false;
  bool keeps_gates = false;
  GLUEBALL_FIELDS(Recurrence, cell, reverse, keeps_gates);
};

// Inputs: the hidden weight, the first hidden state, every hidden state and their gradient; then
// the kept gates, if the cell has gates; then an LSTM's first cell state, its cell states and,
// optionally, their gradient.
// Outputs: the gradients of the input's share of the gates and of the first hidden state; then that
// of an LSTM's first cell state, or of the hidden share of a GRU's gates.
struct RecurrenceGradient {
  static constexpr std::string_view kName = "recurrence_gradient";
  Cell cell;
  bool reverse = false;
  GLUEBALL_FIELDS(RecurrenceGradient, cell, reverse);
};

// Connectionist temporal classification: (log-probabilities, int64 labels (batch, longest), int64
// step counts, int64 label counts) -> (the loss of each sample, its gradient). Labels that no
// alignment can spell give a loss and a gradient of 0.
struct CtcLoss {
  static constexpr std::string_view kName = "ctc_loss";
  int64_t blank;
  GLUEBALL_FIELDS(CtcLoss, blank);
};

}  // namespace glueball::spec

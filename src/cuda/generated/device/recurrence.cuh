// Recurrent layers in float32. See `core/specs/sequences.h` for the operands.
//
// A large layer takes a matrix product and a kernel for each step. In a small one the launches
// would cost more than the work, so one block takes a sample through all steps, with the weight in
// its registers and first-level cache.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

enum class Cell { kRelu, kTanh, kLstm, kGru };

template <Cell kCell>
constexpr int kGates = kCell == Cell::kLstm  ? 4
                       : kCell == Cell::kGru ? 3
                                             : 1;

// One unit of one sample, at the step that is taken `index`th.
class Unit {
 public:
  Unit(const RecurrenceParameters& p, int64_t index, int64_t sample, int64_t unit)
      : units_(p.units.value),
        unit_(unit),
        row_((p.reverse ? p.steps - 1 - index : index) * p.batch + sample),
        to_previous_(index == 0 ? 0 : (p.reverse ? p.batch : -p.batch) * units_),
        in_state_(sample * units_ + unit) {}

  // Its place in a sequence that has `count` values for each unit.
  int64_t at(int count = 1, int gate = 0) const { return (row_ * count + gate) * units_ + unit_; }
  int64_t in_state() const { return in_state_; }
  int64_t in_bias(int gate) const { return gate * units_ + unit_; }
  float before(const float* first_state, const float* states) const {
    return to_previous_ == 0 ? first_state[in_state_] : states[at() + to_previous_];
  }

 private:
  int64_t units_;
  int64_t unit_;
  int64_t row_;
  int64_t to_previous_;
  int64_t in_state_;
};

template <Cell kCell>
struct Forward {
  struct Inputs {
    float shares[kGates<kCell>];
    float biases[kGates<kCell>];
    float state;  // an LSTM's cell, or a GRU's hidden state
  };

  // All that does not wait for the product.
  Inputs fetch(const Unit& unit) const {
    Inputs in = {};
    for_each_lane<kGates<kCell>>([&](int gate) {
      in.shares[gate] = shares[unit.at(kGates<kCell>, gate)];
      if constexpr (kCell == Cell::kGru) in.biases[gate] = cell_or_bias[unit.in_bias(gate)];
    });
    if constexpr (kCell == Cell::kLstm) in.state = unit.before(cell_or_bias, cells);
    if constexpr (kCell == Cell::kGru) in.state = unit.before(first_hidden, hiddens);
    return in;
  }

  // `product(gate)` is the hidden state times the weight. Returns the new hidden state.
  template <class Product>
  float step(const Unit& unit, const Inputs& in, const Product& product) const {
    float own[4] = {};
    float hidden;
    if constexpr (kCell == Cell::kLstm) {
      for_each_lane<4>([&](int gate) {
        const float total = in.shares[gate] + product(gate);
        own[gate] = gate == 2 ? scalar::tanh(total) : scalar::sigmoid(total);
      });
      const float cell = cells[unit.at()] = std::fma(own[1], in.state, own[0] * own[2]);
      hidden = own[3] * scalar::tanh(cell);
    } else if constexpr (kCell == Cell::kGru) {
      for_each_lane<2>([&](int gate) {
        own[gate] = scalar::sigmoid(in.shares[gate] + (product(gate) + in.biases[gate]));
      });
      own[3] = product(2) + in.biases[2];
      own[2] = scalar::tanh(std::fma(own[0], own[3], in.shares[2]));
      hidden = std::fma(own[1], in.state - own[2], own[2]);
    } else {
      const float total = in.shares[0] + product(0);
      hidden = kCell == Cell::kRelu ? scalar::relu(total) : scalar::tanh(total);
    }
    if (kGates < kCell >> 1 && gates != nullptr) {
      for_each_lane<4>([&](int gate) { gates[unit.at(4, gate)] = own[gate]; });
    }
    return hiddens[unit.at()] = hidden;
  }

  const float* shares;
  const float* first_hidden;
  const float* cell_or_bias;
  float* hiddens;
  float* cells;
  float* gates;
};

template <Cell kCell>
struct Backward {
  struct Inputs {
    float gates[4];
    float dhidden;
    float dcell;
    float state;  // an LSTM's cell, or a plain layer's hidden state
    float old_state;
  };

  Inputs fetch(const Unit& unit) const {
    Inputs in = {};
    in.dhidden = dhiddens[unit.at()];
    if (dcells != nullptr) in.dcell = dcells[unit.at()];
    if constexpr (kCell != Cell::kGru) in.state = states[unit.at()];
    if constexpr (kGates < kCell >> 1) {
      for_each_lane<4>([&](int gate) { in.gates[gate] = gates[unit.at(4, gate)]; });
      in.old_state = unit.before(first_state, states);
    }
    return in;
  }

  // `product` is the gradient that came through the weight from the step after, and `bypass` that
  // which went round it: through an LSTM's cell, or a GRU's update gate. Returns the gradients of
  // the hidden share of the gates.
  Vector<float, 4> step(const Unit& unit, const Inputs& in, float product, float& bypass) const {
    const auto [first, second, candidate, fourth] = in.gates;
    Vector<float, 4> d = {};
    if constexpr (kCell == Cell::kLstm) {
      const float dy = in.dhidden + product;
      const float squashed = scalar::tanh(in.state);
      const float dcell = scalar::tanh_gradient(dy * fourth, squashed) + bypass + in.dcell;
      d = {scalar::sigmoid_gradient(dcell * candidate, first),
           scalar::sigmoid_gradient(dcell * in.old_state, second),
           scalar::tanh_gradient(dcell * first, candidate),
           scalar::sigmoid_gradient(dy * squashed, fourth)};
      bypass = dcell * second;
    } else if constexpr (kCell == Cell::kGru) {
      const float dy = in.dhidden + product + bypass;
      d[2] = scalar::tanh_gradient(dy * (1 - second), candidate);
      d[0] = scalar::sigmoid_gradient(d[2] * fourth, first);
      d[1] = scalar::sigmoid_gradient(dy * (in.old_state - candidate), second);
      bypass = dy * second;
    } else {
      const float dy = in.dhidden + product;
      d[0] = kCell == Cell::kRelu ? (in.state > 0 ? dy : 0) : scalar::tanh_gradient(dy, in.state);
    }
    for_each_lane<kGates<kCell>>(
        [&](int gate) { dshares[unit.at(kGates<kCell>, gate)] = d[gate]; });
    if constexpr (kCell == Cell::kGru) {
      d[2] *= first;
      for_each_lane<3>([&](int gate) { third_output[unit.at(3, gate)] = d[gate]; });
    }
    return d;
  }

  // After the last step back.
  void finish(const Unit& unit, float product, float bypass) const {
    dfirst_hidden[unit.in_state()] = kCell == Cell::kGru ? product + bypass : product;
    if constexpr (kCell == Cell::kLstm) third_output[unit.in_state()] = bypass;
  }

  const float* dhiddens;
  const float* dcells;
  const float* gates;
  const float* first_state;  // these two are an LSTM's cells, and otherwise hidden states
  const float* states;
  float* dshares;
  float* dfirst_hidden;
  float* third_output;
};

// `products` is (batch, gates * units).
template <Cell kCell, class... Pointers>
void step_forward(const RecurrenceParameters& p, const float* products, Pointers... operands) {
  int64_t sample = thread_in_grid();
  const int64_t number = take_digit(sample, p.units);
  if (sample >= p.batch) return;
  const Forward<kCell> layer = {operands...};
  const Unit unit(p, p.index, sample, number);
  products += sample * kGates<kCell> * p.units.value;
  layer.step(unit, layer.fetch(unit), [&](int gate) { return products[unit.in_bias(gate)]; });
}

// `products` and `bypasses` are (batch, units). An index of -1 finishes.
template <Cell kCell, class... Pointers>
void step_back(const RecurrenceParameters& p, const float* products, float* bypasses,
               Pointers... operands) {
  int64_t sample = thread_in_grid();
  const int64_t number = take_digit(sample, p.units);
  if (sample >= p.batch) return;
  const Backward<kCell> layer = {operands...};
  const Unit unit(p, p.index, sample, number);
  const bool is_last_step = p.index == p.steps - 1;
  const float product = is_last_step ? 0 : products[unit.in_state()];
  float bypass = is_last_step ? 0 : bypasses[unit.in_state()];
  if (p.index < 0) return layer.finish(unit, product, bypass);
  layer.step(unit, layer.fetch(unit), product, bypass);
  bypasses[unit.in_state()] = bypass;
}

// A vector times a row-major matrix, again and again, by one block. A thread has four columns, in
// one slice of the rows.
class RepeatedProduct {
 public:
  using Four = Vector<float, 4>;
  static constexpr int kMostValues = 4 * kRecurrenceThreads;

  struct Shared {
    Four vector[kMostValues / 4];
    Four slice_sums[kRecurrenceThreads];
  };

  // `rows` and `columns` are multiples of 4, up to kMostValues.
  RepeatedProduct(const float* matrix, int rows, int columns, Shared& shared)
      : shared_(shared), step_(columns / 4), slices_(kRecurrenceThreads / step_) {
    const int slice = threadIdx.x / step_;
    const int quads = (rows / 4 + slices_ - 1) / slices_;
    first_ = slice * quads;
    count_ = slice < slices_ ? lesser(quads, rows / 4 - first_) : 0;
    matrix_ = matrix + 4 * (4 * first_ * step_ + threadIdx.x % step_);
    for_each_lane<4 * kKeptQuads>([&](int row) {
      if (row / 4 < count_) kept_[row] = load<4>(matrix_, row * step_);
    });
  }

  float& input(int row) const { return shared_.vector[row / 4][row % 4]; }

  // All threads call it, once they have set their inputs.
  void multiply() const {
    __syncthreads();
    Four sums = {};
    const auto add_quad = [&](int quad, const auto& row_of) {
      const Four factors = shared_.vector[first_ + quad];
      for_each_lane<4>([&](int k) {
        const Four row = row_of(4 * quad + k);
        for_each_lane<4>([&](int i) { sums[i] = std::fma(factors[k], row[i], sums[i]); });
      });
    };
    for_each_lane<kKeptQuads>([&](int quad) {
      if (quad < count_) add_quad(quad, [&](int row) { return kept_[row]; });
    });
#pragma unroll 1
    for (int quad = kKeptQuads; quad < count_; ++quad) {
      add_quad(quad, [&](int row) { return load<4>(matrix_, row * step_); });
    }
    shared_.slice_sums[threadIdx.x] = sums;
    __syncthreads();
  }

  float output(int column) const {
    float total = 0;
    for (int slice = 0; slice < slices_; ++slice) {
      total += shared_.slice_sums[slice * step_ + column / 4][column % 4];
    }
    return total;
  }

 private:
  static constexpr int kKeptQuads = 4;  // of rows: 64 registers

  Shared& shared_;
  int step_;
  int slices_;
  int first_;
  int count_;
  const float* matrix_;
  Four kept_[4 * kKeptQuads];
};

// `weight` is transposed: (units, gates * units).
template <Cell kCell, class... Pointers>
void all_steps_forward(const RecurrenceParameters& p, const float* weight, Pointers... operands) {
  __shared__ RepeatedProduct::Shared shared;
  const int units = p.units.value;
  const int number = threadIdx.x;
  const Forward<kCell> layer = {operands...};
  const RepeatedProduct product(weight, units, kGates<kCell> * units, shared);
  if (number < units) product.input(number) = layer.first_hidden[blockIdx.x * units + number];
  for (int64_t index = 0; index < p.steps; ++index) {
    const Unit unit(p, index, blockIdx.x, number);
    typename Forward<kCell>::Inputs in;
    if (number < units) in = layer.fetch(unit);
    product.multiply();
    if (number >= units) continue;
    product.input(number) =
        layer.step(unit, in, [&](int gate) { return product.output(gate * units + number); });
  }
}

template <Cell kCell, class... Pointers>
void all_steps_back(const RecurrenceParameters& p, const float* weight, Pointers... operands) {
  __shared__ RepeatedProduct::Shared shared;
  const int units = p.units.value;
  const int number = threadIdx.x;
  const Backward<kCell> layer = {operands...};
  const RepeatedProduct product(weight, kGates<kCell> * units, units, shared);
  float bypass = 0;
  for (int64_t index = p.steps - 1; index >= -1; --index) {
    const Unit unit(p, index, blockIdx.x, number);
    typename Backward<kCell>::Inputs in;
    if (number < units && index >= 0) in = layer.fetch(unit);
    const bool is_last_step = index == p.steps - 1;
    if (!is_last_step) product.multiply();
    if (number >= units) continue;
    const float carried = is_last_step ? 0 : product.output(number);
    if (index < 0) return layer.finish(unit, carried, bypass);
    const Vector<float, 4> d = layer.step(unit, in, carried, bypass);
    for_each_lane<kGates<kCell>>([&](int gate) { product.input(gate * units + number) = d[gate]; });
  }
}

}  // namespace glueball::cuda::device

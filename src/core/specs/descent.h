// An optimizer's update of one weight, as a straight-line elementwise program.
//
// `core/descent_rules.h` has the programs. The CPU's kernel unrolls each when it is compiled, the
// GPU's prints it as source, and `primitives/descent.cc` runs it on arrays for any other dtype.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/specs/elementwise.h"

namespace glueball {

// The numbers that a rule may read. Each weight has its own.
template <class T>
struct DescentSettingsOf {
  T rate = 0;
  T decay = 0;
  T rescale = 1;
  T clip = -1;     // the bound of a gradient's elements; none if negative
  T momentum = 0;  // how much of its past a velocity or a mean keeps
  T beta2 = 0;     // the same for a mean square
  T epsilon = 0;
  T step = 0;   // counted from 1; with 0, averages are not corrected for having started at zero
  T eta = 0;    // a second factor of the rate
  T lamda = 0;  // the strength of a rule's own penalty
  T low = -1;   // bounds of a weight's size; none if negative
  T high = -1;
  T schedule = 0;  // Nadam's product of all momenta so far
  T schedule_decay = 0;

  using Member = T DescentSettingsOf::*;
  static constexpr std::array<std::pair<std::string_view, Member>, 14> by_name() {
    using S = DescentSettingsOf;
    return {{{"rate", &S::rate},
             {"decay", &S::decay},
             {"rescale", &S::rescale},
             {"clip", &S::clip},
             {"momentum", &S::momentum},
             {"beta2", &S::beta2},
             {"epsilon", &S::epsilon},
             {"step", &S::step},
             {"eta", &S::eta},
             {"lamda", &S::lamda},
             {"low", &S::low},
             {"high", &S::high},
             {"schedule", &S::schedule},
             {"schedule_decay", &S::schedule_decay}}};
  }

  bool operator==(const DescentSettingsOf&) const = default;
};
using DescentSettings = DescentSettingsOf<double>;

struct DescentRule {
  // The arrays, which all have the weight's shape. Those before the gradient are also written.
  static constexpr int kWeight = 0;
  static constexpr int kFirstState = 1;
  static constexpr int kGradient = 4;
  static constexpr int kNoise = 5;  // standard normal, and new in each step
  static constexpr int kArrays = 6;

  static constexpr int kMostNumbers = 2;
  static constexpr int kMostCoefficients = 16;
  static constexpr int kMostValues = 100;

  enum class Source : uint8_t { kConstant, kSetting, kNumber, kArray, kOperation };
  // How often a value is worked out. The host does so in double precision, and hands kernels the
  // results that they read, as *coefficients*.
  enum class Stage : uint8_t { kOnHost, kPerWeight, kPerElement };

  struct Value {
    Source source = Source::kConstant;
    Stage stage = Stage::kOnHost;
    ElementOp op = ElementOp::kAdd;
    std::array<uint8_t, 3> operands{};  // for a setting, number or array, the first says which
    int16_t coefficient = -1;
    int16_t last_reader = -1;
    bool needs_numbers = false;
    double constant = 0;
  };

  // *Numbers* are single values that lie on the device. Callers give them, unless the rule
  // *measures*: then they are sums of squares over the weight, which take a pass of their own. That
  // pass also writes the states that need no numbers, so the second pass reads their new values.
  constexpr bool measures() const { return summed[0] >= 0; }
  constexpr int given_count() const { return measures() ? 0 : number_count; }
  constexpr bool writes(int array, bool is_measuring) const {
    if (array >= kGradient || results[array] < 0) return false;
    return !measures() || is_measuring != values[results[array]].needs_numbers;
  }
  // The state that the measuring pass has written this value to, or -1.
  constexpr int measured_state(int value) const {
    for (int array = kFirstState; measures() && array < kGradient; ++array) {
      if (results[array] == value && writes(array, true)) return array;
    }
    return -1;
  }
  // The gradient, and then the noise or the given numbers.
  constexpr int input_count() const { return 1 + (has_noise ? 1 : 0) + given_count(); }

  void write_coefficients(const DescentSettings& settings, float* coefficients) const;
  // Fills in the values that are worked out on the host.
  void evaluate_on_host(const DescentSettings& settings,
                        std::span<double, kMostValues> known) const;

  std::string_view name;
  int state_count = 0;
  int number_count = 0;
  int coefficient_count = 0;
  int value_count = 0;
  bool has_noise = false;
  std::array<int, kGradient> results = {-1, -1, -1, -1};  // the new value of each array
  std::array<int, kMostNumbers> summed = {-1, -1};
  int costly = -1;  // a value that the second pass may rather read back than work out again
  std::array<Value, kMostValues> values{};
};

// Rules may share a name if they differ in their number of states. Throws if there is none.
const DescentRule& descent_rule(std::string_view name, int state_count);
std::span<const DescentRule> descent_rules();

namespace spec {

// One step on many float32 weights, in place. For each weight in turn, the inputs are the rule's.
// The outputs, which are also read, are the weight and its states. All are dense, with like
// strides.
struct Descend {
  static constexpr std::string_view kName = "descend";

  int output_count() const { return 1 + rule->state_count + (has_halves ? 1 : 0); }

  const DescentRule* rule;
  // The gradients have 16 bits, and so has one more output each, which gets the new weight rounded.
  bool has_halves = false;
  std::vector<float> coefficients;
};

}  // namespace spec
}  // namespace glueball

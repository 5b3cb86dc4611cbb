// It follows the input through elementwise steps with scalars, and keeps a formula for each value.
#include "plan/gates.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "core/specs/elementwise.h"

namespace glueball::plan {
namespace {

using enum ElementOp;
using Activation = spec::Epilogue::Activation;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// factor * curve(slope * x + intercept) + shift, and then perhaps times x.
struct Formula {
  enum class Curve : uint8_t { kLine, kClip, kSigmoid, kErf };
  Curve curve = Curve::kLine;  // a line has no factor or shift
  double slope = 1;
  double intercept = 0;
  double low = -kInfinity;
  double high = kInfinity;
  double factor = 1;
  double shift = 0;
  bool is_times_x = false;
};
using Curve = Formula::Curve;
using Outcome = std::optional<Formula>;  // nothing for a step that has no such formula

Formula scaled(Formula f, double by) {
  (f.curve == Curve::kLine ? f.slope : f.factor) *= by;
  (f.curve == Curve::kLine ? f.intercept : f.shift) *= by;
  return f;
}

Outcome shifted(Formula f, double by) {
  if (f.is_times_x) return std::nullopt;
  (f.curve == Curve::kLine ? f.intercept : f.shift) += by;
  return f;
}

Outcome curved(Formula f, Curve curve) {
  if (f.curve != Curve::kLine) return std::nullopt;
  f.curve = curve;
  return f;
}

Outcome clipped(Formula f, double low, double high) {
  const bool is_bare = f.factor == 1 && f.shift == 0 && !f.is_times_x;
  if (f.curve > Curve::kClip || !is_bare || !(low <= high)) return std::nullopt;
  f.curve = Curve::kClip;
  f.low = std::clamp(f.low, low, high);
  f.high = std::clamp(f.high, low, high);
  return f;
}

Outcome product(const Formula& line, Formula f) {
  if (line.curve != Curve::kLine || line.intercept != 0) return std::nullopt;
  if (f.curve == Curve::kLine || f.is_times_x) return std::nullopt;
  f.is_times_x = true;
  return scaled(f, line.slope);
}

// `f` is the first operand, unless they commute, and the others are numbers.
Outcome step(ElementOp op, const Formula& f, double a, double b) {
  switch (op) {
    case kAdd:
      return shifted(f, a);
    case kSubtract:
      return shifted(f, -a);
    case kMultiply:
      return scaled(f, a);
    case kDivide:
      return scaled(f, 1 / a);
    case kMultiplyAdd:
      return shifted(scaled(f, a), b);
    case kRelu:
      return clipped(f, 0, kInfinity);
    case kMaximum:
      return clipped(f, a, kInfinity);
    case kMinimum:
      return clipped(f, -kInfinity, a);
    case kClip:
      return clipped(f, a, b);
    case kSigmoid:
      return curved(f, Curve::kSigmoid);
    case kErf:
      return curved(f, Curve::kErf);
    default:
      return std::nullopt;
  }
}

// Constants such as a sixth have been rounded to float32.
bool is_about(double value, double exact) { return std::abs(value - exact) <= 2e-7 * exact; }

std::optional<Gate> as_gate(const Formula& f) {
  // Steeper or flatter ones could overflow in other places than their steps would.
  const auto is_moderate = [](double slope) { return slope > 1e-6 && slope < 1e6; };
  if (!f.is_times_x || !is_moderate(f.slope)) return std::nullopt;
  if (f.curve == Curve::kClip && is_moderate(f.factor) && std::isfinite(f.intercept) &&
      f.factor * f.low + f.shift == 0 && is_about(f.factor * f.high + f.shift, 1)) {
    const double range = f.high - f.low;
    return Gate{Activation::kHardSwish, static_cast<float>(f.slope / range),
                static_cast<float>((f.intercept - f.low) / range)};
  }
  if (f.intercept != 0) return std::nullopt;
  if (f.curve == Curve::kSigmoid && is_about(f.factor, 1) && f.shift == 0) {
    return Gate{Activation::kSwish, static_cast<float>(f.slope)};
  }
  if (f.curve == Curve::kErf && is_about(f.slope, 1 / std::numbers::sqrt2) &&
      is_about(f.factor, 0.5) && is_about(f.shift, 0.5)) {
    return Gate{Activation::kGelu};
  }
  return std::nullopt;
}

using Formulas = std::map<ValueId, Formula>;

Outcome formula_of(const Rewriter& rewriter, const Graph::Node& node, const Formulas& formulas) {
  const auto* map = node.primitive->as<spec::Map>();
  if (map == nullptr) return std::nullopt;
  SmallVector<Formula, 3> known;
  SmallVector<double, 3> numbers;
  for (const ValueId input : node.inputs) {
    if (const auto found = formulas.find(input); found != formulas.end()) {
      known.push_back(found->second);
    } else if (const std::optional<Scalar> number = rewriter.scalar(input)) {
      numbers.push_back(number->real());
    } else {
      return std::nullopt;
    }
  }
  const ElementOp op = map->op;
  if (known.size() == 2 && op == kMultiply) {
    const Outcome forward = product(known[0], known[1]);
    return forward ? forward : product(known[1], known[0]);
  }
  const bool commutes = op == kAdd || op == kMultiply || op == kMaximum || op == kMinimum;
  if (known.size() != 1 || (!commutes && !formulas.contains(node.inputs[0]))) return std::nullopt;
  numbers.resize(2, 0);
  return step(op, known[0], numbers[0], numbers[1]);
}

}  // namespace

std::optional<Gate> find_gate(const Rewriter& rewriter, ValueId input) {
  constexpr size_t kMostNodes = 12;
  Formulas formulas = {{input, Formula()}};
  std::map<int, const Graph::Node*> waiting;  // readers of those values, by position
  SmallVector<const Graph::Node*, 8> nodes;
  for (ValueId value = input; nodes.size() < kMostNodes && !rewriter.is_output(value);) {
    for (const Graph::Node* reader : rewriter.readers(value)) {
      waiting.emplace(rewriter.position(*reader), reader);
    }
    if (waiting.empty()) break;
    const Graph::Node* node = waiting.extract(waiting.begin()).mapped();
    value = node->outputs[0];
    const Outcome formula = formula_of(rewriter, *node, formulas);
    if (!formula || rewriter.layout(value) != rewriter.layout(input)) break;
    formulas.emplace(value, *formula);
    nodes.push_back(node);
    if (std::optional<Gate> gate = as_gate(*formula); gate && waiting.empty()) {
      gate->nodes = nodes;
      return gate;
    }
  }
  return std::nullopt;
}

}  // namespace glueball::plan

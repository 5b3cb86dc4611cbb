// Turns float32 steps between `dequantize` and `quantize` into steps on codes. The patterns are
// listed in `primitives/quantization.h`.
#include <cmath>
#include <limits>

#include "core/axes.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/quantization.h"

namespace glueball::plan {
namespace {

using Node = Graph::Node;

// How many views and copies a pattern may span, which keeps the search linear.
constexpr int kMostMoves = 16;

Layout with_dtype(Layout layout, DType dtype) {
  layout.dtype = dtype;
  return layout;
}

// Whether the node only moves elements.
bool is_move(const Rewriter& rewriter, const Node& node) {
  return (node.primitive->is_view() || node.primitive->as<CopyAs>() != nullptr) &&
         rewriter.layout(node.inputs[0]).dtype == rewriter.layout(node.outputs[0]).dtype;
}

// The same move of `x`, which has the strides of the node's input.
Array move_alike(const Rewriter& rewriter, const Node& node, const Array& x) {
  const Layout layout = with_dtype(rewriter.layout(node.outputs[0]), x.dtype());
  if (!node.primitive->is_view()) return copy_as(x, layout);
  return reinterpret(x, layout, node.primitive->view(rewriter.layout(node.inputs[0])).offset);
}

// Null unless all the elements are one.
Array as_number(const Rewriter& rewriter, ValueId value) {
  const Layout& layout = rewriter.layout(value);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != 0) return {};
  }
  return layout.size() == 0 ? Array() : reinterpret(rewriter.array(value), {{}, {}, layout.dtype});
}

class Narrower {
 public:
  explicit Narrower(Rewriter& rewriter) : rewriter_(rewriter) {}

  // A product is first given a float32 output, which goes unread if a `quantize` takes it in.
  bool rewrite(const Node& node) {
    const ValueId output = node.outputs[0];
    if (rewriter_.stage(node) == Stage::kPrologue || layout(output).size() == 0) return false;
    Array result;
    if (const auto* quantize = node.primitive->as<spec::Quantize>()) {
      const Target target{as_number(rewriter_, node.inputs[1]), quantize->codes, &node};
      if (target.scale) result = as_codes(node.inputs[0], target, kMostMoves);
      if (target.scale && !result) result = with_factors(node.inputs[0], target);
    } else {
      result = product(node, {});
    }
    if (result) rewriter_.replace(output, result);
    return static_cast<bool>(result);
  }

 private:
  struct Target {
    Array scale;
    DType dtype = DType::kFloat32;
    const Node* quantize = nullptr;
  };

  const Layout& layout(ValueId value) const { return rewriter_.layout(value); }

  // The steps of `source`, a `dequantize`, for each index of an axis of `value`, which views it.
  Array steps_along(const Node& source, ValueId value, int axis) const {
    const Layout& whole = layout(source.outputs[0]);
    const Layout& view = layout(value);
    if (!view.is_dense() || view.size() != whole.size()) return {};
    const Layout steps = broadcast_layout(layout(source.inputs[1]), whole.shape);
    int64_t stride = 0;
    for (int own = 0; own < whole.rank(); ++own) {
      if (whole.shape[own] == 1 || steps.strides[own] == 0) continue;
      if (whole.shape[own] != view.shape[axis] || whole.strides[own] != view.strides[axis])
        return {};
      stride = steps.strides[own];
    }
    return reinterpret(rewriter_.array(source.inputs[1]),
                       {{view.shape[axis]}, {stride}, DType::kFloat32});
  }

  // The codes that `value` stands for, with its strides. They have one step, or one for each index
  // of `channel_axis`.
  std::optional<Term> codes_of(ValueId value, std::optional<int> channel_axis = {}) const {
    SmallVector<const Node*, 4> moves;
    const Node* node = rewriter_.producer(value);
    for (; node != nullptr && is_move(rewriter_, *node) && moves.size() < kMostMoves;
         node = rewriter_.producer(node->inputs[0])) {
      moves.insert(moves.begin(), node);
      if (!node->primitive->is_view()) channel_axis.reset();
    }
    if (node == nullptr || node->primitive->as<spec::Dequantize>() == nullptr ||
        !is_code(layout(node->inputs[0]).dtype)) {
      return std::nullopt;
    }
    Term term{rewriter_.array(node->inputs[0]), as_number(rewriter_, node->inputs[1])};
    if (!term.step && channel_axis) term.step = steps_along(*node, value, *channel_axis);
    if (!term.step) return std::nullopt;
    for (const Node* move : moves) term.data = move_alike(rewriter_, *move, term.data);
    return term;
  }

  // This and the functions below return null where the pattern does not fit.
  Array product(const Node& node, const Target& target) const {
    const auto* matmul = node.primitive->as<spec::MatMul>();
    const auto* convolution = node.primitive->as<spec::Convolution>();
    if (matmul == nullptr && convolution == nullptr) return {};
    const spec::Epilogue& given = matmul != nullptr ? matmul->epilogue : convolution->epilogue;
    const ValueId output = node.outputs[0];
    if (!rewriter_.has_kernel(spec::IntegerMatMul{{given, target.dtype}}, node.inputs, output)) {
      return {};
    }
    const int weight_axis = matmul != nullptr ? layout(output).rank() - 1 : 0;
    const std::optional<Term> data = codes_of(node.inputs[0]);
    const std::optional<Term> weight = data ? codes_of(node.inputs[1], weight_axis) : std::nullopt;
    if (!data || !weight) return {};

    Requantization after{.output = target.dtype, .output_scale = target.scale};
    Epilogue& epilogue = after.epilogue;
    size_t next = 2;
    epilogue.scale = broadcast_to(data->step * weight->step, {weight->data.extent(weight_axis)});
    if (given.has_scale) epilogue.scale = epilogue.scale * rewriter_.array(node.inputs[next++]);
    if (given.has_bias) epilogue.bias = rewriter_.array(node.inputs[next++]);
    if (given.has_residual) {
      const Term residual = term_of(node.inputs[next++]);
      epilogue.residual = residual.data;
      after.residual_step = residual.step;
    }
    if (next < node.inputs.size()) epilogue.slopes = rewriter_.array(node.inputs[next]);
    epilogue.activation = given.activation;
    epilogue.low = given.low;
    epilogue.high = given.high;
    epilogue.slope = given.slope;
    epilogue.intercept = given.intercept;
    if (matmul != nullptr) return integer_matmul(data->data, weight->data, after);
    return integer_convolution(data->data, weight->data, convolution->geometry, after);
  }

  Term term_of(ValueId value) const {
    if (std::optional<Term> codes = codes_of(value)) return *codes;
    const Array floats = rewriter_.array(value);
    return {floats, scalar_like(1, floats)};
  }

  // The producer of a value that only leads to the target.
  const Node* feeder(ValueId value, const Target& target) const {
    const Node* node =
        rewriter_.sole_reader(value) != nullptr ? rewriter_.producer(value) : nullptr;
    const bool fits = node != nullptr && layout(value).size() > 0 &&
                      rewriter_.stage(*node) == rewriter_.stage(*target.quantize);
    return fits ? node : nullptr;
  }

  // A factor for each index of the last axis goes into the scale.
  Array with_factors(ValueId value, const Target& target) const {
    const Node* node = feeder(value, target);
    if (!is_map(node, ElementOp::kMultiply)) return {};
    const Layout& result = layout(value);
    if (layout(node->inputs[0]) != result || result.rank() < 2 || result.strides.back() != 1 ||
        layout(node->inputs[1]).shape != Shape{result.shape.back()}) {
      return {};
    }
    return quantize(rewriter_.array(node->inputs[0]),
                    rewriter_.array(node->inputs[1]) * target.scale, target.dtype);
  }

  // The value before a number was added to it, which goes into `shift`.
  ValueId unshifted(ValueId value, double& shift) const {
    const Node* node = rewriter_.producer(value);
    const bool adds = is_map(node, ElementOp::kAdd);
    if (!adds && !is_map(node, ElementOp::kSubtract)) return value;
    const std::optional<Scalar> number = rewriter_.scalar(node->inputs[1]);
    if (!number || !std::isfinite(number->real()) || layout(node->inputs[0]) != layout(value)) {
      return value;
    }
    shift += adds ? number->real() : -number->real();
    return node->inputs[0];
  }

  // Codes, or their sum with another array, and then a clip.
  Array rescaled(ValueId value, const Target& target) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Layout& result = layout(value);
    std::optional<Scalar> low = -kInfinity;
    std::optional<Scalar> high = kInfinity;
    double last_shift = 0;
    if (feeder(value, target) != nullptr) value = unshifted(value, last_shift);
    if (const Node* node = feeder(value, target); is_map(node, ElementOp::kRelu)) {
      low = 0;
      value = node->inputs[0];
    } else if (is_map(node, ElementOp::kClip)) {
      low = rewriter_.scalar(node->inputs[1]);
      high = rewriter_.scalar(node->inputs[2]);
      value = node->inputs[0];
    }
    if (!low || !high || !(low->real() <= high->real())) return {};

    double shift = last_shift;
    value = unshifted(value, shift);
    const Node* sum = feeder(value, target);
    const ValueIds operands = is_map(sum, ElementOp::kAdd) ? sum->inputs : ValueIds{value};
    SmallVector<Term, 2> terms;
    bool has_codes = false;
    for (const ValueId operand : operands) {
      if (layout(operand) != result) return {};
      has_codes |= is_code(terms.emplace_back(term_of(unshifted(operand, shift))).data.dtype());
    }
    if (!has_codes) return {};
    return requantize(terms, target.scale, target.dtype,
                      static_cast<float>(low->real() + last_shift),
                      static_cast<float>(high->real() + last_shift), static_cast<float>(shift));
  }

  Array pooled(const Node& node, const spec::Pool& pool, const Target& target) const {
    const spec::IntegerPool narrow{pool.kind, pool.windows, target.dtype};
    const std::optional<Term> image = codes_of(node.inputs[0]);
    if (!image || pool.gives_taps || !rewriter_.has_kernel(narrow, node.inputs, node.outputs[0])) {
      return {};
    }
    return integer_pool(*image, target.scale, narrow);
  }

  Array assembled(const Node& node, spec::Assemble spec, const Target& target, int moves) const {
    ArrayList parts;
    for (const ValueId input : node.inputs) parts.push_back(as_codes(input, target, moves));
    const auto is_null = [](const Array& part) { return !part; };
    if (std::all_of(parts.begin(), parts.end(), is_null)) return {};
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i])
        parts[i] = quantize(rewriter_.array(node.inputs[i]), target.scale, target.dtype);
      spec.parts[i].layout.dtype = target.dtype;
    }
    spec.output.dtype = target.dtype;
    return assemble(std::move(spec), parts);
  }

  // `value` quantized, if that can be had without making it.
  Array as_codes(ValueId value, const Target& target, int moves) const {
    if (Array codes = rescaled(value, target)) return codes;
    const Node* node = feeder(value, target);
    if (node == nullptr || moves == 0) return {};
    if (const auto* pool = node->primitive->as<spec::Pool>()) return pooled(*node, *pool, target);
    if (const auto* assemble = node->primitive->as<spec::Assemble>()) {
      return assembled(*node, *assemble, target, moves - 1);
    }
    if (!is_move(rewriter_, *node)) return product(*node, target);
    const Layout& source = layout(node->inputs[0]);
    if (source.size() != layout(value).size()) return {};
    const Array codes = as_codes(node->inputs[0], target, moves - 1);
    if (!codes || (node->primitive->is_view() && !codes.layout().has_strides_of(source))) return {};
    return move_alike(rewriter_, *node, codes);
  }

  Rewriter& rewriter_;
};

// The int32 sums of a product, and whatever is added to them, as float32 steps. Null if `value` is
// something else, or has other readers.
Array sums_as_floats(const Rewriter& rewriter, ValueId value, int moves) {
  const Node* node = rewriter.producer(value);
  if (node == nullptr || rewriter.sole_reader(value) == nullptr || moves == 0) return {};
  const auto real = [&](size_t input) {
    const Array codes = rewriter.array(node->inputs[input]);
    return dequantize(codes, Array::scalar(1, DType::kFloat32, codes.device()));
  };
  if (node->primitive->as<spec::IntegerMatMul>() != nullptr) return matmul(real(0), real(1));
  if (const auto* product = node->primitive->as<spec::IntegerConvolution>()) {
    return convolution(real(0), real(1), product->geometry);
  }
  const bool is_sum = is_map(node, ElementOp::kAdd);
  if (!is_sum && !is_move(rewriter, *node)) return {};
  const Array sums = sums_as_floats(rewriter, node->inputs[0], moves - 1);
  if (!sums || !is_sum) return sums ? move_alike(rewriter, *node, sums) : sums;
  return with_strides_of(sums + cast(rewriter.array(node->inputs[1]), DType::kFloat32),
                         rewriter.layout(value));
}

}  // namespace

void open_integer_products(Program& program) {
  const Graph& graph = program.graph;
  if (!has_node<spec::IntegerMatMul>(graph) && !has_node<spec::IntegerConvolution>(graph)) return;
  Rewriter rewriter(program);
  rewriter.rewrite([&](const Node& node) {
    if (node.primitive->as<spec::Dequantize>() == nullptr ||
        rewriter.layout(node.inputs[0]).dtype != DType::kInt32 ||
        rewriter.stage(node) == Stage::kPrologue) {
      return false;
    }
    const Array sums = sums_as_floats(rewriter, node.inputs[0], kMostMoves);
    if (sums) rewriter.replace(node.outputs[0], sums * rewriter.array(node.inputs[1]));
    return static_cast<bool>(sums);
  });
}

void fuse_quantization(Program& program) {
  if (!has_node<spec::Dequantize>(program.graph)) return;
  Rewriter rewriter(program);
  Narrower narrower(rewriter);
  rewriter.rewrite([&](const Node& node) { return narrower.rewrite(node); });
}

}  // namespace glueball::plan

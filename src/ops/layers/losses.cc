// Losses, and the output layers that end a graph. An output layer returns a prediction, and sends
// back the gradient of a loss against its label, whatever gradient arrives.
#include "autograd/tape.h"
#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/layers.h"
#include "primitives/reduce.h"
#include "primitives/sequences.h"

namespace glueball {
namespace {

using LossGradient =
    std::function<Array(const Array& output, const Array& label, const Backward& backward)>;

Array output_layer(const Array& data, const Array& label,
                   const std::function<Array(const Array&)>& predict, LossGradient gradient) {
  require_floating(data);
  Array output = predict(stop_gradient(data));
  if (!modes().recording) return output;
  return with_effect(Effect::kStartsGradient, {data, label}, {output}, Saves::kBoth,
                     [gradient = std::move(gradient)](Backward& backward) {
                       const Array prediction = widened(backward.output());
                       const Array target = cast(backward.input(1), prediction.dtype());
                       backward.set(0, gradient(prediction, target, backward));
                     })[0];
}

Array identity(const Array& x) { return x; }

// Whether each index of axis 1 is the class that `labels`, with extent 1 there, name.
Array is_labelled(const Array& labels, int64_t classes) {
  const Array all = arange(0, 1, classes, DType::kInt32, labels.device());
  return test(ElementOp::kEqual, cast(labels, DType::kInt32), along_axis(all, 1, labels.rank()));
}

// How many elements of a mask are set, but at least 1, as a divisor.
Array count_set(const Array& mask, DType dtype) {
  return maximum(sum(cast(mask, dtype), axis_range(0, mask.rank())), 1);
}

struct SoftmaxOutput {
  double grad_scale;
  double ignore_label;
  bool multi_output;
  bool use_ignore;
  bool preserve_shape;
  std::string normalization;
  bool out_grad;
  double smooth_alpha;

  // (samples, classes, positions).
  Shape grouped(const Shape& shape) const {
    const int rank = static_cast<int>(shape.size());
    require(rank >= (multi_output ? 2 : 1), "data of shape {} has too few axes", shape);
    if (multi_output) return {shape[0], shape[1], extent_product(shape, 2, rank)};
    const int split = preserve_shape ? rank - 1 : 1;
    return {extent_product(shape, 0, split), extent_product(shape, split, rank), 1};
  }

  Array gradient_against_classes(const Array& output, const Array& label) const {
    const Shape shape = grouped(output.shape());
    require(label.size() == shape[0] * shape[2],
            "SoftmaxOutput expected {} labels for data of shape {}, got shape {}",
            shape[0] * shape[2], output.shape(), label.shape());
    const Array labels = reshape(label, {shape[0], 1, shape[2]});
    const double others = smooth_alpha / static_cast<double>(std::max<int64_t>(shape[1] - 1, 1));
    Array gradient = reshape(output, shape) - select(is_labelled(labels, shape[1]),
                                                     scalar_like(1 - smooth_alpha, output), others);
    const Array is_valid =
        test(ElementOp::kNotEqual, cast(labels, DType::kInt32), Scalar(ignore_label).integer());
    if (use_ignore) gradient = select(is_valid, gradient, 0);
    if (normalization == "valid") {
      gradient = gradient * (grad_scale / count_set(is_valid, output.dtype()));
    } else {
      const int64_t divisor = shape[2] * (normalization == "batch" ? shape[0] : 1);
      gradient = gradient * (grad_scale / static_cast<double>(divisor));
    }
    return reshape(gradient, output.shape());
  }

  Array operator()(const Array& output, const Array& label, const Backward& backward) const {
    const Array gradient = label.shape() == output.shape()
                               ? (output - label) * grad_scale
                               : gradient_against_classes(output, label);
    return out_grad ? gradient * cast(backward.gradient(), gradient.dtype()) : gradient;
  }
};

Array softmax_output(const Array& data, const Array& label, double grad_scale, double ignore_label,
                     bool multi_output, bool use_ignore, bool preserve_shape,
                     const std::string& normalization, bool out_grad, double smooth_alpha) {
  const SoftmaxOutput layer = {grad_scale,     ignore_label,  multi_output, use_ignore,
                               preserve_shape, normalization, out_grad,     smooth_alpha};
  const Shape grouped = layer.grouped(data.shape());
  const int64_t per_line = data.size() / std::max<int64_t>(data.extent(-1), 1);
  // MXNet gives unflattened data a label for each line, though only its forward pass takes that.
  require(label.shape() == data.shape() || label.size() == grouped[0] * grouped[2] ||
              (!multi_output && label.size() == per_line),
          "expected {} labels or the data's shape {}, got shape {}", grouped[0] * grouped[2],
          data.shape(), label.shape());
  const auto predict = [&](const Array& x) {
    if (multi_output || preserve_shape) return softmax(x, multi_output ? 1 : -1);
    return reshape(softmax(reshape(x, grouped), 1), x.shape());
  };
  return output_layer(data, label, predict, layer);
}

// A label may have several shapes, so `usual` gives it one only if it has none.
InferenceRule infer_label(Shape (*usual)(const Shape& data, const Attributes&)) {
  return [usual](Inference& inference) {
    shape_of_first_input(inference);
    const PartialArray& data = inference.inputs[0];
    if (data.has_full_shape() && !data.shape->empty() && !inference.inputs[1].has_full_shape()) {
      inference.inputs[1].refine(usual(*data.shape, inference.attributes));
    }
  };
}

Shape without_last_axis(const Shape& data, const Attributes& /*attributes*/) {
  return data.size() == 1 ? data : Shape(data.begin(), data.end() - 1);
}

Shape softmax_label_shape(const Shape& data, const Attributes& attributes) {
  if (!attributes.get<bool>("multi_output")) return without_last_axis(data, attributes);
  return {data[0], extent_product(data, 2, static_cast<int>(data.size()))};
}

// A label may have any dtype, and has the data's unless it is given one.
void infer_label_dtypes(Inference& inference) {
  dtype_of_input(0)(inference);
  for (PartialArray& label : inference.inputs.subspan(1)) {
    if (!label.dtype) label.dtype = inference.inputs[0].dtype;
  }
}

void define_regression(Table& table, std::string_view name, std::string_view doc,
                       Array (*predict)(const Array&), Array (*slope)(const Array& error)) {
  table
      .define(name, "data, label, grad_scale=1", doc,
              [=](const Array& data, const Array& label, double grad_scale) {
                require(data.rank() > 0 && label.rank() > 0 && label.size() == data.size() &&
                            label.extent(0) == data.extent(0),
                        "expected a label for each element of shape {}, got shape {}", data.shape(),
                        label.shape());
                const auto outputs =
                    static_cast<double>(extent_product(data.shape(), 1, data.rank()));
                return output_layer(data, label, predict,
                                    [=](const Array& output, const Array& target, const Backward&) {
                                      return slope(output - reshape(target, output.shape())) *
                                             (grad_scale / outputs);
                                    });
              })
      .infer_shapes(infer_label([](const Shape& data, const Attributes&) {
        return data.size() == 2 && data[1] == 1 ? Shape{data[0]} : data;
      }))
      .infer_dtypes(infer_label_dtypes)
      .trait(Trait::kIgnoresHeadGradient);
}

Array svm_output(const Array& data, const Array& label, double margin, double coefficient,
                 bool use_linear) {
  require(data.rank() == 2 && label.size() == data.extent(0),
          "expected data (batch, classes) and a label for each row, got shapes {} and {}",
          data.shape(), label.shape());
  return output_layer(
      data, label, identity, [=](const Array& scores, const Array& labels, const Backward&) {
        const Array is_right = is_labelled(reshape(labels, {labels.size(), 1}), scores.extent(1));
        const Array sign = select(is_right, scalar_like(-1, scores), 1);
        const Array shortfall = relu(multiply_add(scores, sign, margin));
        return (use_linear ? map(ElementOp::kSign, {shortfall}) : shortfall * 2) * sign *
               coefficient;
      });
}

Array make_loss(const Array& data, double grad_scale, double valid_thresh,
                const std::string& normalization) {
  require_floating(data);
  const bool counts_valid = normalization == "valid";
  // As in MXNet, the batch is every axis but the last.
  const double scale =
      normalization == "batch"
          ? grad_scale / static_cast<double>(extent_product(data.shape(), 0, data.rank() - 1))
          : grad_scale;
  return with_effect(
      Effect::kStartsGradient, {data}, {stop_gradient(data)},
      counts_valid ? Saves::kInputs : Saves::kNothing, [=](Backward& backward) {
        const Array& x = backward.input(0);
        if (!counts_valid) return backward.set(0, full_like(x, scale));
        const Array is_valid = test(ElementOp::kGreater, x, valid_thresh);
        backward.set(0, broadcast_to(scale / count_set(is_valid, DType::kFloat64), x.shape()));
      })[0];
}

Array softmax_cross_entropy(const Array& data, const Array& label) {
  require(data.rank() == 2 && label.shape() == Shape{data.extent(0)},
          "expected data (batch, classes) and labels (batch,), got shapes {} and {}", data.shape(),
          label.shape());
  const Array picked =
      take_along_axis(log_softmax(widened(data), 1), expand_dims(label, 1), 1, Bounds::kClip);
  return cast(reshape(-sum(picked, {0, 1}), {1}), data.dtype());
}

Array ctc_layer(const Array& data, const Array& label, const Array& data_lengths,
                const Array& label_lengths, bool use_data_lengths, bool use_label_lengths,
                const std::string& blank_label) {
  require(data.rank() == 3 && label.rank() == 2 && label.extent(0) == data.extent(1) &&
              data.extent(2) > 0,
          "expected data (steps, batch, classes) and labels (batch, length), got shapes {} and {}",
          data.shape(), label.shape());
  require(label.extent(1) <= data.extent(0),
          "expected labels no wider than the {} steps, got {}; data is (steps, batch, classes)",
          data.extent(0), label.extent(1));
  // Inputs that are passed by position leave no gap for an absent one.
  const bool is_shifted = use_label_lengths && !use_data_lengths && !label_lengths;
  const Array steps = is_shifted ? Array() : data_lengths;
  const Array lengths = is_shifted ? data_lengths : label_lengths;
  require_given_if(use_data_lengths, "use_data_lengths=True", "data_lengths", steps);
  require_given_if(use_label_lengths, "use_label_lengths=True", "label_lengths", lengths);
  const Shape batch = {data.extent(1)};
  const auto counts = [&](std::string_view name, const Array& given) {
    require_operand(name, given, batch, given.dtype());
    return cast(given, DType::kInt64);
  };
  const bool is_blank_first = blank_label == "first";
  const Array labels = cast(label, DType::kInt64);
  Array label_counts;
  if (lengths) {
    label_counts = counts("label_lengths", lengths);
  } else {
    const Array is_padding = map(ElementOp::kEqual, labels, is_blank_first ? 0 : -1);
    label_counts = sum(map(ElementOp::kEqual, cumulative_sum(is_padding, 1), 0), {1});
  }
  const Array step_counts = steps ? counts("data_lengths", steps)
                                  : full(batch, data.extent(0), DType::kInt64, data.device());
  Array scores = widened(data);
  if (steps) {
    // The steps beyond a sample's end may hold anything, even NaN.
    const Array times = arange(0, 1, data.extent(0), DType::kInt64, data.device());
    scores = select(test(ElementOp::kLess, along_axis(times, 0, 3), along_axis(step_counts, 1, 3)),
                    scores, 0);
  }
  const Array loss = ctc_loss(log_softmax(scores, 2), labels, step_counts, label_counts,
                              is_blank_first ? 0 : data.extent(2) - 1);
  return cast(loss, data.dtype());
}

void define_losses(Table& table) {
  table.casts(CastRule::kLoss);
  table
      .define("SoftmaxOutput",
              "data, label, grad_scale=1, ignore_label=-1, multi_output=False, use_ignore=False, "
              "preserve_shape=False, normalization{null|batch|valid}=null, out_grad=False, "
              "smooth_alpha=0",
              "Returns a softmax, and sends back the gradient of its cross-entropy with `label`: "
              "classes, or probabilities of the data's shape. Classes lie along all of a sample, "
              "along axis 1 with `multi_output`, or along the last with `preserve_shape`.",
              softmax_output)
      .aliases("Softmax")
      .infer_shapes(infer_label(softmax_label_shape))
      .infer_dtypes(infer_label_dtypes)
      .trait_if(Trait::kIgnoresHeadGradient, when_set("out_grad", false));

  define_regression(table, "LinearRegressionOutput",
                    "Returns the data, and sends back the gradient of half its mean squared error.",
                    identity, identity);
  define_regression(
      table, "MAERegressionOutput",
      "Returns the data, and sends back the gradient of its mean absolute error.", identity,
      [](const Array& error) { return select(map(ElementOp::kGreater, error, 0), 1, -1); });
  define_regression(table, "LogisticRegressionOutput",
                    "Returns a sigmoid, and sends back the gradient of its mean cross-entropy.",
                    sigmoid, identity);

  table.casts(CastRule::kFloat32);
  table
      .define("SVMOutput", "data, label, margin=1, regularization_coefficient=1, use_linear=False",
              "Returns the scores, and sends back the gradient of a one-against-all hinge loss, "
              "which is squared unless `use_linear`.",
              svm_output)
      .infer_shapes(infer_label(without_last_axis))
      .infer_dtypes(infer_label_dtypes)
      .trait(Trait::kIgnoresHeadGradient);

  table
      .define("MakeLoss",
              "data, grad_scale=1, valid_thresh=0, normalization{null|batch|valid}=null",
              "Returns the data, and sends back `grad_scale`: divided by the batch size, or by the "
              "number of elements above `valid_thresh`, if `normalization` asks.",
              make_loss)
      .infer_shapes(same_shapes)
      .trait(Trait::kIgnoresHeadGradient);

  table
      .define("softmax_cross_entropy", "data, label",
              "The cross-entropy of each row's softmax with its class, summed over the batch.",
              softmax_cross_entropy)
      .infer_shapes([](Inference& inference) {
        inference.inputs[1].refine({kUnknownExtent});
        share_extent(inference.inputs[0], 0, inference.inputs[1], 0);
      })
      .infer_dtypes(infer_label_dtypes);

  table
      .define("CTCLoss",
              "data, label, data_lengths=None, label_lengths=None, use_data_lengths=False, "
              "use_label_lengths=False, blank_label{first|last}=first",
              "The connectionist temporal classification loss of each sample, from unnormalised "
              "scores (steps, batch, classes). Without `label_lengths`, labels end at a 0 if the "
              "blank is first, and at a -1 if it is last. As in MXNet, a sample whose labels do "
              "not fit in its steps is skipped, with a loss and a gradient of 0.",
              ctc_layer)
      .aliases("ctc_loss, _contrib_CTCLoss, _contrib_ctc_loss")
      .input_if("data_lengths", when_set("use_data_lengths"))
      .input_if("label_lengths", when_set("use_label_lengths"))
      .output_names("output0")
      .stored_outputs(2)
      .infer_shapes([](Inference& inference) {
        for (PartialArray& lengths : inference.inputs.subspan(2)) {
          lengths.refine({kUnknownExtent});
          share_extent(inference.inputs[0], 1, lengths, 0);
        }
      })
      .infer_dtypes(infer_label_dtypes);
}

const Family kLosses(define_losses);

}  // namespace
}  // namespace glueball

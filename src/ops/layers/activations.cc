// Activations, the softmax family and dropout.
#include "ops/layers/activations.h"

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/dropout.h"
#include "primitives/elementwise.h"
#include "primitives/expression.h"
#include "primitives/layers.h"
#include "primitives/random.h"

namespace glueball {
namespace {

Array activation(const Array& data, const std::string& act_type) {
  require_floating(data);
  if (act_type == "relu") return relu(data);
  if (act_type == "sigmoid") return sigmoid(data);
  if (act_type == "tanh") return tanh(data);
  if (act_type == "softrelu") return map(ElementOp::kSoftplus, {data});
  if (act_type == "log_sigmoid") return log_sigmoid(data);
  if (act_type == "mish") return mish(data);
  return data / (abs(data) + 1);
}

// Slopes belong to the channel axis, or to the batch and channel axes.
Array parametric_relu(const Array& data, const Array& gamma) {
  const int leading = std::min(data.rank(), 2);
  require(gamma.dtype() == data.dtype() && gamma.rank() <= std::max(leading, 1),
          "expected gamma to be {} with at most {} axes, got {}", data.dtype(), leading, gamma);
  Shape shape(data.rank(), 1);
  for (int axis = leading - 1, own = gamma.rank() - 1; axis >= 0 && own >= 0; --axis) {
    if (gamma.extent(own) == 1 || gamma.extent(own) == data.extent(axis)) {
      shape[axis] = gamma.extent(own--);
    }
  }
  require(element_count(shape) == gamma.size(),
          "expected one slope for each channel of shape {}, got gamma of shape {}", data.shape(),
          gamma.shape());
  return map(ElementOp::kLeakyRelu, data, reshape(gamma, shape));
}

// `scale` times x where that is positive, and otherwise times alpha * (exp(x) - 1).
Array exponential_linear(const Array& data, double alpha, double scale = 1) {
  using enum ElementOp;
  Array output;
  {
    const ModeScope paused(&Modes::recording, false);
    const Expression x = data;
    const Expression unscaled = select(map(kGreater, x, 0), x, map(kExpm1, minimum(x, 0)) * alpha);
    output = (scale == 1 ? unscaled : unscaled * scale).array();
  }
  return with_gradient({data}, {output}, Saves::kInputs, [=](Backward& backward) {
    const Expression x = backward.input(0);
    const Expression slope =
        select(map(kGreater, x, 0), scale, exp(minimum(x, 0)) * (alpha * scale));
    backward.set(0, (slope * backward.gradient()).array());
  })[0];
}

ArrayList leaky_relu(const Array& data, const Array& gamma, const std::string& act_type,
                     double slope, double lower_bound, double upper_bound) {
  require_floating(data);
  require_given_if(act_type == "prelu", "act_type='prelu'", "gamma", gamma);
  if (gamma) return {parametric_relu(data, gamma)};
  if (act_type == "leaky") return {map(ElementOp::kLeakyRelu, data, slope)};
  if (act_type == "gelu") return {map(ElementOp::kGelu, {data})};
  if (act_type == "elu") return {exponential_linear(data, slope)};
  if (act_type == "selu") return {exponential_linear(data, 1.6732632423543772, 1.0507009873554805)};
  const Array slopes = modes().training ? random_uniform(data.shape(), data.dtype(), data.device(),
                                                         lower_bound, upper_bound)
                                        : full_like(data, (lower_bound + upper_bound) / 2);
  return {map(ElementOp::kLeakyRelu, data, slopes), slopes};
}

void infer_leaky_relu(Inference& inference) {
  shape_of_first_input(inference);
  const std::optional<Shape>& data = inference.inputs[0].shape;
  if (inference.inputs.size() > 1 && !inference.inputs[1].has_full_shape() && data &&
      !data->empty()) {
    inference.inputs[1].refine({(*data)[data->size() == 1 ? 0 : 1]});
  }
}

// Applies `function(x, scale)` in the wider of the data's dtype and the result's.
template <class Function>
Array with_temperature(const Array& data, std::optional<double> temperature,
                       std::optional<DType> dtype, const Function& function) {
  require_floating(data);
  const DType result = dtype.value_or(data.dtype());
  require(is_floating(result), "expected a floating dtype, got {}", result);
  require(temperature != 0, "expected a temperature other than 0");
  const Array x = size_of(result) > size_of(data.dtype()) ? cast(data, result) : data;
  return cast(function(x, 1 / temperature.value_or(1)), result);
}

Shape lengths_shape(Shape data, int64_t axis) {
  data.erase(data.begin() + normalize_axis(axis, static_cast<int>(data.size())));
  return data.empty() ? Shape{1} : data;
}

Array softmax_of_prefixes(const Array& x, const Array& length, int64_t axis, double scale) {
  require(length.shape() == lengths_shape(x.shape(), axis), "expected length of shape {}, got {}",
          lengths_shape(x.shape(), axis), length.shape());
  const int along = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[along] = 1;
  const Array positions = arange(0, 1, x.extent(along), DType::kInt32, x.device());
  const Array kept = test(ElementOp::kLess, along_axis(positions, along, x.rank()),
                          reshape(cast(length, DType::kInt32), shape));
  // A finite filler keeps a line with nothing in it from becoming NaN.
  const double filler = std::numeric_limits<float>::max() * (scale > 0 ? -1.0 : 1.0);
  const Array probabilities = softmax(select(kept, widened(x), filler), axis, scale);
  return select(kept, probabilities, 0);
}

void infer_softmax(Inference& inference) {
  shape_of_first_input(inference);
  if (inference.inputs.size() > 1 && inference.inputs[0].shape) {
    inference.inputs[1].refine(
        lengths_shape(*inference.inputs[0].shape, inference.attributes.get<int64_t>("axis")));
  }
}

void infer_softmax_dtypes(Inference& inference) {
  if (inference.attributes.is_none("dtype")) return dtype_of_input(0)(inference);
  inference.outputs[0].refine(inference.attributes.get<DType>("dtype"));
}

void refuse_length(std::optional<bool> use_length) {
  require(!use_length.value_or(false), "only softmax supports use_length");
}

void define_softmax_family(Table& table) {
  table.casts(CastRule::kFloat32);
  table
      .define(
          "softmax", "data, length=None, axis=-1, temperature=None, dtype=None, use_length=False",
          "Turns each line along `axis` into probabilities. With `use_length`, only the first "
          "`length` elements of a line take part, and the rest become 0.",
          [](const Array& data, const Array& length, int64_t axis,
             std::optional<double> temperature, std::optional<DType> dtype,
             std::optional<bool> use_length) {
            require_given_if(use_length.value_or(false), "use_length=True", "length", length);
            return with_temperature(data, temperature, dtype, [&](const Array& x, double scale) {
              return length ? softmax_of_prefixes(x, length, axis, scale) : softmax(x, axis, scale);
            });
          })
      .input_if("length", when_set("use_length"))
      .infer_shapes(infer_softmax)
      .infer_dtypes(infer_softmax_dtypes)
      .method()
      .expose("npx.softmax")
      .trait(Trait::kUnnamedInput, false);

  table
      .define("log_softmax", "data, axis=-1, temperature=None, dtype=None, use_length=False",
              "The logarithm of `softmax`, accurate even where that is tiny.",
              [](const Array& data, int64_t axis, std::optional<double> temperature,
                 std::optional<DType> dtype, std::optional<bool> use_length) {
                refuse_length(use_length);
                return with_temperature(
                    data, temperature, dtype,
                    [&](const Array& x, double scale) { return log_softmax(x, axis, scale); });
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(infer_softmax_dtypes)
      .method()
      .expose("npx.log_softmax")
      .trait(Trait::kUnnamedInput, false);

  table
      .define("softmin", "data, axis=-1, temperature=None, dtype=None, use_length=False",
              "The `softmax` of the negated data.",
              [](const Array& data, int64_t axis, std::optional<double> temperature,
                 std::optional<DType> dtype, std::optional<bool> use_length) {
                refuse_length(use_length);
                return with_temperature(
                    data, temperature, dtype,
                    [&](const Array& x, double scale) { return softmax(x, axis, -scale); });
              })
      .infer_shapes(same_shapes)
      .infer_dtypes(infer_softmax_dtypes)
      .method();

  table
      .define("SoftmaxActivation", "data, mode{instance|channel}=instance",
              "A softmax along the last axis, or along axis 1 if `mode` is 'channel'.",
              [](const Array& data, const std::string& mode) {
                return softmax(data, mode == "channel" ? 1 : -1);
              })
      .infer_shapes(same_shapes)
      .trait(Trait::kUnnamedInput);
}

void define_activations(Table& table) {
  table
      .define("Activation", "data, act_type{relu|sigmoid|tanh|softrelu|softsign|log_sigmoid|mish}",
              "Applies an activation function to each element.", activation)
      .infer_shapes(same_shapes)
      .expose("npx.activation")
      .trait(Trait::kUnnamedInput)
      .casts(CastRule::kFollowsData)
      .float32_if("act_type", "softrelu, log_sigmoid, mish");

  table
      .define(
          "LeakyReLU",
          "data, gamma=None, act_type{leaky|prelu|rrelu|elu|selu|gelu}=leaky, slope=0.25, "
          "lower_bound=0.125, upper_bound=0.334",
          "The relatives of ReLU that pass some of a negative input. 'prelu' has the slopes "
          "`gamma`; 'rrelu' draws them between the bounds in training, and else takes the mean. "
          "It returns them too.",
          leaky_relu)
      .input_if("gamma",
                [](const Attributes& attributes) {
                  return attributes.get<std::string>("act_type") == "prelu";
                })
      .outputs([](const Attributes& attributes) {
        return attributes.get<std::string>("act_type") == "rrelu" ? 2 : 1;
      })
      .output_names("output, mask")
      .infer_shapes(infer_leaky_relu)
      .expose("npx.leaky_relu")
      .initializer("gamma", R"(["Constant", {"value": 0.25}])")
      .casts(CastRule::kFollowsAll)
      .float32_if("act_type", "elu, selu");

  table
      .define("Dropout", "data, p=0.5, mode{training|always}=training, axes=(), ~cudnn_off",
              "In training, zeroes each element with probability `p` and scales the rest by "
              "1 / (1 - p). Elements along `axes` share their fate.",
              [](const Array& data, double p, const std::string& mode, const Ints& axes) {
                require(p >= 0 && p <= 1, "expected p from 0 to 1, got {}", p);
                return modes().training || mode == "always" ? dropout(data, p, axes) : data;
              })
      .stored_outputs(2)
      .infer_shapes(same_shapes)
      .expose("npx.dropout")
      .casts(CastRule::kFollowsData);

  define_softmax_family(table);
}

const Family kActivations(define_activations);

}  // namespace

Array log_sigmoid(const Array& x) { return -map(ElementOp::kSoftplus, {-x}); }

Array mish(const Array& x) { return x * tanh(map(ElementOp::kSoftplus, {x})); }

}  // namespace glueball

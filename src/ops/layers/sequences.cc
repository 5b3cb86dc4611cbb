// Recurrent networks, and the pieces of attention.
#include <cmath>

#include "core/axes.h"
#include "core/borrowing.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/dropout.h"
#include "primitives/elementwise.h"
#include "primitives/products.h"
#include "primitives/sequences.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using spec::Cell;

// A stack of layers. Each direction of each layer is a *pass*, numbered layer by layer.
struct RecurrentNetwork {
  RecurrentNetwork(const std::string& mode, int64_t units, int64_t layers, bool bidirectional,
                   std::optional<int64_t> projection)
      : cell(mode == "lstm"       ? Cell::kLstm
             : mode == "gru"      ? Cell::kGru
             : mode == "rnn_relu" ? Cell::kRelu
                                  : Cell::kTanh),
        units(units),
        layers(layers),
        directions(bidirectional ? 2 : 1),
        outputs(projection.value_or(units)),
        has_projection(projection.has_value()) {
    constexpr int64_t kMostUnits = 1 << 20;  // these keep the count of parameters from overflowing
    constexpr int64_t kMostLayers = 1 << 12;
    require(std::min(units, outputs) > 0 && std::max(units, outputs) <= kMostUnits,
            "expected state_size and projection_size from 1 to {}, got {} and {}", kMostUnits,
            units, outputs);
    require(layers > 0 && layers <= kMostLayers, "expected num_layers from 1 to {}, got {}",
            kMostLayers, layers);
    require(!has_projection || cell == Cell::kLstm, "only an LSTM can have a projection_size");
  }

  int64_t passes() const { return layers * directions; }
  int64_t weights_per_pass() const { return has_projection ? 3 : 2; }

  // The pieces of the flat parameters: the weights of every pass, and then the biases of every
  // pass.
  std::vector<Shape> parameter_shapes(int64_t features) const {
    const int64_t gates = spec::gate_count(cell) * units;
    std::vector<Shape> shapes;
    for (int64_t pass = 0; pass < passes(); ++pass) {
      shapes.push_back({gates, pass < directions ? features : directions * outputs});
      shapes.push_back({gates, outputs});
      if (has_projection) shapes.push_back({outputs, units});
    }
    shapes.resize(shapes.size() + 2 * passes(), {gates});
    return shapes;
  }

  int64_t parameter_count(int64_t features) const {
    int64_t count = 0;
    for (const Shape& shape : parameter_shapes(features)) count += element_count(shape);
    return count;
  }

  // `common` holds what all passes share.
  std::vector<RecurrentLayer> unpack(const Array& parameters, int64_t features,
                                     const RecurrentLayer& common) const {
    const std::vector<Shape> shapes = parameter_shapes(features);
    Ints sizes;
    for (const Shape& shape : shapes) sizes.push_back(element_count(shape));
    const ArrayList pieces = split(parameters, 0, sizes);
    const auto piece = [&](int64_t index) { return reshape(pieces[index], shapes[index]); };
    std::vector<RecurrentLayer> unpacked(passes(), common);
    for (int64_t pass = 0; pass < passes(); ++pass) {
      RecurrentLayer& layer = unpacked[pass];
      const int64_t weights = pass * weights_per_pass();
      const int64_t biases = passes() * weights_per_pass() + 2 * pass;
      layer.reverse = pass % directions == 1;
      layer.input_weight = piece(weights);
      layer.hidden_weight = piece(weights + 1);
      if (has_projection) layer.projection = piece(weights + 2);
      layer.input_bias = pieces[biases];
      layer.hidden_bias = pieces[biases + 1];
    }
    return unpacked;
  }

  // Returns the last layer's outputs, and moves the states on.
  Array run(const std::vector<RecurrentLayer>& unpacked, Array sequence,
            std::vector<RecurrentState>& states, double drop_rate) const {
    for (int64_t first = 0; first < passes(); first += directions) {
      if (first > 0 && modes().training) sequence = dropout_between_layers(sequence, drop_rate);
      ArrayList results;
      for (int64_t pass = first; pass < first + directions; ++pass) {
        results.push_back(run_recurrent_layer(unpacked[pass], sequence, states[pass]));
      }
      sequence = directions == 1 ? results[0] : concatenate(results, 2);
    }
    return sequence;
  }

  Cell cell;
  int64_t units;
  int64_t layers;
  int64_t directions;
  int64_t outputs;
  bool has_projection;
};

ArrayList rnn(const Array& data, const Array& parameters, const Array& state,
              const Array& state_cell, const Array& sequence_length, int64_t state_size,
              int64_t num_layers, bool bidirectional, const std::string& mode, double p,
              bool state_outputs, std::optional<int64_t> projection_size,
              std::optional<double> clip_min, std::optional<double> clip_max, bool clip_nan,
              bool use_sequence_length) {
  const RecurrentNetwork network(mode, state_size, num_layers, bidirectional, projection_size);
  const bool is_lstm = network.cell == Cell::kLstm;
  require_floating(data);
  require(data.rank() == 3 && data.extent(0) > 0,
          "expected data (steps, batch, features) with at least one step, got shape {}",
          data.shape());
  require(p >= 0 && p <= 1, "expected p from 0 to 1, got {}", p);
  const int64_t batch = data.extent(1);
  require_operand("parameters", parameters, {network.parameter_count(data.extent(2))},
                  data.dtype());
  require_operand("state", state, {network.passes(), batch, network.outputs}, data.dtype());
  if (is_lstm) {
    require_operand("state_cell", state_cell, {network.passes(), batch, state_size}, data.dtype());
  }

  RecurrentLayer common = {network.cell};
  if (use_sequence_length) {
    // Inputs that are passed by position leave no gap for an absent cell state.
    const Array& lengths = is_lstm || sequence_length ? sequence_length : state_cell;
    require_operand("sequence_length", lengths, {batch}, lengths ? lengths.dtype() : data.dtype());
    common.lengths = cast(lengths, DType::kInt64);
  } else {
    require_given_if(false, "use_sequence_length=True", "sequence_length", sequence_length);
  }
  if (clip_min || clip_max) {
    require(is_lstm && clip_min && clip_max && *clip_min <= *clip_max,
            "clipping needs an LSTM, and lstm_state_clip_min <= lstm_state_clip_max");
    common.cell_clip = {*clip_min, *clip_max, clip_nan};
  }

  std::vector<RecurrentState> states(network.passes());
  const auto part = [](const Array& all, int64_t pass) {
    return widened(squeeze(slice_axis(all, 0, pass, pass + 1), {0}));
  };
  for (int64_t pass = 0; pass < network.passes(); ++pass) {
    states[pass] = {part(state, pass), is_lstm ? part(state_cell, pass) : Array()};
  }
  const Array flat = widened(parameters);
  const BorrowingScope borrowing(flat);  // so that packed copies of its pieces last between calls
  ArrayList results = {
      network.run(network.unpack(flat, data.extent(2), common), widened(data), states, p)};
  const auto stacked = [&](Array RecurrentState::*member) {
    ArrayList parts;
    for (const RecurrentState& last : states) parts.push_back(last.*member);
    return stack(parts, 0);
  };
  if (state_outputs) results.push_back(stacked(&RecurrentState::hidden));
  if (state_outputs && is_lstm) results.push_back(stacked(&RecurrentState::cell));
  for (Array& result : results) result = cast(result, data.dtype());
  return results;
}

bool is_lstm(const Attributes& attributes) { return attributes.get<std::string>("mode") == "lstm"; }

void infer_rnn(Inference& inference) {
  const Attributes& attributes = inference.attributes;
  const RecurrentNetwork network(
      attributes.get<std::string>("mode"), attributes.get<int64_t>("state_size"),
      attributes.get<int64_t>("num_layers"), attributes.get<bool>("bidirectional"),
      attributes.is_none("projection_size")
          ? std::nullopt
          : std::optional(attributes.get<int64_t>("projection_size")));
  PartialArray& data = inference.inputs[0];
  data.refine(Shape(3, kUnknownExtent));
  const Shape shape = *data.shape;
  if (shape[2] != kUnknownExtent) inference.inputs[1].refine({network.parameter_count(shape[2])});
  inference.outputs[0].refine({shape[0], shape[1], network.directions * network.outputs});
  for (size_t i = 0; i < (is_lstm(attributes) ? 2 : 1); ++i) {
    const Shape state = {network.passes(), shape[1], i == 0 ? network.outputs : network.units};
    inference.inputs[2 + i].refine(state);
    if (i + 1 < inference.outputs.size()) inference.outputs[i + 1].refine(state);
  }
  share_extent(data, 1, inference.inputs[2], 1);
  if (attributes.get<bool>("use_sequence_length")) inference.inputs.back().refine({shape[1]});
}

// The lengths may have any dtype.
void infer_rnn_dtypes(Inference& inference) {
  dtype_of_input(0)(inference);
  const std::optional<DType> dtype = inference.inputs[0].dtype;
  if (!dtype) return;
  const bool has_lengths = inference.attributes.get<bool>("use_sequence_length");
  for (PartialArray& input : inference.inputs) {
    if (!has_lengths || &input != &inference.inputs.back() || !input.dtype) input.refine(*dtype);
  }
}

// The pieces whose sizes are unknown, the first layer's input weights, share what is left equally.
void infer_parameter_pieces(Inference& inference) {
  const PartialArray& whole = inference.outputs[0];
  if (!whole.has_full_shape() || whole.shape->size() != 1) return;
  int64_t left = whole.shape->front();
  int64_t unknown = 0;
  for (const PartialArray& piece : inference.inputs) {
    if (piece.has_full_shape()) {
      left -= element_count(*piece.shape);
    } else {
      ++unknown;
    }
  }
  if (unknown == 0 || unknown > 2 || left <= 0) return;
  for (PartialArray& piece : inference.inputs) {
    if (!piece.has_full_shape()) piece.refine({left / unknown});
  }
}

// (steps, batch, heads * count * width) -> `count` arrays (batch * heads, steps, width).
ArrayList separate_heads(const Array& x, int64_t heads, int64_t count) {
  require_floating(x);
  require(x.rank() == 3 && heads > 0 && heads <= x.extent(2) && x.extent(2) % (heads * count) == 0,
          "expected (steps, batch, features), with features a multiple of {} times heads={}, got "
          "shape {}",
          count, heads, x.shape());
  const int64_t width = derived_quotient(x.extent(2), heads * count);
  const Array by_head =
      reshape(x, {x.extent(0), derived_product(x.extent(1), heads), count * width});
  ArrayList parts = split(by_head, 2, Ints(count, width));
  for (Array& part : parts) part = swap_axes(part, 0, 1);
  return parts;
}

Array divide_by_root_of_width(const Array& x) {
  require_floating(x);
  require(x.rank() > 0, "expected data with at least one axis");
  return x * (1 / std::sqrt(static_cast<double>(x.extent(-1))));
}

Array attention_scores(const Array& queries, const Array& keys) {
  require(queries.extent(0) == keys.extent(0) && queries.extent(2) == keys.extent(2),
          "queries {} and keys {} must agree in batch * heads and in width", queries.shape(),
          keys.shape());
  return matmul(divide_by_root_of_width(queries), swap_axes(keys, 1, 2));
}

Array attend(const Array& attention, const Array& values, int64_t heads) {
  require(attention.rank() == 3 && attention.extent(0) == values.extent(0) &&
              attention.extent(2) == values.extent(1),
          "expected attention of shape ({}, queries, {}), got {}", values.extent(0),
          values.extent(1), attention.shape());
  return reshape(swap_axes(matmul(attention, values), 0, 1),
                 {attention.extent(1), values.extent(0) / heads, heads * values.extent(2)});
}

void define_attention(Table& table) {
  table
      .define("_contrib_div_sqrt_dim", "data",
              "Divides by the square root of the last axis's extent.", divide_by_root_of_width)
      .infer_shapes(same_shapes);

  table.define("_contrib_interleaved_matmul_selfatt_qk", "queries_keys_values, heads",
               "Scaled attention scores (batch * heads, steps, steps), from projections (steps, "
               "batch, features) in which each head has its query, key and value in turn.",
               [](const Array& projections, int64_t heads) {
                 const ArrayList parts = separate_heads(projections, heads, 3);
                 return attention_scores(parts[0], parts[1]);
               });

  table.define(
      "_contrib_interleaved_matmul_selfatt_valatt", "queries_keys_values, attention, heads",
      "Weights the interleaved values by `attention`, giving (steps, batch, features / 3).",
      [](const Array& projections, const Array& attention, int64_t heads) {
        return attend(attention, separate_heads(projections, heads, 3)[2], heads);
      });

  table.define("_contrib_interleaved_matmul_encdec_qk", "queries, keys_values, heads",
               "Scaled attention scores (batch * heads, queries, keys), where each head has its "
               "key and value in turn.",
               [](const Array& queries, const Array& keys_values, int64_t heads) {
                 return attention_scores(separate_heads(queries, heads, 1)[0],
                                         separate_heads(keys_values, heads, 2)[0]);
               });

  table.define("_contrib_interleaved_matmul_encdec_valatt", "keys_values, attention, heads",
               "Weights the interleaved values by `attention`, giving (queries, batch, "
               "features / 2).",
               [](const Array& keys_values, const Array& attention, int64_t heads) {
                 return attend(attention, separate_heads(keys_values, heads, 2)[1], heads);
               });
}

void define_sequence_layers(Table& table) {
  table
      .define("RNN",
              "data, parameters, state, state_cell=None, sequence_length=None, state_size, "
              "num_layers, bidirectional=False, mode{rnn_relu|rnn_tanh|lstm|gru}, p=0, "
              "state_outputs=False, projection_size=None, lstm_state_clip_min=None, "
              "lstm_state_clip_max=None, lstm_state_clip_nan=False, use_sequence_length=False",
              "Runs recurrent layers over (steps, batch, features), with dropout `p` between them. "
              "`parameters` holds the input, hidden and projection weights of each layer and "
              "direction, and then their input and hidden biases. States are (layers * "
              "directions, batch, size).",
              rnn)
      .input_if("state_cell", is_lstm)
      .input_if("sequence_length", when_set("use_sequence_length"))
      .outputs([](const Attributes& attributes) {
        return !attributes.get<bool>("state_outputs") ? 1 : is_lstm(attributes) ? 3 : 2;
      })
      .output_names("output, state_output, statecell_output")
      .infer_shapes(infer_rnn)
      .infer_dtypes(infer_rnn_dtypes)
      .expose("npx.rnn")
      .casts(CastRule::kNarrow);

  table
      .define(
          "_rnn_param_concat", "*data, dim=1",
          "Joins the flattened parameters of an RNN, whose total gives the sizes not yet known.",
          [](Arrays data, int64_t dim) { return concatenate(data, dim); })
      .aliases("_npi_rnn_param_concat")
      .infer_shapes(infer_parameter_pieces)
      .casts(CastRule::kFollowsAll);

  define_attention(table);
}

const Family kSequenceLayers(define_sequence_layers);

}  // namespace
}  // namespace glueball

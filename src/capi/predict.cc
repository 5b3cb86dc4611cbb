// The C predict API. Predictors never write to an array, so they run without the lock.
#include <map>

#include "api/network.h"
#include "capi/handles.h"
#include "glueball/executor.h"
#include "mxnet/c_predict_api.h"
#include "primitives/copies.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

using Extents = std::vector<uint32_t>;
using Shapes = std::map<std::string, Shape>;
using DTypes = std::map<std::string, DType>;

// A network with arrays for its inputs and outputs. Copies share the parameters and plans. An array
// is replaced, never written to, so they may share the inputs too.
class Predictor {
 public:
  struct Output {
    Array values;  // null until a forward pass
    DType dtype = DType::kFloat32;
    std::optional<Extents> extents;  // absent until then too, if they depend on values
  };

  Predictor(Network network, const Shapes& shapes, const DTypes& dtypes)
      : network_(std::make_shared<const Network>(std::move(network))),
        compiled_(std::make_shared<const CompiledSymbol>(network_->function())) {
    for (const Network::Variable& variable : network_->variables()) {
      const auto given = dtypes.find(variable.name);
      const DType dtype = given != dtypes.end() ? given->second : DType::kFloat32;
      // An input's dtype is settled here, and its shape by `bind`.
      arguments_.push_back(variable.parameter ? variable.parameter
                                              : full({0}, 0, dtype, network_->device()));
    }
    bind(shapes);
  }

  Predictor reshaped(const Shapes& shapes) const {
    Predictor other = *this;
    other.observer_ = nullptr;
    other.bind(shapes);
    return other;
  }

  void set_input(std::string_view name, const void* elements, int64_t count) {
    const std::optional<size_t> place = network_->find(name);
    if (!place) fail("the model has no input named '{}'; it has {}", name, input_names());
    Array& argument = arguments_[*place];
    require(count == argument.size(), "the input '{}' is {}, which has {} elements, but got {}",
            name, argument, argument.size(), count);
    argument = Array::from_host(elements, argument.shape(), argument.dtype(), argument.device());
    argument.annotations().is_parameter = !!network_->variables()[*place].parameter;
  }

  void set_observer(SymbolFunction::Observer observer) { observer_ = std::move(observer); }

  void forward() {
    const ModeScope predicting(&Modes::training, false);
    const ArrayList results =
        observer_ ? compiled_->eager(arguments_, observer_) : compiled_->planned(arguments_);
    for (size_t i = 0; i < results.size(); ++i) {
      Output& output = outputs_[i];
      output.values = results[i];
      output.dtype = results[i].dtype();
      // Callers keep pointers to the extents.
      const Extents extents = to_extents<uint32_t>(results[i].shape());
      if (output.extents != extents) output.extents = extents;
    }
  }

  Output& output(uint32_t index) {
    if (index >= outputs_.size()) {
      fail("expected the index of one of {} outputs, got {}", outputs_.size(), index);
    }
    return outputs_[index];
  }

 private:
  // Gives zeros to each input that is not yet of the shape that it has under `shapes`.
  void bind(const Shapes& shapes) {
    std::vector<PartialArray> known;
    for (const Network::Variable& variable : network_->variables()) {
      const Array& argument = arguments_[known.size()];
      PartialArray& partial = known.emplace_back(PartialArray{.dtype = argument.dtype()});
      if (const auto given = shapes.find(variable.name); given != shapes.end()) {
        partial.shape = partial_shape(given->second);
      }
    }
    const InferredArrays inferred = network_->complete(known);
    for (size_t i = 0; i < arguments_.size(); ++i) {
      Array& argument = arguments_[i];
      const Shape& shape = *inferred.inputs[i].shape;
      if (argument.shape() == shape) continue;
      const Network::Variable& variable = network_->variables()[i];
      require(!variable.parameter, "'{}' is a parameter of shape {}, which cannot become {}",
              variable.name, argument.shape(), shape);
      argument = full(shape, 0, argument.dtype(), argument.device());
    }
    outputs_.clear();
    for (const PartialArray& partial : inferred.outputs) {
      Output& output = outputs_.emplace_back();
      output.dtype = partial.dtype.value_or(DType::kFloat32);
      if (partial.has_full_shape()) output.extents = to_extents<uint32_t>(*partial.shape);
    }
  }

  std::string input_names() const {
    std::vector<std::string> names;
    for (const Network::Variable& variable : network_->variables()) {
      if (!variable.parameter) names.push_back(variable.name);
    }
    return quoted_list(names);
  }

  std::shared_ptr<const Network> network_;
  std::shared_ptr<const CompiledSymbol> compiled_;
  ArrayList arguments_;  // one for each of the network's variables
  std::vector<Output> outputs_;
  SymbolFunction::Observer observer_;
};

struct PredictorObject final : ExclusiveObject {
  static constexpr const char* kKind = "a predictor";
  explicit PredictorObject(Predictor predictor) : predictor(std::move(predictor)) {}

  Predictor predictor;
};

struct ArrayListObject final : Object {
  static constexpr const char* kKind = "a list of arrays";

  struct Entry {
    std::string name;
    std::vector<float> values;
    Extents extents;
  };
  std::vector<Entry> entries;
};

// ---- Reading the arguments

ArrayFile to_file(const void* bytes, int size, std::string_view argument) {
  const std::span<const char> contents = elements(static_cast<const char*>(bytes), size, argument);
  return parse_arrays({contents.data(), contents.size()});
}

struct InputShapes {
  uint32_t count;
  const char** keys;
  const uint32_t* starts;
  const uint32_t* extents;

  Shapes read() const {
    const std::vector<std::string> names = to_strings(keys, count, "input_keys");
    Shapes shapes;
    const std::vector<Shape> all = to_shapes(count, starts, extents);
    for (uint32_t i = 0; i < count; ++i) shapes[names[i]] = all[i];
    return shapes;
  }
};

// The arguments that all the functions which create predictors start with.
struct Creation {
  const char* json;
  const void* param_bytes;
  int param_size;
  int device_kind;
  int device_id;
  InputShapes inputs;

  Predictor create(const DTypes& dtypes = {}, std::vector<std::string> outputs = {}) const {
    const Device device = to_device(device_kind, device_id);
    ModelOptions options{.outputs = std::move(outputs),
                         .device = device.is_host() ? Device() : device};
    const Shapes shapes = inputs.read();
    const Symbol symbol = parse_symbol(not_null(json, "symbol_json_str"));
    const NamedArrays stored = by_name(to_file(param_bytes, param_size, "param_bytes"));
    // An input that the file holds starts with those values.
    for (const auto& entry : shapes) {
      if (!stored.contains("arg:" + entry.first)) options.inputs.push_back(entry.first);
    }
    return {Network::runnable(symbol, stored, options), shapes, dtypes};
  }
};

}  // namespace

int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size, int dev_type,
                 int dev_id, uint32_t num_input_nodes, const char** input_keys,
                 const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                 PredictorHandle* out) {
  const InputShapes inputs{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  const Creation creation{symbol_json_str, param_bytes, param_size, dev_type, dev_id, inputs};
  return guarded_unlocked(__func__, [&] { give_new<PredictorObject>(out, creation.create()); });
}

int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                   int dev_type, int dev_id, uint32_t num_input_nodes, const char** input_keys,
                   const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                   uint32_t num_provided_arg_dtypes, const char** provided_arg_dtype_names,
                   const int* provided_arg_dtypes, PredictorHandle* out) {
  const InputShapes inputs{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  const Creation creation{symbol_json_str, param_bytes, param_size, dev_type, dev_id, inputs};
  return guarded_unlocked(__func__, [&] {
    not_null(out, "out");
    const std::vector<std::string> names =
        to_strings(provided_arg_dtype_names, num_provided_arg_dtypes, "provided_arg_dtype_names");
    const auto codes = elements(provided_arg_dtypes, std::ssize(names), "provided_arg_dtypes");
    DTypes dtypes;
    for (size_t i = 0; i < names.size(); ++i) {
      require(codes[i] >= 0 && codes[i] < kDTypeCount, "{}, for '{}', is not the code of a dtype",
              codes[i], names[i]);
      dtypes[names[i]] = static_cast<DType>(codes[i]);
    }
    give_new<PredictorObject>(out, creation.create(dtypes));
  });
}

int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, uint32_t num_output_nodes,
                           const char** output_keys, PredictorHandle* out) {
  const InputShapes inputs{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  const Creation creation{symbol_json_str, param_bytes, param_size, dev_type, dev_id, inputs};
  return guarded_unlocked(__func__, [&] {
    give_new<PredictorObject>(
        out, creation.create({}, to_strings(output_keys, num_output_nodes, "output_keys")));
  });
}

int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes, int param_size,
                            int dev_type, int dev_id, uint32_t num_input_nodes,
                            const char** input_keys, const uint32_t* input_shape_indptr,
                            const uint32_t* input_shape_data, int num_threads,
                            PredictorHandle* out) {
  const InputShapes inputs{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  const Creation creation{symbol_json_str, param_bytes, param_size, dev_type, dev_id, inputs};
  return guarded_unlocked(__func__, [&] {
    not_null(out, "out");
    require(num_threads > 0, "expected a positive num_threads, got {}", num_threads);
    const Predictor first = creation.create();
    for (int i = 0; i < num_threads; ++i) give_new<PredictorObject>(out + i, first);
  });
}

int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                  const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                  PredictorHandle handle, PredictorHandle* out) {
  const InputShapes inputs{num_input_nodes, input_keys, input_shape_indptr, input_shape_data};
  return guarded_unlocked(__func__, [&] {
    give_new<PredictorObject>(out,
                              Turn<PredictorObject>(handle)->predictor.reshaped(inputs.read()));
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                         uint32_t* shape_ndim) {
  return guarded_unlocked(__func__, [&] {
    not_null(shape_data, "shape_data");
    not_null(shape_ndim, "shape_ndim");
    const Turn<PredictorObject> turn(handle);
    std::optional<Extents>& extents = turn->predictor.output(index).extents;
    require(extents.has_value(), "the shape of output {} is known only after MXPredForward", index);
    *shape_data = extents->data();
    *shape_ndim = extents->size();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype) {
  return guarded_unlocked(__func__, [&] {
    const DType dtype = Turn<PredictorObject>(handle)->predictor.output(out_index).dtype;
    *not_null(out_dtype, "out_dtype") = static_cast<int>(dtype);
  });
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return guarded_unlocked(__func__, [&] {
    const void* values = elements(data, size, "data").data();
    Turn<PredictorObject>(handle)->predictor.set_input(not_null(key, "key"), values, size);
  });
}

int MXPredForward(PredictorHandle handle) {
  return guarded_unlocked(__func__, [&] { Turn<PredictorObject>(handle)->predictor.forward(); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* step_left) {
  return guarded_unlocked(__func__, [&] {
    const Turn<PredictorObject> turn(handle);
    not_null(step_left, "step_left");
    require(step >= 0, "expected a step of 0 or more, got {}", step);
    if (step == 0) turn->predictor.forward();
    *step_left = 0;
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return guarded_unlocked(__func__, [&] {
    const Array values = Turn<PredictorObject>(handle)->predictor.output(index).values;
    require(static_cast<bool>(values), "there is no output before MXPredForward");
    require(size == values.size(), "output {} is {}, which has {} elements, but got room for {}",
            index, values, values.size(), size);
    values.to_host(elements(data, size, "data").data());
  });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                             void* callback_handle, bool monitor_all) {
  return guarded_unlocked(__func__, [&] {
    const auto observer = [=](const std::string& name, Array array, bool is_output) {
      if (!is_output && !monitor_all) return;
      // Its key is its address, so that C++ may read it as an Array.
      const std::unique_ptr<void, void (*)(const void*)> lent(
          add_handle(std::make_shared<ArrayObject>(array.lazy_copy()), &array), remove_handle);
      callback(name.c_str(), lent.get(), callback_handle);
    };
    Turn<PredictorObject>(handle)->predictor.set_observer(
        callback != nullptr ? SymbolFunction::Observer(observer) : nullptr);
  });
}

int MXPredFree(PredictorHandle handle) { return free_handle<PredictorObject>(__func__, handle); }

int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                   uint32_t* out_length) {
  return guarded_unlocked(__func__, [&] {
    not_null(out, "out");
    not_null(out_length, "out_length");
    const ArrayFile file = to_file(nd_file_bytes, nd_file_size, "nd_file_bytes");
    ArrayListObject list;
    for (size_t i = 0; i < file.arrays.size(); ++i) {
      ArrayListObject::Entry& entry = list.entries.emplace_back();
      if (!file.names.empty()) entry.name = file.names[i];
      const Array stored = dense_values(file.arrays[i]);
      const Array values = stored ? stored : full({0}, 0, DType::kFloat32, {});
      entry.values = cast(values, DType::kFloat32).to_vector<float>();
      entry.extents = to_extents<uint32_t>(values.shape());
    }
    give_new<ArrayListObject>(out, std::move(list));
    *out_length = file.arrays.size();
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key, const float** out_data,
                const uint32_t** out_shape, uint32_t* out_ndim) {
  return guarded_unlocked(__func__, [&] {
    const auto list = object_of<ArrayListObject>(handle);
    const auto& entries = list->entries;
    require(index < entries.size(), "expected the index of one of {} arrays, got {}",
            entries.size(), index);
    not_null(out_key, "out_key");
    not_null(out_data, "out_data");
    not_null(out_shape, "out_shape");
    not_null(out_ndim, "out_ndim");
    *out_key = entries[index].name.c_str();
    *out_data = entries[index].values.data();
    *out_shape = entries[index].extents.data();
    *out_ndim = entries[index].extents.size();
  });
}

int MXNDListFree(NDListHandle handle) { return free_handle<ArrayListObject>(__func__, handle); }

// The C API: calling operators, and symbols as functions.
#include <algorithm>
#include <unordered_map>

#include "api/key_value_store.h"
#include "capi/catalogue.h"
#include "core/backend.h"
#include "glueball/executor.h"
#include "primitives/write.h"
#include "symbol/node.h"

using namespace glueball;
using namespace glueball::capi;

Outputs::Outputs(int* count, NDArrayHandle** handles)
    : count_(not_null(count, "num_outputs")), handles_(not_null(handles, "outputs")) {
  if (*handles == nullptr) return;
  for (NDArrayHandle handle : elements(*handles, *count, "outputs")) {
    given_.push_back(object_of<ArrayObject>(handle, "an entry of outputs"));
  }
}

void Outputs::deliver(Arrays results, const int** storage_kinds) const {
  thread_local std::vector<NDArrayHandle> kept;
  thread_local std::vector<int> kept_kinds;
  if (*handles_ == nullptr) {
    *handles_ = keep_handles(kept, results);
    *count_ = static_cast<int>(results.size());
  } else {
    require(given_.size() == results.size(), "expected {} outputs, got {}", results.size(),
            given_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Array& target = given_[i]->array;
      if (!target || target.is(results[i])) continue;
      require(
          target.shape() == results[i].shape() || (target.size() == 1 && results[i].size() == 1),
          "expected an output of shape {}, got {}", results[i].shape(), target.shape());
      check_writable(target);
      require(!given_[i]->is_part || !modes().recording || !is_tracked(results[i]),
              "cannot write a recorded value to a part of an array, since no gradient could flow "
              "back from the whole; compute a new array instead");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (const Array target = given_[i]->array) {
        copy_into(target, results[i]);
      } else {
        given_[i]->array = results[i];
      }
    }
  }
  if (storage_kinds == nullptr) return;
  kept_kinds.clear();
  for (size_t i = 0; i < results.size(); ++i) {
    const Array& output = given_.empty() ? results[i] : given_[i]->array;
    kept_kinds.push_back(static_cast<int>(output.annotations().storage_kind));
  }
  *storage_kinds = kept_kinds.data();
}

namespace {

ArrayList call_from_factory(const Operator& op, Arrays inputs, const Pairs& settings) {
  TextAttributes attributes;
  for (const auto& [key, value] : settings) attributes.emplace(key, value);
  Operation operation(op.name, attributes, {});
  operation.choose_inputs(inputs.size());
  require(inputs.size() == operation.inputs().size(), "{} takes {} inputs, but got {}", op.name,
          operation.inputs().size(), inputs.size());
  return operation.call(inputs);
}

ArrayList call_operator(const OperatorObject& callee, Arrays inputs, Pairs settings,
                        const Array& out) {
  const Operator& op = *callee.op;
  if (callee.call != nullptr) return callee.call(inputs, settings, out);
  if (!callee.is_in_table) return call_from_factory(op, inputs, settings);
  // As in a graph, an operator without settings may be given any.
  const bool has_settings = !std::ranges::all_of(op.parameters, &Parameter::is_input);
  std::erase_if(settings, [&](const SpelledSetting& setting) {
    const std::string_view key = setting.first;
    return !has_settings || is_annotation(key) || key == "num_args";
  });
  const std::string count = std::to_string(inputs.size());
  if (op.find_parameter("num_args") >= 0) settings.emplace_back("num_args", count);
  try {
    return call_spelled(op, inputs, settings, out);
  } catch (const Error& error) {
    // MXNet's Python package raises the class that a message starts with. NumPy's samplers, which
    // take a `size`, use that for bad parameters.
    const bool is_sampler = op.numpy_semantics && op.find_parameter("size") >= 0;
    if (!is_sampler || error.kind() != ErrorKind::kValue) throw;
    fail("ValueError: {}", error.what());
  }
}

struct CachedOpObject final : Object {
  static constexpr const char* kKind = "a cached operator";

  CachedOpObject(const Symbol& graph, const Pairs& flags)
      : symbol(graph), compiled(SymbolFunction(graph)), is_parameter(graph.weight_flags()) {
    // The other flags only tune MXNet's own executor.
    for (const auto& [key, value] : flags) {
      if (key != "param_indices") continue;
      const Argument indices = Parameter{"param_indices", ArgumentType::kInts}.parse(value);
      for (const int64_t index : std::get<Ints>(indices)) {
        require(index >= 0 && index < std::ssize(is_parameter),
                "param_indices has {}, but there are {} inputs", index, is_parameter.size());
        is_parameter[index] = true;
      }
    }
  }

  Symbol symbol;
  CompiledSymbol compiled;
  std::vector<bool> is_parameter;
  SymbolFunction::Observer observer;
};

SymbolFunction::Observer hook_for(const Symbol& symbol, CachedOpMonitorCallback callback,
                                  bool shows_inputs) {
  std::unordered_map<std::string, std::string> operators;  // by the names of what is shown
  for (const NodePointer& node : sorted_nodes(symbol)) {
    if (node->is_variable()) continue;
    const std::string& op = node->operation->op().name;
    for (int i = 0; i < node->output_count(); ++i) operators[node->output_name(i)] = op;
    if (!shows_inputs) continue;
    for (const std::string& name : watched_input_names(*node)) operators[name] = op;
  }
  return [=](const std::string& name, const Array& array, bool /*is_output*/) {
    const auto found = operators.find(name);
    if (found == operators.end()) return;
    NDArrayHandle handle = new_handle(array.lazy_copy());
    const ModeScope paused(&Modes::recording, false);
    const BlockingScope unlocked;
    callback(name.c_str(), found->second.c_str(), handle);
  };
}

}  // namespace

int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                         int* num_outputs, NDArrayHandle** outputs, int num_params,
                         const char** param_keys, const char** param_vals, const int** out_stypes) {
  return guarded(__func__, [&] {
    const auto callee = object_of<OperatorObject>(creator, "creator");
    const Outputs targets(num_outputs, outputs);
    const ArrayList arrays = arrays_of(inputs, num_inputs, "inputs");
    targets.deliver(call_operator(*callee, arrays, to_pairs(param_keys, param_vals, num_params),
                                  targets.only()),
                    out_stypes);
  });
}

int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, int num_params,
                       const char** param_keys, const char** param_vals) {
  return MXImperativeInvokeEx(creator, num_inputs, inputs, num_outputs, outputs, num_params,
                              param_keys, param_vals, nullptr);
}

int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out) {
  return guarded(__func__, [&] {
    give_new<CachedOpObject>(out, symbol_of(handle), to_pairs(keys, vals, num_flags));
  });
}

int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out) {
  return MXCreateCachedOpEx(handle, 0, nullptr, nullptr, out);
}

int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys, const char** vals,
                       CachedOpHandle* out, bool /*thread_safe*/) {
  return MXCreateCachedOpEx(handle, num_flags, keys, vals, out);
}

int MXFreeCachedOp(CachedOpHandle handle) { return free_handle<CachedOpObject>(__func__, handle); }

int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                       int* num_outputs, NDArrayHandle** outputs, const int** out_stypes) {
  return guarded(__func__, [&] {
    const auto function = object_of<CachedOpObject>(handle);
    const Outputs targets(num_outputs, outputs);
    const ArrayList arrays = arrays_of(inputs, num_inputs, "inputs");
    require(arrays.size() == function->is_parameter.size(), "the graph takes {} inputs, but got {}",
            function->is_parameter.size(), arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      // Plans on other threads may be reading the flag.
      bool& is_parameter = arrays[i].annotations().is_parameter;
      if (function->is_parameter[i] && !is_parameter) is_parameter = true;
    }
    const SymbolFunction::Observer observer = function->observer;
    targets.deliver(
        observer ? function->compiled.eager(arrays, observer) : function->compiled.planned(arrays),
        out_stypes);
  });
}

int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs, int* num_outputs,
                     NDArrayHandle** outputs) {
  return MXInvokeCachedOpEx(handle, num_inputs, inputs, num_outputs, outputs, nullptr);
}

int MXCachedOpRegisterOpHook(NDArrayHandle handle, CachedOpMonitorCallback callback,
                             bool monitor_all) {
  return guarded(__func__, [&] {
    const auto function = object_of<CachedOpObject>(handle);
    function->observer =
        callback != nullptr ? hook_for(function->symbol, callback, monitor_all) : nullptr;
  });
}

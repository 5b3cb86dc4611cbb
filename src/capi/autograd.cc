// The C API: recording, and backward passes.
#include "capi/handles.h"

using namespace glueball;
using namespace glueball::capi;

int MXAutogradSetIsRecording(int is_recording, int* prev) {
  return guarded(__func__, [&] {
    not_null(prev, "prev");
    *prev = std::exchange(modes().recording, is_recording != 0);
  });
}

int MXAutogradSetIsTraining(int is_training, int* prev) {
  return guarded(__func__, [&] {
    not_null(prev, "prev");
    *prev = std::exchange(modes().training, is_training != 0);
  });
}

int MXAutogradIsRecording(bool* curr) {
  return guarded(__func__, [&] { *not_null(curr, "curr") = modes().recording; });
}

int MXAutogradIsTraining(bool* curr) {
  return guarded(__func__, [&] { *not_null(curr, "curr") = modes().training; });
}

int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles, uint32_t* reqs_array,
                            NDArrayHandle* grad_handles) {
  return guarded(__func__, [&] {
    const ArrayList variables = arrays_of(var_handles, num_var, "var_handles");
    const ArrayList gradients = optional_arrays_of(grad_handles, num_var, "grad_handles");
    const std::span<uint32_t> requests = elements(reqs_array, num_var, "reqs_array");
    for (size_t i = 0; i < variables.size(); ++i)
      mark_variable(variables[i], gradients[i], to_grad_req(requests[i]));
  });
}

int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    not_null(out, "out");
    const Array variable = object_of<ArrayObject>(handle)->array;
    const Array gradient = variable ? gradient_of(variable) : Array();
    *out = gradient ? new_handle(gradient) : nullptr;
  });
}

int MXNDArraySetGradState(NDArrayHandle handle, int state) {
  return guarded(__func__, [&] { set_fresh_gradient(array_of(handle), state != 0); });
}

int MXNDArrayGetGradState(NDArrayHandle handle, int* out) {
  return guarded(__func__, [&] { *not_null(out, "out") = has_fresh_gradient(array_of(handle)); });
}

int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                         NDArrayHandle* ograd_handles, uint32_t num_variables,
                         NDArrayHandle* var_handles, int retain_graph, int create_graph,
                         int is_train, NDArrayHandle** grad_handles, int** grad_stypes) {
  return guarded(__func__, [&] {
    thread_local std::vector<NDArrayHandle> kept;
    thread_local std::vector<int> kept_kinds;
    const ArrayList heads = arrays_of(output_handles, num_output, "output_handles");
    const ArrayList head_gradients = optional_arrays_of(ograd_handles, num_output, "ograd_handles");
    const BackwardOptions options{retain_graph != 0, create_graph != 0, is_train != 0};
    if (num_variables == 0) return backward(heads, head_gradients, options);

    not_null(grad_handles, "grad_handles");
    not_null(grad_stypes, "grad_stypes");
    const ArrayList results = gradients(heads, arrays_of(var_handles, num_variables, "var_handles"),
                                        head_gradients, options);
    kept_kinds.clear();
    for (const Array& result : results)
      kept_kinds.push_back(static_cast<int>(result.annotations().storage_kind));
    *grad_handles = keep_handles(kept, results);
    *grad_stypes = kept_kinds.data();
  });
}

int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                       NDArrayHandle* ograd_handles, int retain_graph) {
  return MXAutogradBackwardEx(num_output, output_handles, ograd_handles, 0, nullptr, retain_graph,
                              0, 1, nullptr, nullptr);
}

int MXAutogradComputeGradient(uint32_t num_output, NDArrayHandle* output_handles) {
  return MXAutogradBackward(num_output, output_handles, nullptr, 0);
}

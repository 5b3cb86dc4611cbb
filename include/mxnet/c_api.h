// MXNet's C interface, with the ABI that it has in MXNet 1.9.1. docs/other-languages.md lists what
// behaves differently.
//
// - Every function but MXGetLastError returns 0, or -1 after an error.
// - A handle that a function gives belongs to the caller, who frees it. So does one that a callback
//   is given. Those of operators and of kinds of iterator last for ever. Freeing null does nothing.
// - Any thread may use or free any handle, at any time.
// - Strings and lists that a function gives belong to the library. They last until the same thread
//   calls that function, or a variant of it, again.
// - Work on a CPU is done when its call returns.
//
// Devices are 1 cpu, 2 gpu, 3 cpu_pinned and 5 cpu_shared. Dtypes are 0 float32, 1 float64,
// 2 float16, 3 uint8, 4 int32, 5 int8, 6 int64 and 7 bool. Storage is 0 dense, 1 row-sparse or 2
// CSR. A gradient request is 0 for none, 1 or 2 to write, or 3 to add.
//
// Several shapes come as two arrays: shape i has the extents from index[i] up to index[i + 1].
#ifndef MXNET_C_API_H_
#define MXNET_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MXNET_DLL __attribute__((visibility("default")))

#ifdef __cplusplus
#define MXNET_DEFAULT(value) = value
extern "C" {
#else
#define MXNET_DEFAULT(value)
#endif

typedef uint32_t mx_uint;
typedef float mx_float;
typedef int64_t dim_t;

typedef void* AtomicSymbolCreator;  // an operator
typedef void* AtomicSymbolHandle;
typedef void* CachedOpHandle;
typedef void* DataIterCreator;  // a kind of iterator
typedef void* DataIterHandle;
typedef void* DLManagedTensorHandle;  // DLPack's `DLManagedTensor*`
typedef void* ExecutorHandle;
typedef const void* FunctionHandle;
typedef void* KVStoreHandle;
typedef void* NDArrayHandle;
typedef void* ProfileHandle;
typedef void* RecordIOHandle;
typedef void* SymbolHandle;

// ---- The library

struct LibFeature {
  const char* name;
  bool enabled;
};

// The message of this thread's latest error, or "". It lasts until the thread's next error.
MXNET_DLL const char* MXGetLastError(void);
MXNET_DLL int MXLibInfoFeatures(const struct LibFeature** features, size_t* size);
MXNET_DLL int MXRandomSeed(int seed);
MXNET_DLL int MXRandomSeedContext(int seed, int dev_type, int dev_id);
MXNET_DLL int MXNotifyShutdown(void);
MXNET_DLL int MXGetGPUCount(int* out);
MXNET_DLL int MXGetGPUMemoryInformation64(int dev, uint64_t* free_mem, uint64_t* total_mem);
MXNET_DLL int MXGetVersion(int* out);
MXNET_DLL int MXStorageEmptyCache(int dev_type, int dev_id);
// In units of 2^20 bytes.
MXNET_DLL int MXGetGPUMemoryInformation(int dev, int* free_mem, int* total_mem);
// With NumPy's shapes, an array may have no axes or no elements, and -1 stands for the unknown. The
// mode is 0 for off, 1 for this thread, or 2 for all threads.
MXNET_DLL int MXIsNumpyShape(int* curr);
MXNET_DLL int MXSetIsNumpyShape(int is_np_shape, int* prev);
// It can only lower the number of threads.
MXNET_DLL int MXSetNumOMPThreads(int thread_num);
// Nothing is queued, so the size is only kept.
MXNET_DLL int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size);
// A variable that is not set has a null value.
MXNET_DLL int MXGetEnv(const char* name, const char** value);
MXNET_DLL int MXSetEnv(const char* name, const char* value);
// The list is empty.
MXNET_DLL int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array);

// ---- Arrays

// A placeholder, which becomes the first output that is written to it.
MXNET_DLL int MXNDArrayCreateNone(NDArrayHandle* out);
// A new array reads as zeros, and takes memory when it is first written.
MXNET_DLL int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                              int delay_alloc, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                                int delay_alloc, int dtype, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id,
                                  int delay_alloc, int dtype, NDArrayHandle* out);
MXNET_DLL int MXNDArrayFree(NDArrayHandle handle);
MXNET_DLL int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out);

MXNET_DLL int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type);
MXNET_DLL int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim,
                                const uint32_t** out_pdata);
MXNET_DLL int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata);
MXNET_DLL int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata);
MXNET_DLL int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype);
MXNET_DLL int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id);

// `size` counts elements.
MXNET_DLL int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size);
MXNET_DLL int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size);
// The row-major elements, which the caller may read and write while the array lives. Nothing
// derived from them is cached after this, so it is best not called on weights.
MXNET_DLL int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata);
MXNET_DLL int MXNDArrayWaitToRead(NDArrayHandle handle);
MXNET_DLL int MXNDArrayWaitToWrite(NDArrayHandle handle);
MXNET_DLL int MXNDArrayWaitAll(void);

// These give arrays that share the memory of `handle`.
MXNET_DLL int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end,
                             NDArrayHandle* out);
MXNET_DLL int MXNDArraySlice64(NDArrayHandle handle, int64_t slice_begin, int64_t slice_end,
                               NDArrayHandle* out);
MXNET_DLL int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out);
MXNET_DLL int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out);
MXNET_DLL int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out);
MXNET_DLL int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse,
                                 NDArrayHandle* out);
MXNET_DLL int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out);

// ---- Sparse arrays. A row-sparse one has one index array. A CSR one has row starts, then columns.

MXNET_DLL int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim,
                                      int dev_type, int dev_id, int delay_alloc, int dtype,
                                      uint32_t num_aux, int* aux_type, uint32_t* aux_ndims,
                                      const uint32_t* aux_shape, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim,
                                        int dev_type, int dev_id, int delay_alloc, int dtype,
                                        uint32_t num_aux, int* aux_type, int* aux_ndims,
                                        const int64_t* aux_shape, NDArrayHandle* out);
MXNET_DLL int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check);
MXNET_DLL int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type);
MXNET_DLL int MXNDArrayGetAuxType64(NDArrayHandle handle, int64_t i, int* out_type);
MXNET_DLL int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out);
MXNET_DLL int MXNDArrayGetAuxNDArray64(NDArrayHandle handle, int64_t i, NDArrayHandle* out);
MXNET_DLL int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out);
// Replaces index array `i` of the target, or for -1 its values.
MXNET_DLL int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src,
                                           int i);

// ---- Arrays in files, in other libraries and in other processes

// `keys` may be null.
MXNET_DLL int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args,
                            const char** keys);
MXNET_DLL int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out);
MXNET_DLL int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf);
MXNET_DLL int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                            uint32_t* out_name_size, const char*** out_names);
MXNET_DLL int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                                      NDArrayHandle** out_arr, uint32_t* out_name_size,
                                      const char*** out_names);

MXNET_DLL int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack);
MXNET_DLL int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle);
MXNET_DLL int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack);
// With `transient_handle`, the struct need not outlive the call.
MXNET_DLL int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                                    NDArrayHandle* out_handle);

// `shared_id` is a file descriptor, which lasts as long as the handle.
MXNET_DLL int MXNDArrayGetSharedMemHandle(NDArrayHandle handle, int* shared_pid, int* shared_id);
// These take over the descriptor.
MXNET_DLL int MXNDArrayCreateFromSharedMem(int shared_pid, int shared_id, const uint32_t* shape,
                                           uint32_t ndim, int dtype, NDArrayHandle* out);
MXNET_DLL int MXNDArrayCreateFromSharedMemEx(int shared_pid, int shared_id, const int* shape,
                                             int ndim, int dtype, NDArrayHandle* out);

// ---- Operators. `NNGetOpHandle`, in nnvm/c_api.h, finds one by name.

MXNET_DLL int MXListAllOpNames(uint32_t* out_size, const char*** out_array);
MXNET_DLL int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array);
MXNET_DLL int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name);
MXNET_DLL int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                          const char** description, uint32_t* num_args,
                                          const char*** arg_names, const char*** arg_type_infos,
                                          const char*** arg_descriptions,
                                          const char** key_var_num_args,
                                          const char** return_type MXNET_DEFAULT(nullptr));

// If `*outputs` is null, it gets a list of new arrays, and `*num_outputs` their number. Otherwise
// the results are written to the arrays that it lists.
MXNET_DLL int MXImperativeInvoke(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle* inputs,
                                 int* num_outputs, NDArrayHandle** outputs, int num_params,
                                 const char** param_keys, const char** param_vals);
MXNET_DLL int MXImperativeInvokeEx(AtomicSymbolCreator creator, int num_inputs,
                                   NDArrayHandle* inputs, int* num_outputs, NDArrayHandle** outputs,
                                   int num_params, const char** param_keys, const char** param_vals,
                                   const int** out_stypes);

// ---- Autograd. Its modes belong to the thread.

MXNET_DLL int MXNDArraySetGradState(NDArrayHandle handle, int state);
MXNET_DLL int MXNDArrayGetGradState(NDArrayHandle handle, int* out);
MXNET_DLL int MXAutogradSetIsRecording(int is_recording, int* prev);
MXNET_DLL int MXAutogradSetIsTraining(int is_training, int* prev);
MXNET_DLL int MXAutogradIsRecording(bool* curr);
MXNET_DLL int MXAutogradIsTraining(bool* curr);
MXNET_DLL int MXAutogradMarkVariables(uint32_t num_var, NDArrayHandle* var_handles,
                                      uint32_t* reqs_array, NDArrayHandle* grad_handles);
// It gives null for an array that is no variable.
MXNET_DLL int MXNDArrayGetGrad(NDArrayHandle handle, NDArrayHandle* out);
// Head gradients that are null are ones.
MXNET_DLL int MXAutogradComputeGradient(uint32_t num_output, NDArrayHandle* output_handles);
MXNET_DLL int MXAutogradBackward(uint32_t num_output, NDArrayHandle* output_handles,
                                 NDArrayHandle* ograd_handles, int retain_graph);
// With variables, it returns their gradients, and leaves their gradient arrays alone.
MXNET_DLL int MXAutogradBackwardEx(uint32_t num_output, NDArrayHandle* output_handles,
                                   NDArrayHandle* ograd_handles, uint32_t num_variables,
                                   NDArrayHandle* var_handles, int retain_graph, int create_graph,
                                   int is_train, NDArrayHandle** grad_handles, int** grad_stypes);

// ---- Symbols

// An operator with its settings, which `MXSymbolCompose` then gives a name and inputs.
MXNET_DLL int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param,
                                         const char** keys, const char** vals, SymbolHandle* out);
MXNET_DLL int MXGenAtomicSymbolFromSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle);
// For any other symbol, it replaces variables. `keys` may be null.
MXNET_DLL int MXSymbolCompose(SymbolHandle sym, const char* name, uint32_t num_args,
                              const char** keys, SymbolHandle* args);
MXNET_DLL int MXSymbolCreateVariable(const char* name, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateGroup(uint32_t num_symbols, SymbolHandle* symbols, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateFromFile(const char* fname, SymbolHandle* out);
MXNET_DLL int MXSymbolCreateFromJSON(const char* json, SymbolHandle* out);
MXNET_DLL int MXSymbolFree(SymbolHandle symbol);
MXNET_DLL int MXSymbolCopy(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXShallowCopySymbol(SymbolHandle src, SymbolHandle* out);

MXNET_DLL int MXSymbolRemoveAmpCast(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle);
MXNET_DLL int MXSymbolSaveToFile(SymbolHandle symbol, const char* fname);
MXNET_DLL int MXSymbolSaveToJSON(SymbolHandle symbol, const char** out_json);
MXNET_DLL int MXSymbolPrint(SymbolHandle symbol, const char** out_str);

MXNET_DLL int MXSymbolGetName(SymbolHandle symbol, const char** out, int* success);
MXNET_DLL int MXSymbolGetAttr(SymbolHandle symbol, const char* key, const char** out, int* success);
MXNET_DLL int MXSymbolSetAttr(SymbolHandle symbol, const char* key, const char* value);
// Keys and values alternate, and `out_size` counts the pairs. The first covers all nodes, with keys
// such as "conv0$kernel".
MXNET_DLL int MXSymbolListAttr(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MXNET_DLL int MXSymbolListAttrShallow(SymbolHandle symbol, uint32_t* out_size, const char*** out);
MXNET_DLL int MXSymbolGetInputSymbols(SymbolHandle sym, SymbolHandle** inputs, int* input_size);
MXNET_DLL int MXSymbolListArguments(SymbolHandle symbol, uint32_t* out_size,
                                    const char*** out_str_array);
MXNET_DLL int MXSymbolListOutputs(SymbolHandle symbol, uint32_t* out_size,
                                  const char*** out_str_array);
MXNET_DLL int MXSymbolGetNumOutputs(SymbolHandle symbol, uint32_t* output_count);
MXNET_DLL int MXSymbolGetInternals(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXSymbolGetChildren(SymbolHandle symbol, SymbolHandle* out);
MXNET_DLL int MXSymbolGetOutput(SymbolHandle symbol, uint32_t index, SymbolHandle* out);
MXNET_DLL int MXSymbolListAuxiliaryStates(SymbolHandle symbol, uint32_t* out_size,
                                          const char*** out_str_array);
// Puts variables in place of what lies outside the `__subgraph_name__` of the outputs, and returns
// what they stand for.
MXNET_DLL int MXSymbolCutSubgraph(SymbolHandle sym, SymbolHandle** inputs, int* input_size);

// Every plan is fused, so for MXNet's own back ends these give a copy.
MXNET_DLL int MXGenBackendSubgraph(SymbolHandle sym_handle, const char* backend,
                                   SymbolHandle* ret_sym_handle);
MXNET_DLL int MXOptimizeForBackend(
    SymbolHandle sym_handle, const char* backend_name, int dev_type, SymbolHandle* ret_sym_handle,
    uint32_t args_len, NDArrayHandle* in_args_handle, uint32_t aux_len,
    NDArrayHandle* in_aux_handle, uint32_t num_options, const char** keys, const char** vals,
    uint32_t num_input_shapes, const char** input_shape_names, const int64_t* input_shape_data,
    const uint32_t* input_shape_idx, uint32_t num_input_dtypes, const char** input_dtype_names,
    const int* input_dtypes, uint32_t num_input_stypes, const char** input_stype_names,
    const int* input_stypes, bool skip_infer, int* new_args_cnt, NDArrayHandle** new_args_handle,
    char*** new_arg_names_handle, int* new_aux_cnt, NDArrayHandle** new_aux_handle,
    char*** new_aux_names_handle);

// Without `keys`, what is known is in the order of the arguments.
MXNET_DLL int MXSymbolInferShape(SymbolHandle sym, uint32_t num_args, const char** keys,
                                 const uint32_t* arg_ind_ptr, const uint32_t* arg_shape_data,
                                 uint32_t* in_shape_size, const uint32_t** in_shape_ndim,
                                 const uint32_t*** in_shape_data, uint32_t* out_shape_size,
                                 const uint32_t** out_shape_ndim, const uint32_t*** out_shape_data,
                                 uint32_t* aux_shape_size, const uint32_t** aux_shape_ndim,
                                 const uint32_t*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferShapeEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                   const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                   uint32_t* in_shape_size, const int** in_shape_ndim,
                                   const int*** in_shape_data, uint32_t* out_shape_size,
                                   const int** out_shape_ndim, const int*** out_shape_data,
                                   uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                   const int*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferShapeEx64(SymbolHandle sym, uint32_t num_args, const char** keys,
                                     const int64_t* arg_ind_ptr, const int64_t* arg_shape_data,
                                     size_t* in_shape_size, const int** in_shape_ndim,
                                     const int64_t*** in_shape_data, size_t* out_shape_size,
                                     const int** out_shape_ndim, const int64_t*** out_shape_data,
                                     size_t* aux_shape_size, const int** aux_shape_ndim,
                                     const int64_t*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferShapePartial(SymbolHandle sym, uint32_t num_args, const char** keys,
                                        const uint32_t* arg_ind_ptr, const uint32_t* arg_shape_data,
                                        uint32_t* in_shape_size, const uint32_t** in_shape_ndim,
                                        const uint32_t*** in_shape_data, uint32_t* out_shape_size,
                                        const uint32_t** out_shape_ndim,
                                        const uint32_t*** out_shape_data, uint32_t* aux_shape_size,
                                        const uint32_t** aux_shape_ndim,
                                        const uint32_t*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferShapePartialEx(SymbolHandle sym, uint32_t num_args, const char** keys,
                                          const uint32_t* arg_ind_ptr, const int* arg_shape_data,
                                          uint32_t* in_shape_size, const int** in_shape_ndim,
                                          const int*** in_shape_data, uint32_t* out_shape_size,
                                          const int** out_shape_ndim, const int*** out_shape_data,
                                          uint32_t* aux_shape_size, const int** aux_shape_ndim,
                                          const int*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferShapePartialEx64(
    SymbolHandle sym, uint32_t num_args, const char** keys, const int64_t* arg_ind_ptr,
    const int64_t* arg_shape_data, size_t* in_shape_size, const int** in_shape_ndim,
    const int64_t*** in_shape_data, size_t* out_shape_size, const int** out_shape_ndim,
    const int64_t*** out_shape_data, size_t* aux_shape_size, const int** aux_shape_ndim,
    const int64_t*** aux_shape_data, int* complete);
MXNET_DLL int MXSymbolInferType(SymbolHandle sym, uint32_t num_args, const char** keys,
                                const int* arg_type_data, uint32_t* in_type_size,
                                const int** in_type_data, uint32_t* out_type_size,
                                const int** out_type_data, uint32_t* aux_type_size,
                                const int** aux_type_data, int* complete);
MXNET_DLL int MXSymbolInferTypePartial(SymbolHandle sym, uint32_t num_args, const char** keys,
                                       const int* arg_type_data, uint32_t* in_type_size,
                                       const int** in_type_data, uint32_t* out_type_size,
                                       const int** out_type_data, uint32_t* aux_type_size,
                                       const int** aux_type_data, int* complete);

// ---- Executors

typedef void (*ExecutorMonitorCallback)(const char* name, NDArrayHandle array,
                                        void* callback_handle);

MXNET_DLL int MXExecutorBind(SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t len,
                             NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                             uint32_t* grad_req_type, uint32_t aux_states_len,
                             NDArrayHandle* aux_states, ExecutorHandle* out);
MXNET_DLL int MXExecutorBindX(SymbolHandle symbol_handle, int dev_type, int dev_id,
                              uint32_t num_map_keys, const char** map_keys,
                              const int* map_dev_types, const int* map_dev_ids, uint32_t len,
                              NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                              uint32_t* grad_req_type, uint32_t aux_states_len,
                              NDArrayHandle* aux_states, ExecutorHandle* out);
MXNET_DLL int MXExecutorBindEX(SymbolHandle symbol_handle, int dev_type, int dev_id,
                               uint32_t num_map_keys, const char** map_keys,
                               const int* map_dev_types, const int* map_dev_ids, uint32_t len,
                               NDArrayHandle* in_args, NDArrayHandle* arg_grad_store,
                               uint32_t* grad_req_type, uint32_t aux_states_len,
                               NDArrayHandle* aux_states, ExecutorHandle shared_exec,
                               ExecutorHandle* out);

// `provided_grad_req_types` has "null", "write" or "add": one for all arguments if its length is 0,
// or one for each, or one for each of `provided_grad_req_names`. `*shared_buffer_len` is -1 if
// there are no buffers to share.
MXNET_DLL int MXExecutorSimpleBind(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys,
    const char** g2c_keys, const int* g2c_dev_types, const int* g2c_dev_ids,
    uint32_t provided_grad_req_list_len, const char** provided_grad_req_names,
    const char** provided_grad_req_types, uint32_t num_provided_arg_shapes,
    const char** provided_arg_shape_names, const uint32_t* provided_arg_shape_data,
    const uint32_t* provided_arg_shape_idx, uint32_t num_provided_arg_dtypes,
    const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names,
    const int* provided_arg_stypes, uint32_t num_shared_arg_names,
    const char** shared_arg_name_list, int* shared_buffer_len, const char** shared_buffer_name_list,
    NDArrayHandle* shared_buffer_handle_list, const char*** updated_shared_buffer_name_list,
    NDArrayHandle** updated_shared_buffer_handle_list, uint32_t* num_in_args,
    NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
MXNET_DLL int MXExecutorSimpleBindEx(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys,
    const char** g2c_keys, const int* g2c_dev_types, const int* g2c_dev_ids,
    uint32_t provided_grad_req_list_len, const char** provided_grad_req_names,
    const char** provided_grad_req_types, uint32_t num_provided_arg_shapes,
    const char** provided_arg_shape_names, const int* provided_arg_shape_data,
    const uint32_t* provided_arg_shape_idx, uint32_t num_provided_arg_dtypes,
    const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names,
    const int* provided_arg_stypes, uint32_t num_shared_arg_names,
    const char** shared_arg_name_list, int* shared_buffer_len, const char** shared_buffer_name_list,
    NDArrayHandle* shared_buffer_handle_list, const char*** updated_shared_buffer_name_list,
    NDArrayHandle** updated_shared_buffer_handle_list, uint32_t* num_in_args,
    NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
MXNET_DLL int MXExecutorSimpleBindEx64(
    SymbolHandle symbol_handle, int dev_type, int dev_id, uint32_t num_g2c_keys,
    const char** g2c_keys, const int* g2c_dev_types, const int* g2c_dev_ids,
    uint32_t provided_grad_req_list_len, const char** provided_grad_req_names,
    const char** provided_grad_req_types, uint32_t num_provided_arg_shapes,
    const char** provided_arg_shape_names, const int64_t* provided_arg_shape_data,
    const uint32_t* provided_arg_shape_idx, uint32_t num_provided_arg_dtypes,
    const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
    uint32_t num_provided_arg_stypes, const char** provided_arg_stype_names,
    const int* provided_arg_stypes, uint32_t num_shared_arg_names,
    const char** shared_arg_name_list, int* shared_buffer_len, const char** shared_buffer_name_list,
    NDArrayHandle* shared_buffer_handle_list, const char*** updated_shared_buffer_name_list,
    NDArrayHandle** updated_shared_buffer_handle_list, uint32_t* num_in_args,
    NDArrayHandle** in_args, NDArrayHandle** arg_grads, uint32_t* num_aux_states,
    NDArrayHandle** aux_states, ExecutorHandle shared_exec_handle, ExecutorHandle* out);
MXNET_DLL int MXExecutorReshape(int partial_shaping, int allow_up_sizing, int dev_type, int dev_id,
                                uint32_t num_map_keys, const char** map_keys,
                                const int* map_dev_types, const int* map_dev_ids,
                                uint32_t num_provided_arg_shapes,
                                const char** provided_arg_shape_names,
                                const uint32_t* provided_arg_shape_data,
                                const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                                NDArrayHandle** in_args, NDArrayHandle** arg_grads,
                                uint32_t* num_aux_states, NDArrayHandle** aux_states,
                                ExecutorHandle shared_exec, ExecutorHandle* out);
MXNET_DLL int MXExecutorReshapeEx(int partial_shaping, int allow_up_sizing, int dev_type,
                                  int dev_id, uint32_t num_map_keys, const char** map_keys,
                                  const int* map_dev_types, const int* map_dev_ids,
                                  uint32_t num_provided_arg_shapes,
                                  const char** provided_arg_shape_names,
                                  const int* provided_arg_shape_data,
                                  const uint32_t* provided_arg_shape_idx, uint32_t* num_in_args,
                                  NDArrayHandle** in_args, NDArrayHandle** arg_grads,
                                  uint32_t* num_aux_states, NDArrayHandle** aux_states,
                                  ExecutorHandle shared_exec, ExecutorHandle* out);

MXNET_DLL int MXExecutorFree(ExecutorHandle handle);
MXNET_DLL int MXExecutorPrint(ExecutorHandle handle, const char** out_str);
MXNET_DLL int MXExecutorForward(ExecutorHandle handle, int is_train);
MXNET_DLL int MXExecutorBackward(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads);
MXNET_DLL int MXExecutorBackwardEx(ExecutorHandle handle, uint32_t len, NDArrayHandle* head_grads,
                                   int is_train);
MXNET_DLL int MXExecutorOutputs(ExecutorHandle handle, uint32_t* out_size, NDArrayHandle** out);
MXNET_DLL int MXExecutorGetOptimizedSymbol(ExecutorHandle handle, SymbolHandle* out);
// A monitored executor runs without a plan.
MXNET_DLL int MXExecutorSetMonitorCallback(ExecutorHandle handle, ExecutorMonitorCallback callback,
                                           void* callback_handle);
MXNET_DLL int MXExecutorSetMonitorCallbackEX(ExecutorHandle handle,
                                             ExecutorMonitorCallback callback,
                                             void* callback_handle, bool monitor_all);

// ---- Symbols as functions, whose inputs are in the order of `NNSymbolListInputNames`

typedef void (*CachedOpMonitorCallback)(const char* name, const char* op, NDArrayHandle array);

// The flag "param_indices" lists the inputs that rarely change. Any number of threads may call the
// function at once.
MXNET_DLL int MXCreateCachedOp(SymbolHandle handle, CachedOpHandle* out);
MXNET_DLL int MXCreateCachedOpEx(SymbolHandle handle, int num_flags, const char** keys,
                                 const char** vals, CachedOpHandle* out);
MXNET_DLL int MXCreateCachedOpEX(SymbolHandle handle, int num_flags, const char** keys,
                                 const char** vals, CachedOpHandle* out,
                                 bool thread_safe MXNET_DEFAULT(false));
// The outputs are as for `MXImperativeInvoke`.
MXNET_DLL int MXInvokeCachedOp(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                               int* num_outputs, NDArrayHandle** outputs);
MXNET_DLL int MXInvokeCachedOpEx(CachedOpHandle handle, int num_inputs, NDArrayHandle* inputs,
                                 int* num_outputs, NDArrayHandle** outputs, const int** out_stypes);
MXNET_DLL int MXFreeCachedOp(CachedOpHandle handle);
MXNET_DLL int MXCachedOpRegisterOpHook(NDArrayHandle handle, CachedOpMonitorCallback callback,
                                       bool monitor_all);

// ---- The caller's own operators and gradients. Callbacks return 0 if they fail.

typedef int (*MXGenericCallback)(void);
// Indexed by one of the enums below.
struct MXCallbackList {
  int num_callbacks;
  int (**callbacks)(void);
  void** contexts;
};

enum CustomOpPropCallbacks {
  kCustomOpPropDelete,
  kCustomOpPropListArguments,
  kCustomOpPropListOutputs,
  kCustomOpPropListAuxiliaryStates,
  kCustomOpPropInferShape,
  kCustomOpPropDeclareBackwardDependency,
  kCustomOpPropCreateOperator,
  kCustomOpPropInferType,
  kCustomOpPropInferStorageType,
  kCustomOpPropBackwardInferStorageType
};
enum CustomOpCallbacks { kCustomOpDelete, kCustomOpForward, kCustomOpBackward };
enum CustomFunctionCallbacks { kCustomFunctionBackward, kCustomFunctionDelete };

typedef int (*CustomOpPropCreator)(const char* op_type, int count, const char** keys,
                                   const char** values, struct MXCallbackList* out);
typedef int (*CustomOpDelFunc)(void* context);
// The list ends with null.
typedef int (*CustomOpListFunc)(char*** names, void* context);
// These three fill in entries for the arguments, the outputs and then the auxiliary states.
typedef int (*CustomOpInferShapeFunc)(int count, int* ranks, int** shapes, void* context);
typedef int (*CustomOpInferTypeFunc)(int count, int* dtypes, void* context);
typedef int (*CustomOpInferStorageTypeFunc)(int count, int* stypes, void* context);
// Tags are 0 for an argument, 1 for an output, 2 and 3 for their gradients, and 4 for a state.
typedef int (*CustomOpFBFunc)(int count, void** arrays, int* tags, const int* requests,
                              int is_train, void* context);
typedef int (*CustomOpBackwardInferStorageTypeFunc)(int count, int* stypes, int* tags,
                                                    void* context);
typedef int (*CustomOpBwdDepFunc)(const int* output_gradients, const int* arguments,
                                  const int* outputs, int* needed_count, int** needed,
                                  void* context);
typedef int (*CustomOpCreateFunc)(const char* device, int count, unsigned** shapes,
                                  const int* ranks, const int* dtypes, struct MXCallbackList* out,
                                  void* context);
// `arrays` has the outputs' gradients, and then the inputs', which it writes.
typedef int (*CustomFunctionBwdFunc)(int output_count, int input_count, void** arrays,
                                     const int* requests, int is_train, void* context);
typedef int (*CustomFunctionDelFunc)(void* context);

MXNET_DLL int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator);
// Gives outputs that were computed with recording paused a gradient rule.
MXNET_DLL int MXCustomFunctionRecord(int num_inputs, NDArrayHandle* inputs, int num_outputs,
                                     NDArrayHandle* outputs, struct MXCallbackList* callbacks);

// ---- Iterators over files

MXNET_DLL int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array);
MXNET_DLL int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys,
                                   const char** vals, DataIterHandle* out);
MXNET_DLL int MXDataIterGetIterInfo(DataIterCreator creator, const char** name,
                                    const char** description, uint32_t* num_args,
                                    const char*** arg_names, const char*** arg_type_infos,
                                    const char*** arg_descriptions);
MXNET_DLL int MXDataIterFree(DataIterHandle handle);
MXNET_DLL int MXDataIterNext(DataIterHandle handle, int* out);
MXNET_DLL int MXDataIterBeforeFirst(DataIterHandle handle);
MXNET_DLL int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out);
MXNET_DLL int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size);
MXNET_DLL int MXDataIterGetPadNum(DataIterHandle handle, int* pad);
MXNET_DLL int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out);

// ---- RecordIO

// At the end of the file, it gives a null buffer.
MXNET_DLL int MXRecordIOReaderReadRecord(RecordIOHandle handle, const char** buf, size_t* size);
MXNET_DLL int MXRecordIOWriterCreate(const char* uri, RecordIOHandle* out);
MXNET_DLL int MXRecordIOWriterFree(RecordIOHandle handle);
MXNET_DLL int MXRecordIOWriterWriteRecord(RecordIOHandle handle, const char* buf, size_t size);
MXNET_DLL int MXRecordIOWriterTell(RecordIOHandle handle, size_t* pos);
MXNET_DLL int MXRecordIOReaderCreate(const char* uri, RecordIOHandle* out);
MXNET_DLL int MXRecordIOReaderFree(RecordIOHandle handle);
MXNET_DLL int MXRecordIOReaderSeek(RecordIOHandle handle, size_t pos);
MXNET_DLL int MXRecordIOReaderTell(RecordIOHandle handle, size_t* pos);

// ---- The key-value store of one process. Those with `Ex` take strings as keys.

// It changes `stored` in place.
typedef void(MXKVStoreUpdater)(int key, NDArrayHandle pushed, NDArrayHandle stored, void* handle);
typedef void(MXKVStoreStrUpdater)(const char* key, NDArrayHandle pushed, NDArrayHandle stored,
                                  void* handle);

MXNET_DLL int MXKVStoreCreate(const char* type, KVStoreHandle* out);
MXNET_DLL int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params,
                                              const char** keys, const char** vals);
MXNET_DLL int MXKVStoreFree(KVStoreHandle handle);
MXNET_DLL int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater,
                                  void* updater_handle);
MXNET_DLL int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater,
                                    MXKVStoreStrUpdater str_updater, void* updater_handle);
MXNET_DLL int MXKVStoreGetType(KVStoreHandle handle, const char** type);
// A key is repeated for each of its arrays.
MXNET_DLL int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys,
                            NDArrayHandle* vals);
MXNET_DLL int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys,
                              NDArrayHandle* vals);
MXNET_DLL int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys,
                            NDArrayHandle* vals, int priority);
MXNET_DLL int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys,
                              NDArrayHandle* vals, int priority);
MXNET_DLL int MXKVStorePullWithSparse(KVStoreHandle handle, uint32_t num, const int* keys,
                                      NDArrayHandle* vals, int priority, bool ignore_sparse);
MXNET_DLL int MXKVStorePullWithSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                                        NDArrayHandle* vals, int priority, bool ignore_sparse);
MXNET_DLL int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys,
                            NDArrayHandle* vals, int priority);
MXNET_DLL int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys,
                              NDArrayHandle* vals, int priority);
MXNET_DLL int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys,
                                     NDArrayHandle* vals, const NDArrayHandle* row_ids,
                                     int priority);
MXNET_DLL int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                                       NDArrayHandle* vals, const NDArrayHandle* row_ids,
                                       int priority);
MXNET_DLL int MXKVStoreBroadcast(KVStoreHandle handle, uint32_t vnum, const int* vkeys,
                                 uint32_t onum, const int* okeys, NDArrayHandle* vals,
                                 NDArrayHandle* outs, int priority);
MXNET_DLL int MXKVStoreBroadcastEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys,
                                   uint32_t onum, const char** okeys, NDArrayHandle* vals,
                                   NDArrayHandle* outs, int priority);
MXNET_DLL int MXKVStorePushPull(KVStoreHandle handle, uint32_t vnum, const int* vkeys,
                                uint32_t onum, const int* okeys, NDArrayHandle* vals,
                                NDArrayHandle* outs, int priority);
MXNET_DLL int MXKVStorePushPullEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys,
                                  uint32_t onum, const char** okeys, NDArrayHandle* vals,
                                  NDArrayHandle* outs, int priority);

// The process is the only worker, and there are no servers.
MXNET_DLL int MXInitPSEnv(uint32_t num_vars, const char** keys, const char** vals);
MXNET_DLL int MXKVStoreGetRank(KVStoreHandle handle, int* ret);
MXNET_DLL int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret);
MXNET_DLL int MXKVStoreIsWorkerNode(int* ret);
MXNET_DLL int MXKVStoreIsServerNode(int* ret);
MXNET_DLL int MXKVStoreIsSchedulerNode(int* ret);
MXNET_DLL int MXKVStoreBarrier(KVStoreHandle handle);
MXNET_DLL int MXKVStoreSetBarrierBeforeExit(KVStoreHandle handle, int barrier_before_exit);
MXNET_DLL int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int cmd_id,
                                             const char* cmd_body);
MXNET_DLL int MXKVStoreGetNumDeadNode(KVStoreHandle handle, int node_id, int* number,
                                      int timeout_sec MXNET_DEFAULT(60));

// ---- The profiler. `profile_process` must be 0, for this process.

MXNET_DLL int MXSetProcessProfilerConfig(int num_params, const char* const* keys,
                                         const char* const* vals, KVStoreHandle store);
MXNET_DLL int MXSetProfilerConfig(int num_params, const char* const* keys, const char* const* vals);
MXNET_DLL int MXSetProcessProfilerState(int state, int profile_process, KVStoreHandle store);
MXNET_DLL int MXSetProfilerState(int state);
MXNET_DLL int MXDumpProcessProfile(int finished, int profile_process, KVStoreHandle store);
MXNET_DLL int MXDumpProfile(int finished);
MXNET_DLL int MXAggregateProfileStatsPrint(const char** out_str, int reset);
MXNET_DLL int MXProcessProfilePause(int paused, int profile_process, KVStoreHandle store);
MXNET_DLL int MXProfilePause(int paused);
// `format` is 0 for a table or 1 for JSON. `sort_by` counts from 0: total, avg, min, max, count.
MXNET_DLL int MXAggregateProfileStatsPrintEx(const char** out_str, int reset, int format,
                                             int sort_by, int ascending);

MXNET_DLL int MXProfileCreateDomain(const char* domain, ProfileHandle* out);
MXNET_DLL int MXProfileCreateTask(ProfileHandle domain, const char* task_name, ProfileHandle* out);
MXNET_DLL int MXProfileCreateFrame(ProfileHandle domain, const char* frame_name,
                                   ProfileHandle* out);
MXNET_DLL int MXProfileCreateEvent(const char* event_name, ProfileHandle* out);
MXNET_DLL int MXProfileCreateCounter(ProfileHandle domain, const char* counter_name,
                                     ProfileHandle* out);
MXNET_DLL int MXProfileDestroyHandle(ProfileHandle frame_handle);
MXNET_DLL int MXProfileDurationStart(ProfileHandle duration_handle);
MXNET_DLL int MXProfileDurationStop(ProfileHandle duration_handle);
MXNET_DLL int MXProfileSetCounter(ProfileHandle counter_handle, uint64_t value);
MXNET_DLL int MXProfileAdjustCounter(ProfileHandle counter_handle, int64_t value);
MXNET_DLL int MXProfileSetMarker(ProfileHandle domain, const char* instant_marker_name,
                                 const char* scope);

// ---- Functions that always fail, and give the reason

typedef const void* ContextHandle;
typedef void* CudaKernelHandle;
typedef void* CudaModuleHandle;
typedef const void* EngineFnPropertyHandle;
typedef void* EngineVarHandle;
typedef void* RtcHandle;
typedef void (*EngineAsyncFunc)(void*, void*, void*);
typedef void (*EngineSyncFunc)(void*, void*);
typedef void (*EngineFuncParamDeleter)(void*);
typedef void(MXKVStoreServerController)(int head, const char* body, void* handle);

MXNET_DLL int MXLoadLib(const char* path, unsigned verbose);
MXNET_DLL int MXGetFunction(const char* name, FunctionHandle* out);
MXNET_DLL int MXFuncGetInfo(FunctionHandle fun, const char** name, const char** description,
                            uint32_t* num_args, const char*** arg_names,
                            const char*** arg_type_infos, const char*** arg_descriptions,
                            const char** return_type MXNET_DEFAULT(nullptr));
MXNET_DLL int MXFuncDescribe(FunctionHandle fun, uint32_t* num_use_vars, uint32_t* num_scalars,
                             uint32_t* num_mutate_vars, int* type_mask);
MXNET_DLL int MXFuncInvoke(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                           NDArrayHandle* mutate_vars);
MXNET_DLL int MXFuncInvokeEx(FunctionHandle fun, NDArrayHandle* use_vars, float* scalar_args,
                             NDArrayHandle* mutate_vars, int num_params, char** param_keys,
                             char** param_vals);
MXNET_DLL int MXAutogradGetSymbol(NDArrayHandle handle, SymbolHandle* out);
MXNET_DLL int MXSymbolGrad(SymbolHandle sym, uint32_t num_wrt, const char** wrt, SymbolHandle* out);
MXNET_DLL int MXQuantizeSymbol(SymbolHandle sym_handle, SymbolHandle* ret_sym_handle,
                               const int* dev_type, uint32_t num_excluded_sym_names,
                               const char** excluded_sym_names, uint32_t num_excluded_op_names,
                               const char** excluded_op_names, uint32_t num_offline,
                               const char** offline_params, const char* quantized_dtype,
                               bool calib_quantize, const char* quantize_mode,
                               const char* quantize_granularity, uint32_t* out_num_calib_names,
                               const char*** out_calib_names);
MXNET_DLL int MXReducePrecisionSymbol(
    SymbolHandle sym_handle, SymbolHandle* ret_sym_handle, uint32_t num_args,
    const int* arg_type_data, uint32_t num_ind_ptr, const int* ind_ptr, const int* target_dtype,
    int cast_optional_params, uint32_t num_target_dtype_op_names, uint32_t num_fp32_op_names,
    uint32_t num_widest_dtype_op_names, uint32_t num_conditional_fp32_op_names,
    uint32_t num_excluded_symbols, uint32_t num_model_params, const char** target_dtype_op_names,
    const char** fp32_op_names, const char** widest_dtype_op_names,
    const char** conditional_fp32_op_names, const char** excluded_symbols,
    const char** conditional_param_names, const char** conditional_param_vals,
    const char** model_param_names, const char** arg_names);
MXNET_DLL int MXSetCalibTableToQuantizedSymbol(SymbolHandle qsym_handle, uint32_t num_layers,
                                               const char** layer_names, const float* low_quantiles,
                                               const float* high_quantiles,
                                               SymbolHandle* ret_sym_handle);
MXNET_DLL int MXKVStoreRunServer(KVStoreHandle handle, MXKVStoreServerController controller,
                                 void* controller_handle);
MXNET_DLL int MXRtcCreate(char* name, uint32_t num_input, uint32_t num_output, char** input_names,
                          char** output_names, NDArrayHandle* inputs, NDArrayHandle* outputs,
                          char* kernel, RtcHandle* out);
MXNET_DLL int MXRtcPush(RtcHandle handle, uint32_t num_input, uint32_t num_output,
                        NDArrayHandle* inputs, NDArrayHandle* outputs, uint32_t grid_x,
                        uint32_t grid_y, uint32_t grid_z, uint32_t block_x, uint32_t block_y,
                        uint32_t block_z);
MXNET_DLL int MXRtcFree(RtcHandle handle);
MXNET_DLL int MXRtcCudaModuleCreate(const char* source, int num_options, const char** options,
                                    int num_exports, const char** exports, CudaModuleHandle* out);
MXNET_DLL int MXRtcCudaModuleFree(CudaModuleHandle handle);
MXNET_DLL int MXRtcCudaKernelCreate(CudaModuleHandle handle, const char* name, int num_args,
                                    int* is_ndarray, int* is_const, int* arg_types,
                                    CudaKernelHandle* out);
MXNET_DLL int MXRtcCudaKernelFree(CudaKernelHandle handle);
MXNET_DLL int MXRtcCudaKernelCall(CudaKernelHandle handle, int dev_id, void** args,
                                  uint32_t grid_dim_x, uint32_t grid_dim_y, uint32_t grid_dim_z,
                                  uint32_t block_dim_x, uint32_t block_dim_y, uint32_t block_dim_z,
                                  uint32_t shared_mem);
MXNET_DLL int MXEnginePushAsync(EngineAsyncFunc async_func, void* func_param,
                                EngineFuncParamDeleter deleter, ContextHandle ctx_handle,
                                EngineVarHandle const_vars_handle, int num_const_vars,
                                EngineVarHandle mutable_vars_handle, int num_mutable_vars,
                                EngineFnPropertyHandle prop_handle MXNET_DEFAULT(nullptr),
                                int priority MXNET_DEFAULT(0),
                                const char* opr_name MXNET_DEFAULT(nullptr),
                                bool wait MXNET_DEFAULT(false));
MXNET_DLL int MXEnginePushSync(EngineSyncFunc sync_func, void* func_param,
                               EngineFuncParamDeleter deleter, ContextHandle ctx_handle,
                               EngineVarHandle const_vars_handle, int num_const_vars,
                               EngineVarHandle mutable_vars_handle, int num_mutable_vars,
                               EngineFnPropertyHandle prop_handle MXNET_DEFAULT(nullptr),
                               int priority MXNET_DEFAULT(0),
                               const char* opr_name MXNET_DEFAULT(nullptr));
MXNET_DLL int MXEnginePushAsyncND(EngineAsyncFunc async_func, void* func_param,
                                  EngineFuncParamDeleter deleter, ContextHandle ctx_handle,
                                  NDArrayHandle* const_nds_handle, int num_const_nds,
                                  NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                                  EngineFnPropertyHandle prop_handle MXNET_DEFAULT(nullptr),
                                  int priority MXNET_DEFAULT(0),
                                  const char* opr_name MXNET_DEFAULT(nullptr),
                                  bool wait MXNET_DEFAULT(false));
MXNET_DLL int MXEnginePushSyncND(EngineSyncFunc sync_func, void* func_param,
                                 EngineFuncParamDeleter deleter, ContextHandle ctx_handle,
                                 NDArrayHandle* const_nds_handle, int num_const_nds,
                                 NDArrayHandle* mutable_nds_handle, int num_mutable_nds,
                                 EngineFnPropertyHandle prop_handle MXNET_DEFAULT(nullptr),
                                 int priority MXNET_DEFAULT(0),
                                 const char* opr_name MXNET_DEFAULT(nullptr));

#ifdef __cplusplus
}
#endif

#endif  // MXNET_C_API_H_

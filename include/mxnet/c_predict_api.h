// MXNet's C interface for inference, with the ABI that it has in MXNet 1.9.1.
//
// Every function but MXGetLastError returns 0, or -1 after an error. A call that fails changes no
// handle and writes no result. Threads take turns with one handle; different handles may be used
// at once, even those that share parameters.
//
// Shapes come as three arrays. Input i is named input_keys[i], and its extents are those of
// input_shape_data from input_shape_indptr[i] up to input_shape_indptr[i + 1]. So a single image is
// {"data"}, {0, 4} and {1, 3, 224, 224}. A key that the graph does not use is ignored.
//
// Dtypes are numbered as in MXNet's files: 0 float32, 1 float64, 2 float16, 3 uint8, 4 int32,
// 5 int8, 6 int64 and 7 bool.
#ifndef MXNET_C_PREDICT_API_H_
#define MXNET_C_PREDICT_API_H_

#include "c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* PredictorHandle;
typedef void* NDListHandle;
// `array` lasts until the callback returns. C++ may read it as a `const glueball::Array*`.
typedef void (*PredMonitorCallback)(const char* name, NDArrayHandle array, void* callback_handle);

// Makes a predictor from the contents of a symbol file, which end with a zero byte, and of a params
// file. Neither is needed afterwards. `dev_type` is 1 for the CPU and 2 for a GPU. Inputs are
// float32 and start as zeros. One whose shape follows from the others', as a label's does, need not
// be listed.
MXNET_DLL int MXPredCreate(const char* symbol_json_str, const void* param_bytes, int param_size,
                           int dev_type, int dev_id, uint32_t num_input_nodes,
                           const char** input_keys, const uint32_t* input_shape_indptr,
                           const uint32_t* input_shape_data, PredictorHandle* out);

// The same, with other dtypes for the inputs that are named.
MXNET_DLL int MXPredCreateEx(const char* symbol_json_str, const void* param_bytes, int param_size,
                             int dev_type, int dev_id, uint32_t num_input_nodes,
                             const char** input_keys, const uint32_t* input_shape_indptr,
                             const uint32_t* input_shape_data, uint32_t num_provided_arg_dtypes,
                             const char** provided_arg_dtype_names, const int* provided_arg_dtypes,
                             PredictorHandle* out);

// The same, with the outputs of the named layers, such as "flatten0", in place of the symbol's own.
MXNET_DLL int MXPredCreatePartialOut(const char* symbol_json_str, const void* param_bytes,
                                     int param_size, int dev_type, int dev_id,
                                     uint32_t num_input_nodes, const char** input_keys,
                                     const uint32_t* input_shape_indptr,
                                     const uint32_t* input_shape_data, uint32_t num_output_nodes,
                                     const char** output_keys, PredictorHandle* out);

// Writes `num_threads` predictors to `out`. They share their parameters and plans, and each has its
// own inputs and outputs. Free every one.
MXNET_DLL int MXPredCreateMultiThread(const char* symbol_json_str, const void* param_bytes,
                                      int param_size, int dev_type, int dev_id,
                                      uint32_t num_input_nodes, const char** input_keys,
                                      const uint32_t* input_shape_indptr,
                                      const uint32_t* input_shape_data, int num_threads,
                                      PredictorHandle* out);

// Makes a predictor for other input shapes, which shares the parameters of `handle`. Inputs whose
// shapes stay keep their values. Both predictors remain usable, and both must be freed.
MXNET_DLL int MXPredReshape(uint32_t num_input_nodes, const char** input_keys,
                            const uint32_t* input_shape_indptr, const uint32_t* input_shape_data,
                            PredictorHandle handle, PredictorHandle* out);

// The extents belong to the predictor, and last until a forward pass changes them. A shape that
// depends on the inputs' values is known only after a forward pass.
MXNET_DLL int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape_data,
                                   uint32_t* shape_ndim);

MXNET_DLL int MXPredGetOutputType(PredictorHandle handle, uint32_t out_index, int* out_dtype);

// Copies row-major values to an input or a parameter. `size` counts the elements, which have the
// input's own dtype, whatever the type of the pointer says.
MXNET_DLL int MXPredSetInput(PredictorHandle handle, const char* key, const float* data,
                             uint32_t size);

// Computes the outputs, and returns when they are ready.
MXNET_DLL int MXPredForward(PredictorHandle handle);

// For loops that count steps until none is left. Step 0 is the whole forward pass.
MXNET_DLL int MXPredPartialForward(PredictorHandle handle, int step, int* step_left);

// Copies an output of the latest forward pass. `size` and `data` are as in MXPredSetInput.
MXNET_DLL int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

// Has each forward pass show `callback` the outputs of every operator, and with `monitor_all` their
// inputs too. Such a pass runs without a plan, so it is slower. A null callback ends that.
MXNET_DLL int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback,
                                       void* callback_handle, bool monitor_all);

// Does nothing for a null handle.
MXNET_DLL int MXPredFree(PredictorHandle handle);

// Reads the contents of a file of arrays, such as a mean image, and converts them to float32.
MXNET_DLL int MXNDListCreate(const char* nd_file_bytes, int nd_file_size, NDListHandle* out,
                             uint32_t* out_length);

// The results last as long as the list. The key is "" if the file has no names.
MXNET_DLL int MXNDListGet(NDListHandle handle, uint32_t index, const char** out_key,
                          const float** out_data, const uint32_t** out_shape, uint32_t* out_ndim);

// Does nothing for a null handle.
MXNET_DLL int MXNDListFree(NDListHandle handle);

#ifdef __cplusplus
}
#endif

#endif  // MXNET_C_PREDICT_API_H_

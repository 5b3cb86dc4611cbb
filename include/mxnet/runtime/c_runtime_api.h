// MXNet's "packed" functions, which take tagged values. Its Python package calls `np.zeros` and
// `np.tensordot` through them. Handles and errors are as in mxnet/c_api.h.
#ifndef MXNET_RUNTIME_C_RUNTIME_API_H_
#define MXNET_RUNTIME_C_RUNTIME_API_H_

#include "../c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* MXNetFunctionHandle;
typedef void* MXNetObjectHandle;  // an integer, or a tuple of objects

// Its type code is 0 for an integer, 4 for none, 8 for an object, 11 for a string or 14 for an
// array.
typedef union {
  int64_t v_int64;
  double v_float64;
  void* v_handle;
  const char* v_str;
} MXNetValue;

MXNET_DLL int MXNetFuncListGlobalNames(int* out_size, const char*** out_array);
// It gives null if there is no such function.
MXNET_DLL int MXNetFuncGetGlobal(const char* name, MXNetFunctionHandle* out);
MXNET_DLL int MXNetFuncCall(MXNetFunctionHandle func, MXNetValue* arg_values, int* type_codes,
                            int num_args, MXNetValue* ret_val, int* ret_type_code);
MXNET_DLL int MXNetFuncFree(MXNetFunctionHandle func);
MXNET_DLL int MXNetObjectFree(MXNetObjectHandle obj);

#ifdef __cplusplus
}
#endif

#endif  // MXNET_RUNTIME_C_RUNTIME_API_H_

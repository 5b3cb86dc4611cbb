// Short forms for the tests of the C API. Lists end with null.
#ifndef GLUEBALL_TESTS_SUPPORT_H_
#define GLUEBALL_TESTS_SUPPORT_H_

#include <nnvm/c_api.h>

#include "../expect.h"

#define HANDLES(...) ((void*[]){__VA_ARGS__, NULL})
#define STRINGS(...) ((const char*[]){__VA_ARGS__, NULL})
#define VALUES(...) \
  (const float[]){__VA_ARGS__}, (uint32_t)(sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

enum { kCpu = 1, kFloat32 = 0, kInt64 = 6, kRowSparse = 1, kCsr = 2, kWrite = 1 };

// `free_arrays` frees what these make or are given.
NDArrayHandle own(NDArrayHandle array);
NDArrayHandle vector(const float* values, uint32_t count);
NDArrayHandle matrix(uint32_t rows, const float* values, uint32_t count);
// Keys and values alternate in `settings`, which may be null. So may `out`.
NDArrayHandle call(const char* op, NDArrayHandle* inputs, const char** settings, NDArrayHandle out);
void free_arrays(void);

bool holds(NDArrayHandle array, const float* values, uint32_t count);
bool lists(const char** strings, uint32_t count, const char** expected);
OpHandle op_named(const char* name);
SymbolHandle variable(const char* name);
// It frees the inputs.
SymbolHandle node(const char* op, const char* name, SymbolHandle* inputs, const char** settings);
// fc = data * fc_weight' + fc_bias, with one unit.
SymbolHandle dense_layer(void);

void test_arrays(void);
void test_callbacks(void);
void test_data(void);
void test_graphs(void);
void test_handles(void);
void test_operators(void);
void test_services(void);

#endif  // GLUEBALL_TESTS_SUPPORT_H_

// Runs the tests of the C API, in a folder of their own.
#define _XOPEN_SOURCE 700
#include "support.h"

#include <math.h>
#include <unistd.h>

enum { kMost = 256 };
static NDArrayHandle owned[kMost];
static int owned_count;

NDArrayHandle own(NDArrayHandle array) {
  EXPECT(owned_count < kMost);
  return owned[owned_count++] = array;
}

void free_arrays(void) {
  while (owned_count > 0) SUCCEEDS(MXNDArrayFree(owned[--owned_count]));
}

static NDArrayHandle filled(const uint32_t* shape, uint32_t rank, const float* values,
                            uint32_t count) {
  NDArrayHandle array = NULL;
  SUCCEEDS(MXNDArrayCreate(shape, rank, kCpu, 0, 0, &array));
  SUCCEEDS(MXNDArraySyncCopyFromCPU(array, values, count));
  return own(array);
}

NDArrayHandle vector(const float* values, uint32_t count) {
  return filled(&count, 1, values, count);
}

NDArrayHandle matrix(uint32_t rows, const float* values, uint32_t count) {
  return filled((uint32_t[]){rows, count / rows}, 2, values, count);
}

bool holds(NDArrayHandle array, const float* values, uint32_t count) {
  float found[kMost];
  if (MXNDArraySyncCopyToCPU(array, found, count) != 0) return false;
  for (uint32_t i = 0; i < count; ++i) {
    if (!(fabsf(found[i] - values[i]) < 1e-5f)) return false;
  }
  return true;
}

bool lists(const char** strings, uint32_t count, const char** expected) {
  for (uint32_t i = 0; i < count; ++i) {
    if (expected[i] == NULL || strcmp(strings[i], expected[i]) != 0) return false;
  }
  return expected[count] == NULL;
}

OpHandle op_named(const char* name) {
  OpHandle op = NULL;
  SUCCEEDS(NNGetOpHandle(name, &op));
  return op;
}

typedef struct {
  const char* keys[8];
  const char* values[8];
  int count;
} Settings;

static Settings split(const char** alternating) {
  Settings settings = {.count = 0};
  for (; alternating != NULL && *alternating != NULL; ++settings.count) {
    settings.keys[settings.count] = *alternating++;
    settings.values[settings.count] = *alternating++;
  }
  return settings;
}

static int count_of(void** handles) {
  int count = 0;
  while (handles != NULL && handles[count] != NULL) ++count;
  return count;
}

NDArrayHandle call(const char* op, NDArrayHandle* inputs, const char** settings,
                   NDArrayHandle out) {
  Settings given = split(settings);
  NDArrayHandle* outputs = out != NULL ? &out : NULL;
  int count = out != NULL;
  SUCCEEDS(MXImperativeInvoke(op_named(op), count_of(inputs), inputs, &count, &outputs, given.count,
                              given.keys, given.values));
  EXPECT(count == 1 && outputs != NULL);
  return out != NULL ? out : own(outputs[0]);
}

SymbolHandle variable(const char* name) {
  SymbolHandle symbol = NULL;
  SUCCEEDS(MXSymbolCreateVariable(name, &symbol));
  return symbol;
}

SymbolHandle node(const char* op, const char* name, SymbolHandle* inputs, const char** settings) {
  Settings given = split(settings);
  SymbolHandle symbol = NULL;
  SUCCEEDS(
      MXSymbolCreateAtomicSymbol(op_named(op), given.count, given.keys, given.values, &symbol));
  SUCCEEDS(MXSymbolCompose(symbol, name, count_of(inputs), NULL, inputs));
  for (int i = 0; i < count_of(inputs); ++i) SUCCEEDS(MXSymbolFree(inputs[i]));
  return symbol;
}

SymbolHandle dense_layer(void) {
  return node("FullyConnected", "fc", HANDLES(variable("data")), STRINGS("num_hidden", "1"));
}

int main(void) {
  char folder[] = "/tmp/glueball-c-api-XXXXXX";
  EXPECT(mkdtemp(folder) != NULL && chdir(folder) == 0);
  void (*const tests[])(void) = {test_arrays, test_operators, test_graphs, test_callbacks,
                                 test_data,   test_services,  test_handles};
  for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); ++i) {
    tests[i]();
    free_arrays();
  }
  SUCCEEDS(MXNotifyShutdown());
  SUCCEEDS(rmdir(folder));
  return 0;
}

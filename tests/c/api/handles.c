// Bad handles, and handles that several threads use and free.
#include <pthread.h>

#include "support.h"

static void test_bad_handles(void) {
  int dtype = 0;
  NDArrayHandle x = NULL;
  SUCCEEDS(MXNDArrayCreateNone(&x));
  FAILS(MXSymbolFree(x), "is not a symbol");
  FAILS(MXExecutorForward(x, 0), "is not an executor");
  FAILS(MXNDArrayGetDType(x, NULL), "out_dtype is null");
  SUCCEEDS(MXNDArrayFree(x));
  FAILS(MXNDArrayFree(x), "freed");
  FAILS(MXNDArrayGetDType(x, &dtype), "freed");
  FAILS(MXNDArrayGetDType(&dtype, &dtype), "never given out");
  FAILS(MXNDArrayGetDType(NULL, &dtype), "handle is null");
  FAILS(MXNDArrayFree(op_named("exp")), "is not an array");
  SUCCEEDS(MXNDArrayFree(NULL));
}

enum { kThreads = 4, kRounds = 40, kSide = 256 };

typedef struct {
  CachedOpHandle function;
  NDArrayHandle inputs[3];
} Shared;

// The weight is all ones or all twos, while others write it. At some point the function is freed.
static void* use_and_write(void* argument) {
  Shared* shared = argument;
  for (int round = 0; round < kRounds; ++round) {
    int count = 1;
    NDArrayHandle* outputs = &shared->inputs[1];
    SUCCEEDS(MXImperativeInvoke(op_named("_set_value"), 0, NULL, &count, &outputs, 1,
                                STRINGS("src"), STRINGS(round % 2 ? "1" : "2")));
    outputs = NULL;
    if (MXInvokeCachedOp(shared->function, 3, shared->inputs, &count, &outputs) != 0) {
      EXPECT(strstr(MXGetLastError(), "freed") != NULL);
      return NULL;
    }
    float sums[kSide];
    SUCCEEDS(MXNDArraySyncCopyToCPU(outputs[0], sums, kSide));
    EXPECT(sums[0] == sums[kSide - 1] && (sums[0] == kSide || sums[0] == 2 * kSide));
    SUCCEEDS(MXNDArrayFree(outputs[0]));
  }
  MXFreeCachedOp(shared->function);  // only the first to get here succeeds
  return NULL;
}

static void test_threads(void) {
  SymbolHandle layer = dense_layer();
  Shared shared = {NULL,
                   {call("_ones", NULL, STRINGS("shape", "(256, 256)"), NULL),
                    call("_ones", NULL, STRINGS("shape", "(1, 256)"), NULL), vector(VALUES(0))}};
  SUCCEEDS(MXCreateCachedOp(layer, &shared.function));
  SUCCEEDS(MXSymbolFree(layer));
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i)
    SUCCEEDS(pthread_create(&threads[i], NULL, use_and_write, &shared));
  for (int i = 0; i < kThreads; ++i) SUCCEEDS(pthread_join(threads[i], NULL));
  FAILS(MXFreeCachedOp(shared.function), "freed");
}

void test_handles(void) {
  test_bad_handles();
  test_threads();
}

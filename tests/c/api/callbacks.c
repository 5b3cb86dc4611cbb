// An operator and a gradient rule that are written in C. Both multiply by 2.
#include "support.h"

#define CALLBACK(function) ((MXGenericCallback)(void (*)(void))(function))

static int living;  // lists of callbacks that have not been deleted
static void* no_contexts[kCustomOpPropCreateOperator + 1];

static int delete_list(void* context) {
  (void)context;
  --living;
  return 1;
}

static void write_double(NDArrayHandle source, NDArrayHandle target) {
  call("_mul_scalar", HANDLES(source), STRINGS("scalar", "2"), target);
}

// The first array is the argument or the output's gradient, and the last is to be written.
static int run_pass(int count, void** arrays, int* tags, const int* requests, int is_train,
                    void* context) {
  (void)is_train, (void)context;
  EXPECT(requests[0] == kWrite &&
         (count == 2 ? tags[0] == 0 && tags[1] == 1 : tags[0] == 3 && tags[3] == 2));
  for (int i = 0; i < count; ++i) own(arrays[i]);
  write_double(arrays[0], arrays[count - 1]);
  return 1;
}

static int list_one(char*** names, void* context) {
  static char* one[] = {"value", NULL};
  (void)context;
  *names = one;
  return 1;
}

static int list_none(char*** names, void* context) {
  list_one(names, context);
  ++*names;
  return 1;
}

static int infer_shape(int count, int* ranks, int** shapes, void* context) {
  (void)context;
  ranks[count - 1] = ranks[0];
  shapes[count - 1] = shapes[0];
  return ranks[0] == 1;
}

static int create_operator(const char* device, int count, unsigned** shapes, const int* ranks,
                           const int* dtypes, struct MXCallbackList* out, void* context) {
  (void)context;
  static MXGenericCallback callbacks[] = {CALLBACK(delete_list), CALLBACK(run_pass),
                                          CALLBACK(run_pass)};
  EXPECT(strcmp(device, "cpu(0)") == 0 && count == 1 && ranks[0] == 1 && shapes[0][0] == 2 &&
         dtypes[0] == kFloat32);
  *out = (struct MXCallbackList){3, callbacks, no_contexts};
  return ++living;
}

static int describe(const char* type, int count, const char** keys, const char** values,
                    struct MXCallbackList* out) {
  (void)type, (void)keys, (void)values;
  static MXGenericCallback callbacks[] = {CALLBACK(delete_list),    CALLBACK(list_one),
                                          CALLBACK(list_one),       CALLBACK(list_none),
                                          CALLBACK(infer_shape),    NULL,
                                          CALLBACK(create_operator)};
  EXPECT(count == 0);
  *out = (struct MXCallbackList){7, callbacks, no_contexts};
  return ++living;
}

static int differentiate(int output_count, int input_count, void** arrays, const int* requests,
                         int is_train, void* context) {
  (void)is_train, (void)context;
  EXPECT(output_count == 1 && input_count == 1 && requests[0] == kWrite);
  write_double(own(arrays[0]), own(arrays[1]));
  return 1;
}

void test_callbacks(void) {
  SUCCEEDS(MXCustomOpRegister("double", describe));
  NDArrayHandle x = vector(VALUES(1, 2));
  NDArrayHandle gradient = vector(VALUES(0, 0));
  NDArrayHandle z = vector(VALUES(4, 8));
  int previous = 0;
  SUCCEEDS(MXAutogradMarkVariables(1, &x, (uint32_t[]){kWrite}, &gradient));
  SUCCEEDS(MXAutogradSetIsRecording(1, &previous));
  NDArrayHandle y = call("Custom", HANDLES(x), STRINGS("op_type", "double"), NULL);
  MXGenericCallback rule[] = {CALLBACK(differentiate), CALLBACK(delete_list)};
  ++living;
  SUCCEEDS(MXCustomFunctionRecord(1, &y, 1, &z, &(struct MXCallbackList){2, rule, no_contexts}));
  SUCCEEDS(MXAutogradSetIsRecording(0, &previous));
  SUCCEEDS(MXAutogradComputeGradient(1, &z));
  EXPECT(holds(y, VALUES(2, 4)) && holds(gradient, VALUES(4, 4)));

  SymbolHandle graph =
      node("Custom", "twice", HANDLES(variable("x")), STRINGS("op_type", "double"));
  CachedOpHandle function = NULL;
  NDArrayHandle* outputs = NULL;
  int count = 0;
  SUCCEEDS(MXCreateCachedOp(graph, &function));
  FAILS(MXInvokeCachedOp(function, 1, HANDLES(matrix(1, VALUES(1))), &count, &outputs),
        "'double' failed in infer_shape");
  SUCCEEDS(MXInvokeCachedOp(function, 1, &y, &count, &outputs));
  EXPECT(holds(own(outputs[0]), VALUES(4, 8)));
  SUCCEEDS(MXFreeCachedOp(function));
  SUCCEEDS(MXSymbolFree(graph));
  free_arrays();
  EXPECT(living == 0);
}

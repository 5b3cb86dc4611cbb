// Symbols, inference, executors and cached operators.
#include "support.h"

static void test_structure(SymbolHandle layer) {
  const char* value = NULL;
  int is_found = 0;
  uint32_t count = 0;
  const char** names = NULL;
  SymbolHandle copy = NULL;
  SUCCEEDS(MXSymbolSetAttr(layer, "lr_mult", "2"));
  SUCCEEDS(MXSymbolSaveToJSON(layer, &value));
  SUCCEEDS(MXSymbolCreateFromJSON(value, &copy));
  SUCCEEDS(MXSymbolGetAttr(copy, "__lr_mult__", &value, &is_found));
  EXPECT(is_found && strcmp(value, "2") == 0);

  SymbolHandle input = node("relu", "first", HANDLES(variable("x")), NULL);
  SUCCEEDS(MXSymbolCompose(copy, "second", 1, STRINGS("data"), &input));
  SUCCEEDS(MXSymbolListArguments(copy, &count, &names));
  EXPECT(lists(names, count, STRINGS("x", "fc_weight", "fc_bias")));
  SUCCEEDS(MXSymbolListOutputs(copy, &count, &names));
  EXPECT(lists(names, count, STRINGS("second_output")));
  FAILS(MXSymbolCompose(copy, NULL, 1, STRINGS("absent"), &input), "'absent'");
  SUCCEEDS(MXSymbolFree(input));
  SUCCEEDS(MXSymbolFree(copy));
}

static void test_cutting(void) {
  SymbolHandle outer = node("exp", "outer", HANDLES(variable("x")), NULL);
  SymbolHandle inner = node("relu", "inner", HANDLES(outer), STRINGS("__subgraph_name__", "loop"));
  SymbolHandle* captured = NULL;
  int captured_count = 0;
  uint32_t count = 0;
  const char** names = NULL;
  SUCCEEDS(MXSymbolCutSubgraph(inner, &captured, &captured_count));
  SUCCEEDS(MXSymbolListArguments(inner, &count, &names));
  EXPECT(captured_count == 1 && lists(names, count, STRINGS("outer_output")));
  SUCCEEDS(MXSymbolFree(captured[0]));
  SUCCEEDS(MXSymbolFree(inner));
}

static void test_inference(SymbolHandle layer) {
  uint32_t counts[3];
  const int* ranks[3];
  const int** shapes[3];
  int is_complete = -1;
  for (uint32_t given = 0; given < 2; ++given) {
    SUCCEEDS(MXSymbolInferShapeEx(layer, given, STRINGS("data"), (uint32_t[]){0, 2}, (int[]){4, 3},
                                  counts, ranks, shapes, counts + 1, ranks + 1, shapes + 1,
                                  counts + 2, ranks + 2, shapes + 2, &is_complete));
    EXPECT(is_complete == (int)given && counts[0] == 3 && counts[1] == 1 && counts[2] == 0);
  }
  EXPECT(ranks[0][1] == 2 && shapes[0][1][1] == 3 && shapes[1][0][0] == 4 && shapes[1][0][1] == 1);
  const int* dtypes[3];
  SUCCEEDS(MXSymbolInferType(layer, 1, NULL, (int[]){1}, counts, dtypes, counts + 1, dtypes + 1,
                             counts + 2, dtypes + 2, &is_complete));
  EXPECT(is_complete && dtypes[0][2] == 1 && dtypes[1][0] == 1);
}

static NDArrayHandle output_of(ExecutorHandle executor) {
  uint32_t count = 0;
  NDArrayHandle* outputs = NULL;
  SUCCEEDS(MXExecutorOutputs(executor, &count, &outputs));
  EXPECT(count == 1);
  return own(outputs[0]);
}

static void check_shown(const char* name, NDArrayHandle array, void* calls) {
  EXPECT(strcmp(name, "fc_output") == 0 && holds(own(array), VALUES(16)));
  ++*(int*)calls;
}

static void test_binding(SymbolHandle layer) {
  NDArrayHandle* arguments =
      HANDLES(matrix(1, VALUES(1, 2)), matrix(1, VALUES(3, 4)), vector(VALUES(5)));
  NDArrayHandle gradients[] = {NULL, matrix(1, VALUES(0, 0)), vector(VALUES(0))};
  uint32_t requests[] = {0, kWrite, 3};
  ExecutorHandle executor = NULL;
  FAILS(MXExecutorBind(layer, kCpu, 0, 2, arguments, gradients, requests, 0, NULL, &executor),
        "expected 3 arguments");
  SUCCEEDS(MXExecutorBind(layer, kCpu, 0, 3, arguments, gradients, requests, 0, NULL, &executor));
  NDArrayHandle output = output_of(executor);
  SUCCEEDS(MXExecutorForward(executor, 1));
  for (int pass = 0; pass < 2; ++pass)
    SUCCEEDS(MXExecutorBackward(executor, 1, HANDLES(matrix(1, VALUES(2)))));
  EXPECT(holds(output, VALUES(16)) && holds(gradients[1], VALUES(2, 4)) &&
         holds(gradients[2], VALUES(4)));

  int calls = 0;
  SUCCEEDS(MXExecutorSetMonitorCallback(executor, check_shown, &calls));
  SUCCEEDS(MXExecutorForward(executor, 0));
  EXPECT(calls == 1);
  SUCCEEDS(MXExecutorFree(executor));
}

static void test_simple_binding(SymbolHandle layer) {
  uint32_t count = 0;
  uint32_t state_count = 0;
  NDArrayHandle *arguments, *gradients, *states;
  ExecutorHandle executor = NULL;
  int no_buffers = -1;
  SUCCEEDS(MXExecutorSimpleBindEx(layer, kCpu, 0, 0, NULL, NULL, NULL, 1, STRINGS("fc_bias"),
                                  STRINGS("write"), 1, STRINGS("data"), (int[]){2, 3},
                                  (uint32_t[]){0, 2}, 0, NULL, NULL, 0, NULL, NULL, 0, NULL,
                                  &no_buffers, NULL, NULL, NULL, NULL, &count, &arguments,
                                  &gradients, &state_count, &states, NULL, &executor));
  EXPECT(count == 3 && state_count == 0 && gradients[1] == NULL && own(gradients[2]) != NULL);
  SUCCEEDS(MXNDArraySyncCopyFromCPU(arguments[2], VALUES(7)));
  for (uint32_t i = 0; i < count; ++i) own(arguments[i]);

  ExecutorHandle smaller = NULL;
  SUCCEEDS(MXExecutorReshapeEx(0, 0, kCpu, 0, 0, NULL, NULL, NULL, 1, STRINGS("data"),
                               (int[]){1, 3}, (uint32_t[]){0, 2}, &count, &arguments, &gradients,
                               &state_count, &states, executor, &smaller));
  for (uint32_t i = 0; i < count; ++i) own(arguments[i]), own(gradients[i]);
  SUCCEEDS(MXExecutorFree(executor));
  SUCCEEDS(MXExecutorForward(smaller, 0));
  EXPECT(holds(output_of(smaller), VALUES(7)));
  SUCCEEDS(MXExecutorFree(smaller));
}

static void test_cached_operator(SymbolHandle layer) {
  CachedOpHandle function = NULL;
  FAILS(MXCreateCachedOpEx(layer, 1, STRINGS("param_indices"), STRINGS("[3]"), &function),
        "3 inputs");
  SUCCEEDS(MXCreateCachedOpEx(layer, 1, STRINGS("param_indices"), STRINGS("[1, 2]"), &function));
  NDArrayHandle* inputs =
      HANDLES(matrix(1, VALUES(1, 2)), matrix(1, VALUES(3, 4)), vector(VALUES(5)));
  NDArrayHandle* outputs = NULL;
  int count = 0;
  FAILS(MXInvokeCachedOp(function, 2, inputs, &count, &outputs), "takes 3 inputs");
  SUCCEEDS(MXInvokeCachedOp(function, 3, inputs, &count, &outputs));
  EXPECT(count == 1 && holds(own(outputs[0]), VALUES(16)));
  SUCCEEDS(MXNDArraySyncCopyFromCPU(inputs[1], VALUES(0, 1)));
  SUCCEEDS(MXInvokeCachedOp(function, 3, inputs, &count, &outputs));
  EXPECT(holds(outputs[0], VALUES(7)));
  SUCCEEDS(MXFreeCachedOp(function));
}

void test_graphs(void) {
  SymbolHandle layer = dense_layer();
  test_structure(layer);
  test_cutting();
  test_inference(layer);
  test_binding(layer);
  test_simple_binding(layer);
  test_cached_operator(layer);
  SUCCEEDS(MXSymbolFree(layer));
}

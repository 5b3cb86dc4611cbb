// Describing operators, calling them, and their gradients.
#include <mxnet/runtime/c_runtime_api.h>

#include "support.h"

static void test_descriptions(void) {
  uint32_t count = 0;
  AtomicSymbolCreator* all = NULL;
  const char *name, *doc, *count_key;
  const char **names, **types, **notes;
  SUCCEEDS(MXSymbolListAtomicSymbolCreators(&count, &all));
  for (uint32_t left = count; left-- > 0;) {
    SUCCEEDS(MXSymbolGetAtomicSymbolInfo(all[left], &name, &doc, &count, &names, &types, &notes,
                                         &count_key, NULL));
    EXPECT(op_named(name) == all[left]);
  }
  SUCCEEDS(MXSymbolGetAtomicSymbolInfo(op_named("concat"), &name, &doc, &count, &names, &types,
                                       &notes, &count_key, NULL));
  EXPECT(strcmp(name, "Concat") == 0 && strcmp(count_key, "num_args") == 0);
  EXPECT(lists(names, count, STRINGS("data", "dim", "num_args")));
  EXPECT(lists(types, count,
               STRINGS("NDArray-or-Symbol[]", "int, optional, default='1'", "int, required")));
  OpHandle op = NULL;
  FAILS(NNGetOpHandle("absent", &op), "'absent'");
}

static void test_calls(void) {
  NDArrayHandle x = vector(VALUES(1, 2));
  EXPECT(holds(call("_set_value", NULL, STRINGS("src", "3"), x), VALUES(3, 3)));
  EXPECT(holds(call("_ones", NULL, NULL, x), VALUES(1, 1)));
  call("sgd_update", HANDLES(x, vector(VALUES(2, 4))), STRINGS("lr", "0.5"), x);
  EXPECT(holds(x, VALUES(0, -1)));

  int count = 1;
  NDArrayHandle* outputs = HANDLES(vector(VALUES(5, 5, 5)));
  FAILS(MXImperativeInvoke(op_named("exp"), 1, &x, &count, &outputs, 0, NULL, NULL), "(3,)");
  EXPECT(holds(outputs[0], VALUES(5, 5, 5)));
  outputs = NULL;
  FAILS(MXImperativeInvoke(op_named("sum"), 1, &x, &count, &outputs, 1, STRINGS("axes"),
                           STRINGS("0")),
        "axes");
}

static void test_error_classes(void) {
  NDArrayHandle* outputs = NULL;
  FAILS(MXImperativeInvoke(op_named("_npi_exponential"), 0, NULL, &(int){0}, &outputs, 1,
                           STRINGS("scale"), STRINGS("-1")),
        "scale");
  EXPECT(strncmp(MXGetLastError(), "ValueError: ", strlen("ValueError: ")) == 0);
}

static void test_shape_modes(void) {
  int previous = -1;
  int rank = -1;
  const int* shape = NULL;
  for (int mode = 2; mode >= 0; mode -= 2) {
    SUCCEEDS(MXSetIsNumpyShape(mode, &previous));
    NDArrayHandle element = NULL;
    SUCCEEDS(MXNDArrayAt(vector(VALUES(1)), 0, &element));
    SUCCEEDS(MXNDArrayGetShapeEx(own(element), &rank, &shape));
    EXPECT(previous == 2 - mode && rank == (mode == 0));
  }
}

static void test_autograd(void) {
  NDArrayHandle x = vector(VALUES(1, 2));
  NDArrayHandle gradient = vector(VALUES(0, 0));
  int previous = -1;
  SUCCEEDS(MXAutogradMarkVariables(1, &x, (uint32_t[]){kWrite}, &gradient));
  SUCCEEDS(MXAutogradSetIsRecording(1, &previous));
  NDArrayHandle cube = call("_power_scalar", HANDLES(x), STRINGS("scalar", "3"), NULL);
  NDArrayHandle row = NULL;
  NDArrayHandle* targets = &row;
  SUCCEEDS(MXNDArrayAt(matrix(1, VALUES(0, 0)), 0, &row));
  FAILS(MXImperativeInvoke(op_named("_copyto"), 1, &cube, &(int){1}, &targets, 0, NULL, NULL),
        "a part of an array");
  own(row);
  NDArrayHandle* slopes = NULL;
  int* kinds = NULL;
  SUCCEEDS(MXAutogradBackwardEx(1, &cube, NULL, 1, &x, 1, 1, 1, &slopes, &kinds));
  SUCCEEDS(MXAutogradSetIsRecording(previous, &previous));
  EXPECT(holds(own(slopes[0]), VALUES(3, 12)) && kinds[0] == 0 && holds(gradient, VALUES(0, 0)));

  SUCCEEDS(MXAutogradBackward(1, slopes, HANDLES(vector(VALUES(1, 10))), 0));
  SUCCEEDS(MXNDArrayGetGrad(x, &gradient));
  EXPECT(holds(own(gradient), VALUES(6, 120)));
  SUCCEEDS(MXNDArrayGetGrad(cube, &gradient));
  EXPECT(gradient == NULL);
}

static void test_packed_functions(void) {
  MXNetFunctionHandle tuple = NULL;
  MXNetFunctionHandle zeros = NULL;
  SUCCEEDS(MXNetFuncGetGlobal("_ADT", &tuple));
  SUCCEEDS(MXNetFuncGetGlobal("_npi.zeros", &zeros));
  MXNetValue values[3] = {{1}, {2}, {0}};
  int codes[3] = {0, 0, 4};
  MXNetValue result;
  int code = 0;
  SUCCEEDS(MXNetFuncCall(tuple, values, codes, 2, &values[0], &codes[0]));
  FAILS(MXNetFuncCall(zeros, values, codes, 3, &result, &code), "type code 11");
  codes[1] = 4;
  SUCCEEDS(MXNetFuncCall(zeros, values, codes, 3, &result, &code));
  EXPECT(code == 14 && holds(own(result.v_handle), VALUES(0, 0)));
  SUCCEEDS(MXNetObjectFree(values[0].v_handle));
  SUCCEEDS(MXNetFuncFree(tuple));
  SUCCEEDS(MXNetFuncFree(zeros));
}

void test_operators(void) {
  test_packed_functions();
  test_descriptions();
  test_calls();
  test_error_classes();
  test_shape_modes();
  test_autograd();
}

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd

# The C side of the extension interface, for one operator: `scaled(x, by=...)`.
SOURCE = r"""
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
typedef const char* const* Texts;
static int messages = 0;
static const char* devices[] = {"cpu"};
static void* forward[] = {"forward"};
static void* backward[] = {"backward"};

int _opVersion(void) { return VERSION; }
int initialize(int version) { return version >= 10900; }
int _msgSize(void) { return messages; }
void _msgGet(int index, const char** message) { *message = "`by` is missing"; }
void _opCallFree(void* memory) { free(memory); }
int _opRegSize(void) { return 1; }
void _opRegGet(int index, const char** name, int* is_subgraph, const char*** a, void*** b, int* c,
               const char*** d, void*** e, int* f, void* g, void* h, int* stateful, void** parse,
               void** type, void** stype, void** shape, void** mutate) {
  *name = "scaled";
  *a = *d = devices, *b = forward, *e = backward, *c = *f = 1;
  *parse = *type = *shape = "rule";
}
int _opCallParseAttrs(void* rule, Texts keys, Texts values, int count, int* inputs, int* outputs) {
  *inputs = *outputs = 1;
  return count == 1 ? 1 : (++messages, 0);
}
int _opCallInferType(void* rule, Texts keys, Texts values, int count, int* in, int n, int* out) {
  return (*out = *in) == 0;
}
static void copy_shape(unsigned** shapes, int* ranks, unsigned*** to_shapes, int** to_ranks) {
  *to_ranks = memcpy(malloc(sizeof(int)), ranks, sizeof(int));
  *to_shapes = malloc(sizeof(void*));
  **to_shapes = memcpy(malloc(4 * *ranks), *shapes, 4 * *ranks);
}
int _opCallInferShape(void* rule, Texts keys, Texts values, int count, unsigned** shapes,
                      int* ranks, int n, unsigned*** in, int** in_ranks, unsigned*** out,
                      int** out_ranks) {
  copy_shape(shapes, ranks, in, in_ranks);
  copy_shape(shapes, ranks, out, out_ranks);
  return 1;
}
#define TENSORS(x) int64_t** x##_shapes, int* x##_ranks, float** x, int* x##_types, \
                   size_t* x##_versions, Texts x##_devices, int* x##_ids, int x##_count
int _opCallFCompute(const char* function, Texts keys, Texts values, int count, TENSORS(in),
                    TENSORS(out), void* (*allocate)(void*, int), void* context) {
  float* by = allocate(context, sizeof(float));
  *by = atoi(values[0]);
  int64_t size = 1;
  for (int axis = 0; axis < *in_ranks; ++axis) size *= in_shapes[0][axis];
  for (int64_t i = 0; i < size; ++i) out[0][i] = in[0][i] * *by;
  return in_count == (*function == 'f' ? 1 : 3);
}
"""


def build(path, version=11):
    command = ["cc", "-shared", "-fPIC", "-w", f"-DVERSION={version}", "-xc", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


@pytest.fixture(scope="module", autouse=True)
def library(tmp_path_factory):
    mx.library.load(build(tmp_path_factory.mktemp("library") / "scaled.so"), verbose=False)
    yield
    for module in (mx.nd, mx.nd.op, mx.sym, mx.sym.op):
        del module.scaled


def test_an_operator_runs_forward_and_backward():
    x = nd.arange(6).reshape(2, 3)
    x.attach_grad()
    with autograd.record():
        y = nd.scaled(x.T, by=3)
    y.backward(x.T)
    assert_allclose(y.asnumpy(), 3 * x.T.asnumpy())
    assert_allclose(x.grad.asnumpy(), 3 * x.asnumpy())


def test_a_graph_keeps_the_operators_own_name():
    text = (mx.sym.scaled(mx.sym.var("x"), by=2) + 1).tojson()
    assert '"op": "scaled"' in text
    graph = mx.sym.load_json(text)
    assert graph.infer_shape(x=(4, 2))[1] == [(4, 2)]
    assert_allclose(graph.eval(x=nd.ones((4, 2)))[0].asnumpy(), np.full((4, 2), 3))


def test_failures_carry_the_librarys_message():
    with pytest.raises(mx.MXNetError, match="`by` is missing"):
        nd.scaled(nd.ones(2))
    with pytest.raises(mx.MXNetError, match="infer_type"):
        nd.scaled(nd.ones(2, dtype="int32"), by=2)


def test_other_files_are_refused(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"old\.so: expected version 11 .* got 7"):
        mx.library.load(build(tmp_path / "old.so", 7))
    with pytest.raises(mx.MXNetError, match=r"absent\.so: expected an MXNet extension library"):
        mx.library.load(tmp_path / "absent.so")

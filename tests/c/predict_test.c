// The C predict API, from C. The model is softmax(cast(data) * weight' + bias), with a label.
#include <math.h>
#include <mxnet/c_predict_api.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

enum { kCpu = 1, kGpu = 2, kFloat32 = 0, kUInt8 = 3, kInt32 = 4, kThreads = 4 };

static const char kJson[] =
    "{\"nodes\": ["
    "{\"op\": \"null\", \"name\": \"data\", \"inputs\": []},"
    "{\"op\": \"Cast\", \"name\": \"real\", \"attrs\": {\"dtype\": \"float32\"},"
    " \"inputs\": [[0, 0, 0]]},"
    "{\"op\": \"null\", \"name\": \"fc_weight\", \"inputs\": []},"
    "{\"op\": \"null\", \"name\": \"fc_bias\", \"inputs\": []},"
    "{\"op\": \"FullyConnected\", \"name\": \"fc\", \"attrs\": {\"num_hidden\": \"2\"},"
    " \"inputs\": [[1, 0, 0], [2, 0, 0], [3, 0, 0]]},"
    "{\"op\": \"null\", \"name\": \"softmax_label\", \"inputs\": []},"
    "{\"op\": \"SoftmaxOutput\", \"name\": \"softmax\", \"inputs\": [[4, 0, 0], [5, 0, 0]]},"
    "{\"op\": \"Cast\", \"name\": \"whole\", \"attrs\": {\"dtype\": \"int32\"},"
    " \"inputs\": [[4, 0, 0]]}"
    "], \"arg_nodes\": [0, 2, 3, 5], \"heads\": [[6, 0, 0], [7, 0, 0]],"
    " \"attrs\": {\"mxnet_version\": [\"int\", 10901]}}";
static const float kWeight[] = {1, 2, 3, 0, -1, 4};
static const float kBias[] = {1, -1};
static const char* kKeys[] = {"data"};
static const uint32_t kStarts[] = {0, 2};
static const uint32_t kOneRow[] = {1, 3};

// ---- A params file

typedef struct {
  char bytes[512];
  int size;
} File;

static void put(File* file, const void* bytes, size_t size) {
  memcpy(file->bytes + file->size, bytes, size);
  file->size += (int)size;
}
static void put32(File* file, uint32_t value) { put(file, &value, sizeof(value)); }
static void put64(File* file, uint64_t value) { put(file, &value, sizeof(value)); }

// A matrix of four-byte elements, or a vector if it has no columns.
static void put_array(File* file, const void* values, int dtype, int rows, int columns) {
  put32(file, 0xF993FAC9);
  put32(file, 0);  // dense
  put32(file, columns > 0 ? 2 : 1);
  put64(file, rows);
  if (columns > 0) put64(file, columns);
  put64(file, kCpu);
  put32(file, dtype);
  put(file, values, 4 * rows * (columns > 0 ? columns : 1));
}

static File start_file(int count) {
  File file = {{0}, 0};
  put64(&file, 0x112);
  put64(&file, 0);
  put64(&file, count);
  return file;
}

static File make_params(const char* bias_name) {
  File file = start_file(2);
  put_array(&file, kWeight, kFloat32, 2, 3);
  put_array(&file, kBias, kFloat32, 2, 0);
  const char* names[] = {"arg:fc_weight", bias_name};
  put64(&file, 2);
  for (int i = 0; i < 2; ++i) {
    put64(&file, strlen(names[i]));
    put(&file, names[i], strlen(names[i]));
  }
  return file;
}

static File params;

// ---- Helpers

static int create(const uint32_t* extents, PredictorHandle* out) {
  return MXPredCreate(kJson, params.bytes, params.size, kCpu, 0, 1, kKeys, kStarts, extents, out);
}

static PredictorHandle new_predictor(void) {
  PredictorHandle predictor = NULL;
  SUCCEEDS(create(kOneRow, &predictor));
  return predictor;
}

static void expect_shape(PredictorHandle predictor, uint32_t rows, uint32_t columns) {
  uint32_t* shape = NULL;
  uint32_t rank = 0;
  SUCCEEDS(MXPredGetOutputShape(predictor, 0, &shape, &rank));
  EXPECT(rank == 2 && shape[0] == rows && shape[1] == columns);
}

// For a predictor of one row, which has just run.
static void expect_scores(PredictorHandle predictor, int32_t first, int32_t second) {
  float chances[2];
  SUCCEEDS(MXPredGetOutput(predictor, 0, chances, 2));
  EXPECT(fabs(chances[0] - 1 / (1 + exp(second - first))) < 1e-6);
  int32_t scores[2];
  SUCCEEDS(MXPredGetOutput(predictor, 1, (float*)scores, 2));
  EXPECT(scores[0] == first && scores[1] == second);
}

static void expect_prediction(PredictorHandle predictor, int x) {
  const float row[] = {(float)x, 1, 2};
  SUCCEEDS(MXPredSetInput(predictor, "data", row, 3));
  SUCCEEDS(MXPredForward(predictor));
  expect_scores(predictor, x + 9, 6);
}

// ---- Tests

static void test_prediction(void) {
  PredictorHandle predictor = new_predictor();
  expect_shape(predictor, 1, 2);
  int dtypes[] = {-1, -1};
  SUCCEEDS(MXPredGetOutputType(predictor, 1, dtypes));
  EXPECT(dtypes[0] == kInt32 && dtypes[1] == -1);
  for (int x = -4; x < 0; ++x) expect_prediction(predictor, x);

  const float bias[] = {0, 5};
  SUCCEEDS(MXPredSetInput(predictor, "fc_bias", bias, 2));
  int left = 1;
  for (int step = 0; left != 0; ++step) SUCCEEDS(MXPredPartialForward(predictor, step, &left));
  expect_scores(predictor, 7, 12);
  SUCCEEDS(MXPredFree(predictor));
}

static void test_other_dtype(void) {
  const int dtypes[] = {kUInt8};
  const uint8_t row[] = {1, 0, 2};
  PredictorHandle predictor = NULL;
  SUCCEEDS(MXPredCreateEx(kJson, params.bytes, params.size, kCpu, 0, 1, kKeys, kStarts, kOneRow, 1,
                          kKeys, dtypes, &predictor));
  SUCCEEDS(MXPredSetInput(predictor, "data", (const float*)row, 3));
  SUCCEEDS(MXPredForward(predictor));
  expect_scores(predictor, 8, 7);
  SUCCEEDS(MXPredFree(predictor));

  const int unknown[] = {99};
  FAILS(MXPredCreateEx(kJson, params.bytes, params.size, kCpu, 0, 1, kKeys, kStarts, kOneRow, 1,
                       kKeys, unknown, &predictor),
        "99, for 'data', is not the code of a dtype");
}

static void test_inner_output(void) {
  const char* keys[] = {"data", "softmax_label"};
  const uint32_t starts[] = {0, 2, 3};
  const uint32_t extents[] = {1, 3, 1};
  const char* outputs[] = {"fc", "nothing"};
  PredictorHandle predictor = NULL;
  FAILS(MXPredCreatePartialOut(kJson, params.bytes, params.size, kCpu, 0, 2, keys, starts, extents,
                               2, outputs, &predictor),
        "no output named 'nothing'");
  SUCCEEDS(MXPredCreatePartialOut(kJson, params.bytes, params.size, kCpu, 0, 2, keys, starts,
                                  extents, 1, outputs, &predictor));
  float scores[2];
  SUCCEEDS(MXPredForward(predictor));  // on zeros
  SUCCEEDS(MXPredGetOutput(predictor, 0, scores, 2));
  EXPECT(scores[0] == kBias[0] && scores[1] == kBias[1]);
  SUCCEEDS(MXPredFree(predictor));
}

static void test_reshape(void) {
  PredictorHandle small = new_predictor();
  PredictorHandle large = NULL;
  const uint32_t too_wide[] = {1, 4};
  FAILS(MXPredReshape(1, kKeys, kStarts, too_wide, small, &large), "fc");
  const uint32_t two_rows[] = {2, 3};
  SUCCEEDS(MXPredReshape(1, kKeys, kStarts, two_rows, small, &large));
  expect_prediction(small, 1);
  SUCCEEDS(MXPredFree(small));

  const float rows[] = {1, 0, 0, 0, 0, 1};
  int32_t scores[4];
  expect_shape(large, 2, 2);
  SUCCEEDS(MXPredSetInput(large, "data", rows, 6));
  SUCCEEDS(MXPredForward(large));
  SUCCEEDS(MXPredGetOutput(large, 1, (float*)scores, 4));
  EXPECT(scores[0] == 2 && scores[1] == -1 && scores[2] == 4 && scores[3] == 3);
  SUCCEEDS(MXPredFree(large));
}

static PredictorHandle shared[kThreads];

static void* predict_often(void* slot) {
  PredictorHandle* predictor = slot;
  EXPECT(*MXGetLastError() == '\0');  // other threads' errors are their own
  for (int i = 0; i < 200; ++i) expect_prediction(*predictor, (int)(predictor - shared) - i % 7);
  SUCCEEDS(MXPredFree(*predictor));
  return NULL;
}

static void test_threads(void) {
  FAILS(MXPredCreateMultiThread(kJson, params.bytes, params.size, kCpu, 0, 1, kKeys, kStarts,
                                kOneRow, 0, shared),
        "num_threads");
  SUCCEEDS(MXPredCreateMultiThread(kJson, params.bytes, params.size, kCpu, 0, 1, kKeys, kStarts,
                                   kOneRow, kThreads, shared));
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) {
    SUCCEEDS(pthread_create(&threads[i], NULL, predict_often, &shared[i]));
  }
  for (int i = 0; i < kThreads; ++i) SUCCEEDS(pthread_join(threads[i], NULL));
}

static void note_name(const char* name, NDArrayHandle array, void* log) {
  EXPECT(array != NULL);
  File* names = log;
  put(names, name, strlen(name));
  put(names, " ", 1);
}

static void test_monitor(void) {
  PredictorHandle predictor = new_predictor();
  File outputs = {{0}, 0};
  File all = {{0}, 0};
  SUCCEEDS(MXPredSetMonitorCallback(predictor, note_name, &outputs, false));
  expect_prediction(predictor, 0);
  SUCCEEDS(MXPredSetMonitorCallback(predictor, note_name, &all, true));
  expect_prediction(predictor, 0);
  const int size = all.size;
  SUCCEEDS(MXPredSetMonitorCallback(predictor, NULL, NULL, false));
  expect_prediction(predictor, 0);
  EXPECT(strcmp(outputs.bytes, "real_output fc_output softmax_output whole_output ") == 0);
  EXPECT(strstr(all.bytes, "fc_weight") != NULL && all.size == size);
  SUCCEEDS(MXPredFree(predictor));
}

static void test_lists(void) {
  NDListHandle list = NULL;
  uint32_t length = 0;
  const char* key = NULL;
  const float* values = NULL;
  const uint32_t* shape = NULL;
  uint32_t rank = 0;
  SUCCEEDS(MXNDListCreate(params.bytes, params.size, &list, &length));
  SUCCEEDS(MXNDListGet(list, 0, &key, &values, &shape, &rank));
  EXPECT(length == 2 && strcmp(key, "arg:fc_weight") == 0 && values[5] == kWeight[5]);
  EXPECT(rank == 2 && shape[0] == 2 && shape[1] == 3);
  FAILS(MXNDListGet(list, 2, &key, &values, &shape, &rank), "one of 2 arrays, got 2");
  FAILS(MXNDListGet(list, 0, &key, NULL, &shape, &rank), "out_data is null");
  FAILS(MXPredForward(list), "handle is not a predictor");
  SUCCEEDS(MXNDListFree(list));

  const int32_t integers[] = {7, -8};
  File unnamed = start_file(1);
  put_array(&unnamed, integers, kInt32, 2, 0);
  put64(&unnamed, 0);
  SUCCEEDS(MXNDListCreate(unnamed.bytes, unnamed.size, &list, &length));
  SUCCEEDS(MXNDListGet(list, 0, &key, &values, &shape, &rank));
  EXPECT(length == 1 && *key == '\0' && values[0] == 7 && values[1] == -8);
  SUCCEEDS(MXNDListFree(list));
  SUCCEEDS(MXNDListFree(NULL));
  FAILS(MXNDListCreate(NULL, 8, &list, &length), "nd_file_bytes is null");
  FAILS(MXNDListCreate(kJson, sizeof(kJson), &list, &length), "JSON");
}

static void test_bad_models(void) {
  PredictorHandle out = NULL;
  const char* bytes = params.bytes;
  const int size = params.size;
  for (int cut = 0; cut < size; ++cut) {
    FAILS(MXPredCreate(kJson, bytes, cut, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out),
          "Cannot load");
  }
  const File other = make_params("arg:other_bias");
  FAILS(MXPredCreate(kJson, other.bytes, other.size, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out),
        "lack 'fc_bias'");
  FAILS(MXPredCreate("{", bytes, size, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out), "Cannot load");
  FAILS(MXPredCreate(NULL, bytes, size, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out), "is null");
  FAILS(MXPredCreate(kJson, NULL, size, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out), "is null");
  FAILS(MXPredCreate(kJson, bytes, -1, kCpu, 0, 1, kKeys, kStarts, kOneRow, &out), "is -1");
  FAILS(MXPredCreate(kJson, bytes, size, 9, 0, 1, kKeys, kStarts, kOneRow, &out), "dev_type");
  FAILS(MXPredCreate(kJson, bytes, size, kGpu, 999, 1, kKeys, kStarts, kOneRow, &out), "gpu(999)");

  const char* no_key[] = {NULL};
  const char* wrong_key[] = {"image"};
  const uint32_t falling[] = {2, 0};
  const uint32_t huge[] = {UINT32_MAX, UINT32_MAX};
  FAILS(MXPredCreate(kJson, bytes, size, kCpu, 0, 1, NULL, kStarts, kOneRow, &out), "is null");
  FAILS(MXPredCreate(kJson, bytes, size, kCpu, 0, 1, no_key, kStarts, kOneRow, &out), "keys[0]");
  FAILS(MXPredCreate(kJson, bytes, size, kCpu, 0, 1, wrong_key, kStarts, kOneRow, &out), "'data'");
  FAILS(MXPredCreate(kJson, bytes, size, kCpu, 0, 1, kKeys, NULL, kOneRow, &out), "is null");
  FAILS(MXPredCreate(kJson, bytes, size, kCpu, 0, 1, kKeys, falling, kOneRow, &out), "must rise");
  FAILS(create(NULL, &out), "the data of the shapes is null");
  FAILS(create(huge, &out), "4294967295");
  FAILS(create(kOneRow, NULL), "out is null");
  EXPECT(out == NULL);
}

static void test_bad_calls(void) {
  PredictorHandle predictor = new_predictor();
  float values[4] = {0};
  uint32_t rank = 0;
  int left = 0;
  FAILS(MXPredGetOutput(predictor, 0, values, 2), "before MXPredForward");
  FAILS(MXPredSetInput(predictor, "image", values, 3), "no input named 'image'; it has 'data'");
  FAILS(MXPredSetInput(predictor, "data", values, 4), "has 3 elements, but got 4");
  FAILS(MXPredSetInput(predictor, "data", NULL, 3), "data is null");
  FAILS(MXPredSetInput(predictor, NULL, values, 3), "key is null");
  FAILS(MXPredForward(NULL), "MXPredForward: handle is null");
  FAILS(MXPredPartialForward(predictor, -1, &left), "got -1");
  FAILS(MXPredPartialForward(predictor, 0, NULL), "step_left is null");
  SUCCEEDS(MXPredForward(predictor));
  FAILS(MXPredGetOutput(predictor, 2, values, 2), "one of 2 outputs, got 2");
  FAILS(MXPredGetOutput(predictor, 0, values, 1), "room for 1");
  FAILS(MXPredGetOutput(predictor, 0, NULL, 2), "data is null");
  FAILS(MXPredGetOutputShape(predictor, 0, NULL, &rank), "shape_data is null");
  FAILS(MXPredGetOutputType(predictor, 0, NULL), "out_dtype is null");
  FAILS(MXNDListFree(predictor), "handle is not a list");
  expect_prediction(predictor, 2);
  SUCCEEDS(MXPredFree(predictor));
  SUCCEEDS(MXPredFree(NULL));
}

int main(void) {
  params = make_params("arg:fc_bias");
  test_prediction();
  test_other_dtype();
  test_inner_output();
  test_reshape();
  test_threads();
  test_monitor();
  test_lists();
  test_bad_models();
  test_bad_calls();
  return 0;
}

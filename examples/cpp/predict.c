// Runs the model that `train` saves on one point, through MXNet's C predict API.
#include <mxnet/c_predict_api.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "predict: %s\n", MXGetLastError());
  exit(1);
}

// The contents of a file, and a zero byte after them.
static char* read_file(const char* path, int* size) {
  FILE* file = fopen(path, "rb");
  const long length = file != NULL && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char* bytes = length >= 0 && length <= INT32_MAX ? calloc(length + 1, 1) : NULL;
  if (bytes == NULL || fseek(file, 0, SEEK_SET) != 0 ||
      (long)fread(bytes, 1, length, file) != length) {
    perror(path);
    exit(1);
  }
  fclose(file);
  *size = (int)length;
  return bytes;
}

int main(void) {
  int json_size = 0;
  int params_size = 0;
  char* json = read_file("spirals-symbol.json", &json_size);
  char* params = read_file("spirals-0000.params", &params_size);

  const char* keys[] = {"data"};
  const uint32_t starts[] = {0, 2};
  const uint32_t extents[] = {1, 2};
  PredictorHandle predictor = NULL;
  check(MXPredCreate(json, params, params_size, 1, 0, 1, keys, starts, extents, &predictor));

  const float point[] = {-0.21f, 0.45f};
  float scores[3];
  check(MXPredSetInput(predictor, "data", point, 2));
  check(MXPredForward(predictor));
  check(MXPredGetOutput(predictor, 0, scores, 3));
  check(MXPredFree(predictor));

  int best = 0;
  for (int i = 1; i < 3; ++i) best = scores[i] > scores[best] ? i : best;
  printf("class %d\n", best);
  free(json);
  free(params);
  return 0;
}

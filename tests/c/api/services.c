// The key-value store, the profiler, random seeds and the library's facts.
#include "support.h"

static void subtract(int key, NDArrayHandle pushed, NDArrayHandle stored, void* context) {
  EXPECT(key == 3 && context == NULL);
  call("elemwise_sub", HANDLES(own(stored), own(pushed)), NULL, stored);
}

static void test_store(void) {
  KVStoreHandle store = NULL;
  FAILS(MXKVStoreCreate("dist_sync", &store), "other workers");
  SUCCEEDS(MXKVStoreCreate("device", &store));
  const int keys[] = {3, 3};
  NDArrayHandle* pushed = HANDLES(vector(VALUES(1, 2)), vector(VALUES(10, -20)));
  NDArrayHandle pulled = vector(VALUES(0, 0));
  FAILS(MXKVStorePush(store, 2, keys, pushed, 0), "call init first");
  SUCCEEDS(MXKVStoreInit(store, 1, keys, &pulled));
  FAILS(MXKVStoreInitEx(store, 1, STRINGS("name"), &pulled), "cannot mix");
  SUCCEEDS(MXKVStorePushPull(store, 2, keys, 1, keys, pushed, &pulled, 0));
  EXPECT(holds(pulled, VALUES(11, -18)));

  SUCCEEDS(MXKVStoreSetUpdater(store, subtract, NULL));
  SUCCEEDS(MXKVStoreSetGradientCompression(store, 2, STRINGS("type", "threshold"),
                                           STRINGS("2bit", "2")));
  SUCCEEDS(MXKVStorePush(store, 2, keys, pushed, 0));
  SUCCEEDS(MXKVStorePull(store, 1, keys, &pulled, 0));
  EXPECT(holds(pulled, VALUES(9, -18)) && holds(pushed[0], VALUES(1, 2)));
  SUCCEEDS(MXKVStoreFree(store));
}

static bool has_feature(const char* name) {
  const struct LibFeature* features = NULL;
  size_t count = 0;
  SUCCEEDS(MXLibInfoFeatures(&features, &count));
  while (count-- > 0) {
    if (strcmp(features[count].name, name) == 0) return features[count].enabled;
  }
  return false;
}

static void test_profiler(void) {
  ProfileHandle task = NULL;
  const char* totals = NULL;
  SUCCEEDS(MXSetProfilerConfig(1, STRINGS("filename"), STRINGS("trace.json")));
  SUCCEEDS(MXSetProfilerState(1));
  SUCCEEDS(MXProfileCreateEvent("my work", &task));
  FAILS(MXProfileDurationStop(task), "without being started");
  SUCCEEDS(MXProfileDurationStart(task));
  call("tanh", HANDLES(vector(VALUES(1))), NULL, NULL);
  SUCCEEDS(MXProfileDurationStop(task));
  SUCCEEDS(MXProfileDestroyHandle(task));
  SUCCEEDS(MXDumpProfile(1));
  SUCCEEDS(MXAggregateProfileStatsPrint(&totals, 1));
  EXPECT(strstr(totals, "tanh") != NULL && strstr(totals, "my work") != NULL);
  SUCCEEDS(remove("trace.json"));
}

static void test_seeds(void) {
  float first[2];
  SUCCEEDS(MXRandomSeed(5));
  SUCCEEDS(
      MXNDArraySyncCopyToCPU(call("_random_uniform", NULL, STRINGS("shape", "2"), NULL), first, 2));
  EXPECT(!holds(call("_random_uniform", NULL, STRINGS("shape", "2"), NULL), first, 2));
  SUCCEEDS(MXRandomSeed(5));
  EXPECT(holds(call("_random_uniform", NULL, STRINGS("shape", "2"), NULL), first, 2));
}

void test_services(void) {
  int version = 0;
  SUCCEEDS(MXGetVersion(&version));
  EXPECT(version == 10901 && has_feature("INT64_TENSOR_SIZE") && !has_feature("MKLDNN"));
  FAILS(MXLoadLib("operators.so", 0), "MXLoadLib: only Glueball's Python package");
  test_store();
  if (has_feature("PROFILER")) test_profiler();
  test_seeds();
}

// The C API: what concerns the whole library or a device.
#include <cstdlib>

#include "api/features.h"
#include "api/profile.h"
#include "capi/arguments.h"
#include "core/accelerator.h"
#include "core/core_share.h"
#include "core/idle_memory.h"
#include "core/thread_pool.h"
#include "glueball/autograd.h"
#include "primitives/random_state.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

enum ShapeMode { kClassicShapes, kNumpyShapesOnThread, kNumpyShapesEverywhere };

ShapeMode shape_mode() {
  if (has_global_numpy_shapes()) return kNumpyShapesEverywhere;
  return modes().numpy_shapes ? kNumpyShapesOnThread : kClassicShapes;
}

}  // namespace

int MXGetVersion(int* out) {
  return guarded(__func__, [&] { *not_null(out, "out") = 10901; });
}

int MXLibInfoFeatures(const LibFeature** features, size_t* size) {
  return guarded(__func__, [&] {
    static auto& kept = *new std::vector<LibFeature>;
    const std::vector<Feature> all = list_features();
    for (size_t i = kept.size(); i < all.size(); ++i)
      kept.push_back({all[i].name, all[i].is_enabled});
    not_null(size, "size");
    *not_null(features, "features") = kept.data();
    *size = kept.size();
  });
}

int MXRandomSeed(int seed) {
  return guarded(__func__, [&] { seed_random(static_cast<uint32_t>(seed)); });
}

int MXRandomSeedContext(int seed, int dev_type, int dev_id) {
  return guarded(__func__,
                 [&] { seed_random(static_cast<uint32_t>(seed), to_device(dev_type, dev_id)); });
}

int MXNotifyShutdown() {
  return guarded(__func__, [] { profiler::end_session(); });
}

int MXGetGPUCount(int* out) {
  return guarded(__func__, [&] { *not_null(out, "out") = accelerator().device_count(); });
}

int MXGetGPUMemoryInformation64(int dev, uint64_t* free_mem, uint64_t* total_mem) {
  return guarded(__func__, [&] {
    const Accelerator::Facts facts = accelerator().facts(dev);
    *not_null(free_mem, "free_mem") = facts.free_bytes;
    *not_null(total_mem, "total_mem") = facts.total_bytes;
  });
}

int MXGetGPUMemoryInformation(int dev, int* free_mem, int* total_mem) {
  return guarded(__func__, [&] {
    const Accelerator::Facts facts = accelerator().facts(dev);
    *not_null(free_mem, "free_mem") = static_cast<int>(facts.free_bytes >> 20);
    *not_null(total_mem, "total_mem") = static_cast<int>(facts.total_bytes >> 20);
  });
}

int MXStorageEmptyCache(int dev_type, int dev_id) {
  return guarded(__func__, [&] { release_idle_memory(to_device(dev_type, dev_id)); });
}

int MXIsNumpyShape(int* curr) {
  return guarded(__func__, [&] { *not_null(curr, "curr") = shape_mode(); });
}

int MXSetIsNumpyShape(int is_np_shape, int* prev) {
  return guarded(__func__, [&] {
    require(is_np_shape >= kClassicShapes && is_np_shape <= kNumpyShapesEverywhere,
            "expected a mode of 0, 1 or 2, got {}", is_np_shape);
    *not_null(prev, "prev") = shape_mode();
    if (is_np_shape == kNumpyShapesOnThread) {
      modes().numpy_shapes = true;
    } else {
      set_global_numpy_shapes(is_np_shape == kNumpyShapesEverywhere);
    }
  });
}

int MXSetNumOMPThreads(int thread_num) {
  return guarded(__func__, [&] {
    require(thread_num > 0, "expected a positive thread_num, got {}", thread_num);
    use_share_of_cores(std::min(1.0, static_cast<double>(thread_num) / thread_count()));
  });
}

int MXEngineSetBulkSize(int bulk_size, int* prev_bulk_size) {
  return guarded(__func__, [&] {
    thread_local int size = 0;
    not_null(prev_bulk_size, "prev_bulk_size");
    *prev_bulk_size = std::exchange(size, bulk_size);
  });
}

int MXGetEnv(const char* name, const char** value) {
  return guarded(__func__,
                 [&] { *not_null(value, "value") = std::getenv(not_null(name, "name")); });
}

int MXSetEnv(const char* name, const char* value) {
  return guarded(__func__, [&] {
    not_null(name, "name");
    require((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) == 0,
            "'{}' cannot name an environment variable", name);
  });
}

int MXListFunctions(uint32_t* out_size, FunctionHandle** out_array) {
  return guarded(__func__, [&] {
    *not_null(out_size, "out_size") = 0;
    *not_null(out_array, "out_array") = nullptr;
  });
}

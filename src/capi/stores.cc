// The C API: the key-value store of one process. Work is done when a call returns, so priorities
// are moot.
#include <algorithm>

#include "api/key_value_store.h"
#include "capi/handles.h"
#include "core/backend.h"
#include "data/settings.h"
#include "ops/training/gradient_exchange.h"
#include "primitives/copies.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

using StoreKey = KeyValueStore::Key;
using KeyGroups = KeyValueStore::Groups;

struct StoreObject final : ExclusiveObject {
  static constexpr const char* kKind = "a key-value store";
  explicit StoreObject(std::string kind) : kind(std::move(kind)) {}

  // Rounds what each device pushes, and adds what is lost to its next push.
  void compress(KeyGroups& groups) {
    const ModeScope paused(&Modes::recording, false);
    for (auto& [key, arrays] : groups) {
      ArrayList& owed = residuals[key];
      for (size_t i = 0; i < arrays.size(); ++i) {
        if (i == owed.size()) owed.push_back(zeros_like(arrays[i]));
        const ArrayList parts =
            quantize(arrays[i], to_device(owed[i], arrays[i].device()), threshold);
        arrays[i] = parts[0];
        owed[i] = parts[1];
      }
    }
  }

  void push(KeyGroups groups) {
    store.check_known(groups);
    if (threshold > 0) compress(groups);
    store.push(groups, KeyValueStore::Updater(updater));  // a copy, since it may replace itself
  }

  const std::string kind;
  KeyValueStore store;
  KeyValueStore::Updater updater;
  double threshold = 0;
  std::map<StoreKey, ArrayList> residuals;
};

// One of the two lists is given.
struct KeyList {
  KeyList(uint32_t count, const int* numbers) : count(count), numbers(numbers) {}
  KeyList(uint32_t count, const char** names) : count(count), names(names) {}

  StoreKey operator[](size_t index) const {
    if (numbers != nullptr) return numbers[index];
    return not_null(not_null(names, "keys")[index], "a key");
  }

  // In the order in which the keys first come.
  KeyGroups with(const NDArrayHandle* handles) const {
    const ArrayList arrays = arrays_of(handles, count, "the list of arrays");
    std::map<StoreKey, size_t> places;
    KeyGroups groups;
    for (size_t i = 0; i < count; ++i) {
      const auto [place, is_new] = places.emplace((*this)[i], groups.size());
      if (is_new) groups.emplace_back(place->first, ArrayList());
      groups[place->second].second.push_back(arrays[i]);
    }
    return groups;
  }

  uint32_t count;
  const int* numbers = nullptr;
  const char** names = nullptr;
};

int store_init(const char* function, KVStoreHandle handle, const KeyList& keys,
               NDArrayHandle* values) {
  return guarded(function, [&] { Turn<StoreObject>(handle)->store.add(keys.with(values)); });
}

int store_push(const char* function, KVStoreHandle handle, const KeyList& keys,
               NDArrayHandle* values) {
  return guarded(function, [&] { Turn<StoreObject>(handle)->push(keys.with(values)); });
}

int store_pull(const char* function, KVStoreHandle handle, const KeyList& keys,
               NDArrayHandle* targets, bool skips_sparse) {
  return guarded(function,
                 [&] { Turn<StoreObject>(handle)->store.pull(keys.with(targets), skips_sparse); });
}

int store_pull_rows(const char* function, KVStoreHandle handle, const KeyList& keys,
                    NDArrayHandle* targets, const NDArrayHandle* row_ids) {
  return guarded(function, [&] {
    const Turn<StoreObject> turn(handle);
    const ArrayList arrays = arrays_of(targets, keys.count, "vals");
    const ArrayList rows = arrays_of(row_ids, keys.count, "row_ids");
    for (size_t i = 0; i < arrays.size(); ++i) turn->store.pull_rows(keys[i], rows[i], arrays[i]);
  });
}

// Answers for the one worker. A handle is checked if one is given.
int give_constant(const char* function, std::optional<KVStoreHandle> handle, int* out, int value) {
  return guarded(function, [&] {
    if (handle) object_of<StoreObject>(*handle);
    *not_null(out, "the place for the result") = value;
  });
}

int check_store(const char* function, KVStoreHandle handle) {
  return guarded(function, [&] { object_of<StoreObject>(handle); });
}

}  // namespace

int MXKVStoreCreate(const char* type, KVStoreHandle* out) {
  return guarded(__func__, [&] {
    std::string kind = not_null(type, "type");
    for (char& letter : kind)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    require(kind.find("dist") == std::string::npos,
            "'{}' needs other workers, which only Glueball's Python package can join", kind);
    give_new<StoreObject>(out, std::move(kind));
  });
}

int MXKVStoreFree(KVStoreHandle handle) { return free_handle<StoreObject>(__func__, handle); }

int MXKVStoreGetType(KVStoreHandle handle, const char** type) {
  return guarded(__func__,
                 [&] { *not_null(type, "type") = object_of<StoreObject>(handle)->kind.c_str(); });
}

int MXKVStoreSetGradientCompression(KVStoreHandle handle, uint32_t num_params, const char** keys,
                                    const char** vals) {
  return guarded(__func__, [&] {
    Settings settings(to_map(to_pairs(keys, vals, num_params)));
    const bool is_on = settings.choice("type", {"none", "2bit"}) == "2bit";
    const double threshold = settings.get("threshold", 0.5);
    require(threshold > 0, "expected a positive threshold, got {}", threshold);
    Turn<StoreObject>(handle)->threshold = is_on ? threshold : 0;
  });
}

int MXKVStoreSetUpdaterEx(KVStoreHandle handle, MXKVStoreUpdater updater,
                          MXKVStoreStrUpdater str_updater, void* updater_handle) {
  return guarded(__func__, [&] {
    const auto update_each = [=](const std::vector<StoreKey>& keys, Arrays pushed, Arrays stored) {
      for (size_t i = 0; i < keys.size(); ++i) {
        const auto* name = std::get_if<std::string>(&keys[i]);
        require(name != nullptr ? str_updater != nullptr : updater != nullptr,
                "there is no updater for keys like {}", glueball::to_string(keys[i]));
        NDArrayHandle gradient = new_handle(pushed[i]);
        NDArrayHandle weight = new_handle(stored[i]);
        const BlockingScope unlocked;
        name != nullptr ? str_updater(name->c_str(), gradient, weight, updater_handle)
                        : updater(static_cast<int>(std::get<int64_t>(keys[i])), gradient, weight,
                                  updater_handle);
      }
    };
    const bool has_any = updater != nullptr || str_updater != nullptr;
    Turn<StoreObject>(handle)->updater = has_any ? KeyValueStore::Updater(update_each) : nullptr;
  });
}

int MXKVStoreSetUpdater(KVStoreHandle handle, MXKVStoreUpdater updater, void* updater_handle) {
  return MXKVStoreSetUpdaterEx(handle, updater, nullptr, updater_handle);
}

// ---- Values

int MXKVStoreInit(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals) {
  return store_init(__func__, handle, {num, keys}, vals);
}

int MXKVStoreInitEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals) {
  return store_init(__func__, handle, {num, keys}, vals);
}

int MXKVStorePush(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int /*priority*/) {
  return store_push(__func__, handle, {num, keys}, vals);
}

int MXKVStorePushEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int /*priority*/) {
  return store_push(__func__, handle, {num, keys}, vals);
}

int MXKVStorePull(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                  int /*priority*/) {
  return store_pull(__func__, handle, {num, keys}, vals, true);
}

int MXKVStorePullEx(KVStoreHandle handle, uint32_t num, const char** keys, NDArrayHandle* vals,
                    int /*priority*/) {
  return store_pull(__func__, handle, {num, keys}, vals, true);
}

int MXKVStorePullWithSparse(KVStoreHandle handle, uint32_t num, const int* keys,
                            NDArrayHandle* vals, int /*priority*/, bool ignore_sparse) {
  return store_pull(__func__, handle, {num, keys}, vals, ignore_sparse);
}

int MXKVStorePullWithSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                              NDArrayHandle* vals, int /*priority*/, bool ignore_sparse) {
  return store_pull(__func__, handle, {num, keys}, vals, ignore_sparse);
}

int MXKVStorePullRowSparse(KVStoreHandle handle, uint32_t num, const int* keys, NDArrayHandle* vals,
                           const NDArrayHandle* row_ids, int /*priority*/) {
  return store_pull_rows(__func__, handle, {num, keys}, vals, row_ids);
}

int MXKVStorePullRowSparseEx(KVStoreHandle handle, uint32_t num, const char** keys,
                             NDArrayHandle* vals, const NDArrayHandle* row_ids, int /*priority*/) {
  return store_pull_rows(__func__, handle, {num, keys}, vals, row_ids);
}

int MXKVStoreBroadcast(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum,
                       const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                       int /*priority*/) {
  if (store_init(__func__, handle, {vnum, vkeys}, vals) != 0) return -1;
  return store_pull(__func__, handle, {onum, okeys}, outs, false);
}

int MXKVStoreBroadcastEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                         const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                         int /*priority*/) {
  if (store_init(__func__, handle, {vnum, vkeys}, vals) != 0) return -1;
  return store_pull(__func__, handle, {onum, okeys}, outs, false);
}

int MXKVStorePushPull(KVStoreHandle handle, uint32_t vnum, const int* vkeys, uint32_t onum,
                      const int* okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                      int /*priority*/) {
  if (store_push(__func__, handle, {vnum, vkeys}, vals) != 0) return -1;
  return store_pull(__func__, handle, {onum, okeys}, outs, false);
}

int MXKVStorePushPullEx(KVStoreHandle handle, uint32_t vnum, const char** vkeys, uint32_t onum,
                        const char** okeys, NDArrayHandle* vals, NDArrayHandle* outs,
                        int /*priority*/) {
  if (store_push(__func__, handle, {vnum, vkeys}, vals) != 0) return -1;
  return store_pull(__func__, handle, {onum, okeys}, outs, false);
}

// ---- Workers and servers

int MXInitPSEnv(uint32_t num_vars, const char** keys, const char** vals) {
  return guarded(__func__, [&] { to_pairs(keys, vals, num_vars); });
}

int MXKVStoreGetRank(KVStoreHandle handle, int* ret) {
  return give_constant(__func__, handle, ret, 0);
}

int MXKVStoreGetGroupSize(KVStoreHandle handle, int* ret) {
  return give_constant(__func__, handle, ret, 1);
}

int MXKVStoreIsWorkerNode(int* ret) { return give_constant(__func__, std::nullopt, ret, 1); }

int MXKVStoreIsServerNode(int* ret) { return give_constant(__func__, std::nullopt, ret, 0); }

int MXKVStoreIsSchedulerNode(int* ret) { return give_constant(__func__, std::nullopt, ret, 0); }

int MXKVStoreGetNumDeadNode(KVStoreHandle handle, int /*node_id*/, int* number,
                            int /*timeout_sec*/) {
  return give_constant(__func__, handle, number, 0);
}

int MXKVStoreBarrier(KVStoreHandle handle) { return check_store(__func__, handle); }

int MXKVStoreSetBarrierBeforeExit(KVStoreHandle handle, int /*barrier_before_exit*/) {
  return check_store(__func__, handle);
}

int MXKVStoreSendCommmandToServers(KVStoreHandle handle, int /*cmd_id*/, const char* /*cmd_body*/) {
  return check_store(__func__, handle);
}

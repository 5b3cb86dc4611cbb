#include "api/key_value_store.h"

#include "autograd/tape.h"
#include "core/check.h"
#include "glueball/operator.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"
#include "primitives/write.h"

namespace glueball {
namespace {

struct RecordingPaused : ModeScope {
  RecordingPaused() : ModeScope(&Modes::recording, false) {}
};

// A sparse array stays so.
Array moved_to(const Array& x, Device device) {
  if (x.device() == device) return x;
  if (!is_sparse(x)) return to_device(x, device);
  const StorageKind kind = x.annotations().storage_kind;
  if (modes().recording) {  // gradients do not flow through the parts
    return with_storage_kind(to_device(x, device), kind);
  }
  SparseParts parts = sparse_parts(x, kind);
  for (Array* part : {&parts.values, &parts.indices, &parts.row_starts}) {
    if (*part) *part = to_device(*part, device);
  }
  return make_sparse(x.shape(), std::move(parts));
}

}  // namespace

void copy_into(const Array& target, const Array& value) {
  if (target.is(value)) return;
  require(target.shape() == value.shape() || (target.size() == 1 && value.size() == 1),
          "cannot write an array of shape {} to one of shape {}", value.shape(), target.shape());
  Array source = value.rank() == target.rank() ? value : reshape(value, target.shape());
  if (is_sparse(target)) {
    const StorageKind kind = target.annotations().storage_kind;
    source = cast(source, target.dtype());
    if (source.annotations().storage_kind != kind) source = with_storage_kind(source, kind);
    source = moved_to(source, target.device());
  }
  assign(target, source);
}

Array total_of(Arrays terms) {
  require(!terms.empty(), "there is nothing to sum");
  const RecordingPaused paused;
  Array total = snapshot(terms[0]);
  for (const Array& term : terms.subspan(1)) {
    total = call("elemwise_add", {total, moved_to(term, total.device())})[0];
  }
  return total;
}

std::string to_string(const KeyValueStore::Key& key) {
  if (const auto* name = std::get_if<std::string>(&key)) return text("'{}'", *name);
  return text("{}", std::get<int64_t>(key));
}

void KeyValueStore::check_new(const Groups& groups) const {
  for (const auto& [key, arrays] : groups) {
    require(!values_.contains(key), "key {} is already in the store", glueball::to_string(key));
    const Key& first = values_.empty() ? groups.front().first : values_.begin()->first;
    require(key.index() == first.index(), "a store cannot mix keys like {} with keys like {}",
            glueball::to_string(first), glueball::to_string(key));
    require(!arrays.empty(), "key {} needs an array", glueball::to_string(key));
  }
}

void KeyValueStore::check_known(const Groups& groups) const {
  for (const auto& [key, arrays] : groups) {
    const Shape& shape = at(key).shape();
    for (const Array& array : arrays) {
      if (array.shape() == shape) continue;
      fail("key {} has the shape {}, not {}", glueball::to_string(key), shape, array.shape());
    }
  }
}

void KeyValueStore::add(const Groups& groups) {
  check_new(groups);
  for (const auto& [key, arrays] : groups) set(key, snapshot(arrays[0]));
}

const Array& KeyValueStore::at(const Key& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) {
    fail("key {} is not in the store: call init first", glueball::to_string(key));
  }
  return found->second;
}

void KeyValueStore::push(const Groups& groups, const Updater& updater) {
  check_known(groups);
  const RecordingPaused paused;
  std::vector<Key> keys;
  ArrayList sums;
  ArrayList stored;
  for (const auto& [key, arrays] : groups) {
    keys.push_back(key);
    stored.push_back(at(key));
    sums.push_back(moved_to(total_of(arrays), at(key).device()));
  }
  if (updater) return updater(keys, sums, stored);
  for (size_t i = 0; i < keys.size(); ++i) set(keys[i], sums[i]);
}

void KeyValueStore::pull(const Groups& groups, bool skips_sparse) const {
  check_known(groups);
  const RecordingPaused paused;
  for (const auto& [key, targets] : groups) {
    for (const Array& target : targets) {
      if (!skips_sparse || !is_sparse(target)) copy_into(target, at(key));
    }
  }
}

void KeyValueStore::pull_rows(const Key& key, const Array& rows, const Array& target) const {
  check_known({{key, {target}}});
  require(target.annotations().storage_kind == StorageKind::kRowSparse,
          "row_sparse_pull needs row-sparse arrays for key {}", glueball::to_string(key));
  const Array& value = at(key);
  if (target.is(value)) return;
  const RecordingPaused paused;
  copy_into(target, call("_sparse_retain", {value, to_device(rows, value.device())})[0]);
}

}  // namespace glueball

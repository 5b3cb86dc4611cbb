#include "capi/arguments.h"

#include <algorithm>

namespace glueball::capi {

std::vector<std::string> to_strings(const char* const* strings, int64_t count,
                                    std::string_view name) {
  std::vector<std::string> result;
  for (const char* string : elements(strings, count, name)) {
    require(string != nullptr, "{}[{}] is null", name, result.size());
    result.emplace_back(string);
  }
  return result;
}

Pairs to_pairs(const char* const* keys, const char* const* values, int64_t count) {
  Pairs pairs;
  pairs.reserve(elements(values, count, "the list of values").size());
  for (const char* key : elements(keys, count, "the list of keys")) {
    const char* value = values[pairs.size()];
    require(key != nullptr && value != nullptr, "key or value {} is null", pairs.size());
    pairs.emplace_back(key, value);
  }
  return pairs;
}

std::map<std::string, std::string> to_map(const Pairs& pairs) {
  std::map<std::string, std::string> map;
  for (const auto& [key, value] : pairs) map.emplace(key, value);
  return map;
}

Device to_device(int kind, int id) {
  for (const DeviceKind known :
       {DeviceKind::kCpu, DeviceKind::kGpu, DeviceKind::kCpuPinned, DeviceKind::kCpuShared}) {
    // DJL gives its CPU the id -1.
    if (kind == static_cast<int>(known))
      return {known, known == DeviceKind::kGpu ? id : std::max(id, 0)};
  }
  fail("expected a dev_type of 1 for the CPU or 2 for a GPU, got {}", kind);
}

DType to_dtype(int code) {
  require(code >= 0 && code < kDTypeCount, "{} is not the code of a dtype", code);
  return static_cast<DType>(code);
}

StorageKind to_storage_kind(int code) {
  require(code >= 0 && code <= static_cast<int>(StorageKind::kCsr),
          "{} is not the code of a storage type", code);
  return static_cast<StorageKind>(code);
}

const char** KeptStrings::keep(std::vector<std::string> strings) {
  strings_ = std::move(strings);
  pointers_.clear();
  pointers_.reserve(strings_.size() + 1);  // some clients take an empty list's null for an error
  for (const std::string& string : strings_) pointers_.push_back(string.c_str());
  return pointers_.data();
}

void give_strings(KeptStrings& kept, std::vector<std::string> strings, uint32_t* count,
                  const char*** list) {
  not_null(count, "the place for the list's size");
  *not_null(list, "the place for the list") = kept.keep(std::move(strings));
  *count = kept.size();
}

}  // namespace glueball::capi

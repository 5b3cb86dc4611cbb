// Arrays by key, for the devices of one process. One thread at a time may use a store. Nothing that
// it does is recorded.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "glueball/array.h"

namespace glueball {

// Writes `value` to an array of its shape, on any device and of any dtype or storage kind.
void copy_into(const Array& target, const Array& value);
// A new array with the sum, on the device of the first.
Array total_of(Arrays terms);

class KeyValueStore {
 public:
  // The keys of one store are all integers or all strings.
  using Key = std::variant<int64_t, std::string>;
  // For each key, an array for each device.
  using Groups = std::vector<std::pair<Key, ArrayList>>;
  // Changes each of `stored` in place, given what was pushed for its key.
  using Updater = std::function<void(const std::vector<Key>& keys, Arrays pushed, Arrays stored)>;

  // These throw unless the keys can be added, or unless they are there with the arrays' shapes.
  void check_new(const Groups& groups) const;
  void check_known(const Groups& groups) const;

  // Adds the keys, with copies of their first arrays.
  void add(const Groups& groups);
  const Array& at(const Key& key) const;
  // Stores `value` itself.
  void set(const Key& key, const Array& value) { values_[key] = value; }
  void remove(const Key& key) { values_.erase(key); }

  // Sums each key's arrays. The sum goes to the updater, or else replaces what is stored.
  void push(const Groups& groups, const Updater& updater);
  // With `skips_sparse`, only dense arrays are written.
  void pull(const Groups& groups, bool skips_sparse) const;
  // Copies only some rows, which may repeat, to a row-sparse array.
  void pull_rows(const Key& key, const Array& rows, const Array& target) const;

 private:
  std::map<Key, Array> values_;
};

// Quoted, if it is a string.
std::string to_string(const KeyValueStore::Key& key);

}  // namespace glueball

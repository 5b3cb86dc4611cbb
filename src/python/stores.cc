// The values of `mxnet.kvstore.KVStore`. Groups come as lists of (key, arrays).
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/key_value_store.h"
#include "python/interpreter.h"
#include "python/module.h"

namespace glueball::python {
namespace {

using StoreKey = KeyValueStore::Key;

// `updater(keys, pushed, stored)` may be None.
void push(KeyValueStore& store, const KeyValueStore::Groups& groups, nb::handle updater) {
  const auto update = [updater](const std::vector<StoreKey>& keys, Arrays pushed, Arrays stored) {
    call_python(updater, keys, pushed.to_list(), stored.to_list());
  };
  store.push(groups, updater.is_none() ? nullptr : KeyValueStore::Updater(update));
}

void set_all(KeyValueStore& store, const std::map<StoreKey, Array>& values) {
  for (const auto& [key, value] : values) store.set(key, value);
}

}  // namespace

void bind_stores(nb::module_& module) {
  nb::class_<KeyValueStore>(module, "KeyValueStore")
      .def(nb::init<>())
      .def("__getitem__", &KeyValueStore::at)
      .def("update", &set_all)
      .def("remove", &KeyValueStore::remove)
      .def("check_new", &KeyValueStore::check_new)
      .def("check_known", &KeyValueStore::check_known)
      .def("push", &push, nb::arg(), nb::arg().none())
      .def("pull", &KeyValueStore::pull)
      .def("pull_rows", &KeyValueStore::pull_rows);
  module.def("total_of", [](const ArrayList& terms, bool is_numpy) {
    return wrap(total_of(terms), is_numpy ? Flavor::kNumpy : Flavor::kClassic);
  });
}

}  // namespace glueball::python

// Model files, and atomic saving for the files that Python writes. Paths come as bytes, since a
// file's name need not be UTF-8.
#include "glueball/files.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/backend.h"
#include "formats/file.h"
#include "python/blocking.h"
#include "python/module.h"

namespace glueball::python {
namespace {

// A sparse array is (StorageKind's number, shape, values, index arrays) in Python.
nb::object to_python(const StoredArray& array, bool is_numpy) {
  if (array.kind == StorageKind::kDense) {
    return wrap(array.values, is_numpy ? Flavor::kNumpy : Flavor::kClassic);
  }
  return nb::make_tuple(static_cast<int>(array.kind), array.shape, array.values, array.indices);
}

StoredArray to_stored(nb::handle array) {
  if (is_array(array)) return {array_of(array).lazy_copy()};
  return {nb::cast<Array>(array[2]), StorageKind(nb::cast<int>(array[0])), to_ints(array[1]),
          nb::cast<ArrayList>(array[3])};
}

nb::tuple to_python(const ArrayFile& file, bool is_numpy) {
  nb::list arrays;
  for (const StoredArray& array : file.arrays) arrays.append(to_python(array, is_numpy));
  nb::list names;
  for (const std::string& name : file.names) {
    names.append(checked(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "replace")));
  }
  return nb::make_tuple(arrays, names);
}

void bind_arrays_in_files(nb::module_& module) {
  module.def("load_arrays", [](const nb::bytes& path, bool is_numpy) {
    const std::string name(view_of(path));
    return to_python(without_gil([&] { return load_arrays(name); }), is_numpy);
  });
  module.def("parse_arrays",
             [](const nb::bytes& bytes) { return to_python(parse_arrays(view_of(bytes)), false); });
  module.def("save_arrays",
             [](const nb::bytes& path, const nb::list& arrays, std::vector<std::string> names) {
               ArrayFile file{.names = std::move(names)};
               for (const nb::handle array : arrays) file.arrays.push_back(to_stored(array));
               const std::string name(view_of(path));
               without_gil([&] { save_arrays(name, file); });
             });
}

// A pickle holds an array as it would stand in a file.
void bind_arrays_in_pickles(nb::module_& module) {
  module.def("array_to_bytes", [](nb::handle array) {
    nb::bytearray buffer;
    Writer writer([&](std::string_view bytes) {
      const size_t start = buffer.size();
      buffer.resize(start + bytes.size());
      std::memcpy(static_cast<char*>(buffer.data()) + start, bytes.data(), bytes.size());
    });
    write_entry(writer, to_stored(array));
    return buffer;
  });
  module.def("array_from_bytes", [](const nb::bytearray& bytes) {
    Reader reader = Reader::of_memory({bytes.c_str(), bytes.size()});
    return to_python(read_entry(reader), false);
  });
}

void write_chunks(nb::handle chunks, Writer& writer) {
  const nb::gil_scoped_acquire acquired;
  for (const nb::handle chunk : chunks) {
    const std::string_view bytes = view_of(nb::cast<nb::bytes>(chunk));
    without_gil([&] { writer.write(bytes.data(), bytes.size()); });
  }
}

// Fails with an OSError, as Python's own writing would.
void save_chunks(const nb::bytes& path, nb::handle chunks) {
  const std::string name(view_of(path));
  try {
    without_gil([&] { replace_file(name, [&](Writer& writer) { write_chunks(chunks, writer); }); });
  } catch (const std::system_error& error) {
    errno = error.code().value();
    checked(PyErr_SetFromErrnoWithFilename(PyExc_OSError, name.c_str()));
  }
}

}  // namespace

void bind_files(nb::module_& module) {
  bind_arrays_in_files(module);
  bind_arrays_in_pickles(module);
  module.def("load_symbol",
             [](const nb::bytes& path) { return load_symbol(std::string(view_of(path))); });
  module.def("save_symbol", [](const nb::bytes& path, const Symbol& symbol) {
    save_symbol(std::string(view_of(path)), symbol);
  });
  module.def("save_chunks", &save_chunks);
  module.def("begin_saving_together", &begin_saving_together);
  module.def("end_saving_together", &end_saving_together, nb::call_guard<BlockingScope>());
  module.def("recognise", [](const nb::bytes& start) { return recognise(view_of(start)); });
  module.attr("RECOGNISED_BYTES") = kRecognisedBytes;
}

}  // namespace glueball::python

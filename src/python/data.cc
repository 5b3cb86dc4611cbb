// Records, lists, pictures and iterators. Paths come as bytes, since a file's name need not be
// UTF-8. Python in turn gives the engine its URLs and its other picture formats.
#include "glueball/data.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "core/backend.h"
#include "core/check.h"
#include "data/iterators.h"
#include "data/lists.h"
#include "data/pictures/codecs.h"
#include "data/records.h"
#include "data/source.h"
#include "python/blocking.h"
#include "python/interpreter.h"
#include "python/module.h"

namespace glueball::python {
namespace {

std::string string_of(const nb::bytes& bytes) { return std::string(view_of(bytes)); }
nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// An object that one thread at a time uses, without the GIL. It has no mutex, which a forked child
// could find held.
template <class T>
class Exclusive {
 public:
  explicit Exclusive(std::unique_ptr<T> object) : object_(std::move(object)) {}

  // Only for what never changes.
  const T* operator->() const { return object_.get(); }

  template <class Work>
  auto use(const Work& work) {
    const BlockingScope blocking;
    const pid_t process = getpid();
    for (pid_t user = 0; !user_.compare_exchange_strong(user, process); user = 0) {
      require(user == process, "another thread was using this when the process forked");
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    const std::unique_ptr<Exclusive, void (*)(Exclusive*)> turn(
        this, [](Exclusive* self) { self->user_ = 0; });
    return work(*object_);
  }

 private:
  std::unique_ptr<T> object_;
  std::atomic<pid_t> user_ = 0;  // the process whose thread has its turn
};

// From any thread. An MXNetError becomes an Error, to which the engine can add names.
template <class Work>
auto with_gil(const Work& work) {
  ExitBarrier barrier;
  const nb::gil_scoped_acquire acquired;
  barrier.lift();
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(nb::module_::import_("mxnet.base").attr("MXNetError"))) throw;
    fail("{}", view_of(nb::bytes(nb::str(error.value()).attr("encode")("utf-8", "replace"))));
  }
}

class RemoteSource final : public Source {
 public:
  explicit RemoteSource(const std::string& url) : Source(url) {
    with_gil([&] {
      const nb::object file =
          call_python(nb::module_::import_("mxnet._remote").attr("RemoteFile"), bytes_of(url));
      size_ = nb::cast<uint64_t>(file.attr("size"));
      read_at_ = share(file.attr("read_at"));
    });
  }

  uint64_t size() const override { return size_; }
  size_t read(uint64_t offset, char* into, size_t bytes) const override {
    if (offset >= size_) return 0;
    return with_gil([&] {
      return view_of(nb::bytes(call_python(read_at_.get(), offset, bytes))).copy(into, bytes);
    });
  }

 private:
  std::shared_ptr<PyObject> read_at_;
  uint64_t size_ = 0;
};

Array decode_with_pillow(std::string_view contents, const Decoding& decoding) {
  return with_gil([&] {
    const nb::object decode = nb::module_::import_("mxnet._pictures").attr("decode_with_pillow");
    const nb::object pixels =
        call_python(decode, bytes_of(contents), static_cast<int>(decoding.colours),
                    decoding.keeps_depth, !decoding.is_bgr);
    return copy_from_python(pixels, std::nullopt, {});
  });
}

nb::tuple to_python(const RecordReader::Record& record) {
  return nb::make_tuple(bytes_of(record.contents), record.end);
}

void bind_records(nb::module_& module) {
  nb::class_<RecordReader>(module, "RecordReader")
      .def("__init__",
           [](RecordReader* self, const nb::bytes& path) {
             without_gil([&] { new (self) RecordReader(string_of(path)); });
           })
      .def("find",
           [](const RecordReader& self, uint64_t offset) -> nb::object {
             const auto record = without_gil([&] { return self.find(offset); });
             return record ? to_python(*record) : nb::make_tuple(nb::none(), offset);
           })
      .def("at",
           [](const RecordReader& self, uint64_t offset) {
             return to_python(without_gil([&] { return self.at(offset); }));
           })
      .def("offsets", &RecordReader::offsets, nb::call_guard<BlockingScope>());

  using Writer = Exclusive<RecordWriter>;
  nb::class_<Writer>(module, "RecordWriter")
      .def("__init__",
           [](Writer* self, const nb::bytes& path, const nb::bytes& index_path) {
             without_gil([&] {
               new (self)
                   Writer(std::make_unique<RecordWriter>(string_of(path), string_of(index_path)));
             });
           })
      .def("size", [](Writer& self) { return self.use([](auto& file) { return file.size(); }); })
      .def(
          "write",
          [](Writer& self, const nb::bytes& contents, std::optional<std::string_view> key) {
            return self.use([&](RecordWriter& file) { return file.write(view_of(contents), key); });
          },
          nb::arg("contents"), nb::arg("key") = nb::none());

  module.def("frame_record",
             [](const nb::bytes& contents) { return bytes_of(framed(view_of(contents))); });
  // The header's four fields, the labels' bytes, and the rest.
  module.def("parse_image_record", [](const nb::bytes& contents) {
    const auto [header, labels, picture] = parse_image_record(view_of(contents));
    const nb::bytearray label_bytes(labels.data(), labels.size() * sizeof(float));
    return nb::make_tuple(header.label_count, header.label, header.id, header.second_id,
                          label_bytes, bytes_of(picture));
  });
}

void bind_lists(nb::module_& module) {
  module.def("read_record_index", [](const nb::bytes& path) {
    nb::list entries;
    for (const IndexEntry& entry :
         without_gil([&] { return read_record_index(string_of(path)); })) {
      entries.append(nb::make_tuple(bytes_of(entry.key), entry.offset));
    }
    return entries;
  });
  module.def("read_image_list", [](const nb::bytes& path) {
    nb::list images;
    for (const ListedImage& image :
         without_gil([&] { return read_image_list(expand_paths(string_of(path)), true); })) {
      const auto id =
          image.is_negative ? nb::int_(static_cast<int64_t>(image.id)) : nb::int_(image.id);
      images.append(nb::make_tuple(id, image.labels, bytes_of(image.path)));
    }
    return images;
  });
  module.def("read_idx_array", [](const nb::bytes& path, int rank) {
    return copy_to_numpy(without_gil([&] { return read_idx_array(string_of(path), rank); }));
  });
}

void bind_pictures(nb::module_& module) {
  module.def("decode_picture", [](const nb::bytes& contents, int colours, bool keeps_depth,
                                  bool turns_jfif, bool to_rgb) {
    const Decoding decoding{static_cast<Colours>(colours), keeps_depth, turns_jfif, !to_rgb};
    const DecodedPicture picture =
        without_gil([&] { return decode_picture(view_of(contents), decoding); });
    return nb::make_tuple(picture.pixels, picture.damage);
  });
  module.def("encode_png", [](nb::handle pixels, int level) {
    const Array copy = copy_from_python(pixels, std::nullopt, {});
    return bytes_of(without_gil([&] { return encode_png(copy, level); }));
  });
  module.attr("MOST_PIXELS") = kMostPixels;
}

nb::tuple to_python(const DataIterator::Description& batches) {
  return nb::make_tuple(batches.shape, batches.dtype);
}

nb::object to_python(const DataBatch& batch) {
  nb::list warnings;
  for (const std::string& warning : batch.warnings) warnings.append(bytes_of(warning));
  const Array index = Array::from_vector(batch.index, {std::ssize(batch.index)});
  return nb::make_tuple(batch.data, batch.label, batch.pad, copy_to_numpy(index), warnings);
}

void bind_iterators(nb::module_& module) {
  using Iterator = Exclusive<DataIterator>;
  nb::class_<Iterator>(module, "DataIterator")
      .def("__init__",
           [](Iterator* self, std::string_view name, const nb::dict& given) {
             std::map<std::string, std::string> settings;
             for (const auto [key, value] : given) {
               settings.emplace(to_text(key), view_of(nb::cast<nb::bytes>(value)));
             }
             without_gil([&] { new (self) Iterator(make_iterator(name, std::move(settings))); });
           })
      .def_prop_ro("data", [](const Iterator& self) { return to_python(self->data); })
      .def_prop_ro("label", [](const Iterator& self) { return to_python(self->label); })
      .def_prop_ro("unknown_settings", [](const Iterator& self) { return self->unknown_settings; })
      .def("reset",
           [](Iterator& self) { self.use([](DataIterator& batches) { batches.reset(); }); })
      .def("next", [](Iterator& self) {
        const auto batch = self.use([](DataIterator& batches) { return batches.next(); });
        return batch ? to_python(*batch) : nb::none();
      });
}

}  // namespace

void bind_data(nb::module_& module) {
  open_urls_with([](const std::string& url) -> std::shared_ptr<const Source> {
    return std::make_shared<RemoteSource>(url);
  });
  decode_other_formats_with(decode_with_pillow);
  bind_records(module);
  bind_lists(module);
  bind_pictures(module);
  bind_iterators(module);
}

}  // namespace glueball::python

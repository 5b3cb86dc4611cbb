// The C API: iterators over files, and RecordIO.
#include "glueball/data.h"

#include "capi/handles.h"
#include "core/accelerator.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

struct IteratorKindObject final : Object {
  static constexpr const char* kKind = "a kind of iterator";
  explicit IteratorKindObject(std::string_view name) : name(name) {}

  std::string name;
};

struct IteratorObject final : ExclusiveObject {
  static constexpr const char* kKind = "an iterator";
  explicit IteratorObject(std::unique_ptr<DataIterator> batches) : batches(std::move(batches)) {}

  DataBatch& batch() {
    if (!last_batch) fail("there is no batch before MXDataIterNext has found one");
    return *last_batch;
  }

  std::unique_ptr<DataIterator> batches;
  std::optional<DataBatch> last_batch;
};

struct RecordReaderObject final : ExclusiveObject {
  static constexpr const char* kKind = "a reader of records";
  explicit RecordReaderObject(const std::string& path) : reader(path) {}

  RecordReader reader;
  uint64_t position = 0;
  std::string last_record;
};

struct RecordWriterObject final : ExclusiveObject {
  static constexpr const char* kKind = "a writer of records";
  explicit RecordWriterObject(const std::string& path) : writer(path) {}

  RecordWriter writer;
};

}  // namespace

// ---- Iterators

int MXListDataIters(uint32_t* out_size, DataIterCreator** out_array) {
  return guarded(__func__, [&] {
    static auto& kinds = *new std::vector<DataIterCreator>;
    if (kinds.empty()) {
      for (const std::string_view name : iterator_names())
        give_new<IteratorKindObject>(&kinds.emplace_back(), name);
    }
    *not_null(out_size, "out_size") = kinds.size();
    *not_null(out_array, "out_array") = kinds.data();
  });
}

// Bindings use an iterator's list of settings only for their documentation, so it is empty.
int MXDataIterGetIterInfo(DataIterCreator creator, const char** name, const char** description,
                          uint32_t* num_args, const char*** arg_names, const char*** arg_type_infos,
                          const char*** arg_descriptions) {
  return guarded(__func__, [&] {
    static const char* no_strings[1];
    *not_null(name, "name") = object_of<IteratorKindObject>(creator, "creator")->name.c_str();
    *not_null(description, "description") =
        "Reads batches from files. It takes the settings that it has in MXNet 1.9.1.";
    *not_null(num_args, "num_args") = 0;
    *not_null(arg_names, "arg_names") = no_strings;
    *not_null(arg_type_infos, "arg_type_infos") = no_strings;
    *not_null(arg_descriptions, "arg_descriptions") = no_strings;
  });
}

int MXDataIterCreateIter(DataIterCreator handle, uint32_t num_param, const char** keys,
                         const char** vals, DataIterHandle* out) {
  return guarded(__func__, [&] {
    const std::string& name = object_of<IteratorKindObject>(handle)->name;
    std::map<std::string, std::string> settings = to_map(to_pairs(keys, vals, num_param));
    // Bindings pass on what is meant for themselves.
    for (const char* key : {"data_name", "label_name", "name"}) settings.erase(key);
    const BlockingScope blocking;
    std::unique_ptr<DataIterator> batches = make_iterator(name, std::move(settings));
    for (const std::string& unknown : batches->unknown_settings)
      warn_once(text("{} has no setting {}", name, unknown));
    give_new<IteratorObject>(out, std::move(batches));
  });
}

int MXDataIterFree(DataIterHandle handle) { return free_handle<IteratorObject>(__func__, handle); }

int MXDataIterNext(DataIterHandle handle, int* out) {
  return guarded(__func__, [&] {
    const Turn<IteratorObject> iterator(handle);
    not_null(out, "out");
    std::optional<DataBatch> batch = [&] {
      const BlockingScope blocking;
      return iterator->batches->next();
    }();
    *out = batch.has_value();
    if (!batch) return;
    for (const std::string& warning : batch->warnings) warn_once(warning);
    iterator->last_batch = std::move(batch);
  });
}

int MXDataIterBeforeFirst(DataIterHandle handle) {
  return guarded(__func__, [&] {
    const Turn<IteratorObject> iterator(handle);
    const BlockingScope blocking;
    iterator->batches->reset();
  });
}

int MXDataIterGetData(DataIterHandle handle, NDArrayHandle* out) {
  return guarded(__func__, [&] { give_array(out, Turn<IteratorObject>(handle)->batch().data); });
}

int MXDataIterGetLabel(DataIterHandle handle, NDArrayHandle* out) {
  return guarded(__func__, [&] { give_array(out, Turn<IteratorObject>(handle)->batch().label); });
}

int MXDataIterGetIndex(DataIterHandle handle, uint64_t** out_index, uint64_t* out_size) {
  return guarded(__func__, [&] {
    thread_local std::vector<uint64_t> kept;
    kept = Turn<IteratorObject>(handle)->batch().index;
    *not_null(out_index, "out_index") = kept.data();
    *not_null(out_size, "out_size") = kept.size();
  });
}

int MXDataIterGetPadNum(DataIterHandle handle, int* pad) {
  return guarded(__func__, [&] {
    *not_null(pad, "pad") = static_cast<int>(Turn<IteratorObject>(handle)->batch().pad);
  });
}

// ---- RecordIO, which touches no array

int MXRecordIOWriterCreate(const char* uri, RecordIOHandle* out) {
  return guarded_unlocked(__func__,
                          [&] { give_new<RecordWriterObject>(out, not_null(uri, "uri")); });
}

int MXRecordIOWriterFree(RecordIOHandle handle) {
  return free_handle<RecordWriterObject>(__func__, handle);
}

int MXRecordIOWriterWriteRecord(RecordIOHandle handle, const char* buf, size_t size) {
  return guarded_unlocked(__func__, [&] {
    Turn<RecordWriterObject>(handle)->writer.write(
        {elements(buf, static_cast<int64_t>(size), "buf").data(), size});
  });
}

int MXRecordIOWriterTell(RecordIOHandle handle, size_t* pos) {
  return guarded_unlocked(
      __func__, [&] { *not_null(pos, "pos") = Turn<RecordWriterObject>(handle)->writer.size(); });
}

int MXRecordIOReaderCreate(const char* uri, RecordIOHandle* out) {
  return guarded_unlocked(__func__,
                          [&] { give_new<RecordReaderObject>(out, not_null(uri, "uri")); });
}

int MXRecordIOReaderFree(RecordIOHandle handle) {
  return free_handle<RecordReaderObject>(__func__, handle);
}

int MXRecordIOReaderReadRecord(RecordIOHandle handle, const char** buf, size_t* size) {
  return guarded_unlocked(__func__, [&] {
    const Turn<RecordReaderObject> file(handle);
    *not_null(buf, "buf") = nullptr;
    *not_null(size, "size") = 0;
    std::optional<RecordReader::Record> record = file->reader.find(file->position);
    if (!record) return;
    file->position = record->end;
    file->last_record = std::move(record->contents);
    *buf = file->last_record.data();
    *size = file->last_record.size();
  });
}

int MXRecordIOReaderSeek(RecordIOHandle handle, size_t pos) {
  return guarded_unlocked(__func__, [&] { Turn<RecordReaderObject>(handle)->position = pos; });
}

int MXRecordIOReaderTell(RecordIOHandle handle, size_t* pos) {
  return guarded_unlocked(
      __func__, [&] { *not_null(pos, "pos") = Turn<RecordReaderObject>(handle)->position; });
}

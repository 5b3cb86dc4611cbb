// The C API: arrays in files, in other libraries and in other processes.
#include <unistd.h>

#include "api/dlpack.h"
#include "capi/handles.h"
#include "core/shared_memory.h"
#include "formats/file.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

StoredArray to_stored(const Array& array) {
  if (!is_sparse(array)) return {array ? array.lazy_copy() : array};
  const SparseParts parts = sparse_parts(array, array.annotations().storage_kind);
  return {parts.values, parts.kind, array.shape(),
          parts.row_starts ? ArrayList{parts.row_starts, parts.indices} : ArrayList{parts.indices}};
}

Array from_stored(const StoredArray& stored) {
  if (stored.kind == StorageKind::kDense) return stored.values;
  Array row_starts;
  if (stored.kind == StorageKind::kCsr) {
    row_starts = stored.indices[0];
    // How MXNet stores a matrix of zeros.
    if (row_starts.size() == 0) row_starts = full({stored.shape[0] + 1}, 0, DType::kInt64, {});
  }
  return make_sparse(stored.shape, {stored.kind, stored.values, stored.indices.back(), row_starts});
}

void give_file(const ArrayFile& file, uint32_t* count, NDArrayHandle** arrays, uint32_t* name_count,
               const char*** names) {
  thread_local KeptStrings kept_names;
  thread_local std::vector<NDArrayHandle> kept;
  not_null(count, "out_size");
  not_null(arrays, "out_arr");
  ArrayList loaded;
  for (const StoredArray& stored : file.arrays) loaded.push_back(from_stored(stored));
  give_strings(kept_names, file.names, name_count, names);
  kept.clear();
  for (const Array& array : loaded) kept.push_back(new_handle(array));
  *arrays = kept.data();
  *count = kept.size();
}

std::string_view to_bytes(const void* bytes, size_t size) {
  return {
      elements(static_cast<const char*>(bytes), static_cast<int64_t>(size), "the buffer").data(),
      size};
}

// DLPack's `DLManagedTensor`.
struct ManagedTensor {
  dlpack::Tensor tensor;
  void* context;
  void (*deleter)(ManagedTensor*);
};

struct LentTensor {
  explicit LentTensor(const Array& array) : loan(array, dlpack::kDefaultStream) {}

  dlpack::Loan loan;
  ManagedTensor managed{loan.tensor(), this, [](ManagedTensor* self) {
                          guarded("DLPack's deleter",
                                  [&] { delete static_cast<LentTensor*>(self->context); });
                        }};
};

// It gives the tensor back only if it was taken, since a call that fails leaves it to the caller.
struct BorrowedTensor {
  BorrowedTensor(ManagedTensor& given, bool is_transient)
      : copy(given), managed(is_transient ? &copy : &given) {}
  BorrowedTensor(const BorrowedTensor&) = delete;
  BorrowedTensor& operator=(const BorrowedTensor&) = delete;
  ~BorrowedTensor() {
    if (is_taken && managed->deleter != nullptr) managed->deleter(managed);
  }

  ManagedTensor copy;
  ManagedTensor* managed;
  bool is_taken = false;
};

constexpr Device kSharedDevice = {DeviceKind::kCpuShared};

}  // namespace

int MXNDArraySave(const char* fname, uint32_t num_args, NDArrayHandle* args, const char** keys) {
  return guarded(__func__, [&] {
    ArrayFile file{.names = to_strings(keys, keys != nullptr ? num_args : 0, "keys")};
    for (NDArrayHandle handle : elements(args, num_args, "args")) {
      file.arrays.push_back(to_stored(object_of<ArrayObject>(handle, "an entry of args")->array));
    }
    const BlockingScope blocking;
    save_arrays(not_null(fname, "fname"), file);
  });
}

int MXNDArrayLoad(const char* fname, uint32_t* out_size, NDArrayHandle** out_arr,
                  uint32_t* out_name_size, const char*** out_names) {
  return guarded(__func__, [&] {
    const ArrayFile file = [&] {
      const BlockingScope blocking;
      return load_arrays(not_null(fname, "fname"));
    }();
    give_file(file, out_size, out_arr, out_name_size, out_names);
  });
}

int MXNDArrayLoadFromBuffer(const void* ndarray_buffer, size_t size, uint32_t* out_size,
                            NDArrayHandle** out_arr, uint32_t* out_name_size,
                            const char*** out_names) {
  return guarded(__func__, [&] {
    give_file(parse_arrays(to_bytes(ndarray_buffer, size)), out_size, out_arr, out_name_size,
              out_names);
  });
}

int MXNDArraySaveRawBytes(NDArrayHandle handle, size_t* out_size, const char** out_buf) {
  return guarded(__func__, [&] {
    thread_local std::string kept;
    std::string bytes;
    Writer writer([&](std::string_view more) { bytes += more; });
    write_entry(writer, to_stored(object_of<ArrayObject>(handle)->array));
    kept = std::move(bytes);
    *not_null(out_size, "out_size") = kept.size();
    *not_null(out_buf, "out_buf") = kept.data();
  });
}

int MXNDArrayLoadFromRawBytes(const void* buf, size_t size, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    Reader reader = Reader::of_memory(to_bytes(buf, size));
    give_array(out, from_stored(read_entry(reader)));
  });
}

int MXNDArrayToDLPack(NDArrayHandle handle, DLManagedTensorHandle* out_dlpack) {
  return guarded(__func__, [&] {
    const Array array = array_of(handle);
    require(!is_sparse(array), "DLPack cannot describe a sparse array");
    not_null(out_dlpack, "out_dlpack");
    *out_dlpack = &(new LentTensor(array))->managed;
  });
}

int MXNDArrayFromDLPackEx(DLManagedTensorHandle dlpack, bool transient_handle,
                          NDArrayHandle* out_handle) {
  return guarded(__func__, [&] {
    const auto borrowed = std::make_shared<BorrowedTensor>(
        *static_cast<ManagedTensor*>(not_null(dlpack, "dlpack")), transient_handle);
    give_array(out_handle, dlpack::borrow(borrowed->copy.tensor, true, borrowed));
    borrowed->is_taken = true;
  });
}

int MXNDArrayFromDLPack(DLManagedTensorHandle dlpack, NDArrayHandle* out_handle) {
  return MXNDArrayFromDLPackEx(dlpack, false, out_handle);
}

int MXNDArrayCallDLPackDeleter(DLManagedTensorHandle dlpack) {
  return guarded_unlocked(__func__, [&] {
    auto* managed = static_cast<ManagedTensor*>(dlpack);
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  });
}

int MXNDArrayGetSharedMemHandle(NDArrayHandle handle, int* shared_pid, int* shared_id) {
  return guarded(__func__, [&] {
    Array array = array_of(handle);
    require(!is_sparse(array), "a sparse array cannot lie in shared memory");
    if (array.device().kind == DeviceKind::kCpuShared) array.expose();
    if (array.buffer()->descriptor() < 0 || array.buffer_offset() != 0) {
      const Array copy = Array::empty(array.shape(), array.dtype(), kSharedDevice);
      array.to_host(copy.expose());
      array = object_of<ArrayObject>(handle)->shared_copy = copy;
    }
    *not_null(shared_pid, "shared_pid") = getpid();
    *not_null(shared_id, "shared_id") = array.buffer()->descriptor();
  });
}

int MXNDArrayCreateFromSharedMem(int /*shared_pid*/, int shared_id, const uint32_t* shape,
                                 uint32_t ndim, int dtype, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_array(
        out, map_shared_array(shared_id, 0, to_shape(shape, ndim), to_dtype(dtype), kSharedDevice));
  });
}

int MXNDArrayCreateFromSharedMemEx(int /*shared_pid*/, int shared_id, const int* shape, int ndim,
                                   int dtype, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_array(
        out, map_shared_array(shared_id, 0, to_shape(shape, ndim), to_dtype(dtype), kSharedDevice));
  });
}

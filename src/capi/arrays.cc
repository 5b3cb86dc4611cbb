// The C API: making arrays, asking about them, and copying or sharing their elements.
#include <algorithm>

#include "api/key_value_store.h"
#include "autograd/tape.h"
#include "capi/handles.h"
#include "core/accelerator.h"
#include "ops/tensor/shapes.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

constexpr int kNoCode = -1;  // for a placeholder's dtype or storage

template <class Extent>
int create_array(const char* function, int storage, const Extent* shape, int64_t rank, int dev_type,
                 int dev_id, int dtype, NDArrayHandle* out) {
  return guarded(function, [&] {
    const Layout layout = Layout::row_major(to_shape(shape, rank), to_dtype(dtype));
    const Array zeros = full(layout.shape, 0, layout.dtype, to_device(dev_type, dev_id));
    const StorageKind kind = to_storage_kind(storage);
    if (kind == StorageKind::kDense) return give_array(out, zeros);
    require(kind == StorageKind::kCsr ? rank == 2 : rank > 0, "a {} array cannot have the shape {}",
            kind == StorageKind::kCsr ? "CSR" : "row-sparse", layout.shape);
    zeros.annotations().storage_kind = kind;
    give_array(out, stored_zeros_like(zeros));
  });
}

int check_index_dtypes(const char* function, const int* dtypes, uint32_t count) {
  return guarded(function, [&] {
    for (const int code : elements(dtypes, count, "aux_type")) {
      require(to_dtype(code) == DType::kInt64, "indices must be int64, not {}", to_dtype(code));
    }
  });
}

template <class Rank, class Extent>
int get_shape(const char* function, NDArrayHandle handle, Rank* rank, const Extent** extents) {
  return guarded(function, [&] {
    thread_local std::vector<Extent> kept;
    const Array array = object_of<ArrayObject>(handle)->array;
    not_null(rank, "out_dim");
    kept = to_extents<Extent>(array ? array.shape() : Shape());
    *not_null(extents, "out_pdata") = kept.data();
    *rank = !array && std::is_signed_v<Rank> && modes().numpy_shapes ? -1 : kept.size();
  });
}

Array dense_array_of(NDArrayHandle handle) {
  Array array = array_of(handle);
  require(!is_sparse(array), "expected a dense array, got a sparse {}", array);
  return array;
}

Array array_of_size(NDArrayHandle handle, const void* data, size_t size) {
  Array array = dense_array_of(handle);
  require(size == static_cast<size_t>(array.size()),
          "the array is {}, which has {} elements, but size is {}", array, array.size(), size);
  if (size != 0) not_null(data, "data");
  return array;
}

Array row_range(const Array& x, int64_t begin, int64_t end, bool drops_axis) {
  if (x.rank() == 0 || begin < 0 || begin > end || end > x.extent(0)) {
    fail(ErrorKind::kIndex, "an array of shape {} has no rows from {} up to {}", x.shape(), begin,
         end);
  }
  Shape shape(x.shape().begin() + 1, x.shape().end());
  const int64_t offset = begin * element_count(shape);
  if (!drops_axis || (shape.empty() && !modes().numpy_shapes))
    shape.insert(shape.begin(), end - begin);
  return alias(x, shape, offset);
}

// The new shape may have fewer elements, and then takes the first ones.
Array reshaped_alias(const Array& x, const Shape& codes, bool reverse) {
  const bool has_zero_extents = modes().numpy_shapes && x.size() == 0;
  Shape shape =
      has_zero_extents || codes.empty() ? codes : apply_reshape_codes(x.shape(), codes, reverse);
  if (int64_t* unknown = std::find(shape.begin(), shape.end(), -1); unknown != shape.end()) {
    *unknown = 1;
    *unknown = x.size() / std::max<int64_t>(Layout::row_major(shape, x.dtype()).size(), 1);
  }
  return alias(x, shape);
}

void give_part(NDArrayHandle* out, Array part) {
  give_new<ArrayObject>(out, std::move(part), true);
}

SparseParts parts_of(const Array& array) {
  require(is_sparse(array), "expected a sparse array, got a dense {}", array);
  return sparse_parts(array, array.annotations().storage_kind);
}

Array& index_part(SparseParts& parts, int64_t index) {
  const int64_t count = parts.kind == StorageKind::kCsr ? 2 : 1;
  require(index >= 0 && index < count, "the array has {} index arrays, so none numbered {}", count,
          index);
  return index + 1 == count ? parts.indices : parts.row_starts;
}

void wait_for_array(NDArrayHandle handle) {
  const Array array = object_of<ArrayObject>(handle)->array;
  if (array && !array.device().is_host()) accelerator().wait(array.device().id);
}

}  // namespace

// ---- Lifetime

int MXNDArrayCreateNone(NDArrayHandle* out) {
  return guarded(__func__, [&] { give_array(out, Array()); });
}

int MXNDArrayCreate(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                    int /*delay_alloc*/, NDArrayHandle* out) {
  return create_array(__func__, 0, shape, ndim, dev_type, dev_id, 0, out);
}

int MXNDArrayCreateEx(const uint32_t* shape, uint32_t ndim, int dev_type, int dev_id,
                      int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return create_array(__func__, 0, shape, ndim, dev_type, dev_id, dtype, out);
}

int MXNDArrayCreateEx64(const int64_t* shape, int ndim, int dev_type, int dev_id,
                        int /*delay_alloc*/, int dtype, NDArrayHandle* out) {
  return create_array(__func__, 0, shape, ndim, dev_type, dev_id, dtype, out);
}

// The parts take their shapes from what is later copied to them.
int MXNDArrayCreateSparseEx(int storage_type, const uint32_t* shape, uint32_t ndim, int dev_type,
                            int dev_id, int /*delay_alloc*/, int dtype, uint32_t num_aux,
                            int* aux_type, uint32_t* /*aux_ndims*/, const uint32_t* /*aux_shape*/,
                            NDArrayHandle* out) {
  if (check_index_dtypes(__func__, aux_type, num_aux) != 0) return -1;
  return create_array(__func__, storage_type, shape, ndim, dev_type, dev_id, dtype, out);
}

int MXNDArrayCreateSparseEx64(int storage_type, const int64_t* shape, int ndim, int dev_type,
                              int dev_id, int /*delay_alloc*/, int dtype, uint32_t num_aux,
                              int* aux_type, int* /*aux_ndims*/, const int64_t* /*aux_shape*/,
                              NDArrayHandle* out) {
  if (check_index_dtypes(__func__, aux_type, num_aux) != 0) return -1;
  return create_array(__func__, storage_type, shape, ndim, dev_type, dev_id, dtype, out);
}

int MXShallowCopyNDArray(NDArrayHandle src, NDArrayHandle* out) {
  return guarded(__func__, [&] { give_array(out, object_of<ArrayObject>(src, "src")->array); });
}

int MXNDArrayFree(NDArrayHandle handle) { return free_handle<ArrayObject>(__func__, handle); }

// ---- Questions

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* out_dim, const uint32_t** out_pdata) {
  return get_shape(__func__, handle, out_dim, out_pdata);
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* out_dim, const int** out_pdata) {
  return get_shape(__func__, handle, out_dim, out_pdata);
}

int MXNDArrayGetShapeEx64(NDArrayHandle handle, int* out_dim, const int64_t** out_pdata) {
  return get_shape(__func__, handle, out_dim, out_pdata);
}

int MXNDArrayGetDType(NDArrayHandle handle, int* out_dtype) {
  return guarded(__func__, [&] {
    const Array array = object_of<ArrayObject>(handle)->array;
    *not_null(out_dtype, "out_dtype") = array ? static_cast<int>(array.dtype()) : kNoCode;
  });
}

int MXNDArrayGetStorageType(NDArrayHandle handle, int* out_storage_type) {
  return guarded(__func__, [&] {
    const Array array = object_of<ArrayObject>(handle)->array;
    *not_null(out_storage_type, "out_storage_type") =
        array ? static_cast<int>(array.annotations().storage_kind) : kNoCode;
  });
}

int MXNDArrayGetContext(NDArrayHandle handle, int* out_dev_type, int* out_dev_id) {
  return guarded(__func__, [&] {
    const Array array = object_of<ArrayObject>(handle)->array;
    *not_null(out_dev_type, "out_dev_type") = array ? static_cast<int>(array.device().kind) : 0;
    *not_null(out_dev_id, "out_dev_id") = array ? array.device().id : 0;
  });
}

// ---- Elements

int MXNDArraySyncCopyFromCPU(NDArrayHandle handle, const void* data, size_t size) {
  return guarded(__func__, [&] {
    const Array target = array_of_size(handle, data, size);
    target.overwrite_with(Array::from_host(data, target.shape(), target.dtype(), target.device()));
  });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return guarded(__func__, [&] { array_of_size(handle, data, size).to_host(data); });
}

int MXNDArraySyncCopyFromNDArray(NDArrayHandle handle_dst, NDArrayHandle handle_src, int i) {
  return guarded(__func__, [&] {
    const ModeScope paused(&Modes::recording, false);
    const Array target = array_of(handle_dst, "handle_dst");
    Array source = array_of(handle_src, "handle_src");
    if (!is_sparse(target) && i < 0) {
      return copy_into(target,
                       source.size() == target.size() ? reshape(source, target.shape()) : source);
    }
    SparseParts parts = parts_of(target);
    if (is_sparse(source)) source = parts_of(source).values;
    Array& part = i < 0 ? parts.values : index_part(parts, i);
    part = cast(to_device(source, target.device()), part.dtype());
    target.overwrite_with(make_sparse(target.shape(), std::move(parts)));
  });
}

int MXNDArrayGetData(NDArrayHandle handle, void** out_pdata) {
  return guarded(__func__, [&] {
    not_null(out_pdata, "out_pdata");
    *out_pdata = object_of<ArrayObject>(handle)->array ? dense_array_of(handle).expose() : nullptr;
  });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return guarded(__func__, [&] { wait_for_array(handle); });
}

int MXNDArrayWaitToWrite(NDArrayHandle handle) {
  return guarded(__func__, [&] { wait_for_array(handle); });
}

int MXNDArrayWaitAll() {
  return guarded(__func__, [] { accelerator().synchronize(); });
}

// ---- Aliases

int MXNDArraySlice64(NDArrayHandle handle, int64_t slice_begin, int64_t slice_end,
                     NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_part(out, row_range(dense_array_of(handle), slice_begin, slice_end, false));
  });
}

int MXNDArraySlice(NDArrayHandle handle, uint32_t slice_begin, uint32_t slice_end,
                   NDArrayHandle* out) {
  return MXNDArraySlice64(handle, slice_begin, slice_end, out);
}

int MXNDArrayAt64(NDArrayHandle handle, int64_t idx, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_part(out, row_range(dense_array_of(handle), idx, std::min(idx, INT64_MAX - 1) + 1, true));
  });
}

int MXNDArrayAt(NDArrayHandle handle, uint32_t idx, NDArrayHandle* out) {
  return MXNDArrayAt64(handle, idx, out);
}

int MXNDArrayReshape(NDArrayHandle handle, int ndim, int* dims, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_part(out, reshaped_alias(dense_array_of(handle), to_shape(dims, ndim), false));
  });
}

int MXNDArrayReshape64(NDArrayHandle handle, int ndim, dim_t* dims, bool reverse,
                       NDArrayHandle* out) {
  return guarded(__func__, [&] {
    give_part(out, reshaped_alias(dense_array_of(handle), to_shape(dims, ndim), reverse));
  });
}

int MXNDArrayDetach(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    const Array array = array_of(handle);
    give_array(out, is_sparse(array) ? snapshot(array) : array.alias(array.shape()));
  });
}

// ---- The parts of sparse arrays

int MXNDArrayGetAuxType64(NDArrayHandle handle, int64_t i, int* out_type) {
  return guarded(__func__, [&] {
    SparseParts parts = parts_of(array_of(handle));
    *not_null(out_type, "out_type") = static_cast<int>(index_part(parts, i).dtype());
  });
}

int MXNDArrayGetAuxType(NDArrayHandle handle, uint32_t i, int* out_type) {
  return MXNDArrayGetAuxType64(handle, i, out_type);
}

int MXNDArrayGetAuxNDArray64(NDArrayHandle handle, int64_t i, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    SparseParts parts = parts_of(array_of(handle));
    give_array(out, index_part(parts, i).lazy_copy());
  });
}

int MXNDArrayGetAuxNDArray(NDArrayHandle handle, uint32_t i, NDArrayHandle* out) {
  return MXNDArrayGetAuxNDArray64(handle, i, out);
}

int MXNDArrayGetDataNDArray(NDArrayHandle handle, NDArrayHandle* out) {
  return guarded(__func__, [&] {
    const Array array = array_of(handle);
    give_array(out, (is_sparse(array) ? parts_of(array).values : array).lazy_copy());
  });
}

int MXNDArraySyncCheckFormat(NDArrayHandle handle, bool full_check) {
  return guarded(__func__, [&] {
    const Array array = array_of(handle);
    if (is_sparse(array)) check_sparse_format(array, full_check);
  });
}

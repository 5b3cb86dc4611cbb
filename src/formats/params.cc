// MXNet's list of arrays: a header, the arrays in one of four layouts, and then their names.
#include <algorithm>

#include "core/check.h"
#include "formats/file.h"
#include "glueball/autograd.h"

namespace glueball {
namespace {

constexpr uint64_t kListMagic = 0x112;
// An array starts with one of these or, before MXNet 0.11, with its rank.
constexpr uint32_t kV1 = 0xF993FAC8;  // 64-bit extents
constexpr uint32_t kV2 = 0xF993FAC9;  // adds sparse storage
constexpr uint32_t kV3 = 0xF993FACA;  // NumPy's shapes: rank 0 is a scalar
constexpr int32_t kUndefinedStorage = -1;

size_t index_array_count(StorageKind kind) { return static_cast<size_t>(kind); }

template <class Extent>
Shape read_extents(Reader& reader, uint32_t rank) {
  check_axis_count(rank);
  Shape shape(rank);
  for (int64_t& extent : shape) extent = reader.read<Extent>();
  return shape;
}

// Nothing for an unknown rank.
std::optional<Shape> read_shape(Reader& reader) {
  const auto rank = reader.read<int32_t>();
  if (rank == -1) return std::nullopt;
  return read_extents<int64_t>(reader, rank);
}

DType read_dtype(Reader& reader) {
  const auto code = reader.read<int32_t>();
  require(code >= 0 && code < kDTypeCount, "it is damaged: {} is not the code of a dtype", code);
  return static_cast<DType>(code);
}

StorageKind read_storage_kind(Reader& reader) {
  const auto code = reader.read<int32_t>();
  require(code >= kUndefinedStorage && code <= static_cast<int32_t>(StorageKind::kCsr),
          "it is damaged: {} is not the code of a storage type", code);
  return code == kUndefinedStorage ? StorageKind::kDense : static_cast<StorageKind>(code);
}

bool is_placeholder(const std::optional<Shape>& shape, uint32_t version) {
  if (!shape) return true;
  return version == kV3 ? std::count(shape->begin(), shape->end(), -1) > 0 : shape->empty();
}

ArrayFile read_list(Reader& reader) {
  reader.skip(2 * sizeof(uint64_t));  // the magic number and a reserved word
  const auto count = reader.read<uint64_t>();
  reader.expect(count, sizeof(uint32_t));
  ArrayFile file;
  for (uint64_t i = 0; i < count; ++i) file.arrays.push_back(read_entry(reader));
  const auto name_count = reader.read<uint64_t>();
  require(name_count == 0 || name_count == count, "it is damaged: it has {} names for {} arrays",
          name_count, count);
  for (uint64_t i = 0; i < name_count; ++i) {
    file.names.push_back(reader.read_string(reader.read<uint64_t>()));
  }
  return file;
}

ArrayFile read_any(Reader& reader) {
  const std::string start = reader.peek(kRecognisedBytes);
  // First, since the length of its header may spell another format's magic number.
  if (is_safetensors(start)) return read_safetensors(reader);
  const std::string_view magic(reinterpret_cast<const char*>(&kListMagic), sizeof(kListMagic));
  if (start.starts_with(magic) || (!start.empty() && magic.starts_with(start))) {
    return read_list(reader);
  }
  if (start.starts_with("\x93NUMPY")) return read_npy(reader);
  if (start.starts_with("PK")) return read_npz(reader);
  const std::string_view kind = recognise(start);
  if (kind.empty() && start.starts_with("{")) fail("it is JSON; `sym.load` reads a symbol");
  fail("it is {}", kind.empty() ? "not a file of MXNet or NumPy arrays" : kind);
}

void write_shape(Writer& writer, const Shape& shape) {
  check_axis_count(shape.size());
  writer.write(static_cast<int32_t>(shape.size()));
  writer.write(shape.data(), shape.size() * sizeof(int64_t));
}

std::vector<int64_t> index_values(const Array& index) {
  require(index.rank() == 1 && (index.dtype() == DType::kInt64 || index.dtype() == DType::kInt32),
          "the indices of a sparse array must be a vector of int64 or int32, but are {}", index);
  if (index.dtype() == DType::kInt64) return index.to_vector<int64_t>();
  const std::vector<int32_t> narrow = index.to_vector<int32_t>();
  return {narrow.begin(), narrow.end()};
}

void check_positions(const Array& index, int64_t count, int64_t extent) {
  require(index.size() == count, "a sparse array has {} indices for {} entries", index.size(),
          count);
  for (const int64_t position : index_values(index)) {
    require(position >= 0 && position < extent,
            "a sparse array has the index {} on an axis of extent {}", position, extent);
  }
}

}  // namespace

void write_elements(Writer& writer, const Array& array) {
  const size_t bytes = array.layout().bytes();
  if (bytes == 0) return;
  if (array.device().is_host() && array.layout().is_row_major()) {
    writer.write(array.data(), bytes);
    return;
  }
  const Array packed = Array::empty(array.shape(), array.dtype());
  array.to_host(packed.begin_overwrite());
  writer.write(packed.data(), bytes);
}

void check_sparse(const StoredArray& array) {
  const Shape& shape = array.shape;
  const Array& values = array.values;
  Layout::row_major(shape, DType::kUInt8);  // throws for an impossible shape
  const bool is_csr = array.kind == StorageKind::kCsr;
  const bool fits = is_csr ? shape.size() == 2 && values.rank() == 1
                           : !shape.empty() && values.shape().size() == shape.size() &&
                                 std::equal(shape.begin() + 1, shape.end(), &values.shape()[1]);
  require(fits && array.indices.size() == index_array_count(array.kind),
          "a sparse array of shape {} cannot have the values {} and {} index arrays", shape, values,
          array.indices.size());
  check_positions(array.indices.back(), values.extent(0), shape[is_csr ? 1 : 0]);
  if (!is_csr) return;
  const std::vector<int64_t> starts = index_values(array.indices[0]);
  if (starts.empty() && values.size() == 0) return;  // how MXNet stores a matrix of zeros
  require(array.indices[0].size() - 1 == shape[0] && starts.front() == 0 &&
              starts.back() == values.size() && std::is_sorted(starts.begin(), starts.end()),
          "the row starts of a CSR array must be {} + 1 numbers that rise from 0 to {}", shape[0],
          values.size());
}

StoredArray read_entry(Reader& reader) {
  const auto version = reader.read<uint32_t>();
  const bool has_storage = version == kV2 || version == kV3;
  StoredArray array;
  if (has_storage) array.kind = read_storage_kind(reader);
  const bool is_sparse = array.kind != StorageKind::kDense;
  const Shape stored_shape = is_sparse ? read_shape(reader).value_or(Shape()) : Shape();
  const std::optional<Shape> shape =
      has_storage || version == kV1 ? read_shape(reader) : read_extents<uint32_t>(reader, version);
  if (is_placeholder(shape, version)) return {};
  reader.read<uint64_t>();  // the device that it was saved from
  const DType dtype = read_dtype(reader);

  std::vector<Layout> index_layouts;
  for (size_t i = 0; i < index_array_count(array.kind); ++i) {
    const DType index_dtype = read_dtype(reader);
    index_layouts.push_back(Layout::row_major(read_shape(reader).value_or(Shape()), index_dtype));
  }
  array.values = reader.read_array(Layout::row_major(is_sparse ? stored_shape : *shape, dtype));
  for (const Layout& layout : index_layouts) array.indices.push_back(reader.read_array(layout));
  if (is_sparse) {
    array.shape = *shape;
    check_sparse(array);
  }
  return array;
}

void write_entry(Writer& writer, const StoredArray& array) {
  const bool is_sparse = array.kind != StorageKind::kDense;
  // MXNet reads only the version of its own shape mode. But V2 has no room for a scalar, and V3
  // none for a sparse array.
  const bool is_scalar = array.values && array.values.rank() == 0;
  const bool is_v3 = !is_sparse && (modes().numpy_shapes || is_scalar);
  writer.write(is_v3 ? kV3 : kV2);
  writer.write(array.values ? static_cast<int32_t>(array.kind) : kUndefinedStorage);
  if (!array.values) {
    writer.write<int32_t>(is_v3 ? -1 : 0);
    return;
  }
  write_shape(writer, array.values.shape());
  if (is_sparse) write_shape(writer, array.shape);
  // Always the CPU, so that the file loads on any machine.
  writer.write(static_cast<int32_t>(DeviceKind::kCpu));
  writer.write<int32_t>(0);
  writer.write(static_cast<int32_t>(array.values.dtype()));
  for (const Array& index : array.indices) {
    writer.write(static_cast<int32_t>(index.dtype()));
    write_shape(writer, index.shape());
  }
  write_elements(writer, array.values);
  for (const Array& index : array.indices) write_elements(writer, index);
}

ArrayFile load_arrays(const std::string& path) {
  ArrayFile file;
  read_file(path, [&](Reader& reader) { file = read_any(reader); });
  return file;
}

ArrayFile parse_arrays(std::string_view bytes) {
  try {
    Reader reader = Reader::of_memory(bytes);
    return read_any(reader);
  } catch (const Error& error) {
    fail(error.kind(), "Cannot load arrays from the buffer: {}", error.what());
  }
}

void save_arrays(const std::string& path, const ArrayFile& file) {
  write_file(path, [&](Writer& writer) {
    require(file.names.empty() || file.names.size() == file.arrays.size(),
            "there are {} names for {} arrays", file.names.size(), file.arrays.size());
    if (path.ends_with(".safetensors")) {
      write_safetensors(writer, file);
      return;
    }
    writer.write(kListMagic);
    writer.write<uint64_t>(0);
    writer.write<uint64_t>(file.arrays.size());
    for (const StoredArray& array : file.arrays) {
      if (array.kind != StorageKind::kDense) check_sparse(array);
      write_entry(writer, array);
    }
    writer.write<uint64_t>(file.names.size());
    for (const std::string& name : file.names) {
      writer.write<uint64_t>(name.size());
      writer.write(name.data(), name.size());
    }
  });
}

}  // namespace glueball

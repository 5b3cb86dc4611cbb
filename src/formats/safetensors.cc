// safetensors: the length of a JSON header, the header, and then the elements of each array in
// row-major order, with no gaps between them.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/check.h"
#include "formats/file.h"

namespace glueball {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMostHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kMetadata = "__metadata__";
// In the order of `DType`.
constexpr std::string_view kCodes[kDTypeCount] = {"F32",  "F64", "F16", "U8",  "I32", "I8",  "I64",
                                                  "BOOL", "I16", "U16", "U32", "U64", "BF16"};

struct Entry {
  std::string name;
  Layout layout;
  int64_t begin = 0;  // counted from the end of the header
  int64_t end = 0;
};

Json read_header(Reader& reader) {
  const auto bytes = reader.read<uint64_t>();
  require(bytes <= kMostHeaderBytes, "its safetensors header has {} bytes, where the limit is {}",
          bytes, kMostHeaderBytes);
  Json header = Json::parse(reader.read_string(bytes), nullptr, false);
  require(header.is_object(), "it is damaged: its safetensors header is not a JSON object");
  return header;
}

Ints counts_at(const Json& description, const char* key, const std::string& name) {
  const auto list = description.find(key);
  const auto is_count = [](const Json& x) {
    return x.is_number_unsigned() && x.get<int64_t>() >= 0;
  };
  require(list != description.end() && list->is_array() &&
              std::all_of(list->begin(), list->end(), is_count),
          "it is damaged: \"{}\" of '{}' must be a list of whole numbers from 0", key, name);
  check_axis_count(list->size());
  Ints counts;
  for (const Json& count : *list) counts.push_back(count.get<int64_t>());
  return counts;
}

DType dtype_at(const Json& description, const std::string& name) {
  const auto code = description.find("dtype");
  require(code != description.end() && code->is_string(), "it is damaged: '{}' has no dtype", name);
  const auto& spelling = code->get_ref<const std::string&>();
  const auto* known = std::find(std::begin(kCodes), std::end(kCodes), spelling);
  require(known != std::end(kCodes), "'{}' has the dtype {}, which is not supported", name,
          spelling);
  return static_cast<DType>(known - std::begin(kCodes));
}

Entry read_description(const std::string& name, const Json& description) {
  const DType dtype = dtype_at(description, name);
  const Layout layout = Layout::row_major(counts_at(description, "shape", name), dtype);
  const Ints offsets = counts_at(description, "data_offsets", name);
  require(offsets.size() == 2 && offsets[1] - offsets[0] == static_cast<int64_t>(layout.bytes()),
          "it is damaged: '{}' is {} of shape {}, which takes {} bytes, but its offsets are {}",
          name, dtype, layout.shape, layout.bytes(), offsets);
  return {name, layout, offsets[0], offsets[1]};
}

// Wider elements come first, so that each array is aligned for readers that map the file.
std::vector<size_t> order_of_writing(const ArrayFile& file) {
  require(file.names.size() == file.arrays.size(),
          "safetensors needs a name for each array, so save a dict");
  for (size_t i = 0; i < file.arrays.size(); ++i) {
    require(file.arrays[i].values && file.arrays[i].kind == StorageKind::kDense,
            "safetensors holds only dense arrays, and '{}' is not one", file.names[i]);
  }
  std::vector<size_t> order(file.arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return size_of(file.arrays[a].values.dtype()) > size_of(file.arrays[b].values.dtype());
  });
  return order;
}

std::string header_for(const ArrayFile& file, const std::vector<size_t>& order) {
  Json header = Json::object();
  size_t offset = 0;
  for (const size_t i : order) {
    const std::string& name = file.names[i];
    const Layout& layout = file.arrays[i].values.layout();
    require(name != kMetadata, "safetensors keeps the name '{}' for itself", name);
    require(!header.contains(name), "two arrays are named '{}'", name);
    check_axis_count(layout.shape.size());
    header[name] = {{"dtype", kCodes[static_cast<int>(layout.dtype)]},
                    {"shape", std::vector<int64_t>(layout.shape.begin(), layout.shape.end())},
                    {"data_offsets", {offset, offset + layout.bytes()}}};
    offset += layout.bytes();
  }
  try {
    return header.dump();
  } catch (const Json::type_error&) {
    fail("the names in a safetensors file must be UTF-8");
  }
}

}  // namespace

bool is_safetensors(std::string_view start) {
  // No header is so long that it needs the upper half of its length.
  return start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

ArrayFile read_safetensors(Reader& reader) {
  const Json header = read_header(reader);
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != kMetadata) entries.push_back(read_description(item.key(), item.value()));
  }
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  ArrayFile file;
  int64_t offset = 0;
  for (Entry& entry : entries) {
    require(entry.begin == offset,
            "it is damaged: '{}' starts at offset {}, but the arrays before it end at {}",
            entry.name, entry.begin, offset);
    file.arrays.push_back({reader.read_array(entry.layout)});
    file.names.push_back(std::move(entry.name));
    offset = entry.end;
  }
  require(reader.remaining() == 0, "it is damaged: {} bytes follow its last array",
          reader.remaining());
  return file;
}

void write_safetensors(Writer& writer, const ArrayFile& file) {
  const std::vector<size_t> order = order_of_writing(file);
  std::string header = header_for(file, order);
  header.append(-header.size() % sizeof(uint64_t), ' ');
  require(header.size() <= kMostHeaderBytes,
          "its header would have {} bytes, where the limit is {}", header.size(), kMostHeaderBytes);
  writer.write<uint64_t>(header.size());
  writer.write(header.data(), header.size());
  for (const size_t i : order) write_elements(writer, file.arrays[i].values);
}

}  // namespace glueball

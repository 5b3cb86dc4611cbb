// NumPy's npy, and the uncompressed zip of npy members that MXNet 2.0 saves parameters in.
#include <algorithm>
#include <map>

#include "core/check.h"
#include "formats/file.h"

namespace glueball {
namespace {

struct NpyHeader {
  std::string descr;
  bool is_fortran_order = false;
  Shape shape;
};

// What follows `'key':` in the header's dict literal.
std::string_view value_after(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(": ", colon);
  require(start != std::string_view::npos, "an npy header lacks '{}'", key);
  return header.substr(start);
}

NpyHeader read_npy_header(Reader& reader) {
  require(reader.read_string(6) == "\x93NUMPY", "it holds something that is not an npy array");
  const auto major = reader.read<uint8_t>();
  reader.read<uint8_t>();
  const std::string header =
      reader.read_string(major == 1 ? reader.read<uint16_t>() : reader.read<uint32_t>());
  const std::string_view descr = value_after(header, "descr");
  const std::string_view shape = value_after(header, "shape");
  const Parameter extents{.name = "shape", .type = ArgumentType::kInts};
  return {std::string(descr.substr(1, descr.find(descr[0], 1) - 1)),
          value_after(header, "fortran_order").starts_with("True"),
          std::get<Ints>(extents.parse(shape.substr(0, shape.find(')') + 1)))};
}

DType dtype_described(const std::string& descr) {
  // In the order of `DType`. The last is MXNet's own, for bfloat16.
  constexpr std::string_view kCodes[kDTypeCount] = {"f4", "f8", "f2", "u1", "i4", "i1", "i8",
                                                    "b1", "i2", "u2", "u4", "u8", "b2"};
  const bool is_little_endian = descr.find_first_of("<|=") == 0;
  for (int code = 0; is_little_endian && code < kDTypeCount; ++code) {
    if (descr.substr(1) == kCodes[code]) return static_cast<DType>(code);
  }
  fail("the NumPy type '{}' is not supported: arrays must hold little-endian real numbers", descr);
}

Array read_npy_array(Reader& reader) {
  const NpyHeader header = read_npy_header(reader);
  check_axis_count(header.shape.size());
  Ints order;
  for (size_t axis = 0; axis < header.shape.size(); ++axis) order.push_back(axis);
  if (header.is_fortran_order) std::reverse(order.begin(), order.end());
  return reader.read_array(Layout::in_order(header.shape, order, dtype_described(header.descr)));
}

struct Member {
  std::string name;
  uint64_t header_offset = 0;
  uint64_t size = 0;
  bool is_plain = true;  // neither compressed nor encrypted
};

constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;

void expect_signature(Reader& reader, std::string_view signature) {
  require(reader.read_string(signature.size()) == signature,
          "it is a damaged zip archive, at byte {}", reader.position());
}

// Goes to the central directory, and returns how many members it lists.
uint64_t find_directory(Reader& reader) {
  constexpr uint64_t kEndRecordBytes = 22;
  constexpr uint64_t kLongestEndRecord = kEndRecordBytes + 0xFFFF;  // with a comment
  constexpr uint64_t kLocatorBytes = 20;
  const uint64_t tail = reader.size() - std::min(reader.size(), kLongestEndRecord);
  reader.seek(tail);
  const size_t found = reader.read_string(reader.remaining()).rfind("PK\5\6");
  require(found != std::string::npos && tail + found + kEndRecordBytes <= reader.size(),
          "it is a zip archive that is cut short");
  const uint64_t end_record = tail + found;

  reader.seek(end_record - std::min(end_record, kLocatorBytes));
  if (reader.read_string(4) == "PK\6\7") {
    reader.skip(4);
    reader.seek(reader.read<uint64_t>());
    expect_signature(reader, "PK\6\6");
    reader.skip(28);
    const auto count = reader.read<uint64_t>();
    reader.skip(8);
    reader.seek(reader.read<uint64_t>());
    return count;
  }
  reader.seek(end_record + 10);
  const auto count = reader.read<uint16_t>();
  reader.skip(4);
  reader.seek(reader.read<uint32_t>());
  return count;
}

Member read_directory_entry(Reader& reader) {
  expect_signature(reader, "PK\1\2");
  reader.skip(4);
  const auto flags = reader.read<uint16_t>();
  const auto method = reader.read<uint16_t>();
  reader.skip(8);
  uint64_t packed_size = reader.read<uint32_t>();
  Member member{.size = reader.read<uint32_t>(), .is_plain = method == 0 && (flags & 1) == 0};
  const auto name_bytes = reader.read<uint16_t>();
  const auto extra_bytes = reader.read<uint16_t>();
  const auto comment_bytes = reader.read<uint16_t>();
  reader.skip(8);
  member.header_offset = reader.read<uint32_t>();
  member.name = reader.read_string(name_bytes);

  const uint64_t extras_end = reader.position() + extra_bytes;
  while (reader.position() + 4 <= extras_end) {
    const bool is_zip64 = reader.read<uint16_t>() == 1;
    const auto bytes = reader.read<uint16_t>();
    const uint64_t next = reader.position() + bytes;
    for (uint64_t* field : {&member.size, &packed_size, &member.header_offset}) {
      if (is_zip64 && *field == kSeeZip64) *field = reader.read<uint64_t>();
    }
    reader.seek(next);
  }
  reader.seek(extras_end + comment_bytes);
  return member;
}

class Archive {
 public:
  explicit Archive(Reader& reader) : reader_(reader), unread_(reader.size()) {
    for (uint64_t left = find_directory(reader); left > 0; --left) {
      Member member = read_directory_entry(reader);
      require(!member.name.ends_with("data.pkl"), "it is a PyTorch checkpoint");
      if (member.name.ends_with("/")) continue;
      require(member.name.ends_with(".npy"),
              "it is a zip archive with '{}' in it, which must be unpacked first", member.name);
      member.name.resize(member.name.size() - 4);
      names_.push_back(member.name);
      members_[names_.back()] = std::move(member);
    }
  }

  const std::vector<std::string>& names() const { return names_; }
  bool has(const std::string& name) const { return members_.contains(name); }

  Array array(const std::string& name) {
    const uint64_t end = open(name);
    Array result = read_npy_array(reader_);
    require(reader_.position() <= end, "it is damaged: '{}' is shorter than its shape says", name);
    return result;
  }
  // The rest of a member whose elements are characters.
  std::string word(const std::string& name) {
    const uint64_t end = open(name);
    read_npy_header(reader_);
    std::string word = reader_.read_string(end - std::min(end, reader_.position()));
    std::erase(word, '\0');
    return word;
  }
  bool is_word(const std::string& name) {
    const uint64_t unread = unread_;
    open(name);
    unread_ = unread;
    return read_npy_header(reader_).descr.find_first_of("SU") == 1;
  }

 private:
  // Goes to the member's first byte, and returns where it ends.
  uint64_t open(const std::string& name) {
    require(has(name), "it lacks the member '{}.npy'", name);
    const Member& member = members_[name];
    require(member.is_plain,
            "'{}' is compressed or encrypted; only what `numpy.savez` and MXNet "
            "write is supported",
            name);
    // Members that overlapped could make a small file fill all memory.
    require(member.size <= unread_, "it is damaged: its members are larger than it is");
    unread_ -= member.size;
    reader_.seek(member.header_offset);
    expect_signature(reader_, "PK\3\4");
    reader_.skip(22);
    const auto name_bytes = reader_.read<uint16_t>();
    reader_.skip(name_bytes + reader_.read<uint16_t>());
    return reader_.position() + member.size;
  }

  Reader& reader_;
  uint64_t unread_;
  std::vector<std::string> names_;
  std::map<std::string, Member> members_;
};

// A sparse array is a folder of parts, or a whole archive as SciPy saves it.
StoredArray read_sparse(Archive& archive, const std::string& folder) {
  const std::string format = archive.word(folder + "format");
  require(format == "csr" || format == "row_sparse",
          "the sparse format '{}' is not supported, only csr and row_sparse", format);
  StoredArray array{archive.array(folder + "data"),
                    format == "csr" ? StorageKind::kCsr : StorageKind::kRowSparse};
  if (format == "csr") array.indices.push_back(archive.array(folder + "indptr"));
  array.indices.push_back(archive.array(folder + "indices"));
  const Array shape = archive.array(folder + "shape");
  check_axis_count(shape.size());
  const auto* extents = static_cast<const std::byte*>(shape.data());
  for (int64_t i = 0; i < shape.size(); ++i) {
    array.shape.push_back(
        Scalar::load(shape.dtype(), extents + i * size_of(shape.dtype())).integer());
  }
  check_sparse(array);
  return array;
}

}  // namespace

ArrayFile read_npy(Reader& reader) { return {{{read_npy_array(reader)}}, {}}; }

ArrayFile read_npz(Reader& reader) {
  Archive archive(reader);
  ArrayFile file;
  for (const std::string& name : archive.names()) {
    const std::string folder = name.substr(0, name.rfind('/') + 1);
    const std::string format = folder + "format";
    if (!archive.has(format) || !archive.is_word(format)) {
      file.arrays.push_back({archive.array(name)});
      file.names.push_back(name);
    } else if (name == format) {
      file.arrays.push_back(read_sparse(archive, folder));
      file.names.push_back(folder.empty() ? "arr_0" : folder.substr(0, folder.size() - 1));
    }
  }
  // Arrays that were saved without names are numbered.
  size_t numbered = 0;
  while (numbered < file.names.size() && file.names[numbered] == text("arr_{}", numbered)) {
    ++numbered;
  }
  if (numbered == file.names.size()) file.names.clear();
  return file;
}

}  // namespace glueball

// NumPy's npy, and the zip of npy members that NumPy and MXNet 2.0 save parameters in.
#include <algorithm>
#include <map>
#include <optional>

#include "core/check.h"
#include "formats/compression.h"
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
  uint64_t packed_size = 0;
  uint32_t crc = 0;
  uint16_t method = 0;
  bool is_encrypted = false;
};

constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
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
  Member member;
  member.is_encrypted = (reader.read<uint16_t>() & 1) != 0;
  member.method = reader.read<uint16_t>();
  reader.skip(4);
  member.crc = reader.read<uint32_t>();
  member.packed_size = reader.read<uint32_t>();
  member.size = reader.read<uint32_t>();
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
    for (uint64_t* field : {&member.size, &member.packed_size, &member.header_offset}) {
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
    Array result;
    read(name, [&](Reader& reader, uint64_t end) {
      result = read_npy_array(reader);
      require(reader.position() <= end, "it is damaged: '{}' is shorter than its shape says", name);
    });
    return result;
  }
  // The rest of a member whose elements are characters; nothing if they are not.
  std::optional<std::string> word(const std::string& name) {
    if (!has(name)) return std::nullopt;
    const auto [known, is_new] = words_.try_emplace(name);
    std::optional<std::string>& word = known->second;
    if (!is_new) return word;
    const uint64_t unread = unread_;
    read(name, [&](Reader& reader, uint64_t end) {
      if (read_npy_header(reader).descr.find_first_of("SU") != 1) return;
      word = reader.read_string(end - std::min(end, reader.position()));
      std::erase(*word, '\0');
    });
    if (!word) unread_ = unread;  // it will be read again, as an array
    return word;
  }

 private:
  // Gives `parse` a reader at the member's first byte, and the position at which it ends.
  void read(const std::string& name, const std::function<void(Reader&, uint64_t)>& parse) {
    require(has(name), "it lacks the member '{}.npy'", name);
    const Member& member = members_[name];
    require(!member.is_encrypted && (member.method == kStored || member.method == kDeflated),
            "'{}' is encrypted, or compressed otherwise than NumPy does it", name);
    // Members that overlapped could make a small file fill all memory.
    require(member.packed_size <= unread_, "it is damaged: its members are larger than it is");
    unread_ -= member.packed_size;
    reader_.seek(member.header_offset);
    expect_signature(reader_, "PK\3\4");
    reader_.skip(22);
    const auto name_bytes = reader_.read<uint16_t>();
    reader_.skip(name_bytes + reader_.read<uint16_t>());

    uint32_t crc = 0;
    if (member.method == kDeflated) {
      const std::string contents =
          inflated(reader_.read_string(member.packed_size), Compression::kZipMember, member.size);
      Reader unpacked = Reader::of_memory(contents);
      parse(unpacked, contents.size());
      crc = checksum(contents);
    } else {
      const uint64_t start = reader_.position();
      parse(reader_, start + member.packed_size);
      reader_.seek(start);
      crc = checksum_of_next(member.packed_size);
    }
    require(crc == member.crc, "it is damaged: '{}' does not match its checksum", name);
  }

  uint32_t checksum_of_next(uint64_t bytes) {
    constexpr uint64_t kStepBytes = 1 << 16;
    uint32_t crc = 0;
    for (uint64_t done = 0; done < bytes; done += kStepBytes) {
      crc = checksum(reader_.read_string(std::min(kStepBytes, bytes - done)), crc);
    }
    return crc;
  }

  Reader& reader_;
  uint64_t unread_;
  std::vector<std::string> names_;
  std::map<std::string, Member> members_;
  std::map<std::string, std::optional<std::string>> words_;
};

// A sparse array is a folder of parts, or a whole archive as SciPy saves it.
StoredArray read_sparse(Archive& archive, const std::string& folder, const std::string& format) {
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
    const std::optional<std::string> format = archive.word(folder + "format");
    if (!format) {
      file.arrays.push_back({archive.array(name)});
      file.names.push_back(name);
    } else if (name == folder + "format") {
      file.arrays.push_back(read_sparse(archive, folder, *format));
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

#include "data/records.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/check.h"
#include "core/interrupts.h"
#include "data/lists.h"
#include "data/source.h"

namespace glueball {
namespace {

constexpr std::string_view kMagic = "\x0a\x23\xd7\xce";
constexpr int kLengthBits = 29;
enum PieceKind : uint8_t { kWhole, kFirst, kMiddle, kLast };

struct PieceHeader {
  char magic[4];
  uint32_t word;

  uint32_t kind() const { return word >> kLengthBits; }
  uint32_t length() const { return word & ((1U << kLengthBits) - 1); }
};

size_t padding_after(size_t length) { return -length % 4; }

std::string diagnose(const Source& source) {
  const bool starts_well = kMagic.starts_with(source.read_string(0, kMagic.size()));
  return starts_well ? "it is cut short or damaged, or does not belong with its index"
                     : source.explain("it is not a RecordIO file");
}

// Calls `visit(start, length, is_first)` for each piece of the record at `offset`, and returns
// where it ends; or nothing if the file ends at `offset`. `size` is one that the file has had.
template <class Visit>
std::optional<uint64_t> visit_pieces(const Source& source, uint64_t offset, uint64_t& size,
                                     const Visit& visit) {
  for (bool is_first = true;; is_first = false) {
    PieceHeader header{};
    const size_t count = source.read(offset, reinterpret_cast<char*>(&header), sizeof(header));
    if (count == 0 && is_first) return std::nullopt;
    const bool is_last = header.kind() == (is_first ? kWhole : kLast);
    if (count < sizeof(header) || std::string_view(header.magic, 4) != kMagic ||
        (!is_last && header.kind() != (is_first ? kFirst : kMiddle))) {
      fail("{} has no record at byte {}: {}", source.name(), offset, diagnose(source));
    }
    const uint64_t start = offset + sizeof(header), end = start + header.length();
    if (end > size) size = source.size();
    require(end <= size, "{} is cut short inside the record at byte {}", source.name(), offset);
    visit(start, header.length(), is_first);
    offset = end + padding_after(header.length());
    if (is_last) return offset;
  }
}

}  // namespace

RecordReader::RecordReader(const std::string& path) : source_(open_source(path)) {}

std::optional<RecordReader::Record> RecordReader::find(uint64_t offset) const {
  std::string contents;
  uint64_t size = 0;
  const auto end =
      visit_pieces(*source_, offset, size, [&](uint64_t start, size_t length, bool is_first) {
        if (!is_first) contents += kMagic;
        contents.resize(contents.size() + length);
        require(source_->read(start, &contents[contents.size() - length], length) == length,
                "{} became shorter while it was read", source_->name());
      });
  if (!end) return std::nullopt;
  return Record{std::move(contents), *end};
}

RecordReader::Record RecordReader::at(uint64_t offset) const {
  std::optional<Record> record = find(offset);
  if (!record) {
    fail("{} ends before its record at {}: {}", source_->name(), offset, diagnose(*source_));
  }
  return std::move(*record);
}

std::vector<uint64_t> RecordReader::offsets() const {
  std::vector<uint64_t> offsets;
  uint64_t offset = 0, size = 0;
  while (const auto end = visit_pieces(*source_, offset, size, [](uint64_t, size_t, bool) {})) {
    offsets.push_back(offset);
    offset = *end;
    check_interrupts();
  }
  return offsets;
}

std::string framed(std::string_view contents) {
  require(contents.size() >> kLengthBits == 0, "a record must be under 512 MiB, got {} bytes",
          contents.size());
  std::string record;
  record.reserve(sizeof(PieceHeader) + contents.size() + padding_after(contents.size()));
  const auto add = [&](PieceKind kind, std::string_view piece) {
    const uint32_t word = kind << kLengthBits | piece.size();
    record.append(kMagic).append(reinterpret_cast<const char*>(&word), sizeof(word));
    record.append(piece).append(padding_after(piece.size()), '\0');
  };
  size_t start = 0;
  for (size_t at = 0; (at = contents.find(kMagic, at)) != std::string_view::npos; ++at) {
    if (at % kMagic.size() != 0) continue;
    add(start == 0 ? kFirst : kMiddle, contents.substr(start, at - start));
    start = at + kMagic.size();
  }
  add(start == 0 ? kWhole : kLast, contents.substr(start));
  return record;
}

// It is unbuffered, so a forked child has nothing to flush.
class RecordWriter::File {
 public:
  explicit File(const std::string& path) : path_(path) {
    require(!is_url(path), "cannot write {}: only local paths can be written, not URLs", path);
    constexpr mode_t kReadAndWrite = 0666;
    descriptor_ =
        open(local_path(path).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kReadAndWrite);
    if (descriptor_ < 0) fail_to_write(errno);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  uint64_t size() const { return size_; }

  // Adds all of `bytes`, or nothing.
  void append(std::string_view bytes) {
    // The two processes would each take the other's records for their own.
    require(getpid() == owner_, "cannot write {}: it was opened by another process, before a fork",
            path_);
    for (std::string_view rest = bytes; !rest.empty();) {
      const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
      if (const int error = errno; count < 0 && error != EINTR) {
        cut_to(size_);
        fail_to_write(error);
      }
      rest.remove_prefix(std::max<ssize_t>(count, 0));
    }
    size_ += bytes.size();
  }

  void cut_to(uint64_t size) {
    size_ = size;
    const auto end = static_cast<off_t>(size);
    if (ftruncate(descriptor_, end) == 0) lseek(descriptor_, end, SEEK_SET);  // not for a pipe
  }

 private:
  [[noreturn]] void fail_to_write(int error) const {
    fail("cannot write {}: {}", path_, std::generic_category().message(error));
  }

  std::string path_;
  pid_t owner_ = getpid();
  int descriptor_;
  uint64_t size_ = 0;
};

RecordWriter::RecordWriter(const std::string& path, const std::string& index_path) {
  if (!index_path.empty()) index_ = std::make_unique<File>(index_path);
  records_ = std::make_unique<File>(path);
}

RecordWriter::~RecordWriter() = default;

uint64_t RecordWriter::size() const { return records_->size(); }

uint64_t RecordWriter::write(std::string_view contents, std::optional<std::string_view> key) {
  require(!key || index_, "a record can have a key only if the writer has an index");
  require(!key || (key->find_first_of("\r\n") == std::string_view::npos &&
                   key->find_first_not_of(" \t") != std::string_view::npos),
          "a record's key cannot be blank or hold a line break, since the index would lose it");
  const uint64_t offset = size();
  records_->append(framed(contents));
  try {
    if (key) index_->append(text("{}\t{}\n", *key, offset));
  } catch (const std::exception&) {
    records_->cut_to(offset);
    throw;
  }
  return offset;
}

ImageRecord parse_image_record(std::string_view contents) {
  ImageHeader header{};
  contents.copy(reinterpret_cast<char*>(&header), sizeof(header));
  const size_t label_bytes = sizeof(float) * header.label_count;
  require(contents.size() >= sizeof(header) + label_bytes,
          "a record of {} bytes is too short for its header and labels", contents.size());
  std::vector<float> labels(std::max(header.label_count, 1U), header.label);
  std::memcpy(labels.data(), contents.data() + sizeof(header), label_bytes);
  return {header, std::move(labels), contents.substr(sizeof(header) + label_bytes)};
}

RecordSet::RecordSet(const std::string& paths, const std::string& index_paths)
    : paths_(expand_paths(paths)) {
  // A thousand shards are usual, and so is a limit of a thousand open files.
  constexpr size_t kMostOpenFiles = 32;
  kept_open_.resize(paths_.size());
  for (size_t file = 0; file < paths_.size(); ++file) {
    if (file < kMostOpenFiles || is_url(paths_[file])) kept_open_[file].emplace(paths_[file]);
  }
  const auto indices = index_paths.empty() ? std::vector<std::string>() : expand_paths(index_paths);
  require(indices.size() <= 1 || indices.size() == paths_.size(),
          "expected one index, or one for each of the {} files of {}, but {} names {}",
          paths_.size(), paths, index_paths, indices.size());
  for (size_t file = 0; file < paths_.size(); ++file) {
    if (indices.empty()) {
      for (const uint64_t offset : reader(file).offsets()) places_.push_back({file, offset});
    } else if (indices.size() == paths_.size()) {
      for (const IndexEntry& entry : read_record_index(indices[file])) {
        places_.push_back({file, entry.offset});
      }
    }
  }
  if (indices.size() == 1 && paths_.size() > 1) add_joined_index(indices[0]);
  std::sort(places_.begin(), places_.end());
}

void RecordSet::add_joined_index(const std::string& path) {
  std::vector<uint64_t> starts = {0};
  for (size_t file = 0; file + 1 < paths_.size(); ++file) {
    starts.push_back(starts.back() + open_source(paths_[file])->size());
  }
  bool reaches_last_file = false;
  for (const IndexEntry& entry : read_record_index(path)) {
    const size_t file =
        std::upper_bound(starts.begin(), starts.end(), entry.offset) - starts.begin() - 1;
    places_.push_back({file, entry.offset - starts[file]});
    reaches_last_file |= file + 1 == paths_.size();
  }
  require(reaches_last_file, "{} lists no record of {}: each of the {} files needs its index", path,
          paths_.back(), paths_.size());
}

RecordReader RecordSet::reader(size_t file) const {
  const std::optional<RecordReader>& kept = kept_open_[file];
  return kept ? *kept : RecordReader(paths_[file]);
}

std::string RecordSet::read(int64_t number) const {
  return reader(places_[number].file).at(places_[number].offset).contents;
}

std::string RecordSet::name_of(int64_t number) const {
  const size_t file = places_[number].file;
  const auto first = std::lower_bound(places_.begin(), places_.end(), Place{file, 0});
  return text("{}, record {}", paths_[file], number - (first - places_.begin()));
}

}  // namespace glueball

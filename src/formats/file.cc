#include "formats/file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "core/buffer.h"
#include "core/check.h"
#include "core/limits.h"

namespace glueball {

using namespace std::string_view_literals;

Reader Reader::of_file(const std::string& path) {
  Reader reader;
  reader.file_.reset(std::fopen(path.c_str(), "rb"));
  struct stat status {};
  require_success(reader.file_ && fstat(fileno(reader.file_.get()), &status) == 0);
  require(S_ISREG(status.st_mode), "it is {}, not a regular file",
          S_ISDIR(status.st_mode) ? "a folder" : "a device or pipe");
  reader.size_ = status.st_size;
  return reader;
}

Reader Reader::of_memory(std::string_view bytes) {
  Reader reader;
  reader.memory_ = bytes.data();
  reader.size_ = bytes.size();
  return reader;
}

void Reader::seek(uint64_t position) {
  require(position <= size_, "it is cut short or damaged: it has {} bytes, but refers to byte {}",
          size_, position);
  if (position == position_) return;
  require_success(!file_ || fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) == 0);
  position_ = position;
}

void Reader::skip(uint64_t bytes) {
  expect(bytes, 1);
  seek(position_ + bytes);
}

void Reader::expect(uint64_t count, uint64_t bytes) const {
  require(count <= remaining() / bytes,
          "it is cut short or damaged: {:.0f} bytes should follow byte {}, but only {} do",
          static_cast<double>(count) * static_cast<double>(bytes), position_, remaining());
}

void Reader::read(void* into, uint64_t bytes) {
  if (bytes == 0) return;
  expect(bytes, 1);
  if (!file_) {
    std::memcpy(into, memory_ + position_, bytes);
  } else if (std::fread(into, 1, bytes, file_.get()) != bytes) {
    require_success(std::ferror(file_.get()) == 0);
    fail("it became shorter while it was read");
  }
  position_ += bytes;
}

std::string Reader::read_string(uint64_t bytes) {
  expect(bytes, 1);
  std::string result(bytes, '\0');
  read(result.data(), bytes);
  return result;
}

Array Reader::read_array(const Layout& layout) {
  expect(layout.size(), size_of(layout.dtype));
  Array array = Array::empty(layout);
  auto* bytes = static_cast<uint8_t*>(array.begin_overwrite());
  read(bytes, layout.bytes());
  if (layout.dtype == DType::kBool) {  // kernels rely on 0 and 1
    std::transform(bytes, bytes + layout.bytes(), bytes, [](uint8_t byte) { return byte != 0; });
  }
  array.buffer()->end_loans();
  return array;
}

std::string Reader::peek(uint64_t bytes) {
  const uint64_t start = position_;
  std::string result = read_string(std::min(bytes, remaining()));
  seek(start);
  return result;
}

void require_success(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void check_path(const std::string& path) {
  require(path.find('\0') == std::string::npos, "a path cannot hold a null character");
  require(path.find("://") == std::string::npos, "only local paths are supported, not URLs");
}

void naming_file(std::string_view verb, const std::string& path,
                 const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    fail(error.kind(), "Cannot {} '{}': {}", verb, path.c_str(), error.what());
  } catch (const std::system_error& error) {
    fail("Cannot {} '{}': {}", verb, path, error.code().message());
  }
}

void read_file(const std::string& path, const std::function<void(Reader&)>& read) {
  naming_file("load", path, [&] {
    check_path(path);
    Reader reader = Reader::of_file(path);
    read(reader);
  });
}

void check_axis_count(uint64_t rank) {
  require(rank <= kMostAxes, "an array in it has {} axes, where the limit is {}", rank, kMostAxes);
}

std::string_view recognise(std::string_view start) {
  constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
      {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
      {"/annex/objects/", "a git-annex pointer; `git annex get` fetches the real file"},
      {"\x12\x01\0\0\0\0\0\0"sv, "a file of arrays, which `nd.load` reads"},
      {"\x80\x02\x8a\x0a\x6c\xfc\x9c", "a PyTorch checkpoint"},
      {"\x80\x02", "a Python pickle"},
      {"\x80\x03", "a Python pickle"},
      {"\x80\x04", "a Python pickle"},
      {"\x80\x05", "a Python pickle"},
      {"\x1f\x8b", "a gzip archive, which must be unpacked first"},
      {"PK\3\4", "a zip archive"},
      {"\x93NUMPY", "a NumPy array, which `nd.load` reads"},
      {"GGUF", "a GGUF model"},
      {"\x89HDF", "an HDF5 file"},
      {"\x0a\x23\xd7\xce", "a RecordIO file"},
      {"\xff\xfe", "UTF-16 text, where UTF-8 is needed"},
      {"\xfe\xff", "UTF-16 text, where UTF-8 is needed"},
      {"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv, "zeros at its start, perhaps from a failed copy"},
      {"<", "a web page or XML, perhaps from a failed download"},
  };
  start = start.substr(0, kRecognisedBytes);
  const auto has_at = [&](size_t place, std::string_view part) {
    return start.substr(std::min(place, start.size())).starts_with(part);
  };
  if (start.empty()) return "empty";
  if (has_at(0, "PK\3\4") && start.find("/data.pkl") != std::string_view::npos) {
    return "a PyTorch checkpoint";
  }
  if (has_at(257, "ustar\0"sv) || has_at(257, "ustar  \0"sv)) {
    return "a tar archive, which must be unpacked first";
  }
  if (is_safetensors(start)) return "a safetensors file, which `nd.load` reads";
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature)) return description;
  }
  return {};
}

}  // namespace glueball

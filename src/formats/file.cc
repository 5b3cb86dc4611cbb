#include "formats/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/check.h"

namespace glueball {
namespace {

using namespace std::string_view_literals;
using OpenFile = std::unique_ptr<std::FILE, FileCloser>;

void require_success(bool succeeded) {
  if (!succeeded) fail("{}", std::generic_category().message(errno));
}

void write_and_close(OpenFile file, const std::function<void(Writer&)>& write) {
  require_success(file != nullptr);
  Writer writer(file.get());
  write(writer);
  require_success(std::fclose(file.release()) == 0);
}

// A link is written through, not replaced.
std::string without_links(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : path;
}

void replace_file(const std::string& path, const std::function<void(Writer&)>& write) {
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {  // a device or pipe has no contents to keep
    write_and_close(OpenFile(std::fopen(path.c_str(), "wb")), write);
    return;
  }
  require_success(!exists || access(path.c_str(), W_OK) == 0);
  static std::atomic<uint64_t> saves;
  const std::string target = without_links(path);
  const std::string folder = target.substr(0, target.rfind('/') + 1);
  const std::string temporary = text("{}.saving-{}-{}", folder, getpid(), saves++);
  try {
    OpenFile file(std::fopen(temporary.c_str(), "wb"));
    // Some file systems have no permissions, which is no reason to fail.
    if (file && exists) fchmod(fileno(file.get()), old.st_mode);
    write_and_close(std::move(file), write);
    require_success(std::rename(temporary.c_str(), target.c_str()) == 0);
  } catch (...) {
    std::remove(temporary.c_str());
    throw;
  }
}

void check_path(const std::string& path) {
  require(path.find('\0') == std::string::npos, "a path cannot hold a null character");
  require(path.find("://") == std::string::npos, "only local paths are supported, not URLs");
}

}  // namespace

Reader Reader::of_file(const std::string& path) {
  Reader reader(std::fopen(path.c_str(), "rb"));
  struct stat status {};
  require_success(reader.file_ && fstat(fileno(reader.file_.get()), &status) == 0);
  require(S_ISREG(status.st_mode), "it is {}, not a regular file",
          S_ISDIR(status.st_mode) ? "a folder" : "a device or pipe");
  reader.size_ = status.st_size;
  return reader;
}

Reader Reader::of_memory(std::string_view bytes) {
  if (bytes.empty()) return Reader(nullptr);
  Reader reader(fmemopen(const_cast<char*>(bytes.data()), bytes.size(), "rb"));
  require_success(reader.file_ != nullptr);
  reader.size_ = bytes.size();
  return reader;
}

void Reader::seek(uint64_t position) {
  require(position <= size_, "it is cut short or damaged: it has {} bytes, but refers to byte {}",
          size_, position);
  if (position == position_) return;
  require_success(fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) == 0);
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
  if (std::fread(into, 1, bytes, file_.get()) != bytes) {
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
  return array;
}

std::string Reader::peek(uint64_t bytes) {
  const uint64_t start = position_;
  std::string result = read_string(std::min(bytes, remaining()));
  seek(start);
  return result;
}

void Writer::write(const void* data, size_t bytes) {
  require_success(bytes == 0 || std::fwrite(data, 1, bytes, file_) == bytes);
}

void read_file(const std::string& path, const std::function<void(Reader&)>& read) {
  try {
    check_path(path);
    Reader reader = Reader::of_file(path);
    read(reader);
  } catch (const Error& error) {
    fail(error.kind(), "Cannot load '{}': {}", path.c_str(), error.what());
  }
}

void write_file(const std::string& path, const std::function<void(Writer&)>& write) {
  try {
    check_path(path);
    replace_file(path, write);
  } catch (const Error& error) {
    fail(error.kind(), "Cannot save '{}': {}", path.c_str(), error.what());
  }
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
      {"PK", "a zip archive"},
      {"\x89HDF", "an HDF5 file"},
      {"\x0a\x23\xd7\xce", "a RecordIO file"},
      {"\xff\xfe", "UTF-16 text, where UTF-8 is needed"},
      {"\xfe\xff", "UTF-16 text, where UTF-8 is needed"},
      {"<", "a web page or XML, perhaps from a failed download"},
  };
  if (start.empty()) return "empty";
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature)) return description;
  }
  return {};
}

}  // namespace glueball

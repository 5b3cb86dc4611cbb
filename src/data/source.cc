#include "data/source.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <limits>
#include <regex>
#include <system_error>

#include "core/check.h"
#include "core/interrupts.h"
#include "formats/file.h"

namespace glueball {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<const Source> (*url_opener)(const std::string& url) = nullptr;

[[noreturn]] void fail_to_read(const std::string& path, int error) {
  fail("cannot read {}: {}", path, std::generic_category().message(error));
}

class LocalFile final : public Source {
 public:
  explicit LocalFile(const std::string& path)
      : Source(path), descriptor_(open(local_path(path).c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail_to_read(path, errno);
  }
  LocalFile(const LocalFile&) = delete;
  LocalFile& operator=(const LocalFile&) = delete;
  ~LocalFile() override { close(descriptor_); }

  struct stat status() const {
    struct stat result {};
    if (fstat(descriptor_, &result) != 0) fail_to_read(name(), errno);
    return result;
  }
  uint64_t size() const override { return status().st_size; }

  size_t read(uint64_t offset, char* into, size_t bytes) const override {
    if (offset > std::numeric_limits<off_t>::max() - bytes) return 0;
    return fill(bytes, [&](size_t done) {
      return pread(descriptor_, into + done, bytes - done, static_cast<off_t>(offset + done));
    });
  }

  std::string drain() const {
    constexpr size_t kStepBytes = 1 << 16;
    std::string contents;
    for (size_t size = 0; size == contents.size(); size += kStepBytes) {
      contents.resize(size + kStepBytes);
      contents.resize(size + fill(kStepBytes, [&](size_t done) {
                        return ::read(descriptor_, &contents[size + done], kStepBytes - done);
                      }));
    }
    return contents;
  }

 private:
  template <class ReadSome>
  size_t fill(size_t bytes, const ReadSome& read_some) const {
    size_t done = 0;
    while (done < bytes) {
      const ssize_t count = read_some(done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail_to_read(name(), errno);
      if (count < 0) check_interrupts();
      done += std::max<ssize_t>(count, 0);
    }
    return done;
  }

  int descriptor_;
};

class BytesInMemory final : public Source {
 public:
  BytesInMemory(const std::string& name, std::string bytes)
      : Source(name), bytes_(std::move(bytes)) {}

  uint64_t size() const override { return bytes_.size(); }
  size_t read(uint64_t offset, char* into, size_t bytes) const override {
    return bytes_.copy(into, bytes, std::min(offset, size()));
  }

 private:
  std::string bytes_;
};

// Tools that write shards leave hidden checksums and empty markers beside them.
std::vector<std::string> files_in(const fs::path& folder,
                                  const std::function<bool(const std::string&)>& is_wanted) {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && is_wanted(name) && entry.is_regular_file(error) &&
        entry.file_size(error) > 0) {
      files.push_back(folder / name);
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<std::string> files_matching(const fs::path& path) {
  constexpr size_t kLongestPattern = 1024;  // compiling one recurses
  const std::string pattern = path.filename();
  if (pattern.size() > kLongestPattern) return {};
  std::vector<std::string> files;
  try {
    const std::regex expression(pattern);
    files = files_in(path.parent_path(),
                     [&](const std::string& name) { return std::regex_match(name, expression); });
  } catch (const std::regex_error&) {
    files.clear();  // as for "*.rec"
  }
  if (!files.empty()) return files;
  return files_in(path.parent_path(), [&](const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool exists(const std::string& path) { return access(local_path(path).c_str(), F_OK) == 0; }

std::vector<std::string> files_named_by(const std::string& path) {
  if (is_url(path)) return {path};
  std::error_code error;
  if (fs::is_directory(local_path(path), error)) {
    auto files = files_in(local_path(path), [](const std::string& /*name*/) { return true; });
    require(!files.empty(), "cannot read {}: it is a folder without data files", path);
    return files;
  }
  if (exists(path)) return {path};
  const int reason = errno;
  std::vector<std::string> files = files_matching(local_path(path));
  if (files.empty()) fail_to_read(path, reason);
  return files;
}

}  // namespace

std::string Source::read_string(uint64_t offset, size_t bytes) const {
  std::string result(bytes, '\0');
  result.resize(read(offset, result.data(), bytes));
  return result;
}

std::string Source::explain(std::string_view otherwise) const {
  const std::string_view kind = recognise(read_string(0, kRecognisedBytes));
  return kind.empty() ? std::string(otherwise) : text("it is {}", kind);
}

bool is_url(std::string_view path) {
  return path.find("://") < path.find('/') && !path.starts_with("file://");
}

std::string local_path(std::string_view path) {
  require(path.find('\0') == std::string_view::npos, "a path cannot hold a null character");
  constexpr std::string_view kScheme = "file://";
  return std::string(path.substr(path.starts_with(kScheme) ? kScheme.size() : 0));
}

void open_urls_with(std::shared_ptr<const Source> (*open)(const std::string& url)) {
  url_opener = open;
}

std::shared_ptr<const Source> open_source(const std::string& path) {
  if (is_url(path)) {
    require(url_opener != nullptr, "cannot read {}: only local paths are supported, not URLs",
            path);
    return url_opener(path);
  }
  auto file = std::make_shared<LocalFile>(path);
  const mode_t mode = file->status().st_mode;
  if (S_ISFIFO(mode)) return std::make_shared<BytesInMemory>(path, file->drain());
  require(S_ISREG(mode), "cannot read {}: it is {}, not a file", path,
          S_ISDIR(mode) ? "a folder" : "a device");
  return file;
}

std::vector<std::string> expand_paths(const std::string& paths) {
  if (exists(paths)) return files_named_by(paths);
  std::vector<std::string> files;
  for (size_t start = 0; start < paths.size();) {
    const size_t end = std::min(paths.find(';', start), paths.size());
    if (end > start) {
      const std::vector<std::string> named = files_named_by(paths.substr(start, end - start));
      files.insert(files.end(), named.begin(), named.end());
    }
    start = end + 1;
  }
  require(!files.empty(), "expected the path of a file, got '{}'", paths);
  return files;
}

}  // namespace glueball

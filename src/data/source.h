// The bytes of data files, wherever they are.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace glueball {

// A file without a position, so that threads and forked processes can read it at once.
class Source {
 public:
  explicit Source(std::string name) : name_(std::move(name)) {}
  virtual ~Source() = default;

  const std::string& name() const { return name_; }
  // It may grow.
  virtual uint64_t size() const = 0;
  // Returns the count, which is below `bytes` only if the file ends sooner.
  virtual size_t read(uint64_t offset, char* into, size_t bytes) const = 0;

  std::string read_string(uint64_t offset, size_t bytes) const;
  // "it is a Git LFS pointer" or the like if that shows, or else `otherwise`.
  std::string explain(std::string_view otherwise) const;

 private:
  std::string name_;
};

// A pipe is read whole, since it cannot be read twice.
std::shared_ptr<const Source> open_source(const std::string& path);

bool is_url(std::string_view path);
// Less any "file://".
std::string local_path(std::string_view path);
// The engine speaks no protocol itself. A front end that does may say so while it loads.
void open_urls_with(std::shared_ptr<const Source> (*open)(const std::string& url));

// The files that an iterator's path names. It may be several with ";" between them, and each a
// file, a folder, or a regular expression or shell pattern for the names in one folder.
std::vector<std::string> expand_paths(const std::string& paths);

}  // namespace glueball

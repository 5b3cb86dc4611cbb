// Atomic saving, for every file that the engine or the Python package writes whole.
//
// - A new version is written beside the old one, and takes its name only once it is complete. So a
//   kill or a full disk leaves the old file as it was.
// - Where the file system allows, the new version has no name until then, so a kill leaves nothing.
// - Links are written through, and the old file's owner and permissions are kept.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace glueball {

class Writer {
 public:
  explicit Writer(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}
  void write(const void* data, size_t bytes) {
    if (bytes > 0) sink_({static_cast<const char*>(data), bytes});
  }
  template <class T>
  void write(T value) {
    write(&value, sizeof(value));
  }

 private:
  std::function<void(std::string_view)> sink_;
};

// Throws `std::system_error` for what the system refuses.
void replace_file(const std::string& path, const std::function<void(Writer&)>& write);
// The same, but every failure is an Error with the file's name in front.
void write_file(const std::string& path, const std::function<void(Writer&)>& write);

// The files that this thread saves between these two calls replace the old ones only at the end,
// and only with `keep`. An inner pair of calls adds to the outer one's files.
void begin_saving_together();
void end_saving_together(bool keep);

}  // namespace glueball

// Checked reading, and what the formats share.
#pragma once

#include <bit>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "formats/saving.h"
#include "glueball/files.h"

namespace glueball {

static_assert(std::endian::native == std::endian::little, "MXNet's files are little-endian");

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, FileCloser>;

// Reads a file or a block of memory, and throws rather than go past its end.
class Reader {
 public:
  static Reader of_file(const std::string& path);
  // `bytes` must outlive the reader.
  static Reader of_memory(std::string_view bytes);

  uint64_t size() const { return size_; }
  uint64_t position() const { return position_; }
  uint64_t remaining() const { return size_ - position_; }
  void seek(uint64_t position);
  void skip(uint64_t bytes);

  // Throws unless `count` items of `bytes` each are left.
  void expect(uint64_t count, uint64_t bytes) const;
  void read(void* into, uint64_t bytes);
  template <class T>
  T read() {
    T value;
    read(&value, sizeof(value));
    return value;
  }
  std::string read_string(uint64_t bytes);
  // `layout` must be dense.
  Array read_array(const Layout& layout);
  // Up to `bytes` from the present position, which stays where it is.
  std::string peek(uint64_t bytes);

 private:
  Reader() = default;

  OpenFile file_;
  const char* memory_ = nullptr;  // if there is no file
  uint64_t size_ = 0;
  uint64_t position_ = 0;
};

// Throws `std::system_error` with `errno`.
void require_success(bool succeeded);
void check_path(const std::string& path);
// Turns any failure of `work` into an Error that starts "Cannot VERB 'PATH'".
void naming_file(std::string_view verb, const std::string& path, const std::function<void()>& work);
void read_file(const std::string& path, const std::function<void(Reader&)>& read);

// What a file that starts with these bytes is, such as "a Git LFS pointer"; empty if unknown.
std::string_view recognise(std::string_view start);
inline constexpr size_t kRecognisedBytes = 512;  // no more than these matter

// Throws for more axes than a file may have.
void check_axis_count(uint64_t rank);
// One array of MXNet's list.
StoredArray read_entry(Reader& reader);
void write_entry(Writer& writer, const StoredArray& array);
ArrayFile read_npy(Reader& reader);
ArrayFile read_npz(Reader& reader);
bool is_safetensors(std::string_view start);
ArrayFile read_safetensors(Reader& reader);
void write_safetensors(Writer& writer, const ArrayFile& file);
// In row-major order.
void write_elements(Writer& writer, const Array& array);
// Throws unless the parts of a sparse array agree with each other and with its shape.
void check_sparse(const StoredArray& array);

}  // namespace glueball

// Checked reading and atomic writing, for all formats.
#pragma once

#include <bit>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "glueball/files.h"

namespace glueball {

static_assert(std::endian::native == std::endian::little, "MXNet's files are little-endian");

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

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
  explicit Reader(std::FILE* file) : file_(file) {}

  std::unique_ptr<std::FILE, FileCloser> file_;
  uint64_t size_ = 0;
  uint64_t position_ = 0;
};

class Writer {
 public:
  explicit Writer(std::FILE* file) : file_(file) {}
  void write(const void* data, size_t bytes);
  template <class T>
  void write(T value) {
    write(&value, sizeof(value));
  }

 private:
  std::FILE* file_;
};

// These put the file's name in front of any error.
void read_file(const std::string& path, const std::function<void(Reader&)>& read);
// Writes a temporary file beside `path` and renames it, so a failure leaves the old file whole.
void write_file(const std::string& path, const std::function<void(Writer&)>& write);

// What a file that starts with these bytes is, such as "a Git LFS pointer"; empty if unknown.
std::string_view recognise(std::string_view start);

ArrayFile read_npy(Reader& reader);
ArrayFile read_npz(Reader& reader);
// Throws unless the parts of a sparse array agree with each other and with its shape.
void check_sparse(const StoredArray& array);

}  // namespace glueball

// MXNet's data files, and its iterators over them. docs/files.md gives the formats.
//
// Whatever cannot be read throws an Error that names the file, and the line or record.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/array.h"

#pragma GCC visibility push(default)
namespace glueball {

class Source;

// Reads a RecordIO file. It has no position of its own, so threads and forked processes can share
// it. The file may grow while it is read.
class RecordReader {
 public:
  explicit RecordReader(const std::string& path);

  struct Record {
    std::string contents;
    uint64_t end;  // where the next one starts
  };
  // Nothing at the end of the file.
  std::optional<Record> find(uint64_t offset) const;
  // The record that must be there, as an index says.
  Record at(uint64_t offset) const;
  // Where each record starts.
  std::vector<uint64_t> offsets() const;

 private:
  std::shared_ptr<const Source> source_;
};

// Writes a RecordIO file, and its index if that has a path. Both are emptied first, and grow in
// place. A write that fails is taken back, and one from a forked child is refused.
class RecordWriter {
 public:
  explicit RecordWriter(const std::string& path, const std::string& index_path = "");
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;
  ~RecordWriter();

  // Returns the record's offset. Only a record with a key enters the index.
  uint64_t write(std::string_view contents, std::optional<std::string_view> key = {});
  uint64_t size() const;

 private:
  class File;
  std::unique_ptr<File> records_;
  std::unique_ptr<File> index_;
};

// The numbers are OpenCV's flags, less its bit for depth.
enum class Colours : int8_t { kAsStored = -1, kGrey = 0, kColour = 1, kGreyOrColour = 4 };

struct Decoding {
  Colours colours = Colours::kColour;
  bool keeps_depth = false;  // or else gives bytes
  // A JPEG is turned upright by its EXIF orientation, unless it is wanted as stored. MXNet's
  // `imdecode` does not turn one that starts with a JFIF header, and labelled boxes depend on that.
  bool turns_jfif = true;
  bool is_bgr = false;  // or else red comes first
};

struct DecodedPicture {
  Array pixels;        // (height, width, channels)
  std::string damage;  // what is wrong with a picture that could be read all the same
};

// Reads JPEG and PNG.
DecodedPicture decode_picture(std::string_view contents, const Decoding& decoding = {});

struct DataBatch {
  Array data;
  Array label;
  int64_t pad = 0;                    // how many of the last examples only fill it up
  std::vector<uint64_t> index;        // each example's row, or the id in its record
  std::vector<std::string> warnings;  // about damaged examples
};

// One thread at a time may use an iterator. Each batch has new arrays, on the CPU.
class DataIterator {
 public:
  struct Description {
    Shape shape;  // of a batch
    DType dtype = DType::kFloat32;
  };

  virtual ~DataIterator() = default;
  // Nothing at the end of the epoch.
  virtual std::optional<DataBatch> next() = 0;
  // Starts another epoch.
  virtual void reset() = 0;

  Description data;
  Description label;
  // MXNet passes over these, so working programs contain some.
  std::vector<std::string> unknown_settings;
};

// "CSVIter", "ImageRecordIter" and so on.
std::vector<std::string_view> iterator_names();
// The settings are MXNet's, spelled as in JSON: `{{"data_shape", "(3, 224, 224)"}}`.
std::unique_ptr<DataIterator> make_iterator(std::string_view name,
                                            std::map<std::string, std::string> settings);

}  // namespace glueball
#pragma GCC visibility pop

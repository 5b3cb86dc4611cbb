// RecordIO. A record is one or more pieces, each a magic number, a word of kind and length, and
// bytes padded to a multiple of four. Contents are cut wherever they hold the magic number at an
// aligned offset.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "glueball/data.h"

namespace glueball {

// A record as a file holds it.
std::string framed(std::string_view contents);

// What makes a record a labelled image.
struct ImageHeader {
  uint32_t label_count;  // of those that follow the header; with none, `label` counts
  float label;
  uint64_t id;
  uint64_t second_id;
};

struct ImageRecord {
  ImageHeader header;
  std::vector<float> labels;  // at least one
  std::string_view picture;
};
ImageRecord parse_image_record(std::string_view contents);

// The records of all the files that `expand_paths` finds, in their order. Threads may share it.
class RecordSet {
 public:
  // Without an index the files are scanned. There may be one for each, or one for all end to end.
  RecordSet(const std::string& paths, const std::string& index_paths);

  int64_t size() const { return std::ssize(places_); }
  std::string read(int64_t number) const;
  // "a.rec, record 7", for messages.
  std::string name_of(int64_t number) const;

 private:
  struct Place {
    size_t file;
    uint64_t offset;
    bool operator<(const Place& other) const {
      return file != other.file ? file < other.file : offset < other.offset;
    }
  };

  RecordReader reader(size_t file) const;
  void add_joined_index(const std::string& path);

  std::vector<std::string> paths_;
  std::vector<std::optional<RecordReader>> kept_open_;
  std::vector<Place> places_;
};

}  // namespace glueball

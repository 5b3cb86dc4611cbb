// The text files that go with records: `.lst` and `.idx`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace glueball {

struct ListedImage {
  uint64_t id = 0;
  bool is_negative = false;  // whether the id was, before it wrapped round
  std::vector<double> labels;
  std::string path;
};

// Reads lines of an id, labels and a path, with tabs or spaces between them. Ids may repeat.
std::vector<ListedImage> read_image_list(const std::vector<std::string>& paths, bool needs_paths);

struct IndexEntry {
  std::string key;
  uint64_t offset = 0;
};

// Reads lines of a key and the offset of its record. Keys may repeat.
std::vector<IndexEntry> read_record_index(const std::string& path);

}  // namespace glueball

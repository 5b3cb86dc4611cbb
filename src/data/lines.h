// Text files as people and spreadsheets save them, a line at a time.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/source.h"

namespace glueball {

// The lines of some files, one file after another. Lines may end in any way. Byte order marks,
// blank lines and padding are dropped. Its memory follows the longest line, and not the files.
class LineReader {
 public:
  struct Place {
    size_t file = 0;
    uint64_t offset = 0;
    int64_t line = 0;  // the last that was read
  };

  explicit LineReader(std::vector<std::string> paths);

  // The text lasts until the next call.
  std::optional<std::string_view> next();
  Place place() const { return place_; }
  void go_to(Place place);
  // Whether it has gone no further than is worth checking before the first batch is asked for.
  bool is_near(Place start) const;

  // These are about the last line.
  [[noreturn]] void reject(std::string_view expected) const { reject(expected, line_); }
  // Shows the part of the line that is at fault.
  [[noreturn]] void reject(std::string_view expected, std::string_view part) const;
  [[noreturn]] void fail_here(std::string_view cause) const;
  // The file that is being read, or was read last.
  const std::string& path() const { return source_->name(); }

 private:
  std::optional<std::string_view> next_in_file();
  bool read_more();

  std::vector<std::string> paths_;
  std::shared_ptr<const Source> source_;
  Place place_;
  std::string buffer_;
  size_t used_ = 0;  // of the buffer, which is at `place_` after that
  std::string_view line_;
};

// Without spaces, tabs or no-break spaces at its ends.
std::string_view unpadded(std::string_view text);
// The same, and without a pair of double quotes around it.
std::string_view unquoted(std::string_view cell);
// Takes the first word off unpadded text, and the padding after it.
std::string_view take_word(std::string_view& text);

std::optional<double> parse_real(std::string_view word);
// Any spelling of a whole number: "1", "1.0" or "1e+00".
std::optional<int64_t> parse_integer(std::string_view word);

}  // namespace glueball

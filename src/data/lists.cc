#include "data/lists.h"

#include <charconv>

#include "core/check.h"
#include "data/lines.h"

namespace glueball {
namespace {

bool parse_id(std::string_view word, ListedImage& image) {
  const auto [end, error] = std::from_chars(word.begin(), word.end(), image.id);
  if (error == std::errc() && end == word.end()) return true;
  const std::optional<int64_t> id = parse_integer(word);
  image.id = id.value_or(0);
  image.is_negative = id.value_or(0) < 0;
  return id.has_value();
}

// A spreadsheet quotes a name with a quote in it, and doubles that quote.
std::string path_in(std::string_view cell) {
  std::string path(unquoted(cell));
  if (path.size() == unpadded(cell).size()) return path;
  for (size_t at = 0; (at = path.find("\"\"", at)) != std::string::npos; ++at) path.erase(at, 1);
  return path;
}

// Takes the id and the labels off `text`, but leaves its last `spared` bytes.
bool take_numbers(std::string_view& text, size_t spared, ListedImage& image) {
  if (!parse_id(unquoted(take_word(text)), image)) return false;
  while (!text.empty()) {
    std::string_view rest = text;
    const std::optional<double> label = parse_real(unquoted(take_word(rest)));
    if (!label || (rest.size() < spared && !image.labels.empty())) break;
    image.labels.push_back(*label);
    text = rest;
  }
  return !image.labels.empty();
}

std::optional<ListedImage> parse_listed(std::string_view line, bool needs_path) {
  // A path may look like a number, or start with one, so tabs have the last word.
  const size_t tab = line.rfind('\t');
  const std::string_view last_cell = tab == std::string_view::npos ? "" : line.substr(tab + 1);
  const bool ends_in_path = !last_cell.empty() && !parse_real(unquoted(last_cell));
  const size_t spared = ends_in_path ? unpadded(last_cell).size() : needs_path;
  ListedImage image;
  if (!take_numbers(line, spared, image)) return std::nullopt;
  if (needs_path && (line.empty() || line.find('\t') != std::string_view::npos)) return {};
  image.path = path_in(line);
  return image;
}

}  // namespace

std::vector<ListedImage> read_image_list(const std::vector<std::string>& paths, bool needs_paths) {
  std::vector<ListedImage> images;
  LineReader lines(paths);
  while (const std::optional<std::string_view> line = lines.next()) {
    std::optional<ListedImage> image = parse_listed(*line, needs_paths);
    if (!image) lines.reject("an index, labels and a path with tabs between them");
    images.push_back(std::move(*image));
  }
  require(!images.empty(), "{} lists no images", lines.path());
  return images;
}

std::vector<IndexEntry> read_record_index(const std::string& path) {
  std::vector<IndexEntry> entries;
  LineReader lines({path});
  while (const std::optional<std::string_view> line = lines.next()) {
    const size_t gap = line->find_last_of(" \t");
    const int64_t offset = parse_integer(unquoted(line->substr(gap + 1))).value_or(-1);
    if (gap == std::string_view::npos || offset < 0) lines.reject("a key, a tab and a byte offset");
    entries.push_back({std::string(unpadded(line->substr(0, gap))), static_cast<uint64_t>(offset)});
  }
  return entries;
}

}  // namespace glueball

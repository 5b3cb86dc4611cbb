// One example on each line: `label[:weight] [qid:id] column:value ... [# comment]`.
#include <algorithm>
#include <limits>
#include <utility>

#include "core/interrupts.h"
#include "data/iterators.h"
#include "data/lines.h"
#include "primitives/copies.h"
#include "primitives/sparse.h"

namespace glueball {
namespace {

// A LibSVM file, and the rows that have been parsed for the batch that is under way.
class SparseRows {
 public:
  SparseRows(const std::string& path, const Shape& shape) : lines_(expand_paths(path)) {
    require(shape.size() == 1, "the rows of {} need a shape of one axis, not {}", path, shape);
    width_ = shape[0];
  }

  const LineReader& lines() const { return lines_; }
  bool is_near_start() const { return lines_.is_near(start_); }
  void rewind() { lines_.go_to(start_); }

  // Moves to the next row, and returns false if there is none.
  bool advance() {
    while (const std::optional<std::string_view> line = lines_.next()) {
      row_ = unpadded(line->substr(0, line->find('#')));
      if (!row_.empty()) return true;
    }
    return false;
  }
  // Returns how many it could pass over.
  int64_t skip(int64_t rows) {
    int64_t skipped = 0;
    for (; skipped < rows && advance(); ++skipped) check_interrupts();
    return skipped;
  }
  void start_at(int64_t row) {
    lines_.go_to({});
    skip(row);
    start_ = lines_.place();
  }

  void clear() {
    labels_.clear();
    values_.clear();
    columns_.clear();
    row_starts_.assign(1, 0);
  }

  // Files of several labels a row list them with commas, which only matters if the label is used.
  void parse(bool needs_label) {
    std::string_view rest = row_;
    const std::string_view first = take_word(rest);
    const size_t end = std::min(first.find_first_of(needs_label ? ":" : ":,"), first.size());
    labels_.push_back(checked(parse_real(first.substr(0, end)), first));
    if (first.substr(end).starts_with(':')) checked(parse_real(first.substr(end + 1)), first);

    pairs_.clear();
    while (!rest.empty()) {
      const std::string_view pair = take_word(rest);
      if (pair.starts_with("qid:")) continue;
      const size_t colon = pair.find(':');
      const int64_t column =
          checked(colon < pair.size() ? parse_integer(pair.substr(0, colon)) : std::nullopt, pair);
      if (column < 0 || column >= width_) {
        lines_.fail_here(
            text("expected columns from 0 to {}, but got {}{}", width_ - 1, column,
                 column == width_ ? ": a file that counts from 1 needs one more" : ""));
      }
      pairs_.emplace_back(column, checked(parse_real(pair.substr(colon + 1)), pair));
    }
    add_pairs();
  }

  Array labels(DType dtype) const { return cast(vector_of(labels_), dtype); }
  Array matrix(DType dtype) const {
    return make_sparse({std::ssize(labels_), width_},
                       {StorageKind::kCsr, cast(vector_of(values_), dtype), vector_of(columns_),
                        vector_of(row_starts_)});
  }

 private:
  template <class T>
  static Array vector_of(const std::vector<T>& elements) {
    return Array::from_vector(elements, {std::ssize(elements)});
  }

  template <class T>
  T checked(const std::optional<T>& number, std::string_view word) const {
    if (!number) lines_.reject("a label and column:value pairs with spaces between them", word);
    return *number;
  }

  // Hashed features can meet in a column. They add up, as they do in MXNet's products.
  void add_pairs() {
    const auto by_column = [](const auto& a, const auto& b) { return a.first < b.first; };
    if (!std::is_sorted(pairs_.begin(), pairs_.end(), by_column)) {
      std::stable_sort(pairs_.begin(), pairs_.end(), by_column);
    }
    for (const auto& [column, value] : pairs_) {
      if (std::ssize(columns_) > row_starts_.back() && columns_.back() == column) {
        values_.back() += value;
      } else {
        columns_.push_back(column);
        values_.push_back(value);
      }
    }
    row_starts_.push_back(std::ssize(columns_));
  }

  LineReader lines_;
  LineReader::Place start_;
  int64_t width_;
  std::string_view row_;
  std::vector<std::pair<int64_t, double>> pairs_;  // of that row
  std::vector<double> labels_;
  std::vector<double> values_;
  std::vector<int64_t> columns_;
  std::vector<int64_t> row_starts_ = {0};
};

class LibSvmIterator final : public ExampleIterator {
 public:
  explicit LibSvmIterator(Settings& settings)
      : ExampleIterator(settings.required<int64_t>("batch_size"), ending_of(settings)),
        rows_(settings.required<std::string>("data_libsvm"),
              settings.required<Ints>("data_shape")) {
    const DType dtype = settings.get("dtype", DType::kFloat32);
    const Shape label_shape = settings.get("label_shape", Ints{1});
    data = {batch_of(settings.required<Ints>("data_shape")), dtype};
    label = {batch_of({}), dtype};
    if (const std::string path = settings.path("label_libsvm"); !path.empty()) {
      labels_.emplace(path, label_shape);
      label.shape = batch_of(label_shape);
    }
    require(labels_ || label_shape.empty() || label_shape == Shape{1},
            "labels of the shape {} need a label_libsvm file", label_shape);
    if (const Part part(settings); !part.is_whole()) choose(part);
    check_start();
  }

 private:
  // By rows and not by bytes, so that the parts are even and the two files agree.
  void choose(const Part& part) {
    const int64_t total = rows_.skip(end_);
    first_ = part.first(total);
    end_ = first_ + part.count(total, rows_.lines().path());
    rows_.start_at(first_);
    if (labels_) labels_->start_at(first_);
  }

  void check_start() {
    DataBatch batch{.index = {0}};
    rewind();
    require(take(batch, 0), "{} has no rows", rows_.lines().path());
    while (rows_.is_near_start() && take(batch, 0)) continue;
    rewind();
  }

  void rewind() override {
    rows_.rewind();
    if (labels_) labels_->rewind();
    row_ = first_;
  }

  void begin(DataBatch& /*batch*/) override {
    rows_.clear();
    if (labels_) labels_->clear();
  }

  bool take(DataBatch& batch, int64_t slot) override {
    // Both files move on before either is parsed, so that they stay in step after an error.
    if (row_ == end_ || !rows_.advance()) return false;
    const bool has_label = labels_ && labels_->advance();
    batch.index[slot] = row_++;
    rows_.parse(!labels_);
    if (!labels_) return true;
    if (!has_label) {
      rows_.lines().fail_here(
          text("{} has too few rows to give its label", labels_->lines().path()));
    }
    labels_->parse(false);
    return true;
  }

  void finish(DataBatch& batch) override {
    batch.data = rows_.matrix(data.dtype);
    batch.label = labels_ ? labels_->matrix(label.dtype) : rows_.labels(label.dtype);
  }

  SparseRows rows_;
  std::optional<SparseRows> labels_;
  int64_t first_ = 0;
  int64_t end_ = std::numeric_limits<int64_t>::max();
  int64_t row_ = 0;
};

}  // namespace

std::unique_ptr<DataIterator> make_libsvm_iterator(Settings& settings) {
  return std::make_unique<LibSvmIterator>(settings);
}

}  // namespace glueball

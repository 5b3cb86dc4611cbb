// One example on each line, as numbers with commas between them.
#include <algorithm>
#include <cstring>

#include "data/iterators.h"
#include "data/lines.h"

namespace glueball {
namespace {

// Returns false unless the cell is a number that the dtype can hold.
bool store_cell(std::string_view cell, DType dtype, std::byte* element) {
  if (!is_floating(dtype)) {
    const std::optional<int64_t> integer = parse_integer(cell);
    if (!integer || (*integer < 0 && is_unsigned(dtype))) return false;
    Scalar(*integer).store(dtype, element);
    return Scalar::load(dtype, element).integer() == *integer;
  }
  const std::optional<double> real = parse_real(cell);
  if (!real) return false;
  if (dtype == DType::kFloat32) {
    *reinterpret_cast<float*>(element) = static_cast<float>(*real);
  } else {
    Scalar(*real).store(dtype, element);
  }
  return true;
}

// Fills one example of `batch` from the line that `lines` has just given.
void parse_row(const LineReader& lines, std::string_view line, const Array& batch, int64_t slot) {
  const DType dtype = batch.dtype();
  const int64_t width = batch.size() / batch.extent(0);
  auto* element = static_cast<std::byte*>(batch.begin_write()) + slot * width * size_of(dtype);
  const auto expected = [&] {
    return text("{} {} numbers with commas between them", width, dtype);
  };
  if (line.find_first_not_of(", \t\"") == std::string_view::npos) {
    // Passing over it would shift every later example.
    lines.fail_here("all its cells are empty: delete the line, or write nan for a missing value");
  }
  for (int64_t column = 0; column < width; ++column, element += size_of(dtype)) {
    const size_t comma = std::min(line.find(','), line.size());
    const std::string_view cell = unquoted(line.substr(0, comma));
    if (line.empty()) lines.fail_here(text("expected {}, but got {}", expected(), column));
    if (cell.empty()) {
      lines.fail_here(text("cell {} is empty: write nan for a missing value", column + 1));
    }
    if (!store_cell(cell, dtype, element)) lines.reject(expected(), cell);
    line.remove_prefix(std::min(comma + 1, line.size()));
  }
  if (line.find_first_not_of(", \t") != std::string_view::npos) {
    const int64_t count = width + 1 + std::count(line.begin(), line.end() - 1, ',');
    lines.fail_here(text("expected {}, but got {}", expected(), count));
  }
}

class CsvIterator final : public ExampleIterator {
 public:
  explicit CsvIterator(Settings& settings)
      : ExampleIterator(settings.required<int64_t>("batch_size"), ending_of(settings)),
        rows_(expand_paths(settings.required<std::string>("data_csv"))) {
    const DType dtype = settings.get("dtype", DType::kFloat32);
    const Shape label_shape = settings.get("label_shape", Ints{1});
    data = {batch_of(settings.required<Ints>("data_shape")), dtype};
    label = {batch_of({}), dtype};
    if (const std::string path = settings.path("label_csv"); !path.empty()) {
      labels_.emplace(expand_paths(path));
      if (label_shape != Shape{1}) label.shape = batch_of(label_shape);
    }
    check_start();
  }

 private:
  void check_start() {
    DataBatch batch{.index = {0}};
    begin(batch);
    require(take(batch, 0), "{} has no rows", rows_.path());
    while (rows_.is_near({}) && take(batch, 0)) continue;
    rewind();
  }

  void rewind() override {
    rows_.go_to({});
    if (labels_) labels_->go_to({});
    row_ = 0;
  }

  void begin(DataBatch& batch) override {
    batch.data = Array::empty(data.shape, data.dtype);
    batch.label = Array::empty(label.shape, label.dtype);
    if (!labels_) std::memset(batch.label.begin_overwrite(), 0, batch.label.layout().bytes());
  }

  bool take(DataBatch& batch, int64_t slot) override {
    // Both files move on before either is parsed, so that they stay in step after an error.
    const std::optional<std::string_view> row = rows_.next();
    if (!row) return false;
    const auto label_row = labels_ ? labels_->next() : std::nullopt;
    batch.index[slot] = row_++;
    parse_row(rows_, *row, batch.data, slot);
    if (!labels_) return true;
    if (!label_row) rows_.fail_here(text("{} has too few rows to give its label", labels_->path()));
    parse_row(*labels_, *label_row, batch.label, slot);
    return true;
  }

  LineReader rows_;
  std::optional<LineReader> labels_;
  uint64_t row_ = 0;
};

}  // namespace

std::unique_ptr<DataIterator> make_csv_iterator(Settings& settings) {
  return std::make_unique<CsvIterator>(settings);
}

}  // namespace glueball

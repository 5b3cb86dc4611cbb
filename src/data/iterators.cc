#include "data/iterators.h"

#include <algorithm>
#include <utility>

namespace glueball {
namespace {

template <DType kDType>
std::unique_ptr<DataIterator> make_classification(Settings& settings) {
  return make_classification_iterator(settings, kDType);
}

struct Kind {
  std::string_view name;
  std::unique_ptr<DataIterator> (*make)(Settings&);
};

constexpr Kind kKinds[] = {
    {"CSVIter", make_csv_iterator},
    {"LibSVMIter", make_libsvm_iterator},
    {"MNISTIter", make_mnist_iterator},
    {"ImageRecordIter", make_classification<DType::kFloat32>},
    {"ImageRecordIter_v1", make_classification<DType::kFloat32>},
    {"ImageRecordUInt8Iter", make_classification<DType::kUInt8>},
    {"ImageRecordUInt8Iter_v1", make_classification<DType::kUInt8>},
    {"ImageRecordInt8Iter", make_classification<DType::kInt8>},
    {"ImageDetRecordIter", make_detection_iterator},
};

}  // namespace

ExampleIterator::Ending ExampleIterator::ending_of(Settings& settings) {
  return settings.get("round_batch", true) ? Ending::kWrap : Ending::kPad;
}

ExampleIterator::ExampleIterator(int64_t batch_size, Ending ending)
    : batch_size_(batch_size), ending_(ending) {
  if (batch_size < 1) fail(ErrorKind::kValue, "batch_size must be at least 1, not {}", batch_size);
}

Shape ExampleIterator::batch_of(const Shape& example) const {
  Shape shape = {batch_size_};
  for (const int64_t extent : example) {
    require(extent > 0, "the shape of an example needs positive extents, got {}", example);
    shape.push_back(extent);
  }
  return shape;
}

std::optional<DataBatch> ExampleIterator::next() {
  if (is_over_) return std::nullopt;
  DataBatch batch;
  begin(batch);
  batch.index.resize(batch_size_);
  int64_t filled = 0;
  const auto fill = [&] {
    const int64_t before = filled;
    while (filled < batch_size_ && take(batch, filled)) ++filled;
    return filled > before;
  };
  const bool is_resuming = std::exchange(is_resuming_, false);
  if (!fill() && is_resuming) {  // the padding of the last epoch took every example
    rewind();
    fill();
  }
  batch.pad = batch_size_ - filled;
  is_over_ = batch.pad > 0;
  if (is_over_ && (filled == 0 || ending_ == Ending::kDiscard)) return std::nullopt;
  while (filled < batch_size_) {
    rewind();
    require(fill(), "a data file became empty while it was read");
  }
  finish(batch);
  has_wrapped_ = is_over_ && ending_ == Ending::kWrap;
  return batch;
}

void ExampleIterator::reset() {
  is_resuming_ = std::exchange(has_wrapped_, false);
  if (!is_resuming_) rewind();
  is_over_ = false;
}

Part::Part(Settings& settings)
    : parts_(settings.get("num_parts", 1)), index_(settings.get("part_index", 0)) {
  require(index_ >= 0 && index_ < parts_, "there is no part {} among {}", index_, parts_);
}

int64_t Part::boundary(int64_t total, int64_t index) const {
  return total / parts_ * index + total % parts_ * index / parts_;
}

int64_t Part::count(int64_t total, const std::string& path) const {
  const int64_t count = boundary(total, index_ + 1) - first(total);
  require(count > 0, "{} has no examples for part {} of {}", path, index_, parts_);
  return count;
}

std::vector<std::string_view> iterator_names() {
  std::vector<std::string_view> names;
  for (const Kind& kind : kKinds) names.push_back(kind.name);
  return names;
}

std::unique_ptr<DataIterator> make_iterator(std::string_view name,
                                            std::map<std::string, std::string> settings) {
  const Kind* kind = std::find_if(std::begin(kKinds), std::end(kKinds),
                                  [&](const Kind& known) { return known.name == name; });
  require(kind != std::end(kKinds), "there is no iterator called {}", name);
  Settings given(std::move(settings));
  given.pass_over({"ctx", "device_id", "prefetch_buffer", "silent", "verbose"});
  try {
    std::unique_ptr<DataIterator> iterator = kind->make(given);
    iterator->unknown_settings = given.unread();
    return iterator;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name, error.what());
  }
}

}  // namespace glueball

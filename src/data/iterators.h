// What the iterators share: how examples become batches and epochs.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "data/settings.h"
#include "glueball/data.h"

namespace glueball {

// An iterator over examples that can only be taken in turn, so it need not know how many there are.
class ExampleIterator : public DataIterator {
 public:
  std::optional<DataBatch> next() final;
  void reset() final;

 protected:
  // What becomes of a short last batch.
  enum class Ending : uint8_t {
    kDiscard,
    kPad,   // it is filled up from the start
    kWrap,  // the same, and the next epoch goes on from there
  };
  static Ending ending_of(Settings& settings);

  ExampleIterator(int64_t batch_size, Ending ending);

  // The shape of a batch of examples of this shape.
  Shape batch_of(const Shape& example) const;

  // Goes back to the first example.
  virtual void rewind() = 0;
  // A batch is made by one `begin`, a `take` for each slot in turn, and `finish`.
  virtual void begin(DataBatch& batch) = 0;
  // Returns false if there are no more.
  virtual bool take(DataBatch& batch, int64_t slot) = 0;
  virtual void finish(DataBatch& /*batch*/) {}

  const int64_t batch_size_;

 private:
  Ending ending_;
  bool is_over_ = false;
  bool has_wrapped_ = false;
  bool is_resuming_ = false;
};

// One of `num_parts` runs of consecutive examples, which together hold each one once.
class Part {
 public:
  explicit Part(Settings& settings);

  bool is_whole() const { return parts_ == 1; }
  int64_t first(int64_t total) const { return boundary(total, index_); }
  // Throws if it is 0.
  int64_t count(int64_t total, const std::string& path) const;

 private:
  int64_t boundary(int64_t total, int64_t index) const;

  int64_t parts_;
  int64_t index_;
};

std::unique_ptr<DataIterator> make_csv_iterator(Settings& settings);
std::unique_ptr<DataIterator> make_libsvm_iterator(Settings& settings);
std::unique_ptr<DataIterator> make_mnist_iterator(Settings& settings);
std::unique_ptr<DataIterator> make_classification_iterator(Settings& settings, DType dtype);
std::unique_ptr<DataIterator> make_detection_iterator(Settings& settings);

// Reads MNIST's format for arrays of bytes, compressed with gzip or not.
Array read_idx_array(const std::string& path, int rank);

}  // namespace glueball

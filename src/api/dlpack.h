// Lending memory to other libraries and borrowing theirs, in DLPack's terms.
#pragma once

#include <cstdint>
#include <functional>

#include "core/buffer.h"

namespace glueball::dlpack {

// These have the layouts of DLPack's structs.
struct Place {
  int32_t type;
  int32_t id;
};
struct Type {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const Type&) const = default;
};
struct Tensor {
  void* data;
  Place place;
  int32_t rank;
  Type type;
  const int64_t* shape;
  const int64_t* strides;  // null if it is row-major
  uint64_t byte_offset;
};

// DLPack's numbers for streams are their handles, in which 1 is CUDA's legacy default stream.
inline constexpr intptr_t kDefaultStream = 1;
inline constexpr intptr_t kNoStream = -1;

// An array's memory, which others may use for as long as this lives.
class Loan {
 public:
  // On a GPU, the values are ready for work that the borrower then issues on `stream`.
  Loan(const Array& array, intptr_t stream);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  const Tensor& tensor() const { return tensor_; }

 private:
  Shape shape_;
  Device device_;
  Tensor tensor_;
  Ref<Buffer> buffer_;
};

// Shares memory that is row-major and writable, and copies any other. `owner` is kept for as long
// as the memory is needed.
Array borrow(const Tensor& tensor, bool is_writable, std::shared_ptr<const void> owner);

}  // namespace glueball::dlpack

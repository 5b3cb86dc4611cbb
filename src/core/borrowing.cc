#include "core/borrowing.h"

#include <utility>

#include "core/buffer.h"

namespace glueball {
namespace {

thread_local const BorrowingScope* innermost = nullptr;

}  // namespace

BorrowingScope::BorrowingScope(bool covers_all, const Buffer* lender)
    : outer_(std::exchange(innermost, this)), covers_all_(covers_all), lender_(lender) {}

BorrowingScope::BorrowingScope() : BorrowingScope(true, nullptr) {}

BorrowingScope::BorrowingScope(const Array& lender)
    : BorrowingScope(false, lender.is_abstract() ? nullptr : lender.buffer().get()) {}

BorrowingScope::~BorrowingScope() { innermost = outer_; }

bool BorrowingScope::covers(const Buffer& buffer) {
  for (const BorrowingScope* scope = innermost; scope != nullptr; scope = scope->outer_) {
    if (scope->covers_all_ || scope->lender_ == &buffer) return true;
  }
  return false;
}

}  // namespace glueball

#include "core/placed_elements.h"

#include <algorithm>
#include <cstring>

#include "core/thread_pool.h"

namespace glueball {
namespace {

// Calls `body` with a zero of the unsigned type of that size, if there is one.
template <class Body>
bool with_word_of(size_t bytes, const Body& body) {
  if (bytes == 1) body(uint8_t{});
  if (bytes == 2) body(uint16_t{});
  if (bytes == 4) body(uint32_t{});
  return bytes == 1 || bytes == 2 || bytes == 4;
}

template <class Word>
Word word_at(const std::byte* address) {
  Word word;
  std::memcpy(&word, address, sizeof(word));
  return word;
}

}  // namespace

template <class Visit>
void PlacedElements::for_each_run(const Visit& visit) const {
  constexpr int64_t kRows = 16;
  constexpr int64_t kColumns = 128;
  constexpr int64_t kLeastElements = 32 << 10;
  const std::byte* packed = packed_->data();
  const int64_t columns = std::ssize(placement_.columns);
  const int64_t grain = kRows * (kLeastElements / (kRows * columns) + 1);
  parallel_for(std::ssize(placement_.rows), grain, [&](int64_t begin, int64_t end) {
    for (int64_t top = begin; top < end; top += kRows) {
      for (int64_t column = 0; column < columns; column += kColumns) {
        const auto places =
            std::span(placement_.columns).subspan(column, std::min(kColumns, columns - column));
        for (int64_t row = top; row < std::min(end, top + kRows); ++row) {
          visit((row * columns + column) * element_bytes_, packed + placement_.rows[row], places);
        }
      }
    }
  });
}

bool PlacedElements::matches(const std::byte* elements, size_t bytes) const {
  const auto& [rows, columns] = placement_;
  if (bytes == 0 || rows.size() * columns.size() * element_bytes_ != bytes) return false;
  const auto [top, bottom] = std::ranges::minmax(rows);
  const auto [left, right] = std::ranges::minmax(columns);
  if (top + left < 0 || bottom + right + element_bytes_ > packed_->bytes()) return false;

  std::atomic<bool> differs = false;
  const bool is_compared = with_word_of(element_bytes_, [&]<class Word>(Word) {
    for_each_run([&](size_t offset, const std::byte* row, std::span<const int64_t> places) {
      Word difference = 0;
      for (const int64_t place : places) {
        difference |= word_at<Word>(elements + offset) ^ word_at<Word>(row + place);
        offset += sizeof(Word);
      }
      if (difference != 0) differs = true;
    });
  });
  return is_compared && !differs;
}

void PlacedElements::fill(std::byte* elements) const {
  with_word_of(element_bytes_, [&]<class Word>(Word) {
    for_each_run([&](size_t offset, const std::byte* row, std::span<const int64_t> places) {
      std::byte* target = elements + offset;
      for (const int64_t place : places) {
        std::memcpy(std::exchange(target, target + sizeof(Word)), row + place, sizeof(Word));
      }
    });
  });
}

}  // namespace glueball

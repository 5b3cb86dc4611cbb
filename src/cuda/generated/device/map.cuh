// Elementwise work on strided arrays.
#pragma once

#include "core/scalar/functions.h"
#include "cuda/generated/device/basics.cuh"

namespace glueball::cuda::device {

template <int kOperands>
using Offsets = std::array<int32_t, kOperands>;

// Where each operand has this element. `visit(axis, position)` sees its coordinates.
template <int kOperands, class Visit>
Offsets<kOperands> locate(const MapParameters<kOperands>& p, uint32_t index, const Visit& visit) {
  Offsets<kOperands> offsets = {};
#pragma unroll
  for (int axis = 0; axis < kMostAxes; ++axis) {
    const bool is_last = axis == p.space.rank - 1;
    const int32_t position = is_last ? index : take_digit(index, p.space.extents[axis]);
    visit(axis, position);
    for_each_lane<kOperands>([&](int k) { offsets[k] += position * p.strides[k].of_axis[axis]; });
    if (is_last) break;
  }
  return offsets;
}

// Calls `use(offsets, fetch(offsets))` for kDepth elements in each thread. An element's inputs are
// all read before any of its outputs is written, so those may be the same memory.
template <int kDepth, int kOperands, class Fetch, class Use>
void for_each_element(const MapParameters<kOperands>& p, const Fetch& fetch, const Use& use) {
  const uint32_t first = blockIdx.x * (kDepth * kBlockThreads);
  stream<kDepth, uint32_t>(
      first + threadIdx.x, lesser(first + kDepth * kBlockThreads, p.space.count), kBlockThreads,
      [&](uint32_t index) {
        const Offsets<kOperands> at = locate(p, index, [](int, int) {});
        return Pair<Offsets<kOperands>, decltype(fetch(at))>{at, fetch(at)};
      },
      [&](uint32_t, const auto& fetched) { use(fetched.first, fetched.second); });
}

// Row y of the grid makes copy y. Each has two addresses, with its target first.
template <class T>
void copy_parts(const PartsParameters& p, const AnyPointer* addresses) {
  T* target = addresses[2 * blockIdx.y];
  const T* source = addresses[2 * blockIdx.y + 1];
  for_each_element<1>(
      p.parts[blockIdx.y], [&](const Offsets<2>& at) { return source[at[1]]; },
      [&](const Offsets<2>& at, T value) { target[at[0]] = value; });
}

// A tile goes through shared memory, so that both its reads and its writes are contiguous.
template <class To, class From>
void transpose(const TransposeParameters& p, To* target, const From* source) {
  __shared__ To tile[kTileSide][kTileSide + 1];  // the padding spreads a column over all banks
  int32_t room[2] = {p.columns, p.rows};
  const Offsets<2> at = locate(p.tiles, blockIdx.x, [&](int axis, int32_t position) {
    if (axis < 2) room[axis] -= position * kTileSide;
  });
  constexpr int kStep = kBlockThreads / kTileSide;
  const int x = threadIdx.x % kTileSide;
  const int64_t source_step = p.tiles.strides[1].of_axis[0] / kTileSide;
  const int64_t target_step = p.tiles.strides[0].of_axis[1] / kTileSide;

  From values[kTileSide / kStep] = {};
  for_each_lane<kTileSide / kStep>([&](int k) {
    const int y = threadIdx.x / kTileSide + k * kStep;
    if (y < room[0] && x < room[1]) values[k] = source[at[1] + y * source_step + x];
  });
  for_each_lane<kTileSide / kStep>(
      [&](int k) { tile[threadIdx.x / kTileSide + k * kStep][x] = convert<To>(values[k]); });
  __syncthreads();
  for_each_lane<kTileSide / kStep>([&](int k) {
    const int y = threadIdx.x / kTileSide + k * kStep;
    if (x < room[0] && y < room[1]) target[at[0] + y * target_step + x] = tile[x][y];
  });
}

// Returns how many bytes make whole words.
template <int kBytes>
int copy_words(uint8_t* target, const uint8_t* source, int bytes) {
  stream<4, int>(
      threadIdx.x, bytes / kBytes, kBlockThreads, [&](int i) { return load<kBytes>(source, i); },
      [&](int i, const Vector<uint8_t, kBytes>& word) { store(word, target, i); });
  return bytes / kBytes * kBytes;
}

inline void copy_blocks(const Items<CopyItem>& copies) {
  const auto own = item_of_block(copies);
  const int64_t first = own.second * kCopiedBytes;
  uint8_t* target = static_cast<uint8_t*>(own.first->target) + first;
  const uint8_t* source = static_cast<const uint8_t*>(own.first->source) + first;
  const int bytes = lesser<int64_t>(own.first->bytes - first, kCopiedBytes);
  const int done = are_aligned(kVectorBytes, target, source)
                       ? copy_words<kVectorBytes>(target, source, bytes)
                   : are_aligned(4, target, source) ? copy_words<4>(target, source, bytes)
                                                    : 0;
  copy_words<1>(target + done, source + done, bytes - done);
}

template <class T>
void arange(const RangeParameters<T>& p, T* target) {
  const int64_t i = thread_in_grid();
  if (i < p.count) target[i] = p.start + static_cast<T>(i) * p.step;
}

}  // namespace glueball::cuda::device

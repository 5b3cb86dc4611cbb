// What zlib does for the formats.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace glueball {

enum class Compression : uint8_t { kZipMember, kGzip };

// The first `most_bytes` of what was packed, or all if it is shorter. Throws if it is damaged.
std::string inflated(std::string_view packed, Compression kind, uint64_t most_bytes);

// The CRC-32 of `bytes`, after those that gave `so_far`.
uint32_t checksum(std::string_view bytes, uint32_t so_far = 0);

}  // namespace glueball

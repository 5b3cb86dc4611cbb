#include "formats/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/check.h"

namespace glueball {

std::string inflated(std::string_view packed, Compression kind, uint64_t most_bytes) {
  constexpr int kGzipHeader = 16;
  constexpr uint64_t kStepBytes = 1 << 20;
  constexpr uint64_t kBestRatio = 1032;
  z_stream stream{};
  const int window = kind == Compression::kGzip ? MAX_WBITS + kGzipHeader : -MAX_WBITS;
  if (inflateInit2(&stream, window) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);

  std::string result;
  result.reserve(std::min(most_bytes, packed.size() * kBestRatio));
  while (result.size() < most_bytes) {
    const size_t offered = std::min<uint64_t>(packed.size(), kStepBytes);
    const size_t room = std::min(most_bytes - result.size(), kStepBytes);
    result.resize(result.size() + room);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(result.data() + result.size() - room);
    stream.avail_out = room;
    const int status = inflate(&stream, Z_NO_FLUSH);
    packed.remove_prefix(offered - stream.avail_in);
    result.resize(result.size() - stream.avail_out);
    require(status == Z_OK || status == Z_STREAM_END, "it is damaged: {}",
            stream.msg != nullptr ? stream.msg : "its compressed data are cut short");
    if (status == Z_STREAM_END) {
      // Gzip files may be joined end to end.
      if (kind != Compression::kGzip || !packed.starts_with("\x1f\x8b")) break;
      inflateReset(&stream);
    }
  }
  return result;
}

uint32_t checksum(std::string_view bytes, uint32_t so_far) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace glueball

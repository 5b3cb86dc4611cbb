#include "data/pictures/codecs.h"

#include "core/check.h"
#include "formats/file.h"

namespace glueball {
namespace {

Array (*other_decoder)(std::string_view, const Decoding&) = nullptr;

bool is_jpeg(std::string_view contents) { return contents.starts_with("\xff\xd8"); }

Array decode_unless_jpeg(std::string_view contents, const Decoding& decoding) {
  if (contents.starts_with("\x89PNG")) return decode_png(contents, decoding);
  if (other_decoder != nullptr) return other_decoder(contents, decoding);
  const std::string_view kind = recognise(contents);
  fail("it is {}", kind.empty() ? "neither a JPEG nor a PNG" : kind);
}

}  // namespace

void decode_other_formats_with(Array (*decode)(std::string_view, const Decoding&)) {
  other_decoder = decode;
}

LazyPicture::LazyPicture(std::string_view contents, const Decoding& decoding) {
  if (!is_jpeg(contents)) {
    decoded_.emplace(decode_unless_jpeg(contents, decoding));
    return;
  }
  jpeg_ = std::make_unique<Jpeg>(contents, decoding);
  if (jpeg_->orientation() != 1) decoded_ = turned(whole(), jpeg_->orientation());
}

Picture LazyPicture::part(const Window& window) {
  return decoded_ ? decoded_->part(window) : jpeg_->decode(window);
}

DecodedPicture decode_picture(std::string_view contents, const Decoding& decoding) {
  if (!is_jpeg(contents)) return {decode_unless_jpeg(contents, decoding)};
  LazyPicture picture(contents, decoding);
  Array pixels = picture.whole().array();
  return {std::move(pixels), picture.damage()};
}

}  // namespace glueball

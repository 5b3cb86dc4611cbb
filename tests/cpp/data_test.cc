// Records, pictures and iterators without Python, and the resizing that they rest on.
#include "glueball/data.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "arrays.h"
#include "cpu/simd.h"
#include "data/pictures/codecs.h"
#include "data/records.h"
#include "primitives/copies.h"
#include "primitives/images.h"

namespace glueball::testing {
namespace {

Array ramp(const Shape& shape) {
  std::vector<uint8_t> levels(element_count(shape));
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = i * i % 251;
  return Array::from_vector(levels, shape);
}

TEST(Data, WrittenRecordsComeBackAsBatches) {
  const std::string path = ::testing::TempDir() + std::to_string(getpid()) + "pictures.rec";
  const Array picture = ramp({2, 3, 1});
  {
    RecordWriter writer(path);
    for (const uint64_t id : {7, 8, 9}) {
      const ImageHeader header{0, static_cast<float>(id), id, 0};
      writer.write(std::string(reinterpret_cast<const char*>(&header), sizeof(header)) +
                   encode_png(picture, 1));
    }
  }
  const RecordReader reader(path);
  EXPECT_EQ(reader.offsets().at(1), reader.at(0).end);

  const auto batches = make_iterator(
      "ImageRecordIter",
      {{"path_imgrec", path}, {"data_shape", "(1, 2, 3)"}, {"batch_size", "2"}, {"mean_r", "1"}});
  EXPECT_EQ(batches->data.shape, (Shape{2, 1, 2, 3}));
  const DataBatch first = batches->next().value_or(DataBatch());
  expect_values(first.data, {-1, 0, 3, 8, 15, 24, -1, 0, 3, 8, 15, 24});
  expect_values(first.label, {7, 8});
  EXPECT_EQ(batches->next().value_or(DataBatch()).index, (std::vector<uint64_t>{9, 7}));
  EXPECT_FALSE(batches->next());
  std::remove(path.c_str());
}

TEST(Data, WhatCannotBeReadThrows) {
  EXPECT_THROW(decode_picture("BM"), Error);
  EXPECT_THROW(decode_picture("\xff\xd8\xff"), Error);
  EXPECT_THROW(decode_picture(encode_png(ramp({9, 9, 3}), 1).substr(0, 60)), Error);
  EXPECT_THROW(make_iterator("CSVIter", {}), Error);
  EXPECT_THROW(RecordReader("bucket://a.rec"), Error);
}

// Halving by area is the mean of each four pixels, and doubling by nearest repeats each.
TEST(Data, ResizingIsRightOnEveryTarget) {
  for (const int64_t target : cpu::simd_targets()) {
    const cpu::SimdTargetScope scope(target);
    for (const int64_t channels : {1, 3, 4, 5}) {
      const Array bytes = ramp({1, 6, 38, channels});
      const std::vector<uint8_t> levels = bytes.to_vector<uint8_t>();
      const spec::ResizeImages halving{3, 19, ImageInterpolation::kArea};
      const auto rounded = resize_images(bytes, halving).to_vector<uint8_t>();
      const auto exact = resize_images(cast(bytes, DType::kFloat32), halving).to_vector<float>();
      for (int64_t i = 0; i < std::ssize(exact); ++i) {
        const int64_t row = 38 * channels, pixel = i / channels;
        const uint8_t* p = &levels[pixel / 19 * 2 * row + pixel % 19 * 2 * channels + i % channels];
        const int sum = p[0] + p[channels] + p[row] + p[row + channels];
        ASSERT_EQ(exact[i], sum / 4.0f) << cpu::simd_target_name(target);
        ASSERT_EQ(rounded[i], (sum + 2) / 4) << cpu::simd_target_name(target);
      }
      const Array doubled = resize_images(bytes, {12, 76, ImageInterpolation::kNearest});
      EXPECT_EQ(resize_images(doubled, {6, 38, ImageInterpolation::kLinear}).to_vector<uint8_t>(),
                levels);
    }
  }
}

// A third of a turn takes each channel to the next, and no saturation leaves the lightness.
TEST(Data, HuesTurnOnEveryTarget) {
  for (const int64_t target : cpu::simd_targets()) {
    const cpu::SimdTargetScope scope(target);
    for (const int64_t channels : {3, 4}) {
      const std::vector<uint8_t> before = ramp({1, 37, channels}).to_vector<uint8_t>();
      const Picture turned(ramp({1, 37, channels})), dull(ramp({1, 37, channels}));
      shift_hls(turned, -120, 0, 0);
      shift_hls(dull, 0, -4, -255);
      for (int64_t i = 0; i < std::ssize(before); ++i) {
        const int64_t c = i % channels;
        const uint8_t* rgb = &before[i - c];
        const auto [low, high] = std::minmax({rgb[0], rgb[1], rgb[2]});
        ASSERT_EQ(turned.row(0)[i], rgb[c == 3 ? 3 : (c + 2) % 3]);
        ASSERT_NEAR(dull.row(0)[i], c == 3 ? rgb[3] : std::max((low + high) / 2.0 - 4, 0.0), 0.5);
      }
    }
  }
}

}  // namespace
}  // namespace glueball::testing

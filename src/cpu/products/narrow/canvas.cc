#include "cpu/products/narrow/canvas.h"

#include <algorithm>

#include "core/specs/quantization.h"

namespace glueball::cpu {
namespace {

int64_t padded_extent(const ConvolutionAxis& axis) {
  return axis.source(axis.output - 1, axis.window - 1) + axis.padding + 1;
}

// The room starts with the offset of each window.
int64_t table_bytes(int64_t windows) { return round_up(windows * sizeof(int64_t), kLineBytes); }

}  // namespace

Canvas::Canvas(const ConvolutionProblem& problem, const Bundles& bundles, const DotKernels& kernels,
               DType dtype)
    : axes_(problem.axes),
      words_(WordMaker::for_left(kernels, dtype)),
      channels_(bundles.channels),
      element_bytes_(static_cast<int64_t>(size_of(dtype))),
      image_pixel_bytes_(problem.source_pitch() * element_bytes_) {
  const auto& [deep, down, along] = axes_;
  const auto is_unpadded = [](const ConvolutionAxis& axis) {
    return axis.padding == 0 && padded_extent(axis) <= axis.input;
  };
  is_the_images_ = words_.changes_nothing() && channels_ % kernels.word_elements == 0 &&
                   std::all_of(axes_.begin(), axes_.end(), is_unpadded);
  pixel_bytes_ = is_the_images_ ? image_pixel_bytes_ : channels_ * kernels.left_bytes();
  run_taps_ = along.dilation == 1 && (!is_the_images_ || channels_ == problem.source_pitch())
                  ? along.window
                  : 1;
  run_words_ = kernels.words(run_taps_ * channels_);
  for (size_t i = 0; i < axes_.size(); ++i) {
    extents_[i] = is_the_images_ ? axes_[i].input : padded_extent(axes_[i]);
  }
  for (int64_t i = 0; i < deep.window; ++i) {
    for (int64_t j = 0; j < down.window; ++j) {
      const int64_t line = i * deep.dilation * extents_[1] + j * down.dilation;
      for (int64_t tap = 0; tap < along.window; tap += run_taps_) {
        const int64_t pixel = line * extents_[2] + tap * along.dilation;
        runs_.push_back(pixel * pixel_bytes_);
        reach_ = pixel + run_taps_;
      }
    }
  }
}

std::optional<Canvas> Canvas::choose(const ConvolutionProblem& problem, const Bundles& bundles,
                                     const DotKernels& kernels, DType dtype, int64_t windows) {
  Canvas canvas(problem, bundles, kernels, dtype);
  if (canvas.is_the_images_) return canvas;
  // The rest of a run's last word meets zeros, which a NaN would survive.
  const bool is_exact =
      is_code(dtype) || canvas.run_taps_ * bundles.channels % kernels.word_elements == 0;
  if (problem.taps() == 1) return std::nullopt;  // its windows share nothing
  const int64_t words = std::ssize(canvas.runs_) * canvas.run_words_;
  const bool is_cheaper = 2 * words <= 3 * kernels.words(problem.taps() * bundles.channels) &&
                          canvas.most_pixels(windows) < windows * problem.taps();
  return is_exact && is_cheaper ? std::optional(std::move(canvas)) : std::nullopt;
}

int64_t Canvas::corner_of(int64_t window) const {
  int64_t corner = 0;
  int64_t step = 1;
  for (size_t i = axes_.size(); i-- > 0; step *= extents_[i]) {
    corner += window % axes_[i].output * axes_[i].stride * step;
    window /= axes_[i].output;
  }
  return corner + window * step;
}

// Corners are evenly spaced, but for a jump at the end of each line, plane and image.
int64_t Canvas::most_pixels(int64_t windows) const {
  int64_t pixels = (windows - 1) * axes_[2].stride + reach_;
  int64_t period = 1;
  int64_t inner_jump = axes_[2].stride;
  for (size_t i = axes_.size(); i-- > 0;) {
    period *= axes_[i].output;
    const int64_t jump = corner_of(period) - corner_of(period - 1);
    pixels += divide_up(windows - 1, period) * std::max<int64_t>(jump - inner_jump, 0);
    inner_jump = jump;
  }
  return pixels;
}

int64_t Canvas::bytes(int64_t windows) const {
  return table_bytes(windows) +
         (is_the_images_ ? 0 : most_pixels(windows) * pixel_bytes_ + WordMaker::kSlackBytes);
}

DotRows Canvas::rows(const std::byte* images, int64_t windows, const std::byte* room) const {
  return {.data = is_the_images_ ? images : room + table_bytes(windows),
          .offsets = reinterpret_cast<const int64_t*>(room),
          .runs = runs_};
}

void Canvas::paint(const std::byte* images, const std::byte* end, int64_t first, int64_t windows,
                   std::byte* room) const {
  const int64_t origin = is_the_images_ ? 0 : corner_of(first);
  const int64_t step = axes_[2].stride * pixel_bytes_;
  auto* offsets = reinterpret_cast<int64_t*>(room);
  for (int64_t done = 0, x = first % axes_[2].output; done < windows; x = 0) {
    int64_t offset = (corner_of(first + done) - origin) * pixel_bytes_;
    const int64_t stop = std::min(windows, done + axes_[2].output - x);
    for (; done < stop; ++done, offset += step) offsets[done] = offset;
  }
  if (is_the_images_) return;

  const int64_t width = extents_[2];
  const int64_t stop = corner_of(first + windows - 1) + reach_;
  std::byte* target = room + table_bytes(windows);
  for (int64_t line = origin / width, x = origin % width; line * width < stop; ++line, x = 0) {
    const int64_t end_x = std::min(width, stop - line * width);
    paint_line({images, 0, channels_, image_pixel_bytes_, element_bytes_, end}, line, x, end_x,
               target);
    target += (end_x - x) * pixel_bytes_;
  }
}

// From left to right, since each copy may spoil what follows it.
void Canvas::paint_line(const Lines& images, int64_t line, int64_t x, int64_t end_x,
                        std::byte* target) const {
  const auto& [deep, down, along] = axes_;
  const auto clear = [&](int64_t from, int64_t to) {
    if (from == to) return;
    words_.copy({nullptr, 1, (to - from) * channels_}, target + (from - x) * pixel_bytes_, 0);
  };
  const int64_t plane = line / extents_[1];
  const int64_t y = line % extents_[1] - down.padding;
  const int64_t z = plane % extents_[0] - deep.padding;
  const int64_t left = std::clamp(along.padding, x, end_x);
  const int64_t right = std::clamp(along.padding + along.input, left, end_x);
  if (!deep.holds(z) || !down.holds(y) || left == right) return clear(x, end_x);

  const int64_t image_line = (plane / extents_[0] * deep.input + z) * down.input + y;
  Lines pixels = images;
  pixels.data += (image_line * along.input + left - along.padding) * image_pixel_bytes_;
  pixels.count = right - left;
  if (channels_ * element_bytes_ == image_pixel_bytes_) {
    pixels.depth *= std::exchange(pixels.count, 1);
  }
  clear(x, left);
  words_.copy(pixels, target + (left - x) * pixel_bytes_, pixel_bytes_);
  clear(right, end_x);
}

}  // namespace glueball::cpu

// Softmax under a mask, and attention over sliding windows.
#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "ops/layers/support.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/layers.h"
#include "primitives/reduce.h"

namespace glueball {
namespace {

using enum ElementOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <bool kIsLogarithm>
Array masked_softmax(const Array& data, const Array& mask, int64_t axis,
                     std::optional<double> temperature) {
  require_floating(data);
  require(temperature != 0, "expected a temperature other than 0");
  require(broadcast_shapes(data.shape(), mask.shape()) == data.shape(),
          "expected a mask that broadcasts to the shape {}, got {}", data.shape(), mask.shape());
  const Array x = temperature.value_or(1) == 1 ? widened(data) : widened(data) / *temperature;
  // A finite filler keeps a line with nothing in it from becoming NaN.
  const double filler = x.dtype() == DType::kFloat64 ? std::numeric_limits<double>::lowest()
                                                     : std::numeric_limits<float>::lowest();
  const Array scores = select(mask, x, filler);
  return cast(kIsLogarithm ? select(mask, log_softmax(scores, axis, 1), -kInfinity)
                           : select(mask, softmax(scores, axis, 1), 0),
              data.dtype());
}

// The positions that each step of a sequence attends to, for arrays of the shape
// (batch, steps, heads, any).
class SlidingWindow {
 public:
  SlidingWindow(const Array& like, const Array& dilation, int64_t reach, bool is_symmetric)
      : reach_(reach) {
    require_floating(like);
    require(like.rank() == 4, "expected the axes (batch, steps, heads, ...), got shape {}",
            like.shape());
    require(dilation.shape() == Shape{like.extent(2)},
            "expected a dilation for each of {} heads, got shape {}", like.extent(2),
            dilation.shape());
    constexpr int64_t kFarthest = 1 << 16;
    require(reach >= 0 && reach <= kFarthest, "expected w from 0 to {}, got {}", kFarthest, reach);
    width_ = is_symmetric ? 2 * reach + 1 : reach + 1;
    steps_ = reshape(arange(0, 1, like.extent(1), DType::kInt64, like.device()),
                     {1, like.extent(1), 1, 1});
    dilation_ = reshape(cast(dilation, DType::kInt64), {1, 1, like.extent(2), 1});
  }

  int64_t width() const { return width_; }
  void check_scores(const Array& score) const {
    require(score.extent(3) == width_, "expected {} scores in each window, got shape {}", width_,
            score.shape());
  }

  // What each step sees of `x` at one place of its window: zeros beyond the sequence.
  Array seen(const Array& x, int64_t place) const {
    const Array wanted = steps_ + dilation_ * (place - reach_);
    const Array inside = clip(wanted, 0, x.extent(1) - 1);
    const Array values = take_along_axis(x, broadcast_to(inside, x.shape()), 1, Bounds::kStrict);
    return select(test(kEqual, wanted, inside), values, 0);
  }

  // 1 where both the step and what it sees lie within the sequence's length.
  Array mask(const Array& lengths) const {
    const Array places = arange(-reach_, 1, width_, DType::kInt64, steps_.device());
    const Array wanted = steps_ + dilation_ * places;
    const Array limit = reshape(cast(lengths, DType::kInt64), {lengths.size(), 1, 1, 1});
    return map(kGreaterEqual, wanted, 0) * map(kLess, maximum(wanted, steps_), limit);
  }

 private:
  int64_t reach_;
  int64_t width_ = 0;
  Array steps_;
  Array dilation_;
};

Array window_scores(const Array& query, const Array& key, const Array& dilation, int64_t w,
                    bool symmetric) {
  const SlidingWindow window(query, dilation, w, symmetric);
  require_operand("key", key, query.shape(), query.dtype());
  ArrayList scores;
  for (int64_t place = 0; place < window.width(); ++place) {
    scores.push_back(sum(widened(query) * widened(window.seen(key, place)), {3}));
  }
  return cast(stack(scores, 3), query.dtype());
}

Array window_context(const Array& score, const Array& value, const Array& dilation, int64_t w,
                     bool symmetric) {
  const SlidingWindow window(value, dilation, w, symmetric);
  Shape shape = value.shape();
  shape[3] = window.width();
  require_operand("score", score, shape, value.dtype());
  const ArrayList weights = split(widened(score), 3, Ints(window.width(), 1));
  Array total = zeros_like(widened(value));
  for (int64_t place = 0; place < window.width(); ++place) {
    total = multiply_add(widened(window.seen(value, place)), weights[place], total);
  }
  return cast(total, value.dtype());
}

Array window_mask(const Array& score, const Array& dilation, const Array& valid_length, int64_t w,
                  bool symmetric) {
  const SlidingWindow window(score, dilation, w, symmetric);
  window.check_scores(score);
  require(valid_length.shape() == Shape{score.extent(0)},
          "expected a length for each of {} sequences, got shape {}", score.extent(0),
          valid_length.shape());
  return cast(window.mask(valid_length), score.dtype());
}

void define_attention(Table& table) {
  table.casts(CastRule::kFloat32);
  constexpr std::string_view kMasked = "data, mask, axis=-1, temperature=None, ~normalize";
  table
      .define("masked_softmax", kMasked,
              "The `softmax` of the elements whose mask is nonzero. The others become 0.",
              masked_softmax<false>)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.masked_softmax");
  table
      .define("masked_log_softmax", kMasked, "The logarithm of `masked_softmax`.",
              masked_softmax<true>)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.masked_log_softmax");

  table
      .define("_contrib_sldwin_atten_score", "query, key, dilation, w, symmetric",
              "The products of each query with its own key and `w` earlier ones, `dilation` steps "
              "apart for each head, and if `symmetric` with as many later ones. The axes are "
              "(batch, steps, heads, features).",
              window_scores)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.sldwin_atten_score");
  table
      .define("_contrib_sldwin_atten_context", "score, value, dilation, w, symmetric",
              "Sums the values in each window of `sldwin_atten_score`, weighted by `score`.",
              window_context)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.sldwin_atten_context");
  table
      .define("_contrib_sldwin_atten_mask_like", "score, dilation, valid_length, w, symmetric",
              "1 for the scores of `sldwin_atten_score` whose query and key both lie within "
              "`valid_length`, and 0 for the others.",
              window_mask)
      .infer_dtypes(dtype_of_input(0))
      .expose("npx.sldwin_atten_mask_like");
}

const Family kAttention(define_attention);

}  // namespace
}  // namespace glueball

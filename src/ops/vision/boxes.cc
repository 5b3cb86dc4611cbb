// Boxes: overlap, suppression, matching, and the anchors and targets of SSD and Faster R-CNN. As in
// MXNet, gradients pass only through `box_nms`.
#include <cmath>
#include <limits>

#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "ops/tensor/creation.h"
#include "ops/tensor/indexing.h"
#include "ops/traits.h"
#include "primitives/copies.h"
#include "primitives/detection.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using enum ElementOp;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kAny = -1;

// Throws unless the shape matches `pattern`, and the dtype is floating.
void expect(const Array& x, std::string_view name, const Shape& pattern) {
  const auto matches = [](int64_t extent, int64_t wanted) {
    return wanted == kAny || extent == wanted;
  };
  require(std::equal(x.shape().begin(), x.shape().end(), pattern.begin(), pattern.end(), matches) &&
              is_floating(x.dtype()),
          "expected {} to be floats of shape {}, where -1 is any extent, got {}", name, pattern, x);
}

Array constant_like(const Floats& values, const Shape& shape, const Array& like) {
  return cast(Array::from_host(values.data(), shape, DType::kFloat64, like.device()), like.dtype());
}

Array four(const Floats& values, const Array& like) {
  require(values.size() == 4, "expected 4 variances, got {}", values.size());
  return constant_like(values, {4}, like);
}

Array column(const Array& x, int64_t index) {
  return squeeze(slice_axis(x, -1, index, index + 1), {-1});
}

Array both(const Array& a, const Array& b) { return test(kLogicalAnd, a, b); }

// (batch, n, ...) at the positions (batch, k) of its second axis.
Array rows_at(const Array& x, const Array& positions) {
  return gather(x, {positions_along(positions, 0), positions}, 0, Bounds::kClip);
}

// The first axis of each member is (x, y), so that long axes stay innermost. Ranks must be equal
// for two sets of boxes to broadcast.
struct Boxes {
  static std::pair<Array, Array> halves(const Array& x) {
    require(x.rank() > 0 && x.extent(-1) == 4 && is_floating(x.dtype()),
            "expected 4 floats on the last axis, got {}", x);
    const ArrayList parts = split(row_major(move_axis(x, -1, 0)), 0, {2, 2});
    return {parts[0], parts[1]};
  }
  static Array join(const Array& first, const Array& second) {
    return move_axis(concatenate({first, second}, 0), 0, -1);
  }
  static Boxes around(const Array& center, const Array& size) {
    const Array half = size * 0.5;
    return {center - half, center + half};
  }
  static Boxes from(const Array& x, std::string_view format = "corner") {
    const auto [first, second] = halves(x);
    return format == "corner" ? Boxes{first, second} : around(first, second);
  }

  Array to(std::string_view format = "corner") const {
    return format == "corner" ? join(low, high) : join(center(), size());
  }
  Array center() const { return (low + high) * 0.5; }
  Array size() const { return high - low; }
  Array area() const {
    const ArrayList sides = unstack(relu(size()));
    return sides[0] * sides[1];
  }

  // Intersection over union.
  Array overlap(const Boxes& other) const {
    const Array common = Boxes{maximum(low, other.low), minimum(high, other.high)}.area();
    return select(common, common / (area() + other.area() - common), 0);
  }
  // The shifts and log-scalings that regression predicts, and their inverse.
  Array offsets_to(const Boxes& target) const {
    return join((target.center() - center()) / size(), log(target.size() / size()));
  }
  Boxes moved_by(const Array& offsets, double largest_growth = kInfinity) const {
    const auto [shift, growth] = halves(offsets);
    return around(multiply_add(shift, size(), center()),
                  exp(minimum(growth, largest_growth)) * size());
  }

  Array low;
  Array high;
};

// The last two axes of `x`, behind one that merges all the others.
Array as_batch(const Array& x) {
  require(x.rank() >= 2 && is_floating(x.dtype()), "expected floats with at least 2 axes, got {}",
          x);
  return reshape(x, {extent_product(x.shape(), 0, x.rank() - 2), x.extent(-2), x.extent(-1)});
}

// The positions of the `limit` best valid scores of each image; all of them for a limit below 1.
Array best_first(const Array& scores, const Array& is_valid, int64_t limit) {
  const int64_t count =
      derived_size([=](auto n) { return limit > 0 ? least(n, limit) : n; }, scores.extent(1));
  return top_positions(select(is_valid, scores, -kInfinity), 1, count, true);
}

// Fills each image's rows up to `count` with -1, as it does those that are not valid.
Array blank_rest(const Array& rows, const Array& is_valid, int64_t count) {
  return pad(select(expand_dims(is_valid, -1), rows, -1), {0, 0, 0}, {0, count - rows.extent(1), 0},
             -1);
}

Array box_nms(const Array& data, double overlap_thresh, double valid_thresh, int64_t topk,
              int64_t coord_start, int64_t score_index, int64_t id_index, int64_t background_id,
              bool force_suppress, const std::string& in_format, const std::string& out_format) {
  const Array all = as_batch(data);
  const int64_t width = all.extent(2);
  require(coord_start >= 0 && coord_start <= width - 4 && score_index >= 0 && score_index < width &&
              id_index < width,
          "the coordinates, score and class must lie within rows of {} numbers", width);
  if (topk == 0) return data;
  const Array scores = column(all, score_index);
  Array is_valid = test(kGreater, scores, valid_thresh);
  if (id_index >= 0)
    is_valid = both(is_valid, test(kNotEqual, column(all, id_index), background_id));

  const Array order = best_first(scores, is_valid, topk);
  Array rows = rows_at(all, order);
  const Boxes boxes = Boxes::from(slice_axis(rows, 2, coord_start, coord_start + 4), in_format);
  const bool is_by_class = id_index >= 0 && !force_suppress;
  const Array is_kept =
      suppress_overlaps(boxes.to(), is_by_class ? column(rows, id_index) : scalar_like(0, rows),
                        rows_at(is_valid, order), {overlap_thresh, false, order.extent(1)});
  if (in_format != out_format) {
    rows = with_slice(rows, {{0, rows.extent(0)}, {0, rows.extent(1)}, {coord_start, 4}},
                      boxes.to(out_format));
  }
  const Array front = argsort(is_kept, 1, true);
  return reshape(blank_rest(rows_at(rows, front), rows_at(is_kept, front), all.extent(1)),
                 data.shape());
}

Array box_iou(const Array& lhs, const Array& rhs, const std::string& format) {
  const ModeScope paused(&Modes::recording, false);
  require(lhs.rank() > 0 && rhs.rank() > 0 && lhs.extent(-1) == 4 && rhs.extent(-1) == 4,
          "expected 4 coordinates on the last axes, got {} and {}", lhs.shape(), rhs.shape());
  Shape shape(lhs.shape().begin(), lhs.shape().end() - 1);
  shape.append(rhs.shape().begin(), rhs.shape().end() - 1);
  const Boxes rows = Boxes::from(reshape(lhs, {lhs.size() / 4, 1, 4}), format);
  const Boxes columns = Boxes::from(reshape(rhs, {1, rhs.size() / 4, 4}), format);
  return reshape(rows.overlap(columns), shape);
}

ArrayList bipartite_matching(const Array& data, bool is_ascend, double threshold, int64_t topk) {
  const ModeScope paused(&Modes::recording, false);
  const Array scores = as_batch(data);
  ArrayList partners =
      greedy_match(is_ascend ? -scores : scores,
                   {is_ascend ? -threshold : threshold, topk > 0 ? topk : scores.extent(1)});
  Shape shape(data.shape().begin(), data.shape().end() - 1);
  for (Array& side : partners) {
    shape.back() = side.extent(1);
    side = reshape(cast(side, data.dtype()), shape);
  }
  return partners;
}

ArrayList box_encode(const Array& samples, const Array& matches, const Array& anchors,
                     const Array& refs, const Array& means, const Array& stds) {
  const ModeScope paused(&Modes::recording, false);
  expect(samples, "samples", {kAny, kAny});
  expect(matches, "matches", samples.shape());
  expect(anchors, "anchors", {samples.extent(0), samples.extent(1), 4});
  expect(refs, "refs", {samples.extent(0), kAny, 4});
  expect(means, "means", {4});
  expect(stds, "stds", {4});
  const Array offsets = Boxes::from(anchors).offsets_to(Boxes::from(rows_at(refs, matches)));
  const Array mask = broadcast_to(expand_dims(map(kGreater, samples, 0.5), -1), anchors.shape());
  return {select(mask, (offsets - means) / stds, 0), mask};
}

Array box_decode(const Array& data, const Array& anchors, double std0, double std1, double std2,
                 double std3, double clip, const std::string& format) {
  const ModeScope paused(&Modes::recording, false);
  expect(data, "data", {kAny, kAny, 4});
  expect(anchors, "anchors", {1, data.extent(1), 4});
  return Boxes::from(anchors, format)
      .moved_by(data * four({std0, std1, std2, std3}, data), clip > 0 ? clip : kInfinity)
      .to();
}

// (1, height * width * count, 4): `count` corners, shifted to each point of the feature map.
Array repeat_over_map(const Floats& corners, const Array& features, const Floats& first_yx,
                      const Floats& step_yx) {
  const auto places = [&](int axis) {
    const Array along = arange(first_yx[axis], step_yx[axis], features.extent(2 + axis),
                               features.dtype(), features.device());
    return broadcast_to(expand_dims(along, 1 - axis), {features.extent(2), features.extent(3)});
  };
  const Array x = places(1);
  const Array y = places(0);
  const Array anchors = expand_dims(stack({x, y, x, y}, -1), 2) +
                        constant_like(corners, {std::ssize(corners) / 4, 4}, features);
  return reshape(anchors, {1, anchors.size() / 4, 4});
}

void add_centered_box(double width, double height, Floats& corners) {
  for (const double corner : {-width, -height, width, height}) corners.push_back(corner / 2);
}

Array multibox_prior(const Array& data, const Floats& sizes, const Floats& ratios, bool clips,
                     Floats steps, const Floats& offsets) {
  expect(data, "data", {kAny, kAny, kAny, kAny});
  require(!sizes.empty() && !ratios.empty(), "expected at least one size and one ratio");
  require(steps.size() == 2 && offsets.size() == 2 && steps[0] * steps[1] >= 0,
          "expected steps and offsets for both y and x");
  const auto height = static_cast<double>(data.extent(2));
  const auto width = static_cast<double>(data.extent(3));
  if (steps[0] <= 0 || steps[1] <= 0) steps = {1 / height, 1 / width};
  Floats corners;
  const auto add = [&](double size, double ratio) {
    add_centered_box(size * std::sqrt(ratio) * height / width, size / std::sqrt(ratio), corners);
  };
  for (const double size : sizes) add(size, ratios[0]);
  for (size_t i = 1; i < ratios.size(); ++i) add(sizes[0], ratios[i]);
  const Array anchors =
      repeat_over_map(corners, data, {offsets[0] * steps[0], offsets[1] * steps[1]}, steps);
  return clips ? clip(anchors, 0, 1) : anchors;
}

// The `counts` candidates of each image that look least like background.
Array hardest_negatives(const Array& logits, const Array& is_candidate, const Array& counts) {
  const Array odds = exp(logits - reduce(Reduction::kMax, logits, {1}, true));
  const Array background = squeeze(slice_axis(odds, 1, 0, 1), {1}) / sum(odds, {1});
  const Array order = best_first(-background, is_candidate, 0);
  const Array is_chosen = test(kLess, positions_along(order, 1), counts);
  return both(is_candidate, put_along_axis(zeros_like(is_candidate), order, 1, is_chosen,
                                           Combine::kReplace, Bounds::kStrict));
}

ArrayList multibox_target(const Array& anchor, const Array& label, const Array& cls_pred,
                          double overlap_threshold, double ignore_label, double mining_ratio,
                          double mining_threshold, int64_t least_negatives,
                          const Floats& variances) {
  const ModeScope paused(&Modes::recording, false);
  expect(anchor, "anchor", {1, kAny, 4});
  expect(label, "label", {kAny, kAny, kAny});
  require(label.extent(1) > 0 && label.extent(2) >= 5,
          "expected labels of a class and 4 corners, got shape {}", label.shape());
  const int64_t batch = label.extent(0);
  const int64_t count = anchor.extent(1);
  expect(cls_pred, "cls_pred", {batch, kAny, count});

  // An image's objects end at its first class of -1.
  const Array is_object = test(kLogicalNot, {cumulative_sum(map(kEqual, column(label, 0), -1), 1)});
  const Array truths = slice_axis(label, 2, 1, 5);
  const Array overlaps = swap_axes(  // (batch, anchors, objects), computed along the anchors
      select(expand_dims(is_object, 2),
             Boxes::from(expand_dims(truths, 2)).overlap(Boxes::from(expand_dims(anchor, 0))), -1),
      1, 2);
  const Array best_overlap = reduce(Reduction::kMax, overlaps, {2});

  // Each object gets its best anchor, and each other anchor its best object if that is close.
  const Array partner = greedy_match(overlaps, {1e-6, count})[0];
  const Array is_paired = test(kGreaterEqual, partner, 0);
  const Array is_close =
      test(kGreater, best_overlap, overlap_threshold > 0 ? overlap_threshold : 2);
  const Array is_positive = test(kLogicalOr, is_paired, is_close);
  const Array matched =
      rows_at(label, select(is_paired, partner, arg_reduce(Reduction::kMax, overlaps, 2)));

  Array is_negative = both(test(kLogicalNot, {is_positive}), slice_axis(is_object, 1, 0, 1));
  if (mining_ratio > 0) {
    const Array positives = sum(cast(is_positive, DType::kFloat32), {1}, true);
    is_negative =
        hardest_negatives(cls_pred, both(is_negative, test(kLess, best_overlap, mining_threshold)),
                          maximum(cast(positives * mining_ratio, DType::kInt64), least_negatives));
  }

  const Array offsets = Boxes::from(anchor).offsets_to(Boxes::from(slice_axis(matched, 2, 1, 5)));
  const Array mask =
      copy_as(expand_dims(is_positive, -1), Layout::row_major(offsets.shape(), offsets.dtype()));
  return {reshape(select(mask, offsets / four(variances, offsets), 0), {batch, 4 * count}),
          reshape(mask, {batch, 4 * count}),
          select(is_positive, column(matched, 0) + 1,
                 select(is_negative, scalar_like(0, label), ignore_label))};
}

Array multibox_detection(const Array& cls_prob, const Array& loc_pred, const Array& anchor,
                         bool clips, double threshold, int64_t background_id, double nms_threshold,
                         bool force_suppress, const Floats& variances, int64_t nms_topk) {
  const ModeScope paused(&Modes::recording, false);
  expect(cls_prob, "cls_prob", {kAny, kAny, kAny});
  const int64_t batch = cls_prob.extent(0);
  const int64_t classes = cls_prob.extent(1);
  const int64_t count = cls_prob.extent(2);
  expect(loc_pred, "loc_pred", {batch, 4 * count});
  expect(anchor, "anchor", {1, count, 4});
  require(classes >= 2 && background_id >= 0 && background_id < classes,
          "expected the background {} and at least one more class, got {} classes", background_id,
          classes);
  const Array objects = concatenate({slice_axis(cls_prob, 1, 0, background_id),
                                     slice_axis(cls_prob, 1, background_id + 1, classes)},
                                    1);
  const Array scores = reduce(Reduction::kMax, objects, {1});
  const Array ids = cast(arg_reduce(Reduction::kMax, objects, 1), scores.dtype());
  const Array offsets = reshape(loc_pred, {batch, count, 4}) * four(variances, loc_pred);
  const Array corners = Boxes::from(anchor).moved_by(offsets).to();
  const Array is_valid = test(kGreaterEqual, scores, threshold);

  const bool suppresses = nms_threshold > 0 && nms_threshold <= 1;
  const Array order =
      suppresses ? best_first(scores, is_valid, nms_topk) : argsort(is_valid, 1, true);
  const Array is_candidate = rows_at(is_valid, order);
  const Array boxes = rows_at(clips ? clip(corners, 0, 1) : corners, order);
  Array labels = rows_at(ids, order);
  if (suppresses) {  // a suppressed box keeps its row, with a class of -1
    labels = select(suppress_overlaps(boxes, force_suppress ? zeros_like(labels) : labels,
                                      is_candidate, {nms_threshold, true, count}),
                    labels, -1);
  }
  const Array rows = concatenate({stack({labels, rows_at(scores, order)}, -1), boxes}, -1);
  return blank_rest(rows, is_candidate, count);
}

// Faster R-CNN's anchors, whose sides are whole pixels before they are scaled.
Array proposal_anchors(const Array& features, const Floats& scales, const Floats& ratios,
                       double stride) {
  Floats corners;
  for (const double ratio : ratios) {
    const double width = std::round(std::sqrt(std::floor(stride * stride / ratio)));
    for (const double scale : scales) {
      add_centered_box(width * scale, std::round(width * ratio) * scale, corners);
    }
  }
  return repeat_over_map(corners, features, {stride / 2, stride / 2}, {stride, stride});
}

// Its results give the last pixel of a box. Within it, boxes end one pixel later, like all others.
ArrayList propose(const Array& cls_prob, const Array& bbox_pred, const Array& im_info,
                  int64_t count_before, int64_t count_after, double threshold, int64_t min_size,
                  const Floats& scales, const Floats& ratios, int64_t stride, bool output_score,
                  bool iou_loss) {
  const ModeScope paused(&Modes::recording, false);
  const int64_t kinds = std::ssize(scales) * std::ssize(ratios);
  expect(cls_prob, "cls_prob", {kAny, 2 * kinds, kAny, kAny});
  const int64_t batch = cls_prob.extent(0);
  expect(bbox_pred, "bbox_pred", {batch, 4 * kinds, cls_prob.extent(2), cls_prob.extent(3)});
  expect(im_info, "im_info", {batch, 3});
  require(stride > 0 && count_after > 0 && cls_prob.size() > 0,
          "expected a positive feature_stride and rpn_post_nms_top_n, and a non-empty input");

  const Boxes anchors = Boxes::from(proposal_anchors(cls_prob, scales, ratios, stride));
  const Array offsets = reshape(move_axis(bbox_pred, 1, -1), {batch, -1, 4});
  const Boxes moved = iou_loss ? Boxes::from(anchors.to() + offsets) : anchors.moved_by(offsets);
  const ArrayList info = unstack(expand_dims(swap_axes(im_info, 0, 1), -1));
  const Array image = stack({info[1], info[0]}, 0);
  const Boxes inside = {relu(minimum(moved.low, image - 1)),
                        maximum(minimum(moved.high, image), 1)};

  // Boxes that are too small, or anchored in the image's padding, come last. Small ones grow.
  const Array least = info[2] * min_size;
  const Array is_small = test(kLess, reduce(Reduction::kMin, inside.size(), {0}), least);
  const Array growth = select(is_small, least * 0.5, 0);
  const Array corners = Boxes{inside.low - growth, inside.high + growth}.to();
  const Array room = map(kFloor, {image / stride}) * stride - anchors.center();
  const Array is_usable =
      both(test(kLogicalNot, {is_small}), test(kGreater, reduce(Reduction::kMin, room, {0}), 0));
  const Array foreground = move_axis(slice_axis(cls_prob, 1, kinds, 2 * kinds), 1, -1);
  const Array scores = select(is_usable, reshape(foreground, {batch, -1}), -1);

  const Array all = Array::scalar(true, DType::kBool, scores.device());
  const Array order = best_first(scores, all, count_before);
  const Array is_kept =
      suppress_overlaps(rows_at(corners, order), all, all, {threshold, false, count_after});
  // If too few are left, they repeat.
  const Array turns = map(kMod, arange(0, 1, count_after, DType::kInt64, scores.device()),
                          sum(cast(is_kept, DType::kInt64), {1}, true));
  const Array chosen = rows_at(order, rows_at(argsort(is_kept, 1, true), turns));
  const Array images =
      broadcast_to(cast(positions_along(chosen, 0), scores.dtype()), chosen.shape());
  const Array last_pixels = rows_at(corners, chosen) - four({0, 0, 1, 1}, corners);
  ArrayList results = {reshape(concatenate({expand_dims(images, -1), last_pixels}, -1), {-1, 5})};
  if (output_score) results.push_back(reshape(rows_at(scores, chosen), {-1, 1}));
  return results;
}

void infer_proposal_inputs(Inference& inference) {
  if (!inference.inputs[0].has_full_shape()) return;
  Shape shape = *inference.inputs[0].shape;
  require(shape.size() == 4, "expected cls_prob with 4 axes, got shape {}", shape);
  shape[1] *= 2;
  inference.inputs[1].refine(shape);
  inference.inputs[2].refine(Shape{shape[0], 3});
}

void define_boxes(Table& table) {
  table
      .define("_contrib_box_nms",
              "data, overlap_thresh=0.5, valid_thresh=0, topk=-1, coord_start=2, score_index=1, "
              "id_index=-1, background_id=-1, force_suppress=False, "
              "in_format{corner|center}=corner, out_format{corner|center}=corner",
              "Non-maximum suppression. Sorts the rows by score, drops those that overlap a better "
              "one of their class, and fills the end with -1.",
              box_nms)
      .aliases("_contrib_box_non_maximum_suppression")
      .output_names("output0")
      .stored_outputs(2)
      .infer_shapes(same_shapes);
  table.define("_contrib_box_iou", "lhs, rhs, format{corner|center}=corner",
               "The intersection over union of each box of `lhs` with each of `rhs`.", box_iou);
  table
      .define("_contrib_bipartite_matching", "data, is_ascend=False, threshold, topk=-1",
              "Pairs rows and columns greedily by score. Gives the partner of each row and of each "
              "column, or -1.",
              bipartite_matching)
      .outputs(2);
  table
      .define("_contrib_box_encode", "samples, matches, anchors, refs, means, stds",
              "The normalised offsets from positive anchors to the boxes that they match, and a "
              "mask of those anchors.",
              box_encode)
      .outputs(2);
  table.define(
      "_contrib_box_decode",
      "data, anchors, std0=1, std1=1, std2=1, std3=1, clip=-1, format{corner|center}=center",
      "Applies normalised offsets to anchors, and gives corners.", box_decode);

  table
      .define("_contrib_MultiBoxPrior",
              "data, sizes=(1,), ratios=(1,), clip=False, steps=(-1, -1), offsets=(0.5, 0.5)",
              "SSD's anchors for each point of a feature map: every size at the first ratio, then "
              "the first size at every other ratio.",
              multibox_prior)
      .aliases("_npx_multibox_prior")
      .expose("npx.multibox_prior")
      .casts(CastRule::kFloat32);
  table
      .define("_contrib_MultiBoxTarget",
              "anchor, label, cls_pred, overlap_threshold=0.5, ignore_label=-1, "
              "negative_mining_ratio=-1, negative_mining_thresh=0.5, minimum_negative_samples=0, "
              "variances=(0.1, 0.1, 0.2, 0.2)",
              "SSD's training targets for each anchor: offsets, their mask, and a class in which 0 "
              "is the background.",
              multibox_target)
      .aliases("_npx_multibox_target")
      .expose("npx.multibox_target")
      .outputs(3)
      .output_names("loc_target, loc_mask, cls_target")
      .casts(CastRule::kFloat32);
  table
      .define(
          "_contrib_MultiBoxDetection",
          "cls_prob, loc_pred, anchor, clip=True, threshold=0.01, background_id=0, "
          "nms_threshold=0.5, force_suppress=False, variances=(0.1, 0.1, 0.2, 0.2), nms_topk=-1",
          "SSD's detections, as rows of class, score and corners. A class of -1 marks a row to "
          "ignore.",
          multibox_detection)
      .aliases("_npx_multibox_detection")
      .expose("npx.multibox_detection")
      .casts(CastRule::kFloat32);
  for (const std::string_view name : {"_contrib_Proposal", "_contrib_MultiProposal"}) {
    table
        .define(name,
                "cls_prob, bbox_pred, im_info, rpn_pre_nms_top_n=6000, rpn_post_nms_top_n=300, "
                "threshold=0.7, rpn_min_size=16, scales=(4, 8, 16, 32), ratios=(0.5, 1, 2), "
                "feature_stride=16, output_score=False, iou_loss=False",
                "Faster R-CNN's region proposals, as rows of image and corners. `im_info` has each "
                "image's height, width and scale.",
                propose)
        .outputs([](const Attributes& a) { return a.get<bool>("output_score") ? 2 : 1; })
        .output_names("output, score")
        .stored_outputs(2)
        .infer_shapes(infer_proposal_inputs)
        .trait(Trait::kIgnoresHeadGradient);
  }
}

const Family kBoxes(define_boxes);

}  // namespace
}  // namespace glueball

#include "plan/matrices.h"

#include <algorithm>

#include "core/axes.h"

namespace glueball::plan {
namespace {

struct Place {
  ValueId root;
  int64_t offset = 0;
};

Place place_of(const Rewriter& rewriter, ValueId value) {
  Place place{value};
  for (const Graph::Node* node = rewriter.producer(value);
       node != nullptr && node->primitive->is_view(); node = rewriter.producer(place.root)) {
    place.root = node->inputs[0];
    place.offset += node->primitive->view(rewriter.layout(place.root)).offset;
  }
  return place;
}

Layout with_fewest_leading_axes(const Layout& layout) {
  const int row = layout.rank() - 2;
  Layout result{{}, {}, layout.dtype};
  for (int axis = 0; axis < row; ++axis) {
    const int64_t extent = layout.shape[axis];
    if (extent == 1) continue;
    if (result.rank() > 0 && result.strides.back() == extent * layout.strides[axis]) {
      result.shape.back() *= extent;
      result.strides.back() = layout.strides[axis];
    } else {
      result.shape.push_back(extent);
      result.strides.push_back(layout.strides[axis]);
    }
  }
  if (result.rank() == 0) result = {{1}, {layout.shape[row] * layout.strides[row]}, layout.dtype};
  result.shape.append(layout.shape.begin() + row, layout.shape.end());
  result.strides.append(layout.strides.begin() + row, layout.strides.end());
  return result;
}

// Carries positions from a dense layout to another of its shape. A position is a number whose
// digits are the axes, and strides can express its image as long as no digit overflows.
class Relocation {
 public:
  Relocation(const Layout& from, const Layout& to) : dtype_(to.dtype) {
    const Ints order = from.axis_order();
    for (int i = from.rank() - 1; i >= 0; --i) {
      const Digit digit = {from.shape[order[i]], from.strides[order[i]], to.strides[order[i]]};
      if (digit.extent == 1) continue;
      if (!digits_.empty() && digits_.back().to * digits_.back().extent == digit.to) {
        digits_.back().extent *= digit.extent;
      } else {
        digits_.push_back(digit);
      }
    }
  }

  // `target` is where the other layout starts.
  std::optional<Matrices> carry(const Layout& layout, int64_t offset, Place target) && {
    for (Digit& digit : digits_) {
      digit.highest = offset / digit.from % digit.extent;
      target.offset += digit.highest * digit.to;
    }
    for (int axis = layout.rank() - 1; axis >= 0; --axis) {
      if (!add_axis(layout.shape[axis], layout.strides[axis])) return std::nullopt;
      if (axis >= layout.rank() - 2 && std::ssize(shape_) != layout.rank() - axis) {
        return std::nullopt;
      }
    }
    const auto overflows = [](const Digit& digit) { return digit.highest >= digit.extent; };
    if (std::any_of(digits_.begin(), digits_.end(), overflows)) return std::nullopt;
    return Matrices{target.root, target.offset,
                    with_fewest_leading_axes({shape_, strides_, dtype_})};
  }

 private:
  struct Digit {
    int64_t extent;
    int64_t from;
    int64_t to;
    int64_t highest = 0;
  };

  void prepend(int64_t extent, int64_t stride) {
    shape_.insert(shape_.begin(), extent);
    strides_.insert(strides_.begin(), stride);
  }

  // It becomes an axis for each digit that it runs through.
  bool add_axis(int64_t extent, int64_t stride) {
    if (extent == 1 || stride == 0) {
      prepend(extent, 0);
      return true;
    }
    for (Digit& digit : digits_) {
      if (stride >= digit.from * digit.extent) continue;
      if (stride < 0 || stride % digit.from != 0) return false;
      const int64_t step = stride / digit.from;
      const int64_t count = std::min(extent, divide_up(digit.extent, step));
      if (count < extent && (digit.extent % step != 0 || extent % count != 0)) return false;
      digit.highest += (count - 1) * step;
      prepend(count, step * digit.to);
      extent /= count;
      stride *= count;
      if (extent == 1) return true;
    }
    return false;
  }

  SmallVector<Digit, 6> digits_;  // the fastest first
  Shape shape_;
  Ints strides_;
  DType dtype_;
};

void add_uses(const Rewriter& rewriter, ValueId value, std::vector<Use>& uses,
              std::vector<ValueId>& views) {
  if (rewriter.is_output(value)) uses.push_back({nullptr, 0});
  const Graph::Node* previous = nullptr;
  for (const Graph::Node* reader : rewriter.readers(value)) {
    if (std::exchange(previous, reader) == reader) continue;
    if (reader->primitive->is_view()) {
      views.push_back(reader->outputs[0]);
      continue;
    }
    for (size_t input = 0; input < reader->inputs.size(); ++input) {
      if (reader->inputs[input] == value) uses.push_back({reader, input});
    }
  }
}

}  // namespace

Matrices Matrices::of(const Rewriter& rewriter, ValueId value) {
  const Place place = place_of(rewriter, value);
  return {place.root, place.offset, with_fewest_leading_axes(rewriter.layout(value))};
}

std::optional<Matrices> Matrices::of(const Rewriter& rewriter, ValueId value, const Shape& spread,
                                     const Shape& shape) {
  const Layout& layout = rewriter.layout(value);
  return Relocation(Layout::row_major(spread, layout.dtype), broadcast_layout(layout, spread))
      .carry(Layout::row_major(shape, layout.dtype), 0, place_of(rewriter, value));
}

Shape Matrices::shape() const {
  const int row = layout.rank() - 2;
  return {extent_product(layout.shape, 0, row), layout.shape[row], layout.shape.back()};
}

Matrices Matrices::transposed() const {
  Matrices result = *this;
  std::swap(result.layout.shape[layout.rank() - 2], result.layout.shape.back());
  std::swap(result.layout.strides[layout.rank() - 2], result.layout.strides.back());
  return result;
}

std::optional<Matrices> Matrices::in_input(const Rewriter& rewriter, size_t input) const {
  const Layout& result = rewriter.layout(root);
  const ValueId source = rewriter.producer(root)->inputs[input];
  return Relocation(result, broadcast_layout(rewriter.layout(source), result.shape))
      .carry(layout, offset, place_of(rewriter, source));
}

std::optional<Matrices> Matrices::in_copy(const Rewriter& rewriter, const Graph::Node& copy) const {
  const Layout& source = rewriter.layout(copy.inputs[0]);
  const Layout& result = rewriter.layout(copy.outputs[0]);
  if (!source.is_dense() || source.size() != rewriter.layout(root).size() ||
      source.shape != result.shape) {
    return std::nullopt;
  }
  return Relocation(source, result).carry(layout, offset, {copy.outputs[0]});
}

Array Matrices::array(const Rewriter& rewriter) const {
  return reinterpret(rewriter.array(root), layout, offset);
}

ValueId root_of(const Rewriter& rewriter, ValueId value) { return place_of(rewriter, value).root; }

std::vector<Use> uses_of(const Rewriter& rewriter, ValueId value) {
  std::vector<Use> uses;
  for (std::vector<ValueId> views = {value}; !views.empty();) {
    const ValueId view = views.back();
    views.pop_back();
    add_uses(rewriter, view, uses, views);
  }
  return uses;
}

}  // namespace glueball::plan

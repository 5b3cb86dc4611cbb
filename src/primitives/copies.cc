#include "primitives/copies.h"

#include <functional>

#include "core/accelerator.h"
#include "core/axes.h"
#include "core/buffer.h"
#include "core/check.h"
#include "primitives/append.h"
#include "primitives/assemble.h"
#include "trace/derived_size.h"

namespace glueball {
namespace {

using Part = spec::Assemble::Part;

// A part of an array that has the strides of `whole`.
struct Window {
  static constexpr std::string_view kName = "window";
  Layout whole;
  Part part;
  GLUEBALL_FIELDS(Window, whole, part);
};

// Images that are channels-last stay so. Anything else becomes row-major.
Layout assembled_layout(const Shape& shape, Arrays sources) {
  const bool is_image = std::any_of(sources.begin(), sources.end(), [](const Array& source) {
    const Layout& layout = source.layout();
    return !layout.is_row_major() && layout.rank() > 2 && layout.strides[1] == 1;
  });
  const DType dtype = sources[0].dtype();
  return is_image ? Layout::channels_last(shape, dtype) : Layout::row_major(shape, dtype);
}

// Elements that fit inside the Buffer cost less to write than a broadcast view does to make.
Array try_fill_inline(const Shape& shape, Scalar value, DType dtype, Device device) {
  constexpr auto kRoom = static_cast<int64_t>(Buffer::kInlineBytes);
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kRoom || bytes * extent > kRoom) return {};
    bytes *= extent;
  }
  if (!device.is_host() || is_tracing()) return {};

  uint64_t pattern = 0;
  value.store(dtype, &pattern);
  for (size_t bits = 8 * size_of(dtype); bits < 64; bits *= 2) pattern |= pattern << bits;
  Array few = Array::empty(Layout::row_major(shape, dtype), device);
  auto* words = static_cast<uint64_t*>(const_cast<void*>(few.data()));
  std::fill_n(words, Buffer::kInlineBytes / sizeof(pattern), pattern);
  return few;
}

}  // namespace

template <>
struct Rules<CopyAs> {
  static constexpr Saves kSaves = Saves::kNothing;
  static void infer(const CopyAs& copy, Arrays inputs, Layouts& outputs) {
    if (inputs[0].shape() != copy.layout.shape) {
      broadcast_layout(inputs[0].layout(), copy.layout.shape);  // for its check
    }
    outputs.push_back(copy.layout);
  }
  static void gradient(const CopyAs& copy, Backward& backward) {
    Array gradient = backward.gradient();
    // Casting a broadcast gradient lays it out. Row-major, it would undo channels-last images.
    const DType dtype = backward.input(0).dtype();
    if (gradient.dtype() != dtype && !gradient.layout().is_dense() &&
        backward.input(0).shape() == copy.layout.shape) {
      gradient = copy_as(gradient, Layout::dense_like(copy.layout, dtype));
    }
    backward.set(0, gradient);
  }
};

template <>
struct Rules<Window> {
  static constexpr Saves kSaves = Saves::kNothing;
  static View view(const Window& window, const Layout& /*input*/) {
    return {window.part.layout, window.part.offset};
  }
  static void gradient(const Window& window, Backward& backward) {
    const Array gradient = backward.gradient();
    backward.set(0, overlay(scalar_like(0, gradient), window.whole,
                            {window.part.layout, window.part.offset}, gradient));
  }
};

template <>
struct Rules<spec::Assemble> {
  static constexpr Saves kSaves = Saves::kNothing;
  static void infer(const spec::Assemble& assemble, Arrays /*inputs*/, Layouts& outputs) {
    outputs.push_back(assemble.output);
  }
  static void gradient(const spec::Assemble& assemble, Backward& backward) {
    const Array gradient = with_strides_of(backward.gradient(), assemble.output);
    for (size_t i = 0; i < assemble.parts.size(); ++i) {
      if (!backward.needs(i)) continue;
      if (i == 0 && assemble.has_base) {
        ArrayList inputs(assemble.parts.size(), scalar_like(0, gradient));
        inputs[0] = gradient;
        backward.set(0, apply_one(assemble, inputs));
      } else {
        backward.set(i, apply_one(Window{assemble.output, assemble.parts[i]}, {gradient}));
      }
    }
  }
};

template <>
struct Rules<spec::Arange> {
  static void infer(const spec::Arange& range, Arrays /*inputs*/, Layouts& outputs) {
    const bool is_integer = range.start.is_integer() && range.step.is_integer();
    outputs.push_back(
        Layout::row_major({range.count}, is_integer ? DType::kInt64 : DType::kFloat64));
  }
};

Array scalar_like(Scalar value, const Array& like) {
  return Array::scalar(value, like.dtype(), like.device());
}

Array full(const Shape& shape, Scalar value, DType dtype, Device device) {
  if (Array few = try_fill_inline(shape, value, dtype, device)) return few;
  const Array element = Array::scalar(value, dtype, device);
  return element.view(broadcast_layout(element.layout(), shape));
}

Array full_like(const Array& like, Scalar value) {
  return full(like.shape(), value, like.dtype(), like.device());
}

Array arange(Scalar start, Scalar step, int64_t count, DType dtype, Device device) {
  return cast(apply_one(spec::Arange{start, step, count}, {}, device), dtype);
}

Array copy_as(const Array& x, const Layout& layout) {
  return apply_one(CopyAs{{}, layout}, {&x, 1});
}

Array cast(const Array& x, DType dtype) {
  return x.dtype() == dtype ? x : copy_as(x, Layout::dense_like(x.layout(), dtype));
}

Array row_major(const Array& x) {
  return x.layout().is_row_major() ? x : copy_as(x, Layout::row_major(x.shape(), x.dtype()));
}

Array channels_last(const Array& x) {
  if (x.layout().is_channels_last()) return x;
  return copy_as(x, Layout::channels_last(x.shape(), x.dtype()));
}

Array dense(const Array& x) {
  return x.layout().is_dense() ? x : copy_as(x, Layout::dense_like(x.layout(), x.dtype()));
}

Array with_strides_of(const Array& x, const Layout& dense_layout) {
  if (x.layout().has_strides_of(dense_layout)) return x;
  return copy_as(x, {dense_layout.shape, dense_layout.strides, x.dtype()});
}

Array to_device(const Array& x, Device device) {
  if (x.device() == device) return x;
  if (is_tracing()) throw NeedsValues();  // a plan runs on one device
  Array moved;
  if (device.is_host()) {
    moved = Array::empty(x.shape(), x.dtype(), device);
    x.to_host(moved.begin_overwrite());
  } else {
    const ModeScope paused(&Modes::recording, false);
    const Array source = row_major(x);
    if (x.device().is_host() || x.size() == 0) {
      moved = Array::from_host(source.data(), x.shape(), x.dtype(), device);
    } else {
      moved = Array::empty(x.shape(), x.dtype(), device);
      accelerator().copy_between(moved.begin_overwrite(), device.id, source.data(), x.device().id,
                                 source.layout().bytes());
    }
  }
  return with_gradient({x}, {moved}, Saves::kNothing, [](Backward& backward) {
    backward.set(0, to_device(backward.gradient(), backward.input(0).device()));
  })[0];
}

Array concatenate(Arrays parts, int64_t axis) {
  if (parts.empty()) fail(ErrorKind::kValue, "expected at least one array to join");
  const Array& first = parts[0];
  const int joined = normalize_axis(axis, first.rank());
  Shape shape = first.shape();
  int64_t total = 0;
  for (const Array& part : parts) {
    if (part.rank() == first.rank()) shape[joined] = part.extent(joined);
    if (part.shape() != shape) {
      fail(ErrorKind::kValue, "expected shapes that differ only on axis {}, got {} and {}", joined,
           first.shape(), part.shape());
    }
    require(part.dtype() == first.dtype(), "expected arrays of one dtype, got {} and {}",
            first.dtype(), part.dtype());
    if (__builtin_add_overflow(total, shape[joined], &total)) {
      fail(ErrorKind::kMemory, "the joined array is too large to address");
    }
  }
  shape[joined] = total;
  if (parts.size() == 2) {
    if (Array appended = try_append(first, parts[1], joined)) return appended;
  }

  spec::Assemble assemble{assembled_layout(shape, parts)};
  int64_t position = 0;
  for (const Array& part : parts) {
    const Ints& strides = assemble.output.strides;
    Part& placed = assemble.parts.emplace_back();
    placed.layout.shape = part.shape();
    placed.layout.strides = strides;
    placed.layout.dtype = part.dtype();
    placed.offset = position * strides[joined];
    position += part.extent(joined);
  }
  Array result = apply_one(std::move(assemble), parts);
  if (parts.size() == 2) note_appending(result, first, parts[1], joined);
  return result;
}

Array stack(Arrays parts, int64_t axis) {
  ArrayList expanded;
  for (const Array& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail(ErrorKind::kValue, "expected arrays of one shape, got {} and {}", parts[0].shape(),
           part.shape());
    }
    expanded.push_back(expand_dims(part, axis));
  }
  return concatenate(expanded, axis);
}

ArrayList split(const Array& x, int64_t axis, const Ints& extents) {
  ArrayList pieces;
  int64_t position = 0;
  {
    const ModeScope paused(&Modes::recording, false);
    for (const int64_t extent : extents) {
      const int64_t end = derived_size(std::plus(), position, extent);
      pieces.push_back(slice_axis(x, axis, position, end));
      position = end;
    }
  }
  require(position == x.extent(normalize_axis(axis, x.rank())),
          "pieces of extents {} do not fill axis {} of the shape {}", extents, axis, x.shape());
  if (!modes().recording) return pieces;
  return with_gradient({x}, pieces, Saves::kNothing, [axis](Backward& backward) {
    ArrayList gradients;
    for (size_t i = 0; i < backward.outputs().size(); ++i)
      gradients.push_back(backward.gradient(i));
    backward.set(0, concatenate(gradients, axis));
  });
}

Array assemble(spec::Assemble spec, Arrays parts) { return apply_one(std::move(spec), parts); }

Array overlay(const Array& base, const Layout& layout, const View& part, const Array& update) {
  broadcast_layout(update.layout(), part.layout.shape);  // for its check
  return apply_one(spec::Assemble{layout, {{layout, 0}, {part.layout, part.offset}}, true},
                   {base, update});
}

Array with_slice(const Array& base, const Ranges& ranges, const Array& update) {
  const Layout layout = Layout::dense_like(base.layout(), base.dtype());
  return overlay(base, layout, slice_view(layout, ranges), update);
}

Array pad(const Array& x, const Ints& before, const Ints& after, Scalar value) {
  require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "expected widths for {} axes, got {} and {}", x.rank(), before, after);
  Shape shape = x.shape();
  Ranges inside;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(before[axis] >= 0 && after[axis] >= 0, "expected widths of at least 0, got {} and {}",
            before, after);
    inside.push_back({before[axis], shape[axis], 1});
    shape[axis] += before[axis] + after[axis];
  }
  const Layout layout = assembled_layout(shape, {x});
  return overlay(scalar_like(value, x), layout, slice_view(layout, inside), x);
}

}  // namespace glueball

#include "glueball/nd.h"

#include <algorithm>
#include <ostream>

#include "api/network.h"
#include "core/check.h"
#include "primitives/copies.h"
#include "primitives/random_state.h"
#include "primitives/write.h"

namespace glueball {
namespace {

// What one of Python's operator slots, such as "NDArray.__add__", calls.
class Arithmetic {
 public:
  explicit Arithmetic(std::string_view slot) {
    for (const BinaryFunction& function : all_binary_functions()) {
      if (function.paths.front() == slot) function_ = &function;
    }
  }

  Array operator()(const Array& a, const Array& b) const { return run(*function_->arrays, a, b); }
  Array operator()(const Array& a, Scalar b) const {
    return run(*function_->scalar_on_right, a, b);
  }
  Array operator()(Scalar a, const Array& b) const { return run(*function_->scalar_on_left, b, a); }

 private:
  static Array run(const Operator& op, const Argument& first, const Argument& second) {
    SmallVector<const Argument*, 4> arguments = {&first, &second};
    for (size_t i = 2; i < op.parameters.size(); ++i) {
      arguments.push_back(&*op.parameters[i].default_value);
    }
    return std::move(op.call({arguments.data(), arguments.size()}).front());
  }

  const BinaryFunction* function_ = nullptr;
};

struct Arithmetics {
  Arithmetic add{"NDArray.__add__"};
  Arithmetic subtract{"NDArray.__sub__"};
  Arithmetic multiply{"NDArray.__mul__"};
  Arithmetic divide{"NDArray.__truediv__"};
};

const Arithmetics& slots() {
  static const Arithmetics kSlots;
  return kSlots;
}

class Printer {
 public:
  explicit Printer(const Array& array)
      : layout_(Layout::row_major(array.shape(), array.dtype())), bytes_(layout_.bytes()) {
    array.to_host(bytes_.data());
  }

  std::string print() {
    if (layout_.size() == 0) return "[]";
    block(0, 0);  // finds the width of the columns
    return block(0, 0);
  }

 private:
  static constexpr int64_t kMostInFull = 1000;
  static constexpr int64_t kShownAtEachEnd = 3;

  std::string element(int64_t index) {
    const DType dtype = layout_.dtype;
    const Scalar value = Scalar::load(dtype, &bytes_[index * size_of(dtype)]);
    const std::string digits = is_floating(dtype)   ? text("{:g}", value.real())
                               : is_unsigned(dtype) ? std::to_string(uint64_t(value.integer()))
                                                    : to_string(value);
    width_ = std::max(width_, digits.size());
    return std::string(width_ - digits.size(), ' ') + digits;
  }

  // The elements of the axes from `axis` on, of which `first` is the first.
  std::string block(int axis, int64_t first) {
    if (axis == layout_.rank()) return element(first);
    const int inner_axes = layout_.rank() - 1 - axis;
    const std::string separator =
        inner_axes == 0 ? ", " : text(",{:\n<{}}{:{}}", "", inner_axes, "", axis + 1);
    const int64_t extent = layout_.shape[axis];
    const bool is_cut = layout_.size() > kMostInFull && extent > 2 * kShownAtEachEnd;
    std::string result = "[";
    for (int64_t i = 0; i < extent; ++i) {
      if (i > 0) result += separator;
      if (is_cut && i == kShownAtEachEnd) {
        result += "..." + separator;
        i = extent - kShownAtEachEnd;
      }
      result += block(axis + 1, first + i * layout_.strides[axis]);
    }
    return result + "]";
  }

  Layout layout_;
  std::vector<std::byte> bytes_;
  size_t width_ = 0;
};

}  // namespace

inline namespace arithmetic {

Array operator+(const Array& a, const Array& b) { return slots().add(a, b); }
Array operator+(const Array& a, Scalar b) { return slots().add(a, b); }
Array operator+(Scalar a, const Array& b) { return slots().add(a, b); }
Array operator-(const Array& a, const Array& b) { return slots().subtract(a, b); }
Array operator-(const Array& a, Scalar b) { return slots().subtract(a, b); }
Array operator-(Scalar a, const Array& b) { return slots().subtract(a, b); }
Array operator*(const Array& a, const Array& b) { return slots().multiply(a, b); }
Array operator*(const Array& a, Scalar b) { return slots().multiply(a, b); }
Array operator*(Scalar a, const Array& b) { return slots().multiply(a, b); }
Array operator/(const Array& a, const Array& b) { return slots().divide(a, b); }
Array operator/(const Array& a, Scalar b) { return slots().divide(a, b); }
Array operator/(Scalar a, const Array& b) { return slots().divide(a, b); }
Array operator-(const Array& x) { return nd::op("negative", {x}); }

}  // namespace arithmetic

std::ostream& operator<<(std::ostream& stream, const Array& array) {
  if (array) stream << Printer(array).print() << ' ';
  return stream << to_string(array);
}

namespace nd {

Array full(const Shape& shape, Scalar value, DType dtype) {
  return glueball::full(shape, value, dtype, default_device());
}

Array arange(Scalar start, Scalar stop, Scalar step, DType dtype) {
  return op("_arange", {}, {{"start", start}, {"stop", stop}, {"step", step}, {"dtype", dtype}});
}

Array uniform(const Shape& shape, double low, double high) {
  return op("_random_uniform", {}, {{"shape", shape}, {"low", low}, {"high", high}});
}

Array normal(const Shape& shape, double mean, double deviation) {
  return op("_random_normal", {}, {{"shape", shape}, {"loc", mean}, {"scale", deviation}});
}

void seed(uint64_t value) { seed_random(value); }

Array op(std::string_view name, Arrays inputs, const NamedAttributes& attributes) {
  ArrayList outputs = call(name, inputs, attributes);
  require(outputs.size() == 1, "{}: expected one output, got {}; `call` returns them all", name,
          outputs.size());
  return std::move(outputs.front());
}

Array to_device(const Array& x, Device device) {
  require(static_cast<bool>(x), "to_device: expected an array, got a null one");
  return glueball::to_device(x, device);
}

void assign(const Array& target, const Array& value) {
  require(target && value, "assign: expected two arrays, got {} and {}", target, value);
  glueball::assign(target, value);
}

NamedArrays load(const std::string& path) { return by_name(load_arrays(path)); }

void save(const std::string& path, const NamedArrays& arrays) {
  ArrayFile file;
  for (const auto& [name, values] : arrays) {
    file.names.push_back(name);
    file.arrays.push_back({values});
  }
  save_arrays(path, file);
}

}  // namespace nd
}  // namespace glueball

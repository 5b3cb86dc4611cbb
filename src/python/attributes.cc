#include "python/attributes.h"

#include "core/check.h"

namespace glueball::python {
namespace {

double to_real(nb::handle object) {
  if (const std::optional<Scalar> number = as_number(object)) return number->real();
  fail(ErrorKind::kType, "expected a number, got {}", class_name(object));
}

// A bare item counts as a sequence of one.
nb::tuple to_tuple(nb::handle object) {
  if (is_array(object)) return to_tuple(copy_to_numpy(array_of(object)));
  if (is_numpy_array(object)) return to_tuple(object.attr("tolist")());
  return PySequence_Check(object.ptr()) != 0 ? nb::tuple(object) : nb::make_tuple(object);
}

Floats to_floats(nb::handle object) {
  Floats values;
  for (const nb::handle item : to_tuple(object)) values.push_back(to_real(item));
  return values;
}

OptionalInts to_optional_ints(nb::handle object) {
  OptionalInts values;
  for (const nb::handle item : to_tuple(object)) {
    if (item.is_none()) {
      values.emplace_back();
      continue;
    }
    const Ints value = to_ints(item);
    if (value.size() != 1) fail(ErrorKind::kType, "expected an integer or None, got {}", value);
    values.push_back(value[0]);
  }
  return values;
}

// An array of one element counts as a number.
Scalar to_scalar(nb::handle object) {
  if (const std::optional<Scalar> number = as_number(object)) return *number;
  if (is_array(object) && array_of(object).size() == 1) return array_of(object).item();
  if (is_numpy_array(object)) {
    const nb::tuple items = to_tuple(object);
    if (items.size() == 1) return to_scalar(items[0]);
  }
  fail(ErrorKind::kType, "expected a number, got {}", class_name(object));
}

int64_t to_integer(nb::handle object) {
  if (const std::optional<int64_t> integer = as_integer(object)) return *integer;
  const Scalar number = to_scalar(object);
  if (number.real() != static_cast<double>(number.integer())) {
    fail(ErrorKind::kType, "expected an integer, got {}", number);
  }
  return number.integer();
}

}  // namespace

std::string to_attribute_text(nb::handle object) {
  if (PyType_Check(object.ptr())) return to_string(to_dtype(object));
  return std::string(to_text(nb::str(object)));
}

Argument to_attribute(const Parameter& parameter, nb::handle object) {
  if (PyUnicode_Check(object.ptr())) {
    const std::string_view spelling = to_text(object);
    // Python has more names for dtypes than JSON has.
    if (parameter.type != ArgumentType::kDType || spelling == "None") {
      return parameter.parse(spelling);
    }
  }
  switch (parameter.type) {
    case ArgumentType::kBool:
      return to_scalar(object).real() != 0;
    case ArgumentType::kInt:
      return to_integer(object);
    case ArgumentType::kFloat:
      return to_scalar(object).real();
    case ArgumentType::kScalar:
      return to_scalar(object);
    case ArgumentType::kInts:
      return to_ints(object);
    case ArgumentType::kFloats:
      return to_floats(object);
    case ArgumentType::kOptionalInts:
      return to_optional_ints(object);
    case ArgumentType::kDType:
      return to_dtype(object);
    case ArgumentType::kDevice:
      return to_device(object);
    default:
      return parameter.parse(to_attribute_text(object));
  }
}

nb::object to_python(const Argument& argument) {
  switch (static_cast<ArgumentType>(argument.index())) {
    case ArgumentType::kNone:
    case ArgumentType::kArray:
    case ArgumentType::kArrayList:
      return nb::none();
    case ArgumentType::kBool:
      return nb::bool_(std::get<bool>(argument));
    case ArgumentType::kInt:
      return nb::int_(std::get<int64_t>(argument));
    case ArgumentType::kFloat:
      return nb::float_(std::get<double>(argument));
    case ArgumentType::kScalar:
      return nb::cast(std::get<Scalar>(argument));
    case ArgumentType::kInts:
      return to_python(std::get<Ints>(argument));
    case ArgumentType::kFloats:
    case ArgumentType::kOptionalInts:
      return nb::module_::import_("ast").attr("literal_eval")(to_string(argument).c_str());
    default:
      return nb::str(to_string(argument).c_str());
  }
}

}  // namespace glueball::python

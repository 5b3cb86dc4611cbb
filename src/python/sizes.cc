#include "python/sizes.h"

#include <functional>

#include "python/module.h"

namespace glueball::python {
namespace {

// (coefficient, atoms).
nb::list terms_of(const Size& size) {
  nb::list terms;
  for (const auto& [coefficient, factors] : size.terms()) {
    Sizes atoms;
    for (const auto& atom : factors) atoms.emplace_back(Size::Term{1, {atom}});
    terms.append(nb::make_tuple(coefficient, wrap_sizes(atoms)));
  }
  return terms;
}

// (kind, first operand, second operand), or None if it is more than one atom.
nb::object atom_of(const Size& size) {
  constexpr const char* kKinds[] = {"name", "quotient", "least", "most", "scaled"};
  if (size.is_constant()) return nb::none();
  const auto& first = size.terms()[0].factors[0];
  if (size != Size(Size::Term{1, {first}})) return nb::none();
  const bool is_scaled = first->kind == Size::Atom::Kind::kScaled;
  return nb::make_tuple(kKinds[static_cast<int>(first->kind)], wrap_size(first->first),
                        is_scaled ? nb::cast(first->scale) : wrap_size(first->second));
}

template <class Operation>
void define_arithmetic(nb::class_<Size>& formula, const char* name, const char* reflected) {
  formula.def(
      name, [](const Size& a, const Size& b) { return wrap_size(Operation()(a, b)); },
      nb::is_operator());
  formula.def(
      reflected, [](const Size& a, const Size& b) { return wrap_size(Operation()(b, a)); },
      nb::is_operator());
}

}  // namespace

nb::object wrap_size(const Size& size) {
  return size.is_constant() ? nb::cast(size.offset()) : nb::cast(Size(size));
}

nb::tuple wrap_sizes(const Sizes& sizes) {
  nb::list items;
  for (const Size& size : sizes) items.append(wrap_size(size));
  return nb::tuple(items);
}

Sizes to_sizes(nb::handle sequence) {
  Sizes sizes;
  for (const nb::handle item : sequence) {
    sizes.push_back(nb::isinstance<Size>(item) ? nb::cast<Size>(item) : nb::cast<int64_t>(item));
  }
  return sizes;
}

void bind_sizes(nb::module_& module) {
  nb::class_<Size> formula(module, "Formula");
  formula.def(nb::init_implicit<int64_t>())
      .def_static("named", &Size::named)
      .def_prop_ro("offset", &Size::offset)
      .def_prop_ro("terms", terms_of)
      .def_prop_ro("atom", atom_of)
      .def_prop_ro("length", &Size::length)
      .def_prop_ro("lowest", [](const Size& size) { return size.limits().lowest; })
      .def("evaluate", [](const Size& size, const Ints& values) { return size.evaluate(values); })
      .def(
          "__eq__", [](const Size& a, const Size& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const Size& size) { return nb::hash(nb::str(to_string(size).c_str())); })
      .def("__repr__", [](const Size& size) { return nb::str(to_string(size).c_str()); });
  define_arithmetic<std::plus<>>(formula, "__add__", "__radd__");
  define_arithmetic<std::minus<>>(formula, "__sub__", "__rsub__");
  define_arithmetic<std::multiplies<>>(formula, "__mul__", "__rmul__");
  define_arithmetic<std::divides<>>(formula, "__floordiv__", "__rfloordiv__");
}

}  // namespace glueball::python

// The operator table. A file of `src/ops` defines one family:
//
//   void define_matrix_operators(Table& table) {
//     table.define("_np_trace", "data, offset=0, axis1=0, axis2=1", "Sums along a diagonal.",
//                  [](const Array& data, int64_t offset, int64_t axis1, int64_t axis2) {
//                    return sum(diagonal(data, offset, axis1, axis2), {-1});
//                  })
//         .expose("np.trace", "a:data, offset, axis1, axis2, out");
//   }
//   const Family kMatrixOperators(define_matrix_operators);
//
// The body gives the parameters' types, and returns an Array or an ArrayList. The signature gives
// their names and defaults, spelled as in symbol JSON:
//
//   name                  required
//   name=default          `None` needs a std::optional parameter, or makes an Array optional (null)
//   name{a|b|c}=a         a string among choices
//   *name                 a list of inputs, of type `Arrays`
//   ~name                 a tuning hint: accepted, but not passed to the body
//
// Types: Array, Arrays, bool, int64_t, double, Scalar, std::string, Ints, Floats, OptionalInts,
// DType and Device. A Device that is None or empty arrives as the default device.
//
// The Python names follow from the operator's name and aliases as in MXNet: "relu" is `nd.relu`,
// "_contrib_x" is `nd.contrib.x` (and so for linalg, random, image and sparse), and any other name
// with a leading underscore is in `nd._internal`. Names that start with "_np" have NumPy semantics.
#pragma once

#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "glueball/operator.h"

namespace glueball {

class Definition {
 public:
  explicit Definition(Operator& op) : op_(op) {}
  const Operator& get() const { return op_; }

  // Names are separated by commas, here and below.
  Definition& aliases(std::string_view names);
  // Adds Python functions or methods (see `Exposure`). Their signature is the operator's, unless
  // one is given: parameters in their Python order, as `name` or `python_name:name`, with any new
  // `=default`; `out`; `~name` for an argument with no effect; and `*name` for a list of inputs
  // that is spread over the positional arguments. Parameters left out keep their defaults.
  Definition& expose(std::string_view paths, std::string_view signature = {});
  // Also a method of NDArray and Symbol, under its own name.
  Definition& method();

  Definition& input_if(std::string_view input, std::function<bool(const Attributes&)> is_present);
  Definition& auxiliary(std::string_view inputs);
  Definition& outputs(int count);
  Definition& outputs(std::function<int(const Attributes&)> count);
  Definition& output_names(std::string_view suffixes);
  Definition& stored_outputs(int count);
  Definition& returns_list();
  Definition& infer_shapes(InferenceRule rule);
  Definition& infer_dtypes(InferenceRule rule);
  // See the members of `Operator` that have these names.
  Definition& trait(Trait trait, bool holds = true);
  Definition& trait_if(Trait trait, Condition holds);
  Definition& initializer(std::string_view input, std::string_view json);
  Definition& name_list(ListNaming rule);
  Definition& setting_for_length(LengthRule rule);
  Definition& sparse_gradient(SparseGradientRule rule);
  // For mixed precision. See `CastRule` and `Parameter::float32_choices`.
  Definition& casts(CastRule rule);
  Definition& float32_if(std::string_view parameter, std::string_view choices);

 private:
  Operator& op_;
};

// Rules for `infer_shapes`: all inputs and outputs have one shape, or the first of each do.
void same_shapes(Inference& inference);
void shape_of_first_input(Inference& inference);
// Rules for `infer_dtypes`: the outputs have the dtype of one input, or a fixed one, whatever the
// other inputs have.
InferenceRule dtype_of_input(size_t input);
InferenceRule fixed_dtype(DType dtype);

namespace detail {

struct ParameterType {
  ArgumentType type;
  bool is_optional;
};

template <class T, size_t kIndex = 0>
constexpr ArgumentType argument_type() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<kIndex, Argument>>) {
    return static_cast<ArgumentType>(kIndex);
  } else {
    return argument_type<T, kIndex + 1>();
  }
}

// How a body's parameter of type T is read from an Argument. `Operator::call` has checked its type.
template <class T>
struct Unpack {
  static constexpr ParameterType kType = {argument_type<T>(), false};
  static const T& from(const Argument& argument) { return *std::get_if<T>(&argument); }
};
template <class T>
struct Unpack<std::optional<T>> {
  static constexpr ParameterType kType = {argument_type<T>(), true};
  static std::optional<T> from(const Argument& argument) {
    const T* value = std::get_if<T>(&argument);
    return value != nullptr ? std::optional<T>(*value) : std::nullopt;
  }
};
template <>
struct Unpack<Array> {
  static constexpr ParameterType kType = {ArgumentType::kArray, false};
  static const Array& from(const Argument& argument);
};
template <>
struct Unpack<Arrays> {
  static constexpr ParameterType kType = {ArgumentType::kArrayList, false};
  static Arrays from(const Argument& argument) { return *std::get_if<ArrayList>(&argument); }
};
template <>
struct Unpack<Device> {
  static constexpr ParameterType kType = {ArgumentType::kDevice, true};
  static Device from(const Argument& argument);
};

inline ArrayList to_list(ArrayList results) { return results; }
ArrayList to_list(Array result);

template <class Result, class... Args>
struct Adapter {
  static constexpr ParameterType kTypes[] = {Unpack<std::remove_cvref_t<Args>>::kType...};

  template <class Body, size_t... kIndex>
  static ArrayList call(const Body& body, Arguments arguments, std::index_sequence<kIndex...>) {
    return to_list(body(Unpack<std::remove_cvref_t<Args>>::from(*arguments[kIndex])...));
  }
  template <class Body>
  static std::function<ArrayList(Arguments)> wrap(Body body) {
    return [body = std::move(body)](Arguments arguments) {
      return call(body, arguments, std::index_sequence_for<Args...>());
    };
  }
};

template <class Result, class... Args>
Adapter<Result, Args...> adapter_for(Result (*)(Args...));
template <class Result, class Lambda, class... Args>
Adapter<Result, Args...> adapter_for(Result (Lambda::*)(Args...) const);
template <class Lambda>
auto adapter_for(const Lambda&) -> decltype(adapter_for(&Lambda::operator()));

}  // namespace detail

class Table {
 public:
  template <class Body>
  Definition define(std::string_view name, std::string_view signature, std::string_view doc,
                    Body body) {
    using Adapter = decltype(detail::adapter_for(body));
    if constexpr (requires { +body; }) {
      // As plain function pointers, bodies of one type share their adapter's code.
      return add(name, signature, doc, Adapter::kTypes, Adapter::wrap(+body));
    } else {
      return add(name, signature, doc, Adapter::kTypes, Adapter::wrap(std::move(body)));
    }
  }

  // The rule of the operators that this family defines from here on.
  void casts(CastRule rule) { cast_rule_ = rule; }

  // See `BinaryFunction`. The operators are named, and may be defined later or in another family.
  void binary_function(std::string_view paths, std::string_view arrays,
                       std::string_view scalar_on_right, std::string_view scalar_on_left);

 private:
  friend class Registry;
  Table() = default;
  Definition add(std::string_view name, std::string_view signature, std::string_view doc,
                 std::span<const detail::ParameterType> types,
                 std::function<ArrayList(Arguments)> body);

  struct NamedBinaryFunction {
    std::string paths, arrays, scalar_on_right, scalar_on_left;
  };
  std::vector<std::unique_ptr<Operator>> operators_;
  std::vector<NamedBinaryFunction> binary_functions_;
  CastRule cast_rule_ = CastRule::kWidest;
};

// Has its function called when the table is first used.
struct Family {
  explicit Family(void (*define)(Table&));
};

}  // namespace glueball

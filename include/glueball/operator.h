// MXNet's operators. Each is defined once, in `src/ops`; the Python functions and methods, symbol
// nodes, JSON attributes and docstrings all come from that definition.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "glueball/array.h"

#pragma GCC visibility push(default)
namespace glueball {

using Floats = SmallVector<double, 6>;
using OptionalInts = SmallVector<std::optional<int64_t>, 3>;

// The value of one parameter. `std::monostate` is None, or an absent input.
using Argument = std::variant<std::monostate, Array, ArrayList, bool, int64_t, double, Scalar,
                              std::string, Ints, Floats, OptionalInts, DType, Device>;

// In the order of the alternatives of `Argument`.
enum class ArgumentType {
  kNone,
  kArray,
  kArrayList,
  kBool,
  kInt,
  kFloat,
  kScalar,
  kString,
  kInts,
  kFloats,
  kOptionalInts,
  kDType,
  kDevice,
};

class Operator;

// One argument for each of an operator's parameters, in order.
using Arguments = std::span<const Argument* const>;

// Arguments by name, for the rules that run while a graph is built. Inputs are absent.
class Attributes {
 public:
  Attributes(const Operator& op, Arguments arguments) : op_(op), arguments_(arguments) {}

  const Argument& operator[](std::string_view name) const;
  bool is_none(std::string_view name) const { return (*this)[name].index() == 0; }
  template <class T>
  const T& get(std::string_view name) const {
    return std::get<T>((*this)[name]);
  }

 private:
  const Operator& op_;
  Arguments arguments_;
};

struct Parameter {
  std::string name;
  ArgumentType type = ArgumentType::kNone;
  bool accepts_none = false;
  std::optional<Argument> default_value;  // absent if the caller must give one
  std::vector<std::string> choices;       // of a string; empty if any is allowed
  bool is_auxiliary = false;              // an input that holds state, and gets no gradient
  // Whether a graph node has this optional input. Without a rule, it has it only if given.
  std::function<bool(const Attributes&)> is_present;
  // The choices with which mixed precision treats the operator as `CastRule::kFloat32`.
  std::vector<std::string> float32_choices;

  bool is_input() const { return type == ArgumentType::kArray || type == ArgumentType::kArrayList; }
  // Reads any spelling that MXNet has written to JSON. Throws if it is not of this type.
  Argument parse(std::string_view text) const;
  // Throws unless `value` is among the choices.
  void check_choice(std::string_view value) const;
};

// Spells an attribute as MXNet does in JSON.
std::string to_string(const Argument& argument);

// What symbol inference knows of one value so far.
struct PartialArray {
  static constexpr int64_t kUnknown = -1;
  std::optional<Shape> shape;  // absent if even the rank is unknown
  std::optional<DType> dtype;

  bool has_full_shape() const;
  // These add knowledge, and throw if it contradicts what is known.
  void refine(const Shape& known);
  void refine(DType known);
};

// The values around one graph node. `inputs` has only those that are present, in order.
struct Inference {
  Attributes attributes;
  std::span<PartialArray> inputs;
  std::span<PartialArray> outputs;
};
using InferenceRule = std::function<void(Inference&)>;

// A Python function that calls an operator.
struct Exposure {
  static constexpr int kOut = -1;     // the `out` argument
  static constexpr int kUnused = -2;  // accepted, but no effect on any result

  struct Slot {
    std::string name;
    int parameter = kUnused;                // an index into `Operator::parameters`, or the above
    std::optional<Argument> default_value;  // in place of the parameter's own
    bool is_variadic = false;               // takes all positional arguments, not one sequence
  };

  // "nd.contrib.box_nms" is also in `sym.contrib`, "np.sum" also in `sym.np`. "NDArray.sum" is a
  // method of NDArray and Symbol, and "ndarray.sum" one of their NumPy counterparts.
  std::string path;
  std::vector<Slot> slots;  // in the order of the Python signature
};

// What mixed precision does to an operator's floating-point inputs. A value that it has made 16-bit
// goes back to float32 for every operator but those that are narrow or follow.
enum class CastRule {
  kWidest,       // 16-bit inputs are widened beside float32, unless the operator has a dtype rule
  kNarrow,       // all become 16-bit
  kFollowsData,  // the first input stays 16-bit, whatever the others are
  kFollowsAll,   // they stay 16-bit if all are, and are widened otherwise
  kFloat32,      // all are widened, since 16 bits would overflow or lose too much
  kLoss,         // the same, and the gradient that it starts takes the loss scale
  kAsGiven,      // none is cast, as an operator that writes to its inputs needs
};

enum class Trait : uint8_t;  // see `ops/traits.h`

using Condition = std::function<bool(const Attributes&)>;
// Names the members of a list of inputs, or returns nothing to have them called arg0, arg1...
using ListNaming = std::function<std::vector<std::string>(const Attributes&, size_t count)>;
// The setting that gives the output this length, or nothing if the settings already decide that.
using LengthRule = std::function<std::optional<std::pair<std::string_view, Argument>>(
    const Attributes&, int64_t length)>;
// The input that gets a row-sparse gradient when the inputs are stored like this, if any does.
using SparseGradientRule =
    std::function<std::optional<size_t>(const Attributes&, std::span<const StorageKind>)>;

class Operator {
 public:
  std::string name;                  // as in symbol JSON
  std::vector<std::string> aliases;  // other names that JSON may use
  std::string doc;
  std::vector<Parameter> parameters;
  std::vector<std::string> hints;  // attributes that MXNet takes, but that change no result
  std::vector<Exposure> exposures;

  // The outputs that callers see. Without a rule there is one.
  std::function<int(const Attributes&)> count_outputs;
  // Suffixes of the outputs' names. Beyond these: "output", or "output0", "output1" for several.
  std::vector<std::string> output_names;
  int stored_outputs = 0;        // if MXNet's node has more outputs than it shows, all of them
  bool returns_list = false;     // Python gets a list even of one output
  bool numpy_semantics = false;  // results may be 0-d or empty in any mode
  CastRule cast_rule = CastRule::kWidest;

  // Once all of a node's input shapes are known, inference runs the body on abstract arrays. These
  // rules say what can be known sooner, such as a weight's shape from the data's. Without a dtype
  // rule, inputs and outputs share one dtype, but outputs follow a `dtype` attribute that is set.
  InferenceRule infer_shapes;
  InferenceRule infer_dtypes;

  // What graphs need to know besides. Most operators have none of these.
  std::map<Trait, Condition> traits;
  std::map<std::string, std::string> initializers;  // by input: the `__init__` of its variable
  ListNaming name_list;
  LengthRule setting_for_length;
  SparseGradientRule sparse_gradient;

  std::function<ArrayList(Arguments)> body;

  // Runs the body. Its errors come out with the operator's name and the arguments.
  // A caller that will assign the result to `out` may say so, and it may then be written in place.
  ArrayList call(Arguments arguments, const Array& out = {}) const;
  // The index of a parameter, or -1.
  int find_parameter(std::string_view parameter_name) const;
  bool has(Trait trait, const Attributes& attributes) const {
    const auto found = traits.find(trait);
    return found != traits.end() && found->second(attributes);
  }
};

// A Python function of two operands, each an array or a number, such as `np.add`. The scalar forms
// take (array, scalar).
struct BinaryFunction {
  std::vector<std::string> paths;  // as in `Exposure`; "NDArray.__add__" is an operator slot
  const Operator* arrays = nullptr;
  const Operator* scalar_on_right = nullptr;
  const Operator* scalar_on_left = nullptr;
};

std::span<const Operator* const> all_operators();
std::span<const BinaryFunction> all_binary_functions();
// By name or alias; null if there is none.
const Operator* find_operator(std::string_view name);

// `{"axis", 1}`, `{"kernel", {3, 3}}`, `{"pool_type", "max"}`, or any value spelled as in JSON.
struct NamedAttribute {
  NamedAttribute(std::string name, const Argument& value);
  NamedAttribute(std::string name, std::initializer_list<Scalar> tuple);

  std::string name;
  std::string spelling;
};
using NamedAttributes = std::vector<NamedAttribute>;

// Calls an operator by the name that it has in JSON: `call("Pooling", {x}, {{"kernel", {2, 2}}})`.
ArrayList call(std::string_view name, Arrays inputs, const NamedAttributes& attributes = {});

}  // namespace glueball
#pragma GCC visibility pop

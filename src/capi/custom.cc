// The C API: operators and gradient rules that the caller supplies as callbacks.
#include <algorithm>
#include <map>
#include <numeric>

#include "api/profile.h"
#include "autograd/tape.h"
#include "capi/handles.h"
#include "core/backend.h"
#include "core/profiler.h"
#include "primitives/copies.h"
#include "primitives/primitive.h"
#include "primitives/sparse.h"
#include "symbol/node.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

constexpr int kWriteRequest = 1;

// Keeps a list of callbacks, and calls the one that deletes its owner at the end.
class Callbacks {
 public:
  Callbacks(const MXCallbackList& list, int deleter, std::string owner)
      : deleter_(deleter), owner_(std::move(owner)) {
    const auto functions = elements(list.callbacks, list.num_callbacks, "the list of callbacks");
    const auto contexts = elements(list.contexts, list.num_callbacks, "the list of contexts");
    functions_.assign(functions.begin(), functions.end());
    contexts_.assign(contexts.begin(), contexts.end());
  }
  Callbacks(const Callbacks&) = delete;
  Callbacks& operator=(const Callbacks&) = delete;
  ~Callbacks() {
    if (has(deleter_)) as<CustomOpDelFunc>(deleter_)(contexts_[deleter_]);
  }

  bool has(int index) const {
    return index < std::ssize(functions_) && functions_[index] != nullptr;
  }

  // The context is added to the arguments. Recording is paused meanwhile.
  template <class Function, class... Args>
  void call(int index, std::string_view purpose, Args... args) const {
    require(has(index), "{} has no callback for {}", owner_, purpose);
    const ModeScope paused(&Modes::recording, false);
    const BlockingScope unlocked;
    require(as<Function>(index)(args..., contexts_[index]) != 0, "{} failed in {}", owner_,
            purpose);
  }

 private:
  template <class Function>
  Function as(int index) const {
    return reinterpret_cast<Function>(reinterpret_cast<void*>(functions_[index]));
  }

  std::vector<MXGenericCallback> functions_;
  std::vector<void*> contexts_;
  int deleter_;
  std::string owner_;
};

enum Tag { kArgumentTag, kOutputTag, kArgumentGradientTag, kOutputGradientTag, kStateTag };

// The arrays for one callback, in groups.
struct TaggedArrays {
  void add(Tag tag, Arrays group) {
    arrays.append(group.begin(), group.end());
    tags.resize(arrays.size(), tag);
  }
  // The callback frees them.
  std::vector<NDArrayHandle> new_handles() const {
    std::vector<NDArrayHandle> handles;
    keep_handles(handles, arrays);
    return handles;
  }
  std::vector<int> storage_kinds() const {
    std::vector<int> kinds;
    for (const Array& array : arrays)
      kinds.push_back(static_cast<int>(array.annotations().storage_kind));
    return kinds;
  }

  ArrayList arrays;
  std::vector<int> tags;
};

Array stored_zeros(const Shape& shape, DType dtype, Device device, StorageKind kind) {
  const Array zeros = full(shape, 0, dtype, device);
  zeros.annotations().storage_kind = kind;
  return stored_zeros_like(zeros);
}

// Copies, since a callback may write to them.
ArrayList output_gradients_of(const Backward& backward) {
  ArrayList gradients;
  for (size_t i = 0; i < backward.outputs().size(); ++i)
    gradients.push_back(snapshot(backward.gradient(i)));
  return gradients;
}

void set_needed_gradients(Backward& backward, Arrays gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (backward.needs(i)) backward.set(i, gradients[i]);
  }
}

// By `op_type`. The lock guards it.
std::map<std::string, CustomOpPropCreator>& custom_creators() {
  static auto& creators = *new std::map<std::string, CustomOpPropCreator>;
  return creators;
}

// One use of a registered operator, with its settings. The callbacks list values in the order of
// arguments, outputs and states.
class CustomNode : public std::enable_shared_from_this<CustomNode> {
 public:
  explicit CustomNode(const TextAttributes& attributes)
      : type_(attributes.contains("op_type") ? attributes.at("op_type") : ""),
        description_(create(attributes), kCustomOpPropDelete, owner()),
        arguments(list(kCustomOpPropListArguments)),
        outputs(list(kCustomOpPropListOutputs)),
        states(list(kCustomOpPropListAuxiliaryStates)) {}

  void infer_shapes(const Inference& inference) const {
    const std::vector<PartialArray*> values = in_callback_order(inference);
    const int unknown = modes().numpy_shapes ? -1 : 0;
    std::vector<std::vector<int>> given(values.size());
    std::vector<int> ranks(values.size());
    std::vector<int*> shapes(values.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      given[i] = to_extents<int>(values[i]->shape.value_or(Shape()));
      std::ranges::replace(given[i], -1, unknown);
      ranks[i] = static_cast<int>(given[i].size());
      shapes[i] = given[i].data();
    }
    try {
      description_.call<CustomOpInferShapeFunc>(kCustomOpPropInferShape, "infer_shape", count(),
                                                ranks.data(), shapes.data());
    } catch (const Error&) {
      const auto known = inference.inputs.first(arguments.size());
      if (std::ranges::all_of(known, &PartialArray::has_full_shape)) throw;
      return;  // it may succeed once more is known
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (ranks[i] < 0) continue;
      if (const auto shape = partial_shape(to_shape(shapes[i], ranks[i])))
        values[i]->refine(*shape);
    }
  }

  void infer_dtypes(const Inference& inference) const {
    const std::vector<PartialArray*> values = in_callback_order(inference);
    if (!arguments.empty() && !values[0]->dtype) return;
    std::vector<int> codes;
    codes.reserve(values.size());
    for (const PartialArray* value : values)
      codes.push_back(value->dtype ? static_cast<int>(*value->dtype) : -1);
    if (description_.has(kCustomOpPropInferType)) {
      description_.call<CustomOpInferTypeFunc>(kCustomOpPropInferType, "infer_type", count(),
                                               codes.data());
    } else {
      std::ranges::replace(codes, -1, arguments.empty() ? 0 : int{codes[0]});
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (codes[i] != -1) values[i]->refine(to_dtype(codes[i]));
    }
  }

  ArrayList run(const Operator& op, Arrays inputs) {
    const Arrays given = inputs.first(arguments.size());
    ArrayList results = blank_outputs(op, inputs);
    const std::shared_ptr<const Callbacks> instance = lease(inputs, results[0].device());
    TaggedArrays arrays;
    arrays.add(kArgumentTag, given);
    arrays.add(kOutputTag, results);
    arrays.add(kStateTag, inputs.subspan(arguments.size()));
    call_pass(*instance, kCustomOpForward, arrays);
    if (!modes().recording) return results;

    const auto rule = [self = shared_from_this(), instance,
                       kept_states =
                           Arrays(inputs.subspan(arguments.size())).to_list()](Backward& backward) {
      self->differentiate(*instance, kept_states, backward);
    };
    return with_effect(Effect::kStartsGradient, given, results, Saves::kBoth, rule);
  }

 private:
  std::string owner() const { return text("the Custom operator '{}'", type_); }
  int count() const { return static_cast<int>(arguments.size() + outputs.size() + states.size()); }

  MXCallbackList create(const TextAttributes& attributes) const {
    const auto found = custom_creators().find(type_);
    require(found != custom_creators().end(), "{} is not registered", owner());
    const CustomOpPropCreator creator = found->second;
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : attributes) {
      if (key == "op_type" || is_annotation(key)) continue;
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    MXCallbackList callbacks{};
    const BlockingScope unlocked;
    require(creator(type_.c_str(), static_cast<int>(keys.size()), keys.data(), values.data(),
                    &callbacks) != 0,
            "{} refused its settings", owner());
    return callbacks;
  }

  std::vector<std::string> list(int callback) const {
    char** names = nullptr;
    description_.call<CustomOpListFunc>(callback, "listing its inputs and outputs", &names);
    std::vector<std::string> listed;
    while (names != nullptr && *names != nullptr) listed.emplace_back(*names++);
    return listed;
  }

  std::vector<PartialArray*> in_callback_order(const Inference& inference) const {
    std::vector<PartialArray*> values;
    for (const std::span<PartialArray> group :
         {inference.inputs.first(arguments.size()), inference.outputs,
          inference.inputs.subspan(arguments.size())}) {
      for (PartialArray& value : group) values.push_back(&value);
    }
    return values;
  }

  ArrayList blank_outputs(const Operator& op, Arrays inputs) const {
    std::vector<PartialArray> known;
    for (const Array& input : inputs) known.push_back({input.shape(), input.dtype()});
    std::vector<PartialArray> results(outputs.size());
    const Inference inference{{op, {}}, known, results};
    infer_shapes(inference);
    infer_dtypes(inference);
    std::vector<int> kinds(count());
    for (size_t i = 0; i < arguments.size(); ++i)
      kinds[i] = static_cast<int>(inputs[i].annotations().storage_kind);
    if (description_.has(kCustomOpPropInferStorageType)) {
      description_.call<CustomOpInferStorageTypeFunc>(kCustomOpPropInferStorageType,
                                                      "infer_storage_type", count(), kinds.data());
    }
    ArrayList blanks;
    for (size_t i = 0; i < results.size(); ++i) {
      require(results[i].has_full_shape(), "{} gave no shape for '{}'", owner(), outputs[i]);
      blanks.push_back(stored_zeros(*results[i].shape, results[i].dtype.value_or(DType::kFloat32),
                                    inputs.empty() ? default_device() : inputs[0].device(),
                                    to_storage_kind(kinds[arguments.size() + i])));
    }
    return blanks;
  }

  // An instance is used again for the same layouts, once no backward pass can need it.
  std::shared_ptr<const Callbacks> lease(Arrays inputs, Device device) {
    const std::string device_name = to_string(device);
    std::string layouts = device_name;
    for (const Array& input : inputs) layouts += to_string(input);
    if (last_instance_.use_count() == 1 && layouts == last_layouts_) return last_instance_;

    std::vector<std::vector<unsigned>> extents;
    std::vector<unsigned*> shapes;
    std::vector<int> ranks;
    std::vector<int> dtypes;
    for (const Array& input : inputs) {
      shapes.push_back(extents.emplace_back(to_extents<unsigned>(input.shape())).data());
      ranks.push_back(input.rank());
      dtypes.push_back(static_cast<int>(input.dtype()));
    }
    MXCallbackList callbacks{};
    description_.call<CustomOpCreateFunc>(kCustomOpPropCreateOperator, "create_operator",
                                          device_name.c_str(), static_cast<int>(inputs.size()),
                                          shapes.data(), ranks.data(), dtypes.data(), &callbacks);
    last_layouts_ = layouts;
    return last_instance_ = std::make_shared<const Callbacks>(callbacks, kCustomOpDelete, owner());
  }

  void call_pass(const Callbacks& instance, int pass, TaggedArrays& arrays) const {
    const std::vector<int> requests(arrays.tags.size(), kWriteRequest);
    const int64_t start = profiler::now();
    instance.call<CustomOpFBFunc>(pass, pass == kCustomOpForward ? "forward" : "backward",
                                  static_cast<int>(arrays.tags.size()), arrays.new_handles().data(),
                                  arrays.tags.data(), requests.data(), int{modes().training});
    profiler::add_custom_operator((pass == kCustomOpForward ? "" : "_backward_") + type_, start);
  }

  // Every array is given, whatever it declares. But MXNet's Python package needs to have been
  // asked.
  void ask_for_dependencies() const {
    if (!description_.has(kCustomOpPropDeclareBackwardDependency)) return;
    std::vector<int> numbers(2 * outputs.size() + arguments.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    const int* first_argument = numbers.data() + outputs.size();
    int needed_count = 0;
    int* needed = nullptr;
    description_.call<CustomOpBwdDepFunc>(
        kCustomOpPropDeclareBackwardDependency, "declare_backward_dependency", numbers.data(),
        first_argument, first_argument + arguments.size(), &needed_count, &needed);
  }

  void differentiate(const Callbacks& instance, Arrays kept_states, Backward& backward) const {
    require(!modes().recording, "{} has no second derivative", owner());
    ask_for_dependencies();
    TaggedArrays arrays;
    arrays.add(kOutputGradientTag, output_gradients_of(backward));
    arrays.add(kArgumentTag, backward.inputs());
    arrays.add(kOutputTag, backward.outputs());
    const size_t first_gradient = arrays.tags.size();
    for (const Array& input : backward.inputs())
      arrays.add(kArgumentGradientTag, {zeros_like(input)});
    arrays.add(kStateTag, kept_states);
    if (description_.has(kCustomOpPropBackwardInferStorageType)) {
      std::vector<int> kinds = arrays.storage_kinds();
      description_.call<CustomOpBackwardInferStorageTypeFunc>(
          kCustomOpPropBackwardInferStorageType, "infer_storage_type_backward",
          static_cast<int>(kinds.size()), kinds.data(), arrays.tags.data());
      for (size_t i = first_gradient; i < first_gradient + arguments.size(); ++i) {
        Array& gradient = arrays.arrays[i];
        gradient = stored_zeros(gradient.shape(), gradient.dtype(), gradient.device(),
                                to_storage_kind(kinds[i]));
      }
    }
    call_pass(instance, kCustomOpBackward, arrays);
    set_needed_gradients(backward, Arrays(arrays.arrays).subspan(first_gradient, arguments.size()));
  }

  const std::string type_;
  const Callbacks description_;
  std::shared_ptr<const Callbacks> last_instance_;
  std::string last_layouts_;

 public:
  const std::vector<std::string> arguments;
  const std::vector<std::string> outputs;
  const std::vector<std::string> states;
};

std::shared_ptr<const Operator> make_custom_operator(const TextAttributes& attributes,
                                                     const std::vector<Symbol>& /*subgraphs*/) {
  const auto node = std::make_shared<CustomNode>(attributes);
  const auto op = std::make_shared<Operator>();
  op->name = "Custom";
  for (const std::string& name : node->arguments)
    op->parameters.push_back({.name = name, .type = ArgumentType::kArray});
  for (const std::string& name : node->states) {
    op->parameters.push_back({.name = name, .type = ArgumentType::kArray, .is_auxiliary = true});
  }
  op->output_names = node->outputs;
  op->count_outputs = [count = static_cast<int>(node->outputs.size())](const Attributes&) {
    return count;
  };
  op->infer_shapes = [node](Inference& inference) { node->infer_shapes(inference); };
  op->infer_dtypes = [node](Inference& inference) { node->infer_dtypes(inference); };
  op->body = [node, self = op.get()](Arguments arguments) {
    ArrayList inputs;
    for (const Argument* argument : arguments) inputs.push_back(std::get<Array>(*argument));
    if (is_tracing() || std::ranges::any_of(inputs, &Array::is_abstract)) throw NeedsValues();
    return node->run(*self, inputs);
  };
  return op;
}

}  // namespace

int MXCustomOpRegister(const char* op_type, CustomOpPropCreator creator) {
  return guarded(__func__, [&] {
    custom_creators()[not_null(op_type, "op_type")] = not_null(creator, "creator");
    define_operator_factory("Custom", make_custom_operator);
  });
}

int MXCustomFunctionRecord(int num_inputs, NDArrayHandle* inputs, int num_outputs,
                           NDArrayHandle* outputs, MXCallbackList* callbacks) {
  return guarded(__func__, [&] {
    const ArrayList sources = arrays_of(inputs, num_inputs, "inputs");
    const ArrayList results = arrays_of(outputs, num_outputs, "outputs");
    const auto function = std::make_shared<const Callbacks>(
        *not_null(callbacks, "callbacks"), kCustomFunctionDelete, "the custom function");
    const auto rule = [function](Backward& backward) {
      TaggedArrays arrays;
      arrays.add(kOutputGradientTag, output_gradients_of(backward));
      const auto output_count = static_cast<int>(backward.outputs().size());
      for (const Array& input : backward.inputs())
        arrays.add(kArgumentGradientTag, {zeros_like(input)});
      const std::vector<int> requests(backward.inputs().size(), kWriteRequest);
      function->call<CustomFunctionBwdFunc>(
          kCustomFunctionBackward, "backward", output_count, static_cast<int>(requests.size()),
          arrays.new_handles().data(), requests.data(), int{modes().training});
      set_needed_gradients(backward, Arrays(arrays.arrays).subspan(output_count));
    };
    const ArrayList recorded =
        with_effect(Effect::kStartsGradient, sources, results, Saves::kNothing, rule);
    for (size_t i = 0; i < recorded.size(); ++i)
      object_of<ArrayObject>(outputs[i], "an entry of outputs")->array = recorded[i];
  });
}

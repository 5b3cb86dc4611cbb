// From a node's strings to calls of its operator.
#include <algorithm>

#include "core/check.h"
#include "core/locks.h"
#include "glueball/autograd.h"
#include "symbol/node.h"

namespace glueball {
namespace {

using FactoriesLock = Lock<struct FactoriesState, LockLevel::kInner>;

class Factories {
 public:
  static Factories& instance() {
    // Never destroyed, since a factory may hold objects of an interpreter that is gone by then.
    static auto* factories = new Factories;
    return *factories;
  }
  void define(const std::string& name, OperatorFactory factory) {
    const FactoriesLock lock;
    by_name_[name] = std::move(factory);
  }
  OperatorFactory find(std::string_view name) {
    const FactoriesLock lock;
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }

 private:
  std::map<std::string, OperatorFactory, std::less<>> by_name_;
};

bool is_list(const Parameter& parameter) { return parameter.type == ArgumentType::kArrayList; }

template <class Names>
bool contains(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// MXNet lets an operator without settings carry any attribute.
void check_is_harmless(const Operator& op, const std::string& key) {
  const auto& parameters = op.parameters;
  if (is_annotation(key) || contains(op.hints, key) ||
      (key == "num_args" && std::any_of(parameters.begin(), parameters.end(), is_list))) {
    return;
  }
  std::string known;
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_input()) known += (known.empty() ? "" : ", ") + parameter.name;
  }
  require(known.empty(), "{} has no attribute '{}'; it has {}", op.name, key, known);
}

Argument parse_setting(const Operator& op, const Parameter& parameter,
                       const TextAttributes& attributes) {
  // A graph runs where its inputs are, wherever it was built.
  if (parameter.is_input() || parameter.type == ArgumentType::kDevice) return {};
  const auto given = attributes.find(parameter.name);
  if (given != attributes.end()) return parameter.parse(given->second);
  require(parameter.default_value.has_value(), "{} needs the attribute '{}'", op.name,
          parameter.name);
  return *parameter.default_value;
}

size_t declared_list_size(const TextAttributes& attributes) {
  const auto given = attributes.find("num_args");
  if (given == attributes.end()) return 0;
  const Parameter count{.name = "num_args", .type = ArgumentType::kInt};
  constexpr int64_t kMost = 1 << 20;
  const int64_t size = std::get<int64_t>(count.parse(given->second));
  require(size >= 0 && size <= kMost, "num_args must be from 0 to {}, but is {}", kMost, size);
  return size;
}

bool has_open_length(const Operator& op, const Attributes& attributes) {
  return op.setting_for_length && op.setting_for_length(attributes, 1).has_value();
}

}  // namespace

void define_operator_factory(const std::string& name, OperatorFactory factory) {
  Factories::instance().define(name, std::move(factory));
}

bool is_annotation(std::string_view key) {
  return key.size() > 4 && key.starts_with("__") && key.ends_with("__");
}

bool is_bare_annotation(std::string_view key) {
  constexpr std::string_view kKeys[] = {"ctx_group",       "lr_mult",      "wd_mult",
                                        "force_mirroring", "mirror_stage", "profiler_scope"};
  return contains(std::span(kKeys), key);
}

Operation::Operation(std::string_view name, const TextAttributes& attributes,
                     const std::vector<Symbol>& subgraphs) {
  if (const OperatorFactory factory = Factories::instance().find(name)) {
    made_by_factory_ = factory(attributes, subgraphs);
    op_ = made_by_factory_.get();
  } else {
    op_ = find_operator(name);
    if (op_ == nullptr) fail(ErrorKind::kNotImplemented, "there is no operator '{}'", name);
    require(subgraphs.empty(), "{} takes no subgraphs, but has {}", name, subgraphs.size());
    for (const auto& entry : attributes) {
      if (op_->find_parameter(entry.first) < 0) check_is_harmless(*op_, entry.first);
    }
    declared_list_size_ = declared_list_size(attributes);
  }
  for (const Parameter& parameter : op_->parameters) {
    arguments_.push_back(parse_setting(*op_, parameter, attributes));
  }
  for (const Argument& argument : arguments_) pointers_.push_back(&argument);
  if (op_->count_outputs) set_output_count(op_->count_outputs(this->attributes()));
}

void Operation::set_output_count(int64_t count) {
  constexpr int64_t kMost = 1 << 20;
  require(count > 0 && count <= kMost, "{} cannot have {} outputs", op_->name, count);
  output_count_ = static_cast<int>(count);
}

void Operation::assume_output_count(int64_t count) {
  if (made_by_factory_ && !op_->count_outputs) set_output_count(count);
}

std::vector<std::string> Operation::list_names(size_t count) const {
  std::vector<std::string> names;
  if (op_->name_list) names = op_->name_list(attributes(), count);
  if (!names.empty()) return names;
  for (size_t i = 0; i < count; ++i) names.push_back(text("arg{}", i));
  return names;
}

void Operation::choose_inputs(size_t count, const std::vector<std::string_view>& named) {
  const auto& parameters = op_->parameters;
  const auto is_certain = [&](const Parameter& parameter) {
    if (parameter.type != ArgumentType::kArray) return false;
    if (parameter.is_present) return parameter.is_present(attributes());
    return !parameter.default_value || contains(named, parameter.name);
  };
  const size_t certain = std::count_if(parameters.begin(), parameters.end(), is_certain);
  size_t spare = count > certain ? count - certain : 0;
  for (int index = 0; index < static_cast<int>(parameters.size()); ++index) {
    const Parameter& parameter = parameters[index];
    if (is_list(parameter)) {
      const size_t size = spare > 0 ? std::exchange(spare, 0) : declared_list_size_;
      for (std::string& name : list_names(size)) slots_.push_back({std::move(name), index});
    } else if (is_certain(parameter)) {
      slots_.push_back({parameter.name, index});
    } else if (parameter.is_input() && !parameter.is_present && spare > 0) {
      slots_.push_back({parameter.name, index});
      --spare;
    }
  }
  require(count <= slots_.size(), "{} takes {} inputs with these attributes, but got {}", op_->name,
          slots_.size(), count);
}

bool Operation::is_weight(size_t input) const {
  constexpr std::string_view kNames[] = {"weight", "bias", "gamma", "beta", "parameters"};
  return is_auxiliary(input) || (input > 0 && contains(std::span(kNames), slots_[input].name));
}

std::optional<size_t> Operation::list_size() const {
  const auto& parameters = op_->parameters;
  if (std::none_of(parameters.begin(), parameters.end(), is_list)) return std::nullopt;
  return std::count_if(slots_.begin(), slots_.end(),
                       [&](const Slot& slot) { return is_list(parameters[slot.parameter]); });
}

std::string Operation::output_suffix(int output) const {
  if (static_cast<size_t>(output) < op_->output_names.size()) return op_->output_names[output];
  const bool is_numbered = output_count_ != 1 || op_->has(Trait::kNumberedOutput, attributes());
  return is_numbered ? text("output{}", output) : "output";
}

std::optional<Shape> Operation::open_shape() const {
  if (has_open_length(*op_, attributes())) return Shape{PartialArray::kUnknown};
  const auto* shape = std::get_if<Ints>(&attributes()["shape"]);
  return shape != nullptr ? partial_shape(*shape) : std::nullopt;
}

bool Operation::has_open_shape() const {
  if (!slots_.empty() || op_->numpy_semantics) return false;
  if (op_->find_parameter("shape") < 0) return has_open_length(*op_, attributes());
  return !PartialArray{open_shape()}.has_full_shape();
}

ArrayList Operation::call(Arrays inputs) const {
  SmallVector<const Argument*, 24> arguments(pointers_.begin(), pointers_.end());
  SmallVector<Argument, 6> given;
  given.reserve(op_->parameters.size());
  size_t next = 0;
  for (int index = 0; index < static_cast<int>(op_->parameters.size()); ++index) {
    const size_t first = next;
    while (next < slots_.size() && slots_[next].parameter == index) ++next;
    if (is_list(op_->parameters[index])) {
      arguments[index] = &given.emplace_back(Arrays(inputs.subspan(first, next - first)).to_list());
    } else if (next > first) {
      arguments[index] = &given.emplace_back(inputs[first]);
    }
  }
  ArrayList outputs = op_->call({arguments.data(), arguments.size()});
  require(outputs.size() >= static_cast<size_t>(output_count_),
          "{} gave {} outputs, but its node has {}", op_->name, outputs.size(), output_count_);
  outputs.resize(output_count_);
  return outputs;
}

ArrayList Operation::create(const Shape& decided_shape) const {
  std::vector<const Argument*> arguments = pointers_;
  std::pair<std::string_view, Argument> decided = {"shape", decided_shape};
  if (has_open_length(*op_, attributes())) {
    decided = *op_->setting_for_length(attributes(), decided_shape[0]);
  }
  arguments[op_->find_parameter(decided.first)] = &decided.second;
  return op_->call(arguments);
}

}  // namespace glueball

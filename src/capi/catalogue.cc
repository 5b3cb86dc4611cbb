// The C API: finding operators, and describing them in the words that MXNet's bindings parse.
#include "capi/catalogue.h"

#include <algorithm>
#include <map>

#include "core/accelerator.h"
#include "data/settings.h"
#include "formats/file.h"
#include "glueball/data.h"
#include "nnvm/c_api.h"
#include "primitives/copies.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

// ---- Operators that only the C API has as such

// MXNet's other names for operators, which no file holds.
constexpr std::pair<const char*, const char*> kOtherNames[] = {
    {"_npi_Custom", "Custom"},
    {"_npi_cvimdecode", "_cvimdecode"},
    {"_npi_cvimread", "_cvimread"},
    {"_npi_cvimresize", "_cvimresize"},
    {"_npi_det", "_linalg_det"},
    {"_npi_inv", "_linalg_inverse"},
    {"_npi_slogdet", "_linalg_slogdet"},
    {"_npx_activation", "Activation"},
    {"_npx_batch_norm", "BatchNorm"},
    {"_npx_convolution", "Convolution"},
    {"_npx_deconvolution", "Deconvolution"},
    {"_npx_dropout", "Dropout"},
    {"_npx_fully_connected", "FullyConnected"},
    {"_npx_layer_norm", "LayerNorm"},
    {"_npx_leaky_relu", "LeakyReLU"},
    {"_npx_log_softmax", "log_softmax"},
    {"_npx_pooling", "Pooling"},
    {"_npx_rnn", "RNN"},
    {"_npx_softmax", "softmax"}};

ArrayList set_value(Arrays /*inputs*/, const Pairs& settings, const Array& out) {
  require(static_cast<bool>(out), "_set_value needs an array to write to");
  return {full_like(out, Settings(to_map(settings)).required<Scalar>("src"))};
}

ArrayList decoded_picture(std::string_view contents, Settings& settings) {
  const auto colours = static_cast<Colours>(std::clamp<int64_t>(settings.get("flag", 1), -1, 1));
  const Decoding decoding{
      .colours = colours, .turns_jfif = false, .is_bgr = !settings.get("to_rgb", true)};
  const BlockingScope blocking;
  const DecodedPicture picture = decode_picture(contents, decoding);
  if (!picture.damage.empty()) warn_once(text("a picture is damaged: {}", picture.damage));
  return {picture.pixels};
}

ArrayList decode_buffer(Arrays inputs, const Pairs& pairs, const Array& /*out*/) {
  require(inputs.size() == 1, "_cvimdecode takes one array of bytes, but got {} arrays",
          inputs.size());
  const std::vector<uint8_t> bytes = inputs[0].to_vector<uint8_t>();
  Settings settings(to_map(pairs));
  return decoded_picture({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, settings);
}

ArrayList decode_file(Arrays /*inputs*/, const Pairs& pairs, const Array& /*out*/) {
  Settings settings(to_map(pairs));
  ArrayList pixels;
  read_file(settings.required<std::string>("filename"), [&](Reader& file) {
    pixels = decoded_picture(file.read_string(file.size()), settings);
  });
  return pixels;
}

// ---- Descriptions

std::string choices_text(std::vector<std::string> choices, bool accepts_none) {
  std::ranges::sort(choices);
  std::string listed = accepts_none ? "None" : "";
  for (const std::string& choice : choices)
    listed += text("{}'{}'", listed.empty() ? "" : ", ", choice);
  return text("{{{}}}", listed);
}

std::string type_text(const Parameter& parameter) {
  const auto or_none = [&](std::string_view type) {
    return text("{}{}", type, parameter.accepts_none && parameter.default_value ? " or None" : "");
  };
  std::vector<std::string> choices = parameter.choices;
  switch (parameter.type) {
    case ArgumentType::kBool:
      return or_none("boolean");
    case ArgumentType::kInt:
      return or_none("int");
    case ArgumentType::kFloat:
      return or_none("float");
    case ArgumentType::kScalar:
      return or_none("double");
    case ArgumentType::kInts:
    case ArgumentType::kOptionalInts:
      return parameter.accepts_none ? "Shape or None" : "Shape(tuple)";
    case ArgumentType::kFloats:
      return "tuple of <float>";
    case ArgumentType::kDType:
      for (int code = 0; code < kDTypeCount; ++code)
        choices.push_back(to_string(static_cast<DType>(code)));
      break;
    default:
      break;
  }
  return choices.empty() ? "string" : choices_text(std::move(choices), parameter.accepts_none);
}

std::string default_text(const Parameter& parameter) {
  const Argument& value = *parameter.default_value;
  std::string spelling = to_string(value);
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? "1" : "0";
  if (parameter.type == ArgumentType::kDevice) return "''";
  if (spelling.starts_with('(')) {
    std::erase(spelling, ' ');
    return text("[{}]", spelling.substr(1, spelling.size() - (spelling.ends_with(",)") ? 3 : 2)));
  }
  const bool is_quoted = parameter.type == ArgumentType::kString ||
                         parameter.type == ArgumentType::kDType ||
                         parameter.type == ArgumentType::kInt;
  return is_quoted ? text("'{}'", spelling) : spelling;
}

std::string describe(const Parameter& parameter) {
  if (parameter.type == ArgumentType::kArray) return "NDArray-or-Symbol";
  if (parameter.type == ArgumentType::kArrayList) return "NDArray-or-Symbol[]";
  const std::string type = type_text(parameter);
  if (!parameter.default_value || parameter.name == "num_args") return type + ", required";
  return text("{},{}optional, default={}", type, type.starts_with('{') ? "" : " ",
              default_text(parameter));
}

// The table gives hints no types, but programs in C++ name some of their values.
std::string describe_hint(std::string_view name) {
  if (name == "num_args") return "int, required";
  if (name == "workspace") return "long (non-negative), optional, default=1024";
  if (name == "num_filter") return "int, optional, default='0'";
  if (name == "forward_stype")
    return "{None, 'csr', 'default', 'row_sparse'},optional, default='None'";
  if (name == "cudnn_off") return "boolean, optional, default=0";
  if (name == "cudnn_tune")
    return "{None, 'fastest', 'limited_workspace', 'off'},optional, default='None'";
  if (name.ends_with("_calib_range")) return "float or None, optional, default=None";
  return "string, optional, default=''";
}

// Whether callers say how many inputs there are. Optimizers count their weights instead.
bool counts_inputs(const Operator& op) {
  const auto has = [&](std::string_view name) { return op.find_parameter(name) >= 0; };
  return std::ranges::count(op.parameters, ArgumentType::kArrayList, &Parameter::type) > 0 &&
         op.name != "Custom" && !has("num_weights") && !has("num_arrays") && !has("num_tensors") &&
         !has("num_outputs");
}

struct Description {
  explicit Description(const Operator& op) {
    std::vector<std::string> all_names;
    std::vector<std::string> all_types;
    const auto add = [&](const std::string& name, std::string type) {
      all_names.push_back(name);
      all_types.push_back(std::move(type));
    };
    if (op.exposures.empty()) {
      for (const Parameter& parameter : op.parameters) add(parameter.name, describe(parameter));
    } else {
      for (const Exposure::Slot& slot : op.exposures.front().slots) {
        if (slot.parameter == Exposure::kUnused) add(slot.name, describe_hint(slot.name));
        if (slot.parameter >= 0) add(slot.name, describe(op.parameters[slot.parameter]));
      }
    }
    notes.keep(std::vector<std::string>(all_names.size()));
    names.keep(std::move(all_names));
    types.keep(std::move(all_types));
  }

  KeptStrings names;
  KeptStrings types;
  KeptStrings notes;
};

// ---- The catalogue

// It is made with the lock held, and never destroyed.
class Catalogue {
 public:
  static Catalogue& get() {
    static auto& catalogue = *new Catalogue;
    return catalogue;
  }

  Description& description_of(const Operator& op) {
    return descriptions_.try_emplace(&op, op).first->second;
  }

  std::map<std::string, void*, std::less<>> by_name;
  std::vector<void*> handles;
  KeptStrings names;

 private:
  Catalogue() {
    for (const Operator* op : all_operators()) add(*op).is_in_table = true;

    using Type = ArgumentType;
    const Parameter inputs{"data", Type::kArrayList};
    add_own("Custom", "Calls the operator that is registered as `op_type`.",
            {inputs, {"op_type", Type::kString}});
    add_own("_foreach", "Runs a subgraph for each row.", {inputs}).subgraph_count = 1;
    add_own("_while_loop", "Runs a subgraph while another is true.", {inputs}).subgraph_count = 2;
    add_own("_cond", "Runs one of two subgraphs.", {inputs}).subgraph_count = 3;
    add_own("_set_value", "Fills the output.", {{"src", Type::kFloat}}).call = set_value;
    const Parameter flag{"flag", Type::kInt, false, int64_t{1}};
    const Parameter to_rgb{"to_rgb", Type::kBool, false, true};
    add_own("_cvimdecode", "Decodes a JPEG or PNG.", {{"buf", Type::kArray}, flag, to_rgb}).call =
        decode_buffer;
    add_own("_cvimread", "Reads a JPEG or PNG file.", {{"filename", Type::kString}, flag, to_rgb})
        .call = decode_file;

    for (const auto& [name, usual_name] : kOtherNames)
      by_name.emplace(name, by_name.at(usual_name));
    std::vector<std::string> all_names;
    all_names.reserve(by_name.size());
    for (const auto& entry : by_name) all_names.push_back(entry.first);
    names.keep(std::move(all_names));
  }

  OperatorObject& add(const Operator& op) {
    const auto object = std::make_shared<OperatorObject>();
    object->op = &op;
    void* handle = handles.emplace_back(add_handle(object));
    by_name.emplace(op.name, handle);
    for (const std::string& alias : op.aliases) by_name.emplace(alias, handle);
    return *object;
  }

  OperatorObject& add_own(const char* name, const char* doc, std::vector<Parameter> parameters) {
    return add(*new Operator{.name = name, .doc = doc, .parameters = std::move(parameters)});
  }

  std::map<const Operator*, Description> descriptions_;
};

}  // namespace

void* glueball::capi::operator_handle(std::string_view name) {
  const auto& by_name = Catalogue::get().by_name;
  const auto found = by_name.find(name);
  require(found != by_name.end(), "there is no operator '{}'", name);
  return found->second;
}

int MXListAllOpNames(uint32_t* out_size, const char*** out_array) {
  return guarded(__func__, [&] {
    *not_null(out_size, "out_size") = Catalogue::get().names.size();
    *not_null(out_array, "out_array") = Catalogue::get().names.data();
  });
}

int MXSymbolListAtomicSymbolCreators(uint32_t* out_size, AtomicSymbolCreator** out_array) {
  return guarded(__func__, [&] {
    *not_null(out_size, "out_size") = Catalogue::get().handles.size();
    *not_null(out_array, "out_array") = Catalogue::get().handles.data();
  });
}

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char** name) {
  return guarded(__func__, [&] {
    *not_null(name, "name") = object_of<OperatorObject>(creator, "creator")->op->name.c_str();
  });
}

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char** name,
                                const char** description, uint32_t* num_args,
                                const char*** arg_names, const char*** arg_type_infos,
                                const char*** arg_descriptions, const char** key_var_num_args,
                                const char** return_type) {
  return guarded(__func__, [&] {
    const Operator& op = *object_of<OperatorObject>(creator, "creator")->op;
    Description& arguments = Catalogue::get().description_of(op);
    *not_null(name, "name") = op.name.c_str();
    *not_null(description, "description") = op.doc.c_str();
    *not_null(num_args, "num_args") = arguments.names.size();
    *not_null(arg_names, "arg_names") = arguments.names.data();
    *not_null(arg_type_infos, "arg_type_infos") = arguments.types.data();
    *not_null(arg_descriptions, "arg_descriptions") = arguments.notes.data();
    *not_null(key_var_num_args, "key_var_num_args") = counts_inputs(op) ? "num_args" : "";
    if (return_type != nullptr) *return_type = "";
  });
}

int NNListAllOpNames(nn_uint* out_size, const char*** out_array) {
  return MXListAllOpNames(out_size, out_array);
}

int NNListUniqueOps(nn_uint* out_size, OpHandle** out_array) {
  return MXSymbolListAtomicSymbolCreators(out_size, out_array);
}

int NNGetOpHandle(const char* op_name, OpHandle* op_out) {
  return guarded(__func__, [&] {
    *not_null(op_out, "op_out") = operator_handle(not_null(op_name, "op_name"));
  });
}

int NNGetOpInfo(OpHandle op, const char** real_name, const char** description,
                nn_uint* num_doc_args, const char*** arg_names, const char*** arg_type_infos,
                const char*** arg_descriptions, const char** return_type) {
  const char* count_key = nullptr;
  return MXSymbolGetAtomicSymbolInfo(op, real_name, description, num_doc_args, arg_names,
                                     arg_type_infos, arg_descriptions, &count_key, return_type);
}

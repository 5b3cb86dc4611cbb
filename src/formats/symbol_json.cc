// Symbol JSON. Every release's dialect is read, and that of 1.9.1 is written.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "formats/file.h"
#include "formats/second_generation.h"
#include "glueball/autograd.h"
#include "symbol/node.h"
#include "symbol/quantization/upgrade.h"

namespace glueball {
namespace {

using Json = nlohmann::json;

// Versions are major * 10000 + minor * 100 + patch.
constexpr int64_t kWrittenVersion = 10901;
constexpr int64_t kUnstampedVersion = 800;
constexpr int64_t kFirstWithAuxiliaryInputs = 900;
constexpr int64_t kFirstWithInitializers = 904;
constexpr int64_t kFirstWithNegativeAxes = 905;
constexpr int64_t kFirstOfSecondGeneration = 20000;

const Json* find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() ? &*found : nullptr;
}

const Json& list_at(const Json& object, const char* key) {
  const Json* list = find(object, key);
  require(list != nullptr && list->is_array(), "expected a list under \"{}\"", key);
  return *list;
}

const std::string& string_at(const Json& object, const char* key) {
  const Json* value = find(object, key);
  require(value != nullptr && value->is_string(), "expected a string under \"{}\"", key);
  return value->get_ref<const std::string&>();
}

// A graph attribute is a pair such as ["int", 10901].
std::optional<int64_t> graph_attribute(const Json& graph, const char* key) {
  const Json* attributes = find(graph, "attrs");
  const Json* pair = attributes != nullptr ? find(*attributes, key) : nullptr;
  if (pair == nullptr) return std::nullopt;
  require(pair->is_array() && pair->size() == 2 && pair->back().is_number_integer(),
          "expected [\"int\", number] under \"{}\"", key);
  return pair->back().get<int64_t>();
}

// `node_row_ptr` is a running count of outputs, which early releases did not write.
int64_t stated_output_count(const Json& graph, size_t node) {
  const Json* counts = find(graph, "node_row_ptr");
  if (counts == nullptr || !counts->is_array() || node + 1 >= counts->size()) return 1;
  const Json& before = (*counts)[node];
  const Json& after = (*counts)[node + 1];
  if (!before.is_number_unsigned() || !after.is_number_unsigned()) return 1;
  return static_cast<int64_t>(after.get<uint64_t>() - before.get<uint64_t>());
}

bool means_all_by_last_axis(std::string_view name) {
  const Operator* op = find_operator(name);
  return op != nullptr && op->traits.contains(Trait::kOldAxisMeansAll);
}

class GraphReader {
 public:
  explicit GraphReader(const Json& document)
      : version_(graph_attribute(document, "mxnet_version").value_or(kUnstampedVersion)),
        has_numpy_shapes_(graph_attribute(document, "is_np_shape").value_or(0) != 0) {}

  Symbol read(const Json& graph, int depth = 0) const {
    constexpr int kDeepest = 16;  // each level doubles the work of inference
    require(depth <= kDeepest, "subgraphs are nested more than {} deep", kDeepest);
    std::vector<NodePointer> nodes;
    for (const Json& entry : list_at(graph, "nodes")) {
      const auto node = std::make_shared<SymbolNode>();
      try {
        read_node(entry, nodes, stated_output_count(graph, nodes.size()), depth, *node);
      } catch (const Error& error) {
        fail(error.kind(), "node {} ('{}'): {}", nodes.size(), node->name, error.what());
      }
      nodes.push_back(node);
    }
    return Symbol(read_entries(list_at(graph, "heads"), nodes));
  }

 private:
  static std::vector<Symbol::Output> read_entries(const Json& entries,
                                                  const std::vector<NodePointer>& nodes) {
    std::vector<Symbol::Output> outputs;
    for (const Json& entry : entries) {
      require(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                  entry[1].is_number_unsigned(),
              "expected each input and head to be [node, output]");
      const auto node = entry[0].get<uint64_t>();
      const auto output = entry[1].get<uint64_t>();
      require(node < nodes.size(), "node {} is used before it is defined", node);
      require(output < static_cast<uint64_t>(nodes[node]->output_count()),
              "'{}' has no output {}, only {}", nodes[node]->name, output,
              nodes[node]->output_count());
      outputs.push_back({nodes[node], static_cast<int>(output)});
    }
    return outputs;
  }

  static TextAttributes read_attributes(const Json& entry) {
    TextAttributes attributes;
    for (const char* key : {"param", "attr", "attrs"}) {
      const Json* map = find(entry, key);
      if (map == nullptr) continue;
      require(map->is_object(), "expected a map under \"{}\"", key);
      for (auto item = map->begin(); item != map->end(); ++item) {
        attributes[item.key()] = string_at(*map, item.key().c_str());
      }
    }
    return attributes;
  }

  void read_node(const Json& entry, const std::vector<NodePointer>& earlier, int64_t output_count,
                 int depth, SymbolNode& node) const {
    node.name = string_at(entry, "name");
    std::string op = string_at(entry, "op");
    node.attributes = read_attributes(entry);
    const std::vector<InputAnnotation> for_inputs = upgrade_annotations(node.attributes);
    if (op == "null") {
      upgrade_shape(node.attributes);
      return;
    }
    if (version_ >= kFirstOfSecondGeneration) respell_second_generation(op, node.attributes);
    if (find(entry, "param") != nullptr) mark_user_attributes(entry, op, node.attributes);
    if (version_ < kFirstWithNegativeAxes && means_all_by_last_axis(op)) {
      std::erase_if(node.attributes,
                    [](const auto& item) { return item.first == "axis" && item.second == "-1"; });
    }
    node.inputs = read_entries(list_at(entry, "inputs"), earlier);
    if (find(entry, "subgraphs") != nullptr) {
      for (const Json& subgraph : list_at(entry, "subgraphs")) {
        node.subgraphs.push_back(read(subgraph, depth + 1));
      }
    }
    const auto operation = std::make_shared<Operation>(op, node.attributes, node.subgraphs);
    operation->choose_inputs(node.inputs.size());
    operation->assume_output_count(output_count);
    node.operation = operation;
    add_unwritten_inputs(node);
    for (const InputAnnotation& annotation : for_inputs) annotate_input(node, annotation);
    if (version_ < kFirstWithInitializers) node.suggest_initializers();
  }

  // Old files say `weight_lr_mult` on an operator for the `__lr_mult__` of its weight.
  struct InputAnnotation {
    std::string input, key, value;
  };

  static std::vector<InputAnnotation> upgrade_annotations(TextAttributes& attributes) {
    std::vector<InputAnnotation> for_inputs;
    TextAttributes upgraded;
    for (const auto& [key, value] : attributes) {
      size_t start = 0;
      while (start < key.size() && !is_bare_annotation(std::string_view(key).substr(start))) {
        start = std::min(key.find('_', start), key.size()) + 1;
      }
      if (start >= key.size()) {
        upgraded[key] = value;
      } else if (start == 0) {
        upgraded["__" + key + "__"] = value;
      } else {
        for_inputs.push_back({key.substr(0, start - 1), "__" + key.substr(start) + "__", value});
      }
    }
    attributes = std::move(upgraded);
    return for_inputs;
  }

  static void annotate_input(const SymbolNode& node, const InputAnnotation& annotation) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      SymbolNode& input = *node.inputs[i].node;
      if (input.is_variable() && node.operation->inputs()[i].name == annotation.input) {
        input.attributes[annotation.key] = annotation.value;
      }
    }
  }

  // While settings had a map of their own, users' attributes could have any key.
  static void mark_user_attributes(const Json& entry, const std::string& op,
                                   TextAttributes& attributes) {
    const Operator* definition = find_operator(op);
    TextAttributes marked;
    for (const auto& [key, value] : attributes) {
      const bool is_users = definition != nullptr && definition->find_parameter(key) < 0 &&
                            !is_annotation(key) && find(entry["param"], key.c_str()) == nullptr;
      marked[is_users ? "__" + key + "__" : key] = value;
    }
    attributes = std::move(marked);
  }

  void upgrade_shape(TextAttributes& attributes) const {
    const auto declared = attributes.find("__shape__");
    if (declared == attributes.end() || has_numpy_shapes_ || !modes().numpy_shapes) return;
    const Parameter extents{.name = "__shape__", .type = ArgumentType::kInts, .accepts_none = true};
    Argument parsed = extents.parse(declared->second);
    auto* shape = std::get_if<Ints>(&parsed);
    if (shape == nullptr || shape->empty()) {
      attributes.erase(declared);
      return;
    }
    std::replace(shape->begin(), shape->end(), int64_t{0}, PartialArray::kUnknown);
    declared->second = to_string(*shape);
  }

  void add_unwritten_inputs(SymbolNode& node) const {
    const auto& slots = node.operation->inputs();
    // A list is always written whole, so a damaged `num_args` cannot call up any number of inputs.
    const bool may_lack_some =
        version_ < kFirstWithAuxiliaryInputs && !node.operation->list_size().has_value();
    require(node.inputs.size() == slots.size() || may_lack_some,
            "{} takes {} inputs with these attributes, but has {}", node.operation->op().name,
            slots.size(), node.inputs.size());
    node.inputs.resize(slots.size());
    node.add_missing_variables();
  }

  int64_t version_;
  bool has_numpy_shapes_;
};

Symbol read_symbol(std::string_view json) {
  const std::string_view kind = recognise(json);
  require(kind.empty(), "it is {}", kind);
  Json document;
  try {
    document = Json::parse(json.data(), json.data() + json.size());
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it is cut short, or is not JSON:{}", message.substr(message.find(']') + 1, 200));
  }
  require(find(document, "nodes") != nullptr, "it is JSON, but has no \"nodes\" as a symbol does");
  return with_upgraded_roundings(GraphReader(document).read(document));
}

std::string quoted(const std::string& value) {
  return Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

void append_item(std::string& list, std::string_view item, std::string_view separator = ", ") {
  if (!list.empty()) list += separator;
  list += item;
}

// MXNet needs to be told the length of a list of inputs, unless another setting says it.
TextAttributes written_attributes(const SymbolNode& node) {
  TextAttributes attributes = node.attributes;
  if (node.is_variable()) return attributes;
  const auto size = node.operation->list_size();
  const auto says_size = [&](const char* key) { return attributes.contains(key); };
  constexpr const char* kOthers[] = {"num_weights", "num_arrays", "num_outputs", "op_type"};
  // An operator that requires `num_args` gives it a meaning of its own.
  const Operator& op = node.operation->op();
  const int own = op.find_parameter("num_args");
  if (own >= 0 && !op.parameters[own].default_value) return attributes;
  if (size && std::none_of(std::begin(kOthers), std::end(kOthers), says_size)) {
    attributes["num_args"] = text("{}", *size);
  }
  return attributes;
}

class GraphWriter {
 public:
  // The members of the graph's object, each line behind `indent`.
  std::string write(const Symbol& symbol, const std::string& indent) {
    std::string nodes;
    std::string variables;
    std::string output_starts = "0";
    int64_t output_count = 0;
    for (const NodePointer& node : sorted_nodes(symbol)) {
      const size_t position = positions_.size();
      positions_[node.get()] = position;
      append_item(nodes, write_node(*node, indent + "  "), ", \n");
      if (node->is_variable()) append_item(variables, text("{}", position));
      const int hidden = node->is_variable() ? 0 : node->operation->op().stored_outputs;
      output_count += std::max(node->output_count(), hidden);
      append_item(output_starts, text("{}", output_count));
    }
    std::string heads;
    for (const auto& output : symbol.outputs()) append_item(heads, write_entry(output, false));
    return text(
        "{0}\"nodes\": [\n{1}\n{0}], \n{0}\"arg_nodes\": [{2}], \n{0}\"node_row_ptr\": [{3}], \n"
        "{0}\"heads\": [{4}]",
        indent, nodes, variables, output_starts, heads);
  }

 private:
  // The third number counts the writes to a variable, which MXNet orders its operators by.
  std::string write_entry(const Symbol::Output& output, bool is_written) {
    const SymbolNode* node = output.node.get();
    const int version = is_written && node->is_variable() ? ++writes_[node] : 0;
    return text("[{}, {}, {}]", positions_[node], output.index, version);
  }

  std::string write_node(const SymbolNode& node, const std::string& outer) {
    const std::string indent = outer + "  ";
    std::string json =
        text("{0}{{\n{1}\"op\": {2}, \n{1}\"name\": {3}, \n", outer, indent,
             quoted(node.is_variable() ? "null" : node.operation->op().name), quoted(node.name));
    std::string attributes;
    for (const auto& [key, value] : written_attributes(node)) {
      append_item(attributes, text("{}  {}: {}", indent, quoted(key), quoted(value)), ", \n");
    }
    if (!attributes.empty()) json += text("{0}\"attrs\": {{\n{1}\n{0}}}, \n", indent, attributes);
    std::string inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      append_item(inputs, write_entry(node.inputs[i], node.operation->is_auxiliary(i)));
    }
    json += text("{}\"inputs\": [{}]", indent, inputs);
    std::string subgraphs;
    for (const Symbol& subgraph : node.subgraphs) {
      const std::string members = GraphWriter().write(subgraph, indent + "    ");
      append_item(subgraphs, text("{0}  {{\n{1}\n{0}  }}", indent, members), ", \n");
    }
    if (!subgraphs.empty()) json += text(", \n{0}\"subgraphs\": [\n{1}\n{0}]", indent, subgraphs);
    return json + "\n" + outer + "}";
  }

  std::unordered_map<const SymbolNode*, size_t> positions_;
  std::unordered_map<const SymbolNode*, int> writes_;
};

// JSON has no names for a node's inputs, so it cannot say that an optional one was skipped.
void check_same_inputs(const Symbol& written, const Symbol& read) {
  const std::vector<NodePointer> nodes = sorted_nodes(written);
  const std::vector<NodePointer> copies = sorted_nodes(read);
  for (size_t n = 0; n < std::min(nodes.size(), copies.size()); ++n) {
    const SymbolNode& node = *nodes[n];
    const SymbolNode& copy = *copies[n];
    require(node.inputs.size() == copy.inputs.size(), "'{}' would lose its inputs", node.name);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Operation::Slot& slot = node.operation->inputs()[i];
      const Operation::Slot& read_as = copy.operation->inputs()[i];
      require(slot.parameter == read_as.parameter ||
                  find_operator(node.operation->op().name) == nullptr,
              "the input '{}' of '{}' would be taken for '{}'", slot.name, node.name, read_as.name);
    }
    for (size_t i = 0; i < node.subgraphs.size(); ++i) {
      check_same_inputs(node.subgraphs[i], copy.subgraphs[i]);
    }
  }
}

}  // namespace

Symbol load_symbol(const std::string& path) {
  Symbol symbol;
  read_file(path, [&](Reader& reader) { symbol = read_symbol(reader.read_string(reader.size())); });
  return symbol;
}

Symbol parse_symbol(std::string_view json) {
  try {
    return read_symbol(json);
  } catch (const Error& error) {
    fail(error.kind(), "Cannot load a symbol from the string: {}", error.what());
  }
}

std::string to_json(const Symbol& symbol) {
  std::string json =
      text("{{\n{}, \n  \"attrs\": {{{}\"mxnet_version\": [\"int\", {}]}}\n}}",
           GraphWriter().write(symbol, "  "),
           modes().numpy_shapes ? R"("is_np_shape": ["int", 1], )" : "", kWrittenVersion);
  try {
    check_same_inputs(symbol, read_symbol(json));
  } catch (const Error& error) {
    fail(error.kind(), "Cannot save the symbol, since it would not load again: {}", error.what());
  }
  return json;
}

void save_symbol(const std::string& path, const Symbol& symbol) {
  const std::string json = to_json(symbol);
  write_file(path, [&](Writer& writer) { writer.write(json.data(), json.size()); });
}

}  // namespace glueball

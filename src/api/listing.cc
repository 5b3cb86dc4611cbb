#include "api/listing.h"

#include "core/check.h"

namespace glueball {
namespace {

std::string joined(const std::vector<std::string>& items) {
  std::string result;
  for (const std::string& item : items) result += (&item == items.data() ? "" : ", ") + item;
  return result;
}

}  // namespace

std::string without_controls(std::string_view letters) {
  std::string result;
  for (const unsigned char letter : letters) {
    if (letter == '\n' || letter == '\r' || letter == '\t') {
      result += letter == '\n' ? "\\n" : letter == '\r' ? "\\r" : "\\t";
    } else if (letter < ' ' || letter == 0x7f) {
      result += text("\\x{:02x}", letter);
    } else {
      result += static_cast<char>(letter);
    }
  }
  return result;
}

std::string listing_of(const Symbol& symbol) {
  std::string listing;
  for (const Symbol& node : symbol.nodes()) {
    std::vector<std::string> items = node.children().output_names();
    for (const auto& [key, value] : node.attributes()) items.push_back(text("{}={}", key, value));
    const std::string op = node.operator_name().value_or("");
    listing += without_controls(text("{} = {}({})", node.name().value_or(""),
                                     op == "null" ? "Variable" : op, joined(items)));
    listing += '\n';
  }
  return text("{}Outputs: {}\n", listing, without_controls(joined(symbol.output_names())));
}

std::string listing_of(const SymbolBinder& binder, const Executor& executor) {
  executor.compile();
  const CompiledFunction& plans = binder.compiled().planned;
  return text("{}\nTotal {} MB allocated\n", plans.describe(),
              plans.statistics().arena_bytes >> 20);
}

}  // namespace glueball

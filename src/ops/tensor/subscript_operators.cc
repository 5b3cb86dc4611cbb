// Indexing as operators, for the graphs that are recorded from programs. MXNet has none like them.
#include "core/check.h"
#include "ops/spelling.h"
#include "ops/table.h"
#include "ops/tensor/subscript.h"
#include "primitives/views.h"

namespace glueball {
namespace {

using Kind = Subscript::Kind;

// Each "array" in the key takes the next of `positions`.
std::vector<Subscript> parse_key(std::string_view spelling, Arrays positions) {
  const Parameter bound{.name = "key", .type = ArgumentType::kInt, .accepts_none = true};
  const auto parse = [&](std::string_view word) -> std::optional<int64_t> {
    const Argument value = bound.parse(word);
    return value.index() == 0 ? std::nullopt : std::optional(std::get<int64_t>(value));
  };
  std::vector<Subscript> key;
  size_t used = 0;
  for (const std::string_view part : split_list(spelling)) {
    const std::vector<std::string_view> bounds = split_list(part, ':');
    if (part == "None" || part == "...") {
      key.push_back({part == "None" ? Kind::kNewAxis : Kind::kEllipsis});
    } else if (part == "array") {
      require(used < positions.size(), "the key has more arrays than the {} given", used);
      key.push_back({.kind = Kind::kArray, .array = positions[used++]});
    } else if (bounds.size() == 3) {
      key.push_back({Kind::kSlice, parse(bounds[0]), parse(bounds[1]), parse(bounds[2])});
    } else {
      key.push_back({Kind::kInteger, parse(part)});
    }
  }
  require(used == positions.size(), "the key has {} arrays, but {} are given", used,
          positions.size());
  return key;
}

// A copy, so that no operator gives an alias or writes to its input.
Array copy_of(const Array& x) { return reshape(x, x.shape()); }

Array read_part(Arrays inputs, const std::string& key, bool allows_scalar) {
  require(!inputs.empty(), "expected an array to index");
  return subscript(copy_of(inputs[0]), parse_key(key, inputs.subspan(1)), allows_scalar);
}

Array with_part(Arrays inputs, const std::string& key) {
  require(inputs.size() >= 2, "expected a target and a value, got {} inputs", inputs.size());
  return with_subscript(inputs[0], parse_key(key, inputs.subspan(2)), inputs[1]);
}

void define_subscripts(Table& table) {
  table
      .define("_subscript", "*inputs, key, allows_scalar=False",
              "`data[key]`, of the inputs data and positions. The key's parts are integers, "
              "`begin:end:step`, `None`, `...`, and `array` for the next of the positions.",
              read_part)
      .infer_dtypes(dtype_of_input(0));
  table
      .define("_subscript_assign", "*inputs, key",
              "A copy of data after `data[key] = value`, of the inputs data, value and positions.",
              with_part)
      .infer_shapes(shape_of_first_input)
      .infer_dtypes(dtype_of_input(0));
}

const Family kSubscripts(define_subscripts);

}  // namespace

std::string spelling_of(Key key) {
  const auto spell = [](std::optional<int64_t> bound) {
    return bound ? std::to_string(*bound) : "None";
  };
  std::string spelling;
  for (const Subscript& part : key) {
    if (!spelling.empty()) spelling += ", ";
    if (part.kind == Kind::kSlice) {
      spelling += text("{}:{}:{}", spell(part.begin), spell(part.end), spell(part.step));
    } else {
      spelling += part.array ? "array" : part.kind == Kind::kEllipsis ? "..." : spell(part.begin);
    }
  }
  return spelling;
}

}  // namespace glueball

#include "plan/sizes/setting.h"

#include <bit>

#include "ops/spelling.h"

namespace glueball::plan {
namespace {

// Of a list or a struct. `SomeSetting` may be const.
template <class SomeSetting>
auto* items_of(SomeSetting& setting) {
  auto* nest = std::get_if<Setting::Struct>(&setting.value);
  return nest != nullptr ? &nest->fields : std::get_if<Setting::List>(&setting.value);
}

class NestBuilder final : public SettingsReader {
 public:
  Setting finish() { return std::move(innermost().front()); }

  void read_flag(bool flag) override { innermost().push_back({flag}); }
  void read_number(Scalar number) override { innermost().push_back({number}); }
  void read_word(std::string_view word) override { innermost().push_back({std::string(word)}); }
  void read_choice(size_t position, std::string_view names) override {
    read_word(split_list(names).at(position));
  }
  void read_layout(const Layout& layout) override {
    open_struct("shape, dtype");
    show_settings(layout.shape, *this);
    read_word(to_string(layout.dtype));
    close();
  }
  void open_list() override { open_.push_back({Setting::List()}); }
  void open_struct(std::string_view field_names) override {
    const std::vector<std::string_view> names = split_list(field_names);
    open_.push_back({Setting::Struct{{names.begin(), names.end()}, {}}});
  }
  void close() override {
    Setting closed = std::move(open_.back());
    open_.pop_back();
    innermost().push_back(std::move(closed));
  }

 private:
  Setting::List& innermost() { return *items_of(open_.back()); }

  std::vector<Setting> open_{Setting{Setting::List()}};
};

using Versions = std::vector<const Setting*>;

// NaN is the same as itself.
bool are_same(Scalar a, Scalar b) {
  return a.integer() == b.integer() &&
         std::bit_cast<uint64_t>(a.real()) == std::bit_cast<uint64_t>(b.real());
}

std::vector<std::byte> bytes_of(const Array& array) {
  std::vector<std::byte> bytes(array.layout().bytes());
  array.to_host(bytes.data());
  return bytes;
}

Setting merge_numbers(const Versions& versions, const KnownSizes& known) {
  const auto number = [&](size_t sample) { return std::get<Scalar>(versions[sample]->value); };
  bool is_whole = true;
  bool varies = false;
  for (size_t sample = 0; sample < versions.size(); ++sample) {
    is_whole &= static_cast<double>(number(sample).integer()) == number(sample).real();
    varies |= !are_same(number(sample), number(0));
  }
  if (varies && is_whole) {
    return {known.name(known.column([&](size_t sample) { return number(sample).integer(); }))};
  }
  require_alike(versions.size(), "a number that it uses",
                [&](size_t sample) { return are_same(number(sample), number(0)); });
  return *versions[0];
}

Setting merge_arrays(const Versions& versions, const KnownSizes& known) {
  const auto& first = std::get<Array>(versions[0]->value);
  std::vector<Scalar> numbers;
  for (const Setting* version : versions) {
    const auto& array = std::get<Array>(version->value);
    if (array.size() == 1) numbers.push_back(array.item());
  }
  const bool is_number = numbers.size() == versions.size();
  if (is_number && std::count(numbers.begin(), numbers.end(), numbers[0]) < std::ssize(numbers)) {
    if (std::optional<Size> size = known.find_rounded(numbers, first.dtype())) return {*size};
  }
  const std::vector<std::byte> bytes = bytes_of(first);
  require_alike(versions.size(), "a constant that it uses", [&](size_t sample) {
    const auto& array = std::get<Array>(versions[sample]->value);
    return array.shape() == first.shape() && bytes_of(array) == bytes;
  });
  return *versions[0];
}

// Whether they can differ only in numbers, or in their items.
bool have_one_form(const Setting& a, const Setting& b) {
  if (a.value.index() != b.value.index()) return false;
  if (const Setting::List* items = items_of(a)) return items->size() == items_of(b)->size();
  if (const bool* flag = std::get_if<bool>(&a.value)) return *flag == std::get<bool>(b.value);
  const auto* word = std::get_if<std::string>(&a.value);
  return word == nullptr || *word == std::get<std::string>(b.value);
}

Setting merge(const Versions& versions, const KnownSizes& known) {
  const Setting& first = *versions[0];
  require_alike(versions.size(), "what it computes",
                [&](size_t sample) { return have_one_form(first, *versions[sample]); });
  if (std::holds_alternative<Scalar>(first.value)) return merge_numbers(versions, known);
  if (std::holds_alternative<Array>(first.value)) return merge_arrays(versions, known);
  Setting merged = first;
  if (Setting::List* items = items_of(merged)) {
    for (size_t i = 0; i < items->size(); ++i) {
      Versions of_item;
      for (const Setting* version : versions) of_item.push_back(&(*items_of(*version))[i]);
      (*items)[i] = merge(of_item, known);
    }
  }
  return merged;
}

}  // namespace

Setting settings_of(const Primitive& primitive) {
  NestBuilder builder;
  primitive.show_settings(builder);
  return builder.finish();
}

Setting merge_settings(const std::vector<Setting>& versions, const KnownSizes& known) {
  Versions pointers;
  pointers.reserve(versions.size());
  for (const Setting& version : versions) pointers.push_back(&version);
  return merge(pointers, known);
}

void substitute_names(Setting& setting, std::span<const Size> values) {
  if (auto* size = std::get_if<Size>(&setting.value)) *size = size->substitute(values);
  if (Setting::List* items = items_of(setting)) {
    for (Setting& item : *items) substitute_names(item, values);
  }
}

}  // namespace glueball::plan

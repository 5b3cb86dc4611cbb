#include "targets.h"

#include <stdexcept>

#include "formats/file.h"
#include "glueball/autograd.h"
#include "glueball/error.h"
#include "symbol/node.h"

namespace glueball::fuzz {
namespace {

void ensure(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

template <class Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string written(const StoredArray& array) {
  std::string bytes;
  Writer writer([&](std::string_view more) { bytes += more; });
  write_entry(writer, array);
  return bytes;
}

// A few bytes can rightly ask for a million outputs, which is only slow.
bool is_small(const Symbol& symbol) {
  constexpr int kMostOutputs = 1000;
  for (const NodePointer& node : sorted_nodes(symbol)) {
    if (node->output_count() > kMostOutputs) return false;
    for (const Symbol& subgraph : node->subgraphs) {
      if (!is_small(subgraph)) return false;
    }
  }
  return true;
}

// The first whole run of `letters` from a random place on, which may be empty.
std::string_view some_run(std::string_view json, std::string_view letters,
                          std::minstd_rand& random) {
  const size_t gap = json.find_first_not_of(letters, random() % (json.size() + 1));
  json.remove_prefix(std::min(json.find_first_of(letters, gap), json.size()));
  return json.substr(0, json.find_first_not_of(letters));
}

}  // namespace

std::string with_another_value(std::string json, std::minstd_rand& random) {
  constexpr std::string_view kDigits = "-.0123456789";
  constexpr std::string_view kLetters = "_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  constexpr std::string_view kNumbers[] = {"0",
                                           "1",
                                           "2",
                                           "3",
                                           "-1",
                                           "-7",
                                           "1,1",
                                           "",
                                           "None",
                                           "nan",
                                           "1e30",
                                           "2147483647",
                                           "4294967297",
                                           "9223372036854775807",
                                           "-9223372036854775808"};
  const bool is_number = random() % 4 != 0;
  const std::string_view old = some_run(json, is_number ? kDigits : kLetters, random);
  const std::string other(is_number ? kNumbers[random() % std::size(kNumbers)]
                                    : some_run(json, kLetters, random));
  return json.replace(old.data() - json.data(), old.size(), other);
}

bool read_arrays(std::string_view bytes) {
  ArrayFile file;
  if (!succeeds([&] { file = parse_arrays(bytes); })) return false;
  size_t held = 0;
  for (const StoredArray& array : file.arrays) {
    if (array.values) held += array.values.layout().bytes();
    const std::string entry = written(array);
    Reader reader = Reader::of_memory(entry);
    ensure(written(read_entry(reader)) == entry, "what was read survives another save");
  }
  ensure(held <= bytes.size(), "arrays are no larger than their file");
  return true;
}

bool read_symbol(std::string_view bytes) {
  const ModeScope shapes(&Modes::numpy_shapes, bytes.find("is_np_shape") != std::string_view::npos);
  Symbol symbol;
  if (!succeeds([&] { symbol = parse_symbol(bytes); })) return false;
  ensure(parse_symbol(to_json(symbol)).output_names() == symbol.output_names(),
         "what was read survives another save");
  if (!is_small(symbol)) return true;
  const std::vector<PartialArray> unknown(symbol.input_names().size());
  succeeds([&] { infer(symbol, unknown, {.dtypes = false}); });
  succeeds([&] { infer(symbol, unknown, {.default_dtype = DType::kFloat32}); });
  return true;
}

}  // namespace glueball::fuzz

namespace {
bool (*chosen_target)(std::string_view) = glueball::fuzz::read_arrays;
}

// libFuzzer leaves the arguments that start with two dashes to its target.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, *count)) {
    if (argument == "--target=symbol") chosen_target = glueball::fuzz::read_symbol;
  }
  return 0;
}

// Weak, since the ordinary tests are linked without libFuzzer.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(char* bytes, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (chosen_target != glueball::fuzz::read_symbol || random() % 4 == 0) {
    return LLVMFuzzerMutate(bytes, size, room);
  }
  return glueball::fuzz::with_another_value({bytes, size}, random).copy(bytes, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  chosen_target({bytes, size});
  return 0;
}

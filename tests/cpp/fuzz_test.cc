// Keeps the fuzz targets working: each reads its corpus, and seeded mutations of it.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <set>

#include "../fuzz/targets.h"
#include "formats/file.h"

namespace glueball {
namespace {

std::vector<std::string> corpus_of(const std::string& target) {
  const std::filesystem::directory_iterator folder(GLUEBALL_FUZZ_CORPUS "/" + target);
  std::vector<std::string> inputs;
  for (const auto& entry : std::set(begin(folder), end(folder))) {
    read_file(entry.path(),
              [&](Reader& reader) { inputs.push_back(reader.read_string(reader.size())); });
  }
  return inputs;
}

// Bytes from the same input suit its format better than random ones.
std::string with_other_bytes(std::string input, std::minstd_rand& random) {
  const size_t place = random() % input.size();
  const size_t length = 1 + random() % 4;
  if (random() % 2 == 0) {
    input[place] = static_cast<char>(input[place] ^ 1 << random() % 8);
  } else {
    input.replace(place, length, input.substr(random() % input.size(), length));
  }
  return input;
}

void check_target(const std::string& name, bool (*target)(std::string_view),
                  std::string (*mutated)(std::string, std::minstd_rand&)) {
  constexpr int kMutations = 1000;
  std::minstd_rand random(1);
  int read = 0;
  int refused = 0;
  for (const std::string& input : corpus_of(name)) {
    target(input);
    for (int i = 0; i < kMutations; ++i) ++(target(mutated(input, random)) ? read : refused);
  }
  EXPECT_GT(read, kMutations / 4);
  EXPECT_GT(refused, kMutations / 4);
}

TEST(Fuzz, Params) { check_target("params", fuzz::read_arrays, with_other_bytes); }
TEST(Fuzz, Numpy) { check_target("numpy", fuzz::read_arrays, with_other_bytes); }
TEST(Fuzz, Symbol) { check_target("symbol", fuzz::read_symbol, fuzz::with_another_value); }

}  // namespace
}  // namespace glueball

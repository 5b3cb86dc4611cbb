// What the fuzzer does with each input. The ordinary tests replay and mutate a corpus through
// these.
//
// A target returns whether the input was read. It may refuse one only with an Error: any other
// exception, or a crash, is a finding.
#pragma once

#include <random>
#include <string>
#include <string_view>

namespace glueball::fuzz {

// MXNet's array lists, npy and npz.
bool read_arrays(std::string_view bytes);
// Symbol JSON, its attributes, and the inference of shapes and dtypes.
bool read_symbol(std::string_view bytes);

// Replaces one number or word, since most changes of a byte only leave JSON that does not parse.
std::string with_another_value(std::string json, std::minstd_rand& random);

}  // namespace glueball::fuzz

// Small helpers for the text of signatures and attributes.
#pragma once

#include <string_view>
#include <vector>

namespace glueball {

std::string_view trim(std::string_view text);
// The trimmed pieces between separators that are outside any brackets. Empty pieces are dropped.
std::vector<std::string_view> split_list(std::string_view text, char separator = ',');

}  // namespace glueball

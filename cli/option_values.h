// Reading the values of options. Each reader throws an Error for text that it cannot take.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fulltilt/ops.h"

namespace fulltilt::cli {

/// Nothing unless the whole text is a number.
std::optional<double> number_in(std::string_view text);
int64_t whole_number(const std::string& text, int64_t least);
/// Between commas, and trimmed. A backslash before a comma keeps it.
std::vector<std::string> items_in(std::string_view text);
/// Each with its class's name or number, or with none if it goes by its place in the list.
using ClassWeights = std::vector<std::pair<std::string, double>>;
/// "cat=1,dog=2.5", "0=1,1=2.5", or "1,2.5".
ClassWeights class_weights_in(const std::string& text);
/// By class number. A number is a place among `names` only if none of those is a number itself.
std::map<int64_t, double> by_class_number(const ClassWeights& weights, const std::vector<std::string>& names);
/// "224", or a height and a width as in "192x256".
Size2 image_size_in(const std::string& text);
/// One character, or "tab".
char delimiter_in(const std::string& text);

}  // namespace fulltilt::cli

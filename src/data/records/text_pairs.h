// The names that data sets usually give to the two texts of a pair.
#pragma once

#include "data/records/table.h"

namespace fulltilt {

/// The positions of the columns of the first text and the second.
using TextPair = std::pair<size_t, size_t>;

/// The pairs among `columns` that hold text and have such names. If `lacks_label`, an answer that has few values is
/// left to be the label.
std::vector<TextPair> named_text_pairs(const Table& table, const std::vector<size_t>& columns, bool lacks_label);

}  // namespace fulltilt

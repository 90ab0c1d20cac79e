// Packing the texts of a language model into rows of one length, so that next to no padding is multiplied.
#pragma once

#include "fulltilt/data.h"

namespace fulltilt {

/// In a packed row, a token that begins a text has this added to its id, and one to be learnt `second_text_mark`.
inline constexpr int32_t first_token_mark = 1 << 29;

struct PackedTexts {
  /// Its targets are those of `loss_per_token`.
  Dataset rows;
  int64_t learnt_tokens = 0;
  double padding_share = 0;
};

/// `texts` must have been opened for a language model. A long text goes on in further rows, and a long answer is cut.
PackedTexts pack_texts(const Dataset& texts);

}  // namespace fulltilt

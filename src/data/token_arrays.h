// Pairs of texts in arrays of token ids, which come without token types.
#pragma once

#include "fulltilt/data_files.h"

namespace fulltilt {

/// If the model was trained on pairs, or elsewhere, gives the type 1 to the tokens that follow a row's first separator,
/// up to its last. Any other model reads the ids as they are, with a warning if they look like pairs.
Dataset with_token_types(const Dataset& ids, const ModelNeeds& model, const Preprocessing& like);

}  // namespace fulltilt

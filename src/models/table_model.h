// What the built-in mlp is for a table: an embedding of each column, and dense layers on those.
#pragma once

#include "models/heads.h"

namespace fulltilt {

/// Whether the data is a table whose columns were encoded to be embedded.
bool has_embedded_columns(const Selection& data);

/// It has only Keras's own layers, so its file opens in Keras.
Model table_model(const Selection& data, Head head, const ModelOptions& options);

}  // namespace fulltilt

// One vector for each text: how a folder asks for it, and the mean over the tokens as a block of the encoder.
//
// The classifiers of transformers read only the first token, but a frozen encoder tells far more by the mean of all. An
// ordinary block can put that mean there. With queries and keys of zero, its attention is uniform. Its values are its
// inputs, scaled up until the residual no longer counts. So the model stays one that transformers loads.
#pragma once

#include <filesystem>

#include "fulltilt/model.h"

namespace fulltilt::hub {

/// What sentence-transformers does after the encoder. The defaults are what it does for a folder of transformers.
struct Pooling {
  bool takes_first_token = false;
  bool normalizes = false;
  std::optional<int64_t> longest_text{};
  /// A step or a fault that keeps Fulltilt from giving the same embeddings, if there is any.
  std::string obstacle{};
};

/// Reads modules.json and the files that it names. A fault in them is an `obstacle`, as training can do without them.
Pooling read_pooling(const std::filesystem::path& folder);

/// How much larger than the mean of the tokens the output of that block's attention is.
inline constexpr float mean_block_gain = 256;

/// The encoder, which must have no head, with one more block that takes the mean. Its pooler has no weights yet.
Model with_mean_block(const Model& encoder);
/// Whether the last block is such a one. The configuration says so, and thus does a folder that was saved from it.
bool has_mean_block(const Model& model);
/// What the names of all the layers in an encoder's last block start with.
std::string last_block_prefix(const Model& encoder);

/// Makes a square Dense layer, such as a pooler, pass on its normalised inputs almost linearly through its tanh or
/// ReLU.
void make_transparent(Model& model, const std::string& layer);

}  // namespace fulltilt::hub

// The layers that a Hugging Face configuration describes, and how their weights are named and laid out there.
#pragma once

#include <map>
#include <set>

#include "data/records/encoding.h"
#include "formats/json.h"
#include "fulltilt/layers.h"

namespace fulltilt::hub {

struct Link {
  enum class Part : uint8_t { backbone, pooler, head };

  std::string ours;
  std::string theirs;
  /// How many leading axes of our weight belong to the layer's input. PyTorch puts those axes after the output's.
  int64_t input_axes = 0;
  /// Whether the weight is an embedding table or a convolution's kernel, which keep their axes. PyTorch flattens any
  /// other weight to a matrix or a vector.
  bool keeps_axes = false;
  Part part = Part::backbone;
};

struct Layout {
  std::vector<Link> links{};
  /// What the backbone's names start with, in a model that has a head.
  std::string prefix{};
  /// The name of the model's class in transformers, such as "BertForSequenceClassification".
  std::string classifier{};
  /// The names of the layers in each block. The first entry is the stem or the embeddings, and the last is what follows
  /// the blocks proper.
  std::vector<std::vector<std::string>> blocks{};
  std::string last_layer{};
  PreprocessorSpec preprocessor{};
  Size2 image_size = 224;
  double learning_rate = 0;
  /// Null unless the code is a library's. `last_layer` may then be empty.
  std::shared_ptr<const LibraryModel> library{};
  /// The weights that adapters leave as they are.
  std::set<std::string> fixed{};
};

struct Network {
  Symbol input;
  Symbol output;
  Layout layout;
};

/// If `outputs` is 0, the network has no head.
Network wire_encoder(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs);
Network wire_resnet(const Json& config, int64_t outputs);

}  // namespace fulltilt::hub

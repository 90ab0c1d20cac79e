// The layers that a Hugging Face configuration describes, and how their weights are named and laid out there.
#pragma once

#include <map>

#include "data/records/encoding.h"
#include "formats/json.h"
#include "fulltilt/layers.h"

namespace fulltilt::hub {

struct Link {
  enum class Part : uint8_t { backbone, pooler, head };

  std::string ours;
  std::string theirs;
  /// How many of our first axes a layer takes in. PyTorch puts those after the others.
  int64_t input_axes = 0;
  /// Whether it is a table or a convolution's kernel, which keep their axes. The others' are merged.
  bool keeps_axes = false;
  Part part = Part::backbone;
};

struct Layout {
  std::vector<Link> links{};
  /// What the backbone's names start with, in a model that has a head.
  std::string prefix{};
  /// The class that transformers builds for it.
  std::string classifier{};
  /// The names of the layers in each. The first has what comes before the blocks proper, and the last what follows.
  std::vector<std::vector<std::string>> blocks{};
  std::string last_layer{};
  Pretreatment pretreatment{};
  Size2 image_size = 224;
  double learning_rate = 0;
};

struct Network {
  Symbol input;
  Symbol output;
  Layout layout;
};

/// With no `outputs`, it has no head.
Network wire_encoder(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs);
Network wire_resnet(const Json& config, int64_t outputs);

}  // namespace fulltilt::hub

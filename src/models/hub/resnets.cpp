// timm's ResNets, which are the built-in ones under other names.
#include <fmt/format.h>

#include "models/builtin_bodies.h"
#include "models/hub/network.h"
#include "models/hub/timm_framing.h"
#include "nn/architecture.h"

namespace fulltilt::hub {
namespace {

/// Maps a layer's name to timm's block and module: "stage2_block1_3_conv" gives "layer2.0." and "conv3".
std::pair<std::string, std::string> timm_name(const std::string& layer) {
  const bool is_conv = layer.ends_with("_conv");
  if (layer.starts_with("stem_")) return {"", is_conv ? "conv1" : "bn1"};
  // No stage has ten blocks.
  const auto digit_after = [&](std::string_view word) { return layer[layer.find(word) + word.size()] - '0'; };
  const std::string block = fmt::format("layer{}.{}.", digit_after("stage"), digit_after("block") - 1);
  if (layer.find("shortcut") != std::string::npos) return {block, is_conv ? "downsample.0" : "downsample.1"};
  return {block, fmt::format("{}{}", is_conv ? "conv" : "bn", layer[layer.rfind('_') - 1])};
}

Rescaling standardizer(const Json& settings) {
  const std::array<double, 3> mean = settings.value("mean", std::array{0.485, 0.456, 0.406});
  const std::array<double, 3> deviation = settings.value("std", std::array{0.229, 0.224, 0.225});
  Rescaling scaling{{}, {}};
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    if (deviation.at(channel) <= 0) fail("its std must be above 0");
    scaling.scale.push_back(1 / (255 * deviation.at(channel)));
    scaling.offset.push_back(-mean.at(channel) / deviation.at(channel));
  }
  return scaling;
}

void read_framing(const Json& settings, Layout& layout) {
  const std::array<int64_t, 3> size = settings.value("input_size", std::array<int64_t, 3>{3, 224, 224});
  if (size[0] != 3) fail("its pretrained_cfg must have 3 channels");
  layout.image_size = {size[1], size[2]};
  layout.preprocessor.framing = timm_framing(settings);
}

}  // namespace

Network wire_resnet(const Json& config, int64_t outputs) {
  const std::string name = config.at("architecture");
  if (name != "resnet18" && name != "resnet50")
    fail("of timm's architectures, resnet18 and resnet50 are supported, and not {}", name);
  Json arguments = config.value("model_args", Json::object());
  arguments.emplace("global_pool", config.value("global_pool", "avg"));
  for (const auto& [key, value] : arguments.items()) {
    const bool is_usual = (key == "global_pool" && value == "avg") || (key == "in_chans" && value == 3) ||
                          (key.starts_with("drop_") && value == 0);
    if (!is_usual && key != "num_classes" && key != "zero_init_last")
      fail("{}={} is not supported", key, json_text(value));
  }
  const Json settings = config.value("pretrained_cfg", Json::object());
  const Symbol images = input({any_extent, any_extent, 3}, DType::float32, "images");
  const Symbol features =
      named(builtin_bodies(), name, "model").wire(Layer(standardizer(settings), {"standardize"})(images));

  Layout layout{.last_layer = "fc", .learning_rate = 1e-3};
  read_framing(settings, layout);
  std::map<std::string, std::vector<std::string>> blocks;
  for (const auto& [ours, layer] : connect({images}, {features}).layers) {
    if (!ours.ends_with("_conv") && !ours.ends_with("_norm")) continue;
    const auto [block, own] = timm_name(ours);
    const std::string theirs = block + own;
    blocks[block].push_back(ours);
    if (ours.ends_with("_conv")) {
      layout.links.push_back({ours + "/kernel", theirs + ".weight", 3, true});
      continue;
    }
    for (const auto& [weight, suffix] : {std::pair("/gamma", ".weight"),
                                         {"/beta", ".bias"},
                                         {"/moving_mean", ".running_mean"},
                                         {"/moving_variance", ".running_var"}})
      layout.links.push_back({ours + weight, theirs + suffix});
  }
  for (const auto& entry : blocks) layout.blocks.push_back(entry.second);
  layout.blocks.emplace_back();
  if (outputs == 0) return {images, features, layout};
  layout.links.push_back({"fc/kernel", "fc.weight", 1, false, Link::Part::head});
  layout.links.push_back({"fc/bias", "fc.bias", 0, false, Link::Part::head});
  return {images, Layer(Dense{outputs, Activation::linear, true, Initializer::random_uniform}, {"fc"})(features),
          layout};
}

}  // namespace fulltilt::hub

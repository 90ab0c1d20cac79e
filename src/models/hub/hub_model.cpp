#include "models/hub/hub_model.h"

#include "fulltilt/pretrained.h"
#include "models/hub/library.h"
#include "models/model_contents.h"

namespace fulltilt {

bool is_hugging_face(const Model& model) { return model.contents().hub != nullptr; }

bool takes_text(const Model& model) {
  return is_hugging_face(model) && model.contents().hub->layout.preprocessor.longest_text > 0;
}

bool has_head(const Model& model) { return !is_hugging_face(model) || model.contents().hub->outputs > 0; }

namespace hub {

bool is_of_timm(const Json& config) { return config.contains("architecture"); }

Model make_model(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs, const ModelOptions& options) {
  Network network = reading_json([&] {
    if (is_of_library(config)) return wire_library_model(config, tokenizer, outputs);
    return is_of_timm(config) ? wire_resnet(config, outputs) : wire_encoder(config, tokenizer, outputs);
  });
  Model model({network.input}, {network.output}, options);
  model.contents().hub = std::make_shared<HubOrigin>(HubOrigin{config, std::move(network.layout), outputs});
  return model;
}

std::vector<std::string> label_names(const HubOrigin& origin) {
  const Json given = origin.config.value(is_of_timm(origin.config) ? "label_names" : "id2label", Json());
  std::vector<std::string> names;
  for (size_t i = 0; std::cmp_less(i, origin.outputs); ++i) {
    const std::string number = std::to_string(i);
    const Json name = given.is_object()                      ? given.value(number, Json())
                      : given.is_array() && i < given.size() ? given[i]
                                                             : Json();
    names.push_back(name.is_string() && name != "LABEL_" + number ? name.get<std::string>() : number);
  }
  return names;
}

Optimizer fine_tuning_optimizer(const Model& model, double learning_rate) {
  Optimizer optimizer = adamw(learning_rate, 0.01);
  optimizer.schedule = Schedule{.decay = Decay::cosine, .warmup_share = 0.1};
  for (const WeightInfo& weight : model.weights()) {
    if (weight.trainable && (weight.shape.size() < 2 || weight.name.ends_with("/bias")))
      optimizer.exclude_from_weight_decay.push_back(weight.name);
  }
  return optimizer;
}

}  // namespace hub
}  // namespace fulltilt

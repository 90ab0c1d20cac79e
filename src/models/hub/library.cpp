// A library describes its model in JSON:
//
//     classifier      the name of the model's class
//     blocks          as `Layout::blocks`
//     head            the weights whose sizes depend on the number of outputs
//     last_layer      the name of the linear layer that the body leaves out, if any
//     learning_rate   the usual peak rate for fine-tuning
//     longest_text    for text, with keeps_texts_apart if it is a language model
//     pretrained_cfg  for images, in timm's form, with fixed_input_size
#include "models/hub/library.h"

#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/hub/timm_framing.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

/// It is never destroyed, as the library that it calls may end first.
std::optional<ModelLibrary>& lent_library() {
  static auto& lent = *new std::optional<ModelLibrary>();
  return lent;
}

}  // namespace

void set_model_library(ModelLibrary library) { lent_library() = std::move(library); }

bool is_language_model(const Model& model) {
  return is_hugging_face(model) && model.contents().hub->layout.preprocessor.is_language;
}

bool ModelContents::is_fixed(const WeightInfo& weight) const { return hub && hub->layout.fixed.contains(weight.name); }

namespace hub {
namespace {

Symbol image_input(const Json& settings, Layout& layout) {
  const std::array<int64_t, 3> size = settings.at("input_size");
  if (size[0] != 3) fail("it must take images of 3 channels, not {}", size[0]);
  layout.image_size = {size[1], size[2]};
  layout.preprocessor.framing = timm_framing(settings);
  const bool is_fixed = settings.value("fixed_input_size", false);
  return input({is_fixed ? size[1] : any_extent, is_fixed ? size[2] : any_extent, 3}, DType::float32, "images");
}

Symbol text_input(const Json& config, const Json& description, const TokenizerPtr& tokenizer, Layout& layout) {
  layout.preprocessor = {description.at("longest_text"), tokenizer};
  layout.preprocessor.has_token_types = tokenizer && tokenizer->has_token_types();
  layout.preprocessor.is_language = config.at(library_key).value("language", false);
  layout.preprocessor.keeps_texts_apart = description.value("keeps_texts_apart", false);
  return input({any_extent}, DType::int32, "input_ids");
}

}  // namespace

bool has_library() { return lent_library().has_value(); }

const ModelLibrary& library() {
  if (const std::optional<ModelLibrary>& lent = lent_library()) return *lent;
  fail("this model runs on PyTorch's code, and so needs the Python package's command: pip install 'fulltilt[torch]'");
}

bool is_of_library(const Json& config) { return config.contains(library_key); }

Json lora_of(const Json& config) { return config.value(library_key, Json::object()).value("lora", Json()); }

Json without_places(Json config) {
  if (!lora_of(config).is_null()) config[library_key]["lora"].erase("base");
  return config;
}

Network wire_library_model(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs) {
  const auto model = std::make_shared<const LibraryModel>(library().open_model(
      json_text(config), outputs, tokenizer ? std::optional(tokenizer->padding_id()) : std::nullopt));
  const Json description = parse_json(model->description);
  Layout layout;
  description.at("classifier").get_to(layout.classifier);
  description.at("blocks").get_to(layout.blocks);
  description.at("last_layer").get_to(layout.last_layer);
  description.at("learning_rate").get_to(layout.learning_rate);
  layout.library = model;
  const std::set<std::string> head = description.at("head");
  for (const ImportedWeight& weight : model->body.weights) {
    const std::string name = weight.layer + "/" + weight.name;
    layout.links.push_back(
        {.ours = name, .theirs = name, .part = head.contains(name) ? Link::Part::head : Link::Part::backbone});
    if (weight.role == ImportedWeight::Role::fixed) layout.fixed.insert(name);
  }
  const Symbol x = description.contains("pretrained_cfg") ? image_input(description["pretrained_cfg"], layout)
                                                          : text_input(config, description, tokenizer, layout);
  const Symbol features = Layer(model->body, {"body"})(x);
  if (outputs == 0 || layout.last_layer.empty()) return {x, features, std::move(layout)};
  for (const char* own : {"/kernel", "/bias"})
    layout.links.push_back(
        {.ours = layout.last_layer + own, .theirs = layout.last_layer + own, .part = Link::Part::head});
  const Layer last(Dense{outputs, Activation::linear, true, Initializer::random_uniform}, {layout.last_layer});
  return {x, last(features), std::move(layout)};
}

}  // namespace hub
}  // namespace fulltilt

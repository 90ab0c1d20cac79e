#include "recipes/backbone.h"

#include "data/packed_texts.h"
#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/hub/library.h"
#include "models/model_contents.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"
#include "train/device_precision.h"

namespace fulltilt::recipes {
namespace {

DType fixed_type(const HardwareOptions& hardware, const std::string& target) {
  Precision precision = hardware.precision.value_or(Precision::float32);
  if (precision == Precision::mixed) precision = mixed_precision_on(hardware, target);
  if (precision == Precision::float32) return DType::float32;
  return precision == Precision::float16 ? DType::float16 : DType::bfloat16;
}

}  // namespace

std::optional<Model> open_backbone(const TrainOptions& options, const std::optional<std::string>& target) {
  if (is_builtin(options.model)) {
    if (options.lora_rank) fail("--lora is for a pretrained model; {} has random weights", options.model);
    return std::nullopt;
  }
  require_stored_model(options.model);
  if (!options.lora_rank) return target ? load_architecture(options.model) : load_model(options.model);
  return load_with_lora(options.model, {.rank = *options.lora_rank,
                                        .fixed_type = fixed_type(options.trainer.hardware, target.value_or("")),
                                        .merges = options.merges_lora,
                                        .seed = options.trainer.seed,
                                        .with_weights = !target});
}

std::optional<std::string> base_of_adapters(const Model& model) {
  const Json lora = is_hugging_face(model) ? hub::lora_of(model.contents().hub->config) : Json();
  return lora.is_null() ? std::nullopt : std::optional(lora.at("base").get<std::string>());
}

void announce_adapters(const Model& model) {
  const std::shared_ptr<const HubOrigin>& origin = model.contents().hub;
  if (!origin || origin->layout.fixed.empty()) return;
  int64_t fixed = 0;
  for (const WeightInfo& weight : model.weights())
    fixed += model.contents().is_fixed(weight) ? element_count(weight.shape) : 0;
  announce("adapters",
           fmt::format("only those parameters are trained, beside {} fixed weights, whose matrices are held in {}",
                       grouped(fixed), hub::lora_of(origin->config).at("fixed_type").get<std::string>()));
}

TrainOptions suited_to_backbone(TrainOptions options, const std::optional<Model>& stored) {
  if (!stored || !is_language_model(*stored)) return options;
  if (!options.data_options.labels.empty() || options.data_options.task) options.new_head = true;
  if (options.new_head) return options;
  const auto refuse = [](bool is_given, std::string_view flag) {
    if (is_given) fail("{} is not for a language model; with --label, it is trained as a classifier", flag);
  };
  refuse(options.folds || options.fold, "--folds");
  refuse(options.trainer.loss || options.trainer.metrics, "--loss or --metrics");
  refuse(options.balance_classes || !options.class_weight.empty(), "--class-weight");
  refuse(options.augmentation.has_value(), "--augment");
  return options;
}

bool trains_language(const TrainOptions& options, const std::optional<Model>& stored) {
  return stored && is_language_model(*stored) && !options.new_head;
}

Dataset packed_rows(const Dataset& texts, std::string_view topic) {
  const PackedTexts packed = pack_texts(texts);
  announce(topic, fmt::format("{} of {} in {} of {} tokens, of which {:.0f}% are padding",
                              counted(packed.learnt_tokens, "token"), counted(texts.count(), "text"),
                              counted(packed.rows.count(), "row"),
                              packed.rows.selection()->inputs[0]->example().shape[0], 100 * packed.padding_share));
  return packed.rows;
}

}  // namespace fulltilt::recipes

// Preparing a pretrained model for fine-tuning: its head, its frozen blocks and its optimizer.
#include "core/integers.h"
#include "fulltilt/predictions.h"
#include "fulltilt/pretrained.h"
#include "models/freezing.h"
#include "models/heads.h"
#include "models/hub/hub_model.h"
#include "models/hub/library.h"
#include "models/keras/model_changes.h"
#include "models/model_contents.h"
#include "models/tuning_recipe.h"

namespace fulltilt {
namespace {

bool makes_a_head(const Model& backbone, const FineTuningOptions& options) {
  return options.new_head ||
         (is_hugging_face(backbone) && !backbone.contents().hub->is_of_run && !is_language_model(backbone));
}

/// Whether a new head would end in a Dense layer, which can be fitted, reordered and rescaled.
bool ends_in_dense(const Model& backbone) {
  const std::shared_ptr<const HubOrigin>& origin = backbone.contents().hub;
  return !origin || !origin->layout.library || !origin->layout.last_layer.empty();
}

/// A library's text model has no block that takes the mean. Its first token varies so little from text to text that a
/// head fitted to it would magnify every change that tuning makes, so such a head is fitted only if nothing else moves.
bool may_fit_head(const Model& backbone, const FineTuningOptions& options) {
  const bool is_library_text = takes_text(backbone) && backbone.contents().hub->layout.library;
  return ends_in_dense(backbone) && (!is_library_text || options.frozen_blocks == all_blocks);
}

/// The model's output for each of the data's labels, or nothing if its head is for other labels. If either side only
/// numbers its labels, they are matched by order.
std::optional<Axes> outputs_for(const HubOrigin& origin, const Selection& data, const Head& head) {
  if (origin.outputs != head.layer.units) return std::nullopt;
  Axes in_order = axis_range(origin.outputs);
  const auto are_numbered = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(in_order, [&](int64_t i) { return names[i] == std::to_string(i); });
  };
  const Vocabulary own(hub::label_names(origin),
                       data.encoding ? data.encoding->target.names.matching() : Matching::exact);
  if (!data.encoding || origin.outputs == 1 || are_numbered(own.names()) ||
      are_numbered(data.encoding->target.names.names()))
    return in_order;
  Axes outputs;
  for (const std::string& name : data.encoding->target.names.names()) outputs.push_back(own.find(name).value_or(-1));
  if (origin.layout.last_layer.empty() && outputs != in_order) return std::nullopt;
  return std::ranges::is_permutation(outputs, in_order) ? std::optional(outputs) : std::nullopt;
}

void reorder_outputs(Model& model, const Axes& outputs) {
  for (const char* own : {"/kernel", "/bias"}) {
    const std::string name = model.contents().hub->layout.last_layer + own;
    const Array before = model.weight(name);
    Array after(before.type());
    const std::span<float> values = after.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = before.values<float>()[i - (i % outputs.size()) + outputs[i % outputs.size()]];
    model.set_weight(name, after);
  }
}

/// The loss by which a head can be fitted ahead of training: its own, or one that wants much the same outputs.
std::optional<LinearLoss> linear_loss_for(const Score& loss) {
  const std::string name = name_of(loss);
  if (name.starts_with("binary_") && name.ends_with("crossentropy")) return LinearLoss::sigmoid;
  if (name.ends_with("crossentropy") || name == "kl_divergence") return LinearLoss::softmax;
  if (contains(std::array{"mean_squared_error", "mean_absolute_error", "huber", "log_cosh"}, name))
    return LinearLoss::squared;
  return std::nullopt;
}

enum class HeadStart : uint8_t { kept, random, fitted };

Model with_hub_head(const Model& backbone, int64_t outputs, HeadStart start, uint64_t seed) {
  const HubOrigin& origin = *backbone.contents().hub;
  const bool has_pooler = start == HeadStart::fitted && takes_text(backbone) && !origin.layout.library;
  Json config = origin.config;
  // The data names the labels from now on.
  for (const char* key : {"id2label", "label_names"}) config.erase(key);
  if (is_language_model(backbone)) config[hub::library_key].erase("language");
  // A fitted head has its penalty in place of dropout, which would only blur the features that it was fitted to.
  if (has_pooler) config[config.at("model_type") == "distilbert" ? "seq_classif_dropout" : "classifier_dropout"] = 0.0;
  Model model = hub::make_model(config, origin.layout.preprocessor.tokenizer, outputs, {backbone.name(), seed});
  for (const hub::Link& link : origin.layout.links) {
    // A classifier has none of the layers with which a language model predicts tokens.
    const bool is_wanted =
        start == HeadStart::kept ||
        (link.part != hub::Link::Part::head && std::ranges::count(model.weights(), link.ours, &WeightInfo::name) > 0);
    if (is_wanted && backbone.contents().has_value(link.ours)) model.set_weight(link.ours, backbone.weight(link.ours));
  }
  if (!has_pooler) return model;
  // Of the layers between the encoder and the last one, only a classifier's pooler has learnt anything of use.
  const hub::Layout& layout = model.contents().hub->layout;
  for (const hub::Link& link : layout.links) {
    const std::string layer = link.ours.substr(0, link.ours.rfind('/'));
    if (link.part != hub::Link::Part::backbone && layer != layout.last_layer &&
        !(has_head(backbone) && model.contents().has_value(link.ours)))
      hub::make_transparent(model, layer);
  }
  return model;
}

/// A model with a head for the data, before anything is frozen.
struct Headed {
  Model model;
  std::string description{};
  /// Set if the head is to be fitted.
  std::optional<LinearLoss> linear_loss{};
  bool is_random = false;
};

/// Makes the block that takes the mean part of the head, so that it counts neither for freezing nor for the depth.
void hide_mean_block(Headed& headed) {
  HubOrigin origin = *headed.model.contents().hub;
  if (!origin.mean_block.empty()) return;
  origin.mean_block = hub::last_block_prefix(headed.model);
  origin.layout.blocks.erase(origin.layout.blocks.end() - 2);
  // This makes a new model, as the old one may be the caller's.
  headed.model = with_prefix_frozen(headed.model, origin.mean_block);
  headed.model.contents().hub = std::make_shared<HubOrigin>(std::move(origin));
  if (!headed.description.empty()) headed.description += ", on the mean over the tokens";
}

Headed with_head(const Model& backbone, const Selection& data, const FineTuningOptions& options) {
  const std::shared_ptr<const HubOrigin>& origin = backbone.contents().hub;
  Head head = head_for(data, options.loss);
  if (origin) head = of_logits(head);
  const std::optional<Axes> kept = options.new_head ? std::nullopt : outputs_for(*origin, data, head);
  const bool may_fit = !kept && !data.is_of_format_1 && may_fit_head(backbone, options);
  const std::optional<LinearLoss> linear = may_fit ? linear_loss_for(head.loss) : std::nullopt;
  const HeadStart start = kept ? HeadStart::kept : linear ? HeadStart::fitted : HeadStart::random;
  const bool takes_mean = linear && takes_text(backbone) && !has_head(backbone) && !origin->layout.library &&
                          !origin->pooling.takes_first_token;
  const int64_t outputs = head.layer.units;
  Headed headed{
      origin ? with_hub_head(takes_mean ? hub::with_mean_block(backbone) : backbone, outputs, start, options.seed)
             : keras::with_new_head(backbone, head.layer, options.seed),
      fmt::format("{}, with {} output{}", kept ? "the model's own" : "new", outputs, outputs == 1 ? "" : "s"), linear};
  headed.is_random = start == HeadStart::random;
  if (kept && ends_in_dense(backbone)) reorder_outputs(headed.model, *kept);
  if (start == HeadStart::random && may_fit)
    headed.description += fmt::format("; it starts at random, as it cannot be fitted first for {}", name_of(head.loss));
  headed.model.contents().settings = {{}, head.loss, metrics_for(head.loss)};
  return headed;
}

/// The Dense layer that a model with a new head ends in, but for any layers that do nothing.
const Architecture::Call& head_call(const Architecture& architecture) {
  const Architecture::Call* call = &architecture.calls[architecture.outputs[0] - architecture.inputs.size()];
  while (!std::holds_alternative<Dense>(architecture.layers[call->layer].layer.config()))
    call = &architecture.calls[call->inputs[0] - architecture.inputs.size()];
  return *call;
}

/// A Keras model's head may give several rows for each example, which no one vector of features explains.
bool takes_one_vector(const ModelContents& model) {
  return model.outline.shapes[head_call(model.architecture).inputs[0]].size() == 2;
}

}  // namespace

ModelNeeds needs_of_backbone(const Model& backbone, const FineTuningOptions& options) {
  if (!makes_a_head(backbone, options)) return needs_of(backbone, options.loss);
  ModelNeeds needs = needs_of(backbone);
  const ModelNeeds of_loss = needs_of(options.loss);
  needs.outputs = 0;
  needs.task = of_loss.task;
  needs.one_hot = of_loss.one_hot;
  // A head that was trained for a regression gives the original units.
  const bool may_keep_regression =
      !options.new_head && backbone.settings().loss && needs_of(backbone.settings().loss).task == TargetKind::numeric;
  needs.standardize_targets = of_loss.standardize_targets && !may_keep_regression && ends_in_dense(backbone);
  if (is_language_model(backbone)) {
    PreprocessorSpec of_classifier = *needs.preprocessor;
    of_classifier.is_language = false;
    needs.preprocessor = std::make_shared<const PreprocessorSpec>(std::move(of_classifier));
  }
  return needs;
}

FineTuning fine_tuning(const Model& backbone, const Dataset& data, const FineTuningOptions& options) {
  const std::shared_ptr<const HubOrigin>& origin = backbone.contents().hub;
  backbone.contents().reclaim();
  Headed headed{backbone};
  if (makes_a_head(backbone, options)) {
    const SelectionPtr examples = selection_of(data);
    headed = in_context(data.name(), [&] { return with_head(backbone, *examples, options); });
  }
  if (hub::has_mean_block(headed.model)) hide_mean_block(headed);
  FineTuning tuning{headed.model, headed.description};
  if (options.frozen_blocks) {
    Frozen frozen = freeze(tuning.model, *options.frozen_blocks);
    tuning.model = frozen.model;
    tuning.frozen = std::move(frozen.description);
  }
  if (hub::has_mean_block(headed.model)) {
    const std::string& prefix = headed.model.contents().hub->mean_block;
    tuning.model =
        with_inference_mode(with_prefix_frozen(tuning.model, prefix),
                            [&](const std::string& name, const Layer& /*layer*/) { return name.starts_with(prefix); });
  }
  if (!origin && !options.new_head) return tuning;
  const bool fits_head = headed.linear_loss && takes_one_vector(tuning.model.contents());
  TuningTask task{fits_head, options.frozen_blocks == all_blocks};
  task.has_random_head = headed.is_random && is_hugging_face(backbone) && backbone.contents().hub->layout.library;
  if (task.has_random_head) task.examples = data.count();
  if (fits_head) {
    const ModelContents& model = tuning.model.contents();
    const int64_t features = model.outline.shapes[head_call(model.architecture).inputs[0]].back();
    task.examples = data.count();
    task.fits_head_to_all =
        data.count() <= most_linear_examples(features, model.outline.shapes[model.architecture.outputs[0]].back());
  }
  tuning.model = with_tuning_recipe(tuning.model, task);
  if (!fits_head) return tuning;
  const Architecture& architecture = tuning.model.contents().architecture;
  const std::string& layer = architecture.layers[head_call(architecture).layer].name;
  tuning.model.contents().new_head = {layer, headed.linear_loss.value(), tuning.model.weight(layer + "/kernel")};
  return tuning;
}

}  // namespace fulltilt

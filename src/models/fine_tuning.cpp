// Preparing a pretrained model for fine-tuning: its head, its frozen blocks and its optimizer.
#include "core/integers.h"
#include "fulltilt/predictions.h"
#include "fulltilt/pretrained.h"
#include "models/freezing.h"
#include "models/heads.h"
#include "models/hub/hub_model.h"
#include "models/keras/model_changes.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

constexpr double keras_backbone_rate = 1e-4;
/// Training only the head can use a higher rate, as there are no pretrained weights to spoil.
constexpr double head_rate = 3e-3;

bool fits_a_head(const Model& backbone, const FineTuningOptions& options) {
  return options.new_head || (is_hugging_face(backbone) && !backbone.contents().hub->is_of_run);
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

Model with_hub_head(const Model& backbone, int64_t outputs, bool keeps_head, uint64_t seed) {
  const HubOrigin& origin = *backbone.contents().hub;
  Json config = origin.config;
  // The data names the labels from now on.
  for (const char* key : {"id2label", "label_names"}) config.erase(key);
  Model model = hub::make_model(config, origin.layout.preprocessor.tokenizer, outputs, {backbone.name(), seed});
  for (const hub::Link& link : origin.layout.links) {
    if ((keeps_head || link.part != hub::Link::Part::head) && backbone.contents().has_value(link.ours))
      model.set_weight(link.ours, backbone.weight(link.ours));
  }
  return model;
}

FineTuning with_head(const Model& backbone, const Selection& data, const FineTuningOptions& options) {
  const std::shared_ptr<const HubOrigin>& origin = backbone.contents().hub;
  Head head = head_for(data, options.loss);
  if (origin) head = of_logits(head);
  const std::optional<Axes> kept = options.new_head ? std::nullopt : outputs_for(*origin, data, head);
  const bool keeps_head = kept.has_value();
  const int64_t outputs = head.layer.units;
  Model model = origin ? with_hub_head(backbone, outputs, keeps_head, options.seed)
                       : keras::with_new_head(backbone, head.layer, options.seed);
  if (kept) reorder_outputs(model, *kept);
  model.contents().settings = {{}, head.loss, metrics_for(head.loss)};
  return {model, fmt::format("{}, with {} output{}", keeps_head ? "the model's own" : "new", outputs,
                             outputs == 1 ? "" : "s")};
}

}  // namespace

ModelNeeds needs_of_backbone(const Model& backbone, const FineTuningOptions& options) {
  if (!fits_a_head(backbone, options)) return needs_of(backbone, options.loss);
  ModelNeeds needs = needs_of(backbone);
  const ModelNeeds of_loss = needs_of(options.loss);
  needs.outputs = 0;
  needs.task = of_loss.task;
  needs.one_hot = of_loss.one_hot;
  // A head that was trained for a regression gives the original units.
  const bool may_keep_regression =
      !options.new_head && backbone.settings().loss && needs_of(backbone.settings().loss).task == TargetKind::numeric;
  needs.standardize_targets = of_loss.standardize_targets && !may_keep_regression;
  return needs;
}

FineTuning fine_tuning(const Model& backbone, const Dataset& data, const FineTuningOptions& options) {
  const std::shared_ptr<const HubOrigin>& origin = backbone.contents().hub;
  backbone.contents().reclaim();
  FineTuning tuning{backbone};
  if (fits_a_head(backbone, options)) {
    const SelectionPtr examples = selection_of(data);
    tuning = in_context(data.name(), [&] { return with_head(backbone, *examples, options); });
  }
  if (options.frozen_blocks) {
    Frozen frozen = freeze(tuning.model, *options.frozen_blocks);
    tuning.model = frozen.model;
    tuning.frozen = std::move(frozen.description);
  }
  if (origin || options.new_head) {
    const double rate = options.frozen_blocks == all_blocks ? head_rate
                        : origin                            ? origin->layout.learning_rate
                                                            : keras_backbone_rate;
    tuning.model.contents().settings.optimizer = hub::fine_tuning_optimizer(tuning.model, rate);
    tuning.model.contents().recipe = {.usual_epochs = 3,
                                      .warmup_steps = 20,
                                      .averaging = 0.1,
                                      .patience_steps = 100,
                                      .most_patience = 4,
                                      .tolerance = 1e-2};
  }
  return tuning;
}

}  // namespace fulltilt

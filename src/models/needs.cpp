// What a model and its loss say about how data should be read.
#include "core/integers.h"
#include "fulltilt/predictions.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"
#include "nn/scores.h"

namespace fulltilt {

ModelNeeds needs_of(const Score& loss) {
  const std::string name = loss ? name_of(loss) : "";
  if (takes_class_numbers(loss)) return {.task = TargetKind::classes};
  if (name.starts_with("categorical_") || name == "kl_divergence")
    return {.task = TargetKind::classes, .one_hot = true};
  if (name.starts_with("binary_")) return {.task = TargetKind::multi_label};
  // The others depend on the targets' sign or ratio.
  if (contains(std::array{"mean_squared_error", "mean_absolute_error", "huber", "log_cosh"}, name))
    return {.task = TargetKind::numeric};
  const bool is_quantity = name.starts_with("mean_") || name == "poisson";
  return {.task = is_quantity ? std::optional(TargetKind::numeric) : std::nullopt, .standardize_targets = !loss};
}

ModelNeeds needs_of(const Model& model, const Score& loss) {
  const ModelContents& contents = model.contents();
  const std::vector<LossTerm> terms = loss_terms(model.settings(), contents.architecture.outputs.size());
  ModelNeeds needs = needs_of(loss || terms.empty() ? loss : terms[0].score);
  needs.input = model.input_shapes()[0];
  const Shape& output = contents.outline.shapes[contents.architecture.outputs[0]];
  if (output.size() <= 2) needs.outputs = output.size() == 2 ? std::max<int64_t>(output[1], 0) : 1;
  needs.one_hot = needs.one_hot || (needs.task == TargetKind::multi_label && needs.outputs > 1);
  needs.standardize_targets = needs.standardize_targets && model.output_activation() == Activation::linear;
  if (contents.hub) {
    needs.pretreatment = {contents.hub, &contents.hub->layout.pretreatment};
    needs.usual_image_size = contents.hub->layout.image_size.height;
  }
  return needs;
}

}  // namespace fulltilt

#include "train/preparation.h"

#include <cmath>

#include "core/check.h"
#include "core/integers.h"
#include "data/values.h"
#include "models/hub/hub_model.h"
#include "nn/scores.h"
#include "train/scoring.h"

namespace fulltilt {
namespace {

/// Where the shapes do not suit the loss, tracing it will say so.
void check_labels(const Array& labels, const Score& loss, const Shape& outputs) {
  const int64_t classes = outputs.empty() ? 1 : outputs.back();
  const int64_t per_example = example_size(labels);
  const std::string name = name_of(loss);
  if (takes_class_numbers(loss) && classes > 1 && labels.size() * classes == element_count(outputs)) {
    const auto* sparse = loss.target<SparseCategoricalCrossentropy>();
    const double ignored = sparse != nullptr && sparse->ignore_class ? static_cast<double>(*sparse->ignore_class) : 0;
    for_each_value(labels, [&](int64_t position, double label) {
      if ((label >= 0 && label < static_cast<double>(classes) && label == static_cast<int32_t>(label)) ||
          label == ignored)
        return;
      fail(
          "example {} has the label {}, which is out of range: the model has {} classes, so a label is a whole number "
          "from 0 to {}",
          position / per_example, label, classes, classes - 1);
    });
  } else if (name.ends_with("crossentropy") && !takes_class_numbers(loss) && labels.size() == element_count(outputs)) {
    for_each_value(labels, [&](int64_t position, double label) {
      if (label >= 0 && label <= 1) return;
      fail("example {} has the label {}, which is out of range: {} takes labels from 0 to 1", position / per_example,
           label, name);
    });
  }
}

/// Arrays could pass for what a Hugging Face model takes, and give wrong results.
void check_pretreatment(const Array& input, const Pretreatment& own) {
  if (own.longest_text > 0 && example_size(input) > own.longest_text)
    fail("each example has {} tokens, but the model has positions for {}", example_size(input), own.longest_text);
  if (!own.framing || input.dtype() != DType::float32) return;
  const auto [least, most] = std::ranges::minmax(input.values<float>());
  if (least < 0 || (most > 0 && most <= 1))
    fail("its pixels go from {} to {}, but the model takes 0 to 255, and standardises them itself", least, most);
}

}  // namespace

Preparation::Preparation(const Engine& engine, Task task, std::map<int64_t, double> class_weight)
    : engine_(engine), task_(task), class_weight_(std::move(class_weight)) {
  for (const auto& [label, weight] : class_weight_) {
    if (label < 0 || weight < 0 || !std::isfinite(weight)) {
      fail("class {} has the weight {}, but both must be numbers from 0", label, weight);
    }
  }
}

void Preparation::operator()(Examples& examples, const std::vector<TensorType>& inputs) {
  if (task_ == Task::predict) examples = {examples.inputs};
  // A step of the user's own may do anything with its inputs and targets.
  const TrainerOptions& options = engine_.options();
  if (task_ == Task::predict || !(task_ == Task::train ? options.train_step : options.test_step)) {
    check_ids(examples.inputs);
    if (const auto& hub = engine_.model().contents().hub; hub && !examples.inputs.empty())
      check_pretreatment(examples.inputs[0], hub->layout.pretreatment);
    if (task_ != Task::predict && !inputs.empty()) check_targets(examples, inputs);
  }
  if (!class_weight_.empty() && !inputs.empty()) weigh_classes(examples, inputs);
}

const std::vector<Shape>& Preparation::output_shapes(const std::vector<TensorType>& types) {
  if (types != input_types_) {
    const Architecture& architecture = engine_.model().contents().architecture;
    output_shapes_ = pick(outline(architecture, types).shapes, architecture.outputs);
    input_types_ = types;
  }
  return output_shapes_;
}

void Preparation::check_ids(const std::vector<Array>& inputs) const {
  const Architecture& architecture = engine_.model().contents().architecture;
  if (inputs.size() != architecture.inputs.size()) return;
  for (const Architecture::Call& call : architecture.calls) {
    const Architecture::NamedLayer& named = architecture.layers[call.layer];
    const auto* embedding = std::get_if<Embedding>(&named.layer.config());
    if (embedding == nullptr || call.inputs[0] >= inputs.size()) continue;
    const Array& ids = inputs[call.inputs[0]];
    for_each_value(ids, [&](int64_t position, double id) {
      if (id >= 0 && id < static_cast<double>(embedding->input_dim)) return;
      fail("example {} has the id {}, but the embedding '{}' has those from 0 to {}", position / example_size(ids), id,
           named.name, embedding->input_dim - 1);
    });
  }
}

void Preparation::check_targets(const Examples& examples, const std::vector<TensorType>& inputs) {
  const std::vector<Shape>& outputs = output_shapes(inputs);
  const std::vector<LossTerm> terms = loss_terms(engine_.settings(), outputs.size());
  for (const LossTerm& term : terms) {
    check_labels(examples.targets[target_for(term.output, outputs.size(), examples.targets.size(), terms)], term.score,
                 outputs[term.output]);
  }
}

void Preparation::weigh_classes(Examples& examples, const std::vector<TensorType>& inputs) {
  const auto classes = examples.targets.size() == 1 ? classes_of(examples.targets[0]) : std::nullopt;
  if (!classes) fail("class weights need targets that are class numbers or one-hot rows, for one output");
  if (!examples.sample_weights.empty() && example_size(examples.sample_weights[0]) != 1) {
    fail("beside class weights, there must be one sample weight for each example");
  }
  if (const int64_t last = class_weight_.rbegin()->first;
      !engine_.options().train_step && last >= std::max<int64_t>(join({1}, output_shapes(inputs)[0]).back(), 2)) {
    fail("there is a weight for class {}, but the model has no such class", last);
  }
  std::vector<float> weights;
  for (const int32_t label : *classes) {
    const double own = examples.sample_weights.empty() ? 1 : examples.sample_weights[0].at(std::ssize(weights));
    weights.push_back(static_cast<float>(class_weight_.contains(label) ? own * class_weight_.at(label) : own));
  }
  examples.sample_weights = {Array({std::ssize(weights)}, weights)};
}

}  // namespace fulltilt

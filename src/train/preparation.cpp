#include "train/preparation.h"

#include <cmath>

#include "core/check.h"
#include "data/values.h"
#include "nn/scores.h"

namespace fulltilt {

Preparation::Preparation(const Engine& engine, Task task, std::map<int64_t, double> class_weight)
    : engine_(engine), task_(task), class_weight_(std::move(class_weight)) {
  for (const auto& [label, weight] : class_weight_) {
    if (label < 0 || weight < 0 || !std::isfinite(weight)) {
      fail("class {} has the weight {}, but both must be numbers from 0", label, weight);
    }
  }
}

void Preparation::operator()(Examples& examples) {
  if (task_ == Task::predict) {
    examples = {examples.inputs};
    return;
  }
  // A step of the user's own may do anything with its inputs and targets.
  const bool is_default = !(task_ == Task::train ? engine_.options().train_step : engine_.options().test_step);
  if (is_default && examples.targets.size() == 1) check_labels(examples);
  if (!class_weight_.empty()) weigh_classes(examples);
}

const Shape& Preparation::output_shape(const std::vector<Array>& inputs) {
  std::vector<TensorType> types;
  types.reserve(inputs.size());
  for (const Array& input : inputs) types.push_back(input.type());
  if (types != input_types_) {
    const Architecture& architecture = engine_.model().contents().architecture;
    output_shape_ = outline(architecture, types).shapes[architecture.outputs[0]];
    input_types_ = types;
  }
  return output_shape_;
}

void Preparation::check_labels(const Examples& examples) {
  const Array& labels = examples.targets[0];
  const Shape& outputs = output_shape(examples.inputs);
  const Score& loss = engine_.settings().loss;
  const int64_t classes = outputs.back();
  const int64_t per_example = example_size(labels);
  // Where the shapes do not suit the loss, tracing it will say so.
  if (takes_class_numbers(loss) && classes > 1 && labels.size() * classes == element_count(outputs)) {
    for_each_value(labels, [&](int64_t position, double label) {
      if (label >= 0 && label < static_cast<double>(classes) && label == static_cast<int32_t>(label)) return;
      fail(
          "example {} has the label {}, which is out of range: the model has {} classes, so a label is a whole number "
          "from 0 to {}",
          position / per_example, label, classes, classes - 1);
    });
  } else if (name_of(loss).ends_with("crossentropy") && !takes_class_numbers(loss) &&
             labels.size() == element_count(outputs)) {
    for_each_value(labels, [&](int64_t position, double label) {
      if (label >= 0 && label <= 1) return;
      fail("example {} has the label {}, which is out of range: {} takes labels from 0 to 1", position / per_example,
           label, name_of(loss));
    });
  }
}

void Preparation::weigh_classes(Examples& examples) {
  const auto classes = examples.targets.size() == 1 ? classes_of(examples.targets[0]) : std::nullopt;
  if (!classes) fail("class weights need targets that are class numbers or one-hot rows");
  if (const int64_t last = class_weight_.rbegin()->first;
      !engine_.options().train_step && last >= std::max<int64_t>(output_shape(examples.inputs).back(), 2)) {
    fail("there is a weight for class {}, but the model has no such class", last);
  }
  std::vector<float> weights;
  for (const int32_t label : *classes) {
    const double own = examples.sample_weights ? examples.sample_weights->at(std::ssize(weights)) : 1;
    weights.push_back(static_cast<float>(class_weight_.contains(label) ? own * class_weight_.at(label) : own));
  }
  examples.sample_weights = Array({std::ssize(weights)}, weights);
}

}  // namespace fulltilt

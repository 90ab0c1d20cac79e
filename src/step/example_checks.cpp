#include "step/example_checks.h"

#include "core/check.h"
#include "core/integers.h"
#include "data/values.h"
#include "models/hub/hub_model.h"
#include "nn/augmentation/augment.h"
#include "nn/scores.h"
#include "step/scoring.h"

namespace fulltilt {
namespace {

/// Labels whose shape does not suit the loss pass here: tracing the loss gives the better error for them.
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

/// Catches arrays that have the right type for a Hugging Face model, but are too long or already scaled.
void check_against_preprocessor(const Array& input, const PreprocessorSpec& own) {
  if (own.longest_text > 0 && example_size(input) > own.longest_text)
    fail("each example has {} tokens, but the model has positions for {}", example_size(input), own.longest_text);
  if (!own.framing || input.dtype() != DType::float32) return;
  const auto [least, most] = std::ranges::minmax(input.values<float>());
  if (least < 0 || (most > 0 && most <= 1))
    fail("its pixels go from {} to {}, but the model takes 0 to 255, and standardises them itself", least, most);
}

}  // namespace

bool moves_pixels(const Augmentation& augmentation) {
  return changes_images(geometric_part(augmentation)) && !augmentation.fixed_targets;
}

bool are_labels(const Array& targets) {
  bool are_binary = true;
  for_each_value(targets,
                 [&](int64_t /*position*/, double value) { are_binary = are_binary && (value == 0 || value == 1); });
  return are_binary || (example_size(targets) > 1 && classes_of(targets));
}

void fail_for_coordinates(int64_t values) {
  fail(
      "each example has {} numeric targets, which may be coordinates, and a flip or any other geometric change would "
      "not move them; if they stay right when the image moves, add fixed_targets to the augmentation, as in "
      "flip,fixed_targets",
      values);
}

ExampleChecker::ExampleChecker(const TrainerConfig& trainer, Task task, const Augmentation& augmentation)
    : trainer_(trainer), task_(task), moves_pixels_(task == Task::train && moves_pixels(augmentation)) {}

void ExampleChecker::check(const Examples& examples, const std::vector<TensorType>& inputs) {
  // A step of the user's own may do anything with its inputs and targets.
  const TrainerOptions& options = trainer_.options();
  const bool has_own_step = task_ != Task::predict && (task_ == Task::train ? options.train_step : options.test_step);
  if (!has_own_step && !trainer_.is_exported()) {
    check_ids(examples.inputs);
    if (const auto& hub = trainer_.model().contents().hub; hub && !examples.inputs.empty())
      check_against_preprocessor(examples.inputs[0], hub->layout.preprocessor);
    if (task_ != Task::predict && !inputs.empty()) check_targets(examples, inputs);
  }
  if (moves_pixels_ && !inputs.empty()) require_no_coordinates(examples, inputs);
}

const std::vector<Shape>& ExampleChecker::output_shapes(const std::vector<TensorType>& types) {
  if (types != input_types_) {
    const Architecture& architecture = trainer_.model().contents().architecture;
    output_shapes_ = pick(outline(architecture, types).shapes, architecture.outputs);
    input_types_ = types;
  }
  return output_shapes_;
}

void ExampleChecker::check_ids(const std::vector<Array>& inputs) const {
  const Architecture& architecture = trainer_.model().contents().architecture;
  if (inputs.size() != architecture.inputs.size()) return;
  for (const Architecture::Call& call : architecture.calls) {
    const Architecture::NamedLayer& named = architecture.layers[call.layer];
    const auto* embedding = std::get_if<Embedding>(&named.layer.config());
    // A model of text takes the token types out of its input before it looks up the words.
    const bool is_of_words = trainer_.model().contents().hub && named.name == "embeddings.word_embeddings";
    const size_t input = is_of_words ? 0 : call.inputs[0];
    if (embedding == nullptr || input >= inputs.size()) continue;
    const Array& ids = inputs[input];
    for_each_value(ids, [&](int64_t position, double id) {
      if (is_of_words && id >= second_text_mark) id -= second_text_mark;
      if (id >= 0 && id < static_cast<double>(embedding->input_dim)) return;
      fail("example {} has the id {}, but the embedding '{}' has those from 0 to {}", position / example_size(ids), id,
           named.name, embedding->input_dim - 1);
    });
  }
}

void ExampleChecker::check_targets(const Examples& examples, const std::vector<TensorType>& inputs) {
  const std::vector<Shape>& outputs = output_shapes(inputs);
  const std::vector<LossTerm> terms = loss_terms(trainer_.settings(), outputs.size());
  for (const LossTerm& term : terms) {
    check_labels(examples.targets[target_for(term.output, outputs.size(), examples.targets.size(), terms)], term.score,
                 outputs[term.output]);
  }
}

void ExampleChecker::require_no_coordinates(const Examples& examples, const std::vector<TensorType>& inputs) const {
  const std::vector<LossTerm> terms =
      loss_terms(trainer_.settings(), trainer_.model().contents().architecture.outputs.size());
  int64_t values = 0;
  for (size_t i = 0; i < examples.targets.size(); ++i) {
    const Array& targets = examples.targets[i];
    const std::string loss = terms.size() == examples.targets.size() ? name_of(terms[i].score) : "";
    const bool is_for_labels = loss.ends_with("crossentropy") || loss.ends_with("hinge") || loss == "kl_divergence";
    // Masks are refused as the step is traced.
    const auto is_like_it = [&](const TensorType& input) {
      return input.shape.size() > 2 && targets.shape().size() > 2 &&
             std::ranges::equal(std::span(input.shape).first(3), std::span(targets.shape()).first(3));
    };
    if (targets.shape().size() > 3 || std::ranges::any_of(inputs, is_like_it)) return;
    if (!is_for_labels && !are_labels(targets)) values += example_size(targets);
  }
  if (values > 1) fail_for_coordinates(values);
}

}  // namespace fulltilt

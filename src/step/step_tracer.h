// The Step that a step function is handed. It records what the function does, as a graph.
#pragma once

#include "fulltilt/augment.h"
#include "graph/graph.h"
#include "models/model_contents.h"
#include "nn/traced_state.h"
#include "transforms/scaled_gradients.h"

namespace fulltilt {

// A step is given these three with its data, and reads them by name as if they were state.
/// See `Chunk::target_scaling`.
inline const std::string target_scaling_name = "target_scaling";
/// A view's number, and how many examples of the pass came before the execution.
inline const std::string view_name = "view";
/// Whether the execution is the first of an epoch or a pass.
inline const std::string begins_pass_name = "begins_pass";

class StepTracer final : public Step, private Environment {
 public:
  /// `settings` has an optimizer if the mode is training. Its learning rate is multiplied by `learning_rate_scale`.
  StepTracer(const ModelContents& model, const CompileSettings& settings, Mode mode, double learning_rate_scale);

  /// Keys each layer's random numbers by its name. By default they follow its seed, or else its position.
  void draw_by_names() { positional_names_.clear(); }

  using Step::forward;
  using Step::log_metrics;
  using Step::loss;
  std::vector<Tensor> forward(const std::vector<Tensor>& inputs, Mode mode) override;
  Mode mode() const override { return mode_; }
  Tensor loss(const Batch& batch, const std::vector<Tensor>& outputs) const override;
  std::vector<Tensor> parameters() const override;
  void apply(const std::vector<Tensor>& gradients) override;
  void log(const std::string& name, const Tensor& value) override;
  void log_metrics(const Batch& batch, const std::vector<Tensor>& outputs) override;
  Tensor random_uniform(const Shape& shape) override { return fulltilt::random_uniform(next_key(), shape); }
  /// A key for the step's own random numbers, which is another at each call and in each step.
  WordPair next_key() { return random_key("/step", "/step"); }
  TracedState& state() { return state_; }

  /// Augments a training batch. The losses then take its soft targets, and the metrics the original labels.
  Batch augmented(const Model& model, const Batch& batch, const Augmentation& augmentation);
  /// Augments a batch for a test-time view. See `TraceStep` for `example_offsets`.
  Batch viewed(const Model& model, const Batch& batch, const Augmentation& augmentation, const Tensor& example_offsets);
  /// Makes metrics, and losses of ratios, undo the standardising of the first target. See `Chunk::target_scaling`.
  void measure_in_original_units(const TensorType& scaling);

  /// For float16. From now on, every gradient for the weights is taken of the scaled loss, in a user's step too, and an
  /// update whose gradients overflowed is skipped.
  void scale_loss();

  /// Ends the step, and returns the state that it reads and writes.
  const TracedState& finish();
  /// What the step has logged: scalars, and tallies with one axis.
  const std::map<std::string, Tensor>& logs() const { return logs_; }

 private:
  Tensor weight(const WeightRequest& request) override;
  void update(const std::string& weight, const Tensor& value) override;
  WordPair random_key(const std::string& caller, const std::string& path) override;
  void penalize(const Tensor& penalty) override { activity_penalties_.push_back(penalty); }
  ImportedResults build(const Imported& layer, const ImportedCall& call) override;
  /// What the step computes with for a weight. See `Optimizer::averaging`.
  Tensor value_of(const std::string& weight, const TensorType& type) const;
  void require_training(std::string_view action) const;
  /// The name of the count of steps that random numbers are keyed by.
  const std::string& counter() const;
  void record(const std::string& name, const Tensor& value);
  /// The current loss scale if any of `sources` is a weight, and otherwise undefined.
  Tensor loss_scale_for(const std::vector<Tensor>& sources);
  std::vector<Masked> with_masks(const std::vector<Tensor>& outputs) const;

  const ModelContents& model_;
  const CompileSettings& settings_;
  Mode mode_;
  double learning_rate_scale_;
  std::vector<WeightInfo> trainable_;
  std::vector<LossTerm> terms_;
  std::vector<Tensor> activity_penalties_;
  Tensor target_scaling_;
  /// For each layer, the name that Keras would give it in a new process, which stands for its position.
  std::map<std::string, std::string> positional_names_;
  /// See `AugmentedBatch`.
  TensorMap<Tensor> unmixed_;
  /// The mask of each output that has one.
  TensorMap<Tensor> masks_;
  // Mutable, as the first read of a name declares it, which no caller can observe.
  mutable TracedState state_;
  std::map<std::string, int> draws_;
  std::map<std::string, Tensor> logs_;
  std::optional<GradientScaleScope> gradient_scale_;
  /// The weights that Keras would cast to float16.
  std::set<std::string> autocast_;
  /// Every value that a step has been given for a trainable weight.
  mutable TensorSet parameters_;
  /// With averaging, the iterate that goes with each value of a weight.
  mutable TensorMap<Tensor> iterates_;
};

void default_train_step(Step& step, const Batch& batch);
void default_test_step(Step& step, const Batch& batch);

}  // namespace fulltilt

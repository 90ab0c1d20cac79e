// Training, evaluation and prediction, each many steps to an execution.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "fulltilt/augment.h"
#include "fulltilt/callbacks.h"
#include "fulltilt/data.h"
#include "fulltilt/device.h"
#include "fulltilt/model.h"
#include "fulltilt/profile.h"
#include "fulltilt/step.h"

namespace fulltilt {

#pragma GCC visibility push(default)

inline constexpr int64_t default_batch_size = 32;

/// Whatever is left out comes from the model's settings.
struct TrainerOptions {
  /// An optimizer that is given here starts afresh. The model's own optimizer carries on from its state.
  std::optional<Optimizer> optimizer{};
  Score loss{};
  /// In place of `loss`, for outputs that each have their own.
  std::vector<LossTerm> loss_terms{};
  std::optional<std::vector<Metric>> metrics{};
  /// Replace the default steps of `fit` and of `evaluate`.
  StepFunction train_step{};
  StepFunction test_step{};
  /// Seeds shuffling and dropout.
  uint64_t seed = 0;
  HardwareOptions hardware{};
  /// Cuts executions short of a fixed number of steps to last about this long, so that an interruption is prompt.
  std::optional<double> longest_execution_seconds{};
};

/// What to do with a folder that already holds a run.
enum class ExistingRun : uint8_t { refuse, resume, overwrite };

/// What a run needs to know of a model that a framework builds anew, with other automatic names, for each start.
struct ModelIdentity {
  /// Settings of the run, as texts that hold no automatic name. They must describe the model and its optimizer, and
  /// replace any other setting that has the same key.
  std::map<std::string, std::string> settings;
  /// The names of the weights, or of an exported model's variables, in an order that is the same at every start.
  /// A checkpoint holds no other variable of the model.
  std::vector<std::string> variables;
  /// Likewise, the names of the outputs and the metrics, which the names of logs are made of.
  std::vector<std::string> logged;
};

struct RunOptions {
  std::filesystem::path folder;
  ExistingRun existing = ExistingRun::refuse;
  /// The steps between checkpoints. There is always a checkpoint at the end of each epoch and of the run.
  std::optional<int64_t> checkpoint_every{};
  /// How many of the newest checkpoints are kept. So are the best epoch's, and the newest that is known to be from
  /// before any blow-up of the loss.
  int64_t checkpoints_kept = 3;
  /// What makes an epoch the best. By default "val_loss", or without validation "loss".
  std::optional<Monitor> best{};
  /// For a framework's model. It is called once, before the first step. The folder keeps the names of the run's first
  /// start, and matches later ones by their position. An exported model must have it.
  std::function<ModelIdentity()> identify{};
  /// Has the framework write an exported model's weights to this path, when the run ends.
  std::function<void(const std::filesystem::path&)> save_weights{};
};

/// Training stops early enough to have saved everything within the limit, but always takes at least one step.
struct TimeLimit {
  double seconds = 0;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  /// Leaves room for so many more passes over the validation data after `fit` has returned.
  int64_t later_passes = 0;
};

/// The seconds in a text such as "8h30m", "1.5h", "90s" or "8:30:00".
double parse_duration(const std::string& text);

/// One augmented view of the examples, for test-time augmentation.
struct View {
  /// Only geometric transforms are allowed.
  Augmentation augmentation;
  /// An example's random transform depends only on this number, the trainer's seed and the example's position.
  int64_t number = 0;
};

struct PassOptions {
  std::optional<int64_t> batch_size{};
  /// Ends the pass after this many batches. For arrays without a batch size, it divides them into this many batches.
  std::optional<int64_t> steps{};
  std::vector<PassCallback> callbacks{};
  /// The view to predict on. Only `predict` takes one.
  std::optional<View> view{};
  /// See `FitOptions::on_compile`.
  std::function<void(const std::string&)> on_compile{};
};

struct FitOptions {
  /// The run ends at whichever limit comes first. With neither, it is one epoch long.
  std::optional<int64_t> epochs{};
  std::optional<int64_t> steps{};
  /// `batch_size` and `shuffle` do not apply to a stream, which brings its own batches. The size is the global one,
  /// over all replicas. `automatic` is the largest that fits and leaves an epoch enough steps.
  std::optional<int64_t> batch_size{};
  bool shuffle = true;
  std::optional<Dataset> validation{};
  /// For arrays, the batch size is by default that of training.
  PassOptions validation_options{};
  /// Whether to validate after an epoch, by its number from 0. By default, after each.
  std::function<bool(int64_t)> validates_after{};
  /// Weights by class number; classes that are left out weigh 1. As in Keras, an example's class is the position of its
  /// largest target, or its only target rounded.
  std::map<int64_t, double> class_weight{};
  std::vector<Callback> callbacks{};
  /// Keeps the settings, checkpoints, logs and trained model in a folder.
  std::optional<RunOptions> run{};
  /// Polled between executions. Once it returns true, `fit` writes a checkpoint if it has a folder, and returns.
  std::function<bool()> interrupted{};
  /// An epoch ends after this many batches, or with the data. The next one goes on from there, or starts over.
  std::optional<int64_t> steps_per_epoch{};
  /// The number of the first epoch, from 0. As in Keras, `epochs` includes the epochs that are skipped.
  int64_t initial_epoch = 0;
  /// Augments the training batches before the step sees them. Validation data is never augmented.
  Augmentation augmentation{};
  /// Splits each batch into at least this many microbatches, to save memory; there is still one update. Batch
  /// normalisation then takes its statistics per microbatch, so a model that has it is never split further than asked.
  std::optional<int64_t> accumulate{};
  /// Times each layer, which slows a small model.
  bool profile = false;
  /// Called with the plan after compilation and before the first step, and again if a stream needs more remedies.
  std::function<void(const Plan&)> on_plan{};
  /// Called with "the training step" or "the evaluation step" before that step is compiled, which may take minutes.
  std::function<void(const std::string&)> on_compile{};
  /// When the time is nearly up, the run ends as if it had been `interrupted`. The limit is no setting of the run.
  std::optional<TimeLimit> time_limit{};
  /// With neither `epochs` nor `steps`, goes on until a callback stops the run.
  bool until_stopped = false;
};

struct Evaluation {
  /// "loss" and the metrics.
  Logs logs;
  int64_t examples = 0;
};

struct History {
  std::vector<Logs> epochs;
  /// The loss of each step that this call took.
  std::vector<float> step_losses;
  /// The validation result after the last epoch.
  std::optional<Evaluation> validation;
  Progress progress;
  /// The steps per execution at the end of the run. An execution also ends with its epoch, or where a callback is due.
  int64_t steps_per_execution = 1;
  double compile_seconds = 0;
  bool interrupted = false;
  /// What the replicas sum or gather in a step, counted once.
  int64_t exchanged_bytes_per_step = 0;
  Plan plan{};
  Profile profile{};
  /// If a callback restored the weights of an epoch: its place in `epochs`, from 1.
  std::optional<int64_t> kept_epoch{};
  /// Whether it was the time limit that interrupted the run.
  bool ran_out_of_time = false;
};

struct PlanOptions {
  /// A device that need not be here, such as "tpu-v5e-8" or "h100".
  std::string target{};
  /// Without data: the shape of an example, where the model's one input leaves that open.
  Shape example{};
};

/// The plan that `fit` would make, without running or allocating the model. Without data, the examples are taken to be
/// what the model's inputs and loss ask for.
Plan plan_training(const Model& model, const TrainerOptions& trainer, const std::optional<Dataset>& data,
                   const FitOptions& fit = {}, const PlanOptions& options = {});

/// Keeps a model's state and its latest data on one device, and the programs that it has compiled. Use it from one
/// thread at a time, and not in a child process that was forked after it was made.
class Trainer {
 public:
  explicit Trainer(Model model, TrainerOptions options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  DeviceInfo device() const;
  /// Sets the rate that any schedule multiplies, and keeps the optimizer's state.
  void set_learning_rate(double rate);
  Model model() const;
  /// Forgets all training but the weights: the optimizer starts afresh, at the rate that it was last given from outside
  /// `fit`, and shuffling and random numbers start over. The compiled programs stay.
  void restart();

  /// Leaves the trained weights, the settings and the optimizer's state in the model. Another call carries on. It first
  /// plans its memory, and throws if no remedy makes it fit. `evaluate` and `predict` keep to the latest remedies.
  History fit(const Dataset& data, const FitOptions& options = {});
  Evaluation evaluate(const Dataset& data, const PassOptions& options = {});
  /// An array for each of the model's outputs, with a row for each example, in order.
  std::vector<Array> predict(const Dataset& data, const PassOptions& options = {});

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  struct Close {
    void operator()(Impl* impl) const;
  };
  Impl& impl() const;

  std::unique_ptr<Impl, Close> impl_;
};

#pragma GCC visibility pop

}  // namespace fulltilt

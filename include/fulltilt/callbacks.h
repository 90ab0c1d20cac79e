// Code that runs on the host between executions.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "fulltilt/model.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// Values by name: "loss", the metrics, and after validation "val_loss" and so on.
using Logs = std::map<std::string, double>;
/// The running sums that `Logs` are computed from: a mean's total and weight, or a Statistic's counts.
using Tallies = std::map<std::string, std::vector<double>>;

/// How far a run has come. A resumed run counts from its first start.
struct Progress {
  /// The current epoch, counted from 0.
  int64_t epoch = 0;
  int64_t steps_in_epoch = 0;
  int64_t steps = 0;
  int64_t executions = 0;
  int64_t examples = 0;
  /// Wall time in the training loop, without compilation and validation. The device ran for `busy_seconds` of it.
  double seconds = 0;
  double busy_seconds = 0;

  /// The planned length of the run. For a stream, these may not be known until a pass has ended.
  std::optional<int64_t> epochs{};
  std::optional<int64_t> steps_per_epoch{};
  std::optional<int64_t> total_steps{};
};

/// What a callback wants to find again after a run is resumed. Checkpoints hold it.
struct CallbackState {
  std::map<std::string, double> numbers;
  std::map<std::string, Array> arrays;
};

/// A run of `fit`, as callbacks see it.
class Training {
 public:
  virtual ~Training() = default;

  virtual const Progress& progress() const = 0;
  /// The means over the epoch so far. At the epoch's end, also the validation metrics and "learning_rate".
  virtual const Logs& logs() const = 0;
  /// The running sums of the training metrics over the epoch so far.
  virtual Tallies tallies() const = 0;
  /// The loss of each step that this call of `fit` has taken.
  virtual std::span<const float> step_losses() const = 0;

  virtual Model model() const = 0;
  /// The rate that any schedule multiplies.
  virtual double learning_rate() const = 0;
  virtual void set_learning_rate(double rate) = 0;
  /// Ends the run: no further step is taken.
  virtual void stop() = 0;
  /// For `on_train_end`: tells the history and the run folder that the model was given back the weights of this epoch,
  /// counted from 1.
  virtual void set_kept_epoch(int64_t epoch) = 0;

  /// A callback's checkpointed state, which starts empty. Each callback picks its own `key`.
  virtual CallbackState& state(const std::string& key) = 0;
};

/// Every hook is optional.
struct Callback {
  std::function<void(Training&)> on_train_begin{};
  std::function<void(Training&)> on_epoch_begin{};
  /// Runs before the first step of each interval.
  std::function<void(Training&)> before_step{};
  /// Runs after exactly every `interval` steps of the run: an execution ends there, so a long interval is faster.
  std::function<void(Training&)> on_step{};
  int64_t interval = 1;
  /// Counts the intervals from each epoch's start, as Keras does. The last of an epoch may then be shorter.
  bool intervals_by_epoch = false;
  /// Runs whenever an execution happens to end, which may depend on the clock. The hook is therefore read-only, and the
  /// device does not wait for it: the model's weights may be one execution ahead of the logs.
  std::function<void(const Training&)> on_execution_end{};
  std::function<void(Training&)> on_epoch_end{};
  std::function<void(Training&)> on_train_end{};
  /// The name and settings of a callback that affects the weights. A run resumes only with the same descriptions.
  std::string description{};
  /// Whether the callback keeps a copy of the weights, which the memory plan then counts.
  bool keeps_weights = false;
  /// Runs before each checkpoint is taken, to bring `Training::state` up to date. It must change nothing else.
  std::function<void(Training&)> before_checkpoint{};
};

/// One pass of evaluation or prediction, as callbacks see it.
class Pass {
 public:
  virtual ~Pass() = default;

  virtual int64_t steps() const = 0;
  /// The length of the pass, which may not be known for a stream.
  virtual std::optional<int64_t> total_steps() const = 0;
  virtual int64_t examples() const = 0;
  /// An evaluation's loss and metrics so far.
  virtual Logs logs() const = 0;
  virtual Tallies tallies() const = 0;
  /// The rows predicted so far, starting at row `first`.
  virtual std::vector<Array> outputs(int64_t first) const = 0;
  /// Ends the pass: no further step is taken.
  virtual void stop() = 0;
};

/// Hooks for evaluation and prediction. They are timed like those of a Callback with `intervals_by_epoch`.
struct PassCallback {
  std::function<void(Pass&)> on_begin{};
  std::function<void(Pass&)> before_step{};
  std::function<void(Pass&)> on_step{};
  int64_t interval = 1;
  std::function<void(const Pass&)> on_execution_end{};
  std::function<void(Pass&)> on_end{};
};

/// Where progress is written. The default is standard error, which is live (lines are redrawn) if it is a terminal.
struct ProgressOutput {
  std::function<void(const std::string&)> write{};
  /// With `write`: the width of a line that can be drawn over after a carriage return, or 0 if none can.
  int64_t live_columns = 0;
};

/// Writes a line at the end of each epoch or pass. A live output shows a moving bar in the meantime.
Callback progress_bar(const ProgressOutput& output = {});
PassCallback pass_progress_bar(const ProgressOutput& output = {});

enum class Goal : uint8_t { by_name, minimize, maximize };

/// A metric to watch. With `Goal::by_name`, accuracies, AUCs and the like should rise, and losses and errors fall.
struct Monitor {
  std::string name = "val_loss";
  Goal goal = Goal::by_name;
};

struct EarlyStoppingOptions {
  Monitor monitor{};
  /// Stops after this many epochs without an improvement of more than `min_delta`.
  int64_t patience = 0;
  double min_delta = 0;
  bool restore_best_weights = false;
  /// Reports on standard error when the run is stopped, and which epoch's weights are restored.
  bool verbose = false;
};
Callback early_stopping(const EarlyStoppingOptions& options = {});

struct PlateauOptions {
  Monitor monitor{};
  double factor = 0.1;
  int64_t patience = 10;
  double min_delta = 1e-4;
  int64_t cooldown = 0;
  double min_lr = 0;
};
Callback reduce_lr_on_plateau(const PlateauOptions& options = {});

struct ConvergenceOptions {
  Monitor monitor{};
  /// A plateau is so many epochs that together improve the metric by less than `tolerance` of its value.
  int64_t patience = 5;
  double tolerance = 1e-3;
  /// At each of the first `rate_drops` plateaus, the learning rate is divided by 4. The next one ends the run.
  int64_t rate_drops = 0;
  /// Reports on standard error why the run ends, and which epoch's weights it keeps.
  bool verbose = false;
};
/// Ends a run when it has stopped improving, and gives the model the weights of its best epoch.
Callback stop_at_convergence(const ConvergenceOptions& options = {});

struct ModelCheckpointOptions {
  /// A `.keras` file. "{epoch}" and "{step}" in the path are replaced by the epochs and steps done so far.
  std::filesystem::path path;
  /// The steps between saves. By default the model is saved at the end of each epoch.
  std::optional<int64_t> every_steps{};
  /// Saves only when this metric is the best yet.
  std::optional<Monitor> only_best{};
};
/// Saves the model as it trains. For checkpoints that a run can resume from, see `FitOptions::run`.
Callback model_checkpoint(const ModelCheckpointOptions& options);

#pragma GCC visibility pop

}  // namespace fulltilt

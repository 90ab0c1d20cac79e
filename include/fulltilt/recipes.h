// Whole jobs on files: training, planning, evaluating, predicting and preparing, with every default chosen from the
// model and the data. The fulltilt command and the Python package call these, and messages name the command's flags.
#pragma once

#include "fulltilt/data_files.h"
#include "fulltilt/folds.h"
#include "fulltilt/predictions.h"
#include "fulltilt/prepare.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// Where examples come from. Set one of the two fields.
struct DataSource {
  /// Files, folders or glob patterns, as `DataFiles` takes them.
  std::vector<std::filesystem::path> paths{};
  std::optional<CsvText> csv{};

  bool empty() const { return paths.empty() && !csv; }
};

/// The weight of one class in the loss.
struct NamedClassWeight {
  /// The class's name or number. If it is empty, the weight's position in its list is the class's number.
  std::string name;
  double weight = 1;
};

struct TrainOptions {
  /// A built-in model's name, or anything that `load_model` opens.
  std::string model;
  DataSource data{};
  /// How the data is read. `DataOptions::model` and `DataOptions::resumed` are filled in.
  DataOptions data_options{};
  /// A cross-entropy that is given here, as the loss or a metric, takes logits if the model gives logits.
  TrainerOptions trainer{};

  /// Set at most one of `validation`, `validation_fraction`, `no_validation` and the folds. By default the data's
  /// validation split is used, or else its test split. The test split never chooses an epoch or a learning rate: for
  /// that, part of the training data is held out.
  DataSource validation{};
  std::optional<double> validation_fraction{};
  bool no_validation = false;
  /// Cross-validates over this many folds. `fold` trains only one of them, counted from 0.
  std::optional<int64_t> folds{};
  std::optional<int64_t> fold{};

  /// See `FineTuningOptions`.
  bool new_head = false;
  std::optional<int64_t> frozen_blocks{};

  /// Text for `parse_optimizer`, in place of `trainer.optimizer`. Where Fulltilt chose the model's optimizer, this one
  /// inherits its schedule, and the learning rate and weight decay that the text does not name.
  std::string optimizer{};
  /// The learning rate, or a schedule's peak. It keeps the state of the model's own optimizer.
  std::optional<double> learning_rate{};
  /// Replaces the optimizer's schedule, and starts the optimizer afresh.
  std::optional<Schedule> schedule{};

  /// See the fields of `FitOptions` that have these names. With neither `epochs` nor `steps`, a built-in or pretrained
  /// model trains until it stops improving, and keeps its best weights.
  std::optional<int64_t> epochs{};
  std::optional<int64_t> steps{};
  std::optional<int64_t> batch_size{};
  bool shuffle = true;
  std::optional<Augmentation> augmentation{};
  std::optional<int64_t> accumulate{};
  bool profile = false;

  std::vector<NamedClassWeight> class_weight{};
  /// Uses `balanced_class_weights` in place of `class_weight`.
  bool balance_classes = false;

  /// The patience of early stopping, in epochs. The best epoch's weights are restored.
  std::optional<int64_t> early_stop{};
  /// The patience, in epochs, after which the learning rate is divided by 10.
  std::optional<int64_t> reduce_lr{};
  /// The metric for `early_stop`, `reduce_lr` and the best checkpoint. By default "val_loss", or else "loss".
  std::string monitor{};

  /// The run folder. Without one, nothing is saved.
  std::filesystem::path out{};
  ExistingRun existing = ExistingRun::refuse;
  /// The steps between checkpoints, besides the one after each epoch.
  std::optional<int64_t> checkpoint_every{};
  /// A PNG file to draw examples of `augmentation` in.
  std::filesystem::path preview{};

  /// Gets the lines that describe the run and its progress, and any warnings that no `WarningScope` takes.
  ProgressOutput output{};
  /// Called once the data, the model and the device are ready, and before the run folder is touched.
  std::function<void()> on_ready{};
  /// Polled between executions. Once it returns true, the run saves a checkpoint if it has a folder, and returns.
  std::function<bool()> interrupted{};
  /// For the whole job, with all its folds.
  std::optional<TimeLimit> time_limit{};

  /// See `LoraOptions`. The fixed weights are held in the precision of the run.
  std::optional<int64_t> lora_rank{};
  bool merges_lora = false;
};

struct TrainResult {
  /// The trained model. With folds, it has the weights of the last fold that was trained.
  Model model;
  DeviceInfo device;
  /// The global batch size that was asked for, or that was chosen for `automatic`.
  int64_t batch_size = 0;
  bool has_folds = false;
  /// Without folds, this holds one history and nothing else.
  CrossValidation runs{};

  bool interrupted() const { return runs.histories.back().interrupted; }
  bool ran_out_of_time() const { return runs.histories.back().ran_out_of_time; }
};

/// Does what `fulltilt train` does.
TrainResult train_on_files(const TrainOptions& options);
/// The JSON object that `fulltilt train --json` prints.
std::string to_json(const TrainResult& result);

struct PlanResult {
  /// `TrainOptions::model`.
  std::string model;
  int64_t parameter_count = 0;
  Plan plan{};
};

/// Does what `fulltilt plan` does: plans the memory of `train_on_files(options)`, without running it. Without data, the
/// examples are of the kind that the model is best known for. `target` is as in `PlanOptions`.
PlanResult plan_on_files(const TrainOptions& options, const std::string& target = {});
/// The table that `fulltilt plan` prints.
std::string to_string(const PlanResult& result);
/// The JSON object that `fulltilt plan --json` prints.
std::string to_json(const PlanResult& result);

/// The fields mean what those of `TrainOptions` do.
struct EvaluateOptions {
  std::string model;
  DataSource data{};
  DataOptions data_options{};
  TrainerOptions trainer{};
  std::optional<int64_t> batch_size{};
  ProgressOutput output{};
};

struct EvaluateResult {
  DeviceInfo device;
  Evaluation evaluation{};
};

/// Does what `fulltilt evaluate` does, on the first of the test, validation and training splits that has targets.
EvaluateResult evaluate_on_files(const EvaluateOptions& options);
/// The line that `fulltilt evaluate` prints, such as "loss 0.2500  accuracy 0.9100".
std::string to_string(const EvaluateResult& result);
/// The JSON object that `fulltilt evaluate --json` prints.
std::string to_json(const EvaluateResult& result);

/// The fields without a comment mean what those of `TrainOptions` do.
struct PredictOptions {
  std::string model;
  DataSource data{};
  DataOptions data_options{};
  TrainerOptions trainer{};
  std::optional<int64_t> batch_size{};
  /// The `.npy` or `.csv` file to write, if any. An existing file is replaced only if it holds predictions.
  std::filesystem::path out{};
  /// How `out` is written. The ids and the encoding are filled in from the data.
  PredictionFileOptions file{};
  /// Test-time augmentation; see `PredictorOptions`.
  int64_t views = 1;
  std::optional<Augmentation> augmentation{};
  ProgressOutput output{};
  /// Gives each example's embedding, which is what the model's last layer sees, in place of its outputs.
  bool features = false;
};

struct PredictResult {
  DeviceInfo device;
  Predictions predictions{};
  int64_t examples = 0;
  /// How many models and views the predictions are the mean of.
  int64_t models = 1;
  int64_t views = 1;
};

/// Does what `fulltilt predict` does, on the first of the test, validation and training splits that the data has.
PredictResult predict_on_files(const PredictOptions& options);
/// The JSON object that `fulltilt predict --json` prints.
std::string to_json(const PredictResult& result);

/// The fields without a comment mean what those of `TrainOptions` do.
struct PrepareFilesOptions {
  DataSource data;
  DataOptions data_options{};
  /// The folder for the shards. Without one, only the preview is drawn.
  std::filesystem::path out{};
  PrepareOptions shards{};
  std::filesystem::path preview{};
  ProgressOutput output{};
  /// Called once the data is open, and before the first shard is written.
  std::function<void()> on_ready{};
};

/// Does what `fulltilt prepare` does. Returns nothing without `out`, or if `PrepareOptions::on_progress` stopped it.
std::optional<Prepared> prepare_files(const PrepareFilesOptions& options);
/// The JSON object that `fulltilt prepare --json` prints.
std::string to_json(const Prepared& prepared);

#pragma GCC visibility pop

}  // namespace fulltilt

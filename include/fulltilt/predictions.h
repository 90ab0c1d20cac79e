// From a model's outputs to answers: probabilities, labels and original units, averaged over folds and views.
#pragma once

#include "fulltilt/data_files.h"
#include "fulltilt/trainer.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// What a model asks of its data, for `DataOptions::model`. `loss` replaces the model's own loss.
ModelNeeds needs_of(const Model& model, const Score& loss = {});
/// What a loss asks of the data, for a model that will be sized from that data.
ModelNeeds needs_of(const Score& loss);
ModelNeeds needs_of_builtin(std::string_view name, const Score& loss = {});

struct Predictions {
  /// A quantity; a score for each class, of which one is right; or a score for each of several labels.
  enum class Meaning : uint8_t { values, one_class, each_class };
  /// `by_labels` is for metrics such as accuracy, and `by_probabilities` for AUC. `both` is for a run that had metrics
  /// of both kinds and monitored neither.
  enum class Scoring : uint8_t { by_labels, by_probabilities, both };

  /// A row for each example. Quantities are in their original units.
  Array values;
  Meaning meaning = Meaning::values;
  bool are_logits = false;
  /// The preprocessing of the data, which names the outputs.
  Preprocessing preprocessing{};
  /// If the model's outputs are standardised: `values` in double precision, since float32 may lose their digits.
  std::vector<double> quantities{};
  /// How the model was scored, which says what a submission wants.
  Scoring scoring = Scoring::by_labels;
  /// Whether the values are embeddings, and not the model's outputs.
  bool are_features = false;
};

/// Says what `outputs` mean. They are what `model` gave for data that was read with `preprocessing`.
Predictions interpret(const Model& model, const Array& outputs, const Preprocessing& preprocessing = {});
Predictions without_logits(Predictions predictions);

struct PredictionFileOptions {
  /// For a classifier: the probability of each class, even if the model gives logits.
  bool probabilities = false;
  /// The id of each example; by default, its number. See `ids_of`.
  std::vector<std::string> ids{};
  /// A sample submission, whose headers and order of rows a `.csv` file then takes.
  std::filesystem::path like{};
  /// With `like`: writes labels, even if the model was scored by its probabilities.
  bool classes = false;
  /// With `like`: writes ids and labels that a spreadsheet would evaluate, which are otherwise an error.
  bool allow_formulas = false;
  /// The text encoding of the sample submission, as in `DataOptions::encoding`.
  std::string encoding{};
};

/// A `.npy` file gets the values. A `.csv` file gets each example's id and its label or values.
void save_predictions(const Predictions& predictions, const std::filesystem::path& path,
                      const PredictionFileOptions& options = {});

struct PredictorOptions {
  std::optional<int64_t> batch_size{};
  /// The number of views: the examples as they are, and then geometric augmentations of them.
  int64_t views = 1;
  /// How the views are drawn. By default, `Predictor::usual_views`.
  std::optional<Augmentation> augmentation{};
  /// See `FitOptions::on_compile`.
  std::function<void(const std::string&)> on_compile{};
};

/// Predicts with whatever `load_model` opens. For a run of folds, it averages over their models.
class Predictor {
 public:
  explicit Predictor(const std::filesystem::path& model, const TrainerOptions& options = {});

  DeviceInfo device() const { return trainer_.device(); }
  Model model() const { return trainer_.model(); }
  int64_t model_count() const { return std::ssize(paths_); }
  /// What to open the data with. Empty if the model has none saved.
  const Preprocessing& preprocessing() const { return preprocessing_; }
  /// The geometric part of the run's augmentation; or if it has none, a slight rotation, zoom and shift.
  Augmentation usual_views() const;

  /// Averages probabilities or values, never logits, over the models and the views.
  Predictions predict(const Dataset& data, const PredictorOptions& options = {});

 private:
  std::vector<std::filesystem::path> paths_;
  Trainer trainer_;
  Preprocessing preprocessing_;
};

#pragma GCC visibility pop

}  // namespace fulltilt

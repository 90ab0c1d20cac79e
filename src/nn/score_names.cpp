// The names of the losses and metrics.
#include "core/integers.h"
#include "fulltilt/metrics.h"
#include "nn/scores.h"

namespace fulltilt {

const NameTable<Score>& loss_names() {
  static const NameTable<Score> names{
      {"sparse_categorical_crossentropy", SparseCategoricalCrossentropy{}},
      {"categorical_crossentropy", CategoricalCrossentropy{}},
      {"binary_crossentropy", BinaryCrossentropy{}},
      {"categorical_focal_crossentropy", CategoricalFocalCrossentropy{}},
      {"binary_focal_crossentropy", BinaryFocalCrossentropy{}},
      {"mean_squared_error", MeanSquaredError{}},
      {"mean_absolute_error", MeanAbsoluteError{}},
      {"mean_absolute_percentage_error", MeanAbsolutePercentageError{}},
      {"mean_squared_logarithmic_error", MeanSquaredLogarithmicError{}},
      {"huber", Huber{}},
      {"log_cosh", LogCosh{}},
      {"hinge", Hinge{}},
      {"squared_hinge", SquaredHinge{}},
      {"categorical_hinge", CategoricalHinge{}},
      {"kl_divergence", KlDivergence{}},
      {"poisson", Poisson{}},
      {"dice", Dice{}},
      {"cosine_similarity", NegativeCosineSimilarity{}},
      {"bce", BinaryCrossentropy{}},
      {"mse", MeanSquaredError{}},
      {"mae", MeanAbsoluteError{}},
      {"mape", MeanAbsolutePercentageError{}},
      {"msle", MeanSquaredLogarithmicError{}},
      {"kld", KlDivergence{}},
  };
  return names;
}

const NameTable<Score>& metric_names() {
  static const NameTable<Score> own{
      {"accuracy", Accuracy{}},
      {"sparse_categorical_accuracy", SparseCategoricalAccuracy{}},
      {"categorical_accuracy", CategoricalAccuracy{}},
      {"binary_accuracy", BinaryAccuracy{}},
      {"sparse_top_k_categorical_accuracy", SparseTopKCategoricalAccuracy{}},
      {"top_k_categorical_accuracy", TopKCategoricalAccuracy{}},
      {"cosine_similarity", CosineSimilarity{}},
      {"log_cosh_error", LogCosh{}},
      {"acc", Accuracy{}},
  };
  static const NameTable<Score> names = join(own, loss_names());
  return names;
}

const NameTable<Statistic>& statistic_names() {
  static const NameTable<Statistic> names{
      {"auc", auc()},
      {"precision", confusion(Confusion::precision)},
      {"recall", confusion(Confusion::recall)},
      {"true_positives", confusion(Confusion::true_positives)},
      {"false_positives", confusion(Confusion::false_positives)},
      {"true_negatives", confusion(Confusion::true_negatives)},
      {"false_negatives", confusion(Confusion::false_negatives)},
      {"f1_score", f1_score()},
      {"roc_auc", roc_auc()},
      {"macro_f1", macro_f1()},
      {"f1", macro_f1()},
      {"average_precision", average_precision()},
      {"log_loss", log_loss()},
      {"mcc", mcc()},
      {"quadratic_weighted_kappa", quadratic_weighted_kappa()},
      {"qwk", quadratic_weighted_kappa()},
      {"rmse", rmse()},
      {"rmsle", rmsle()},
      {"root_mean_squared_error", root_mean_squared_error()},
      {"r2_score", r2_score()},
  };
  return names;
}

bool takes_class_numbers(const Score& score) { return name_of(score).starts_with("sparse_"); }

Score loss_named(std::string_view name) { return named(loss_names(), name, "loss"); }

Metric metric_named(std::string_view name) {
  NameTable<Metric> metrics;
  for (const auto& [known, statistic] : statistic_names())
    metrics.push_back({known, {std::string(name), {}, statistic}});
  for (const auto& [known, score] : metric_names()) metrics.push_back({known, {std::string(name), score}});
  return named(metrics, name, "metric");
}

std::string name_of(const Score& score) {
  for (const NameTable<Score>* names : {&loss_names(), &metric_names()}) {
    for (const auto& [name, known] : *names) {
      if (known.target_type() == score.target_type()) return std::string(name);
    }
  }
  return "custom";
}

}  // namespace fulltilt

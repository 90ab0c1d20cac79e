// Losses, and the metrics of their form. Each maps targets and a model's outputs to a value for every example, which
// training averages.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "fulltilt/tensor.h"

namespace fulltilt {

// Without `from_logits`, a cross-entropy of a softmax or a sigmoid is still computed from the logits behind it.

/// The targets are class numbers.
struct SparseCategoricalCrossentropy {
  bool from_logits = false;
  double label_smoothing = 0;
  /// Positions with this label are left out of the batch's mean.
  std::optional<int64_t> ignore_class{};
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// The targets are one-hot rows, or any distribution over the classes.
struct CategoricalCrossentropy {
  bool from_logits = false;
  double label_smoothing = 0;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct BinaryCrossentropy {
  bool from_logits = false;
  double label_smoothing = 0;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct CategoricalFocalCrossentropy {
  bool from_logits = false;
  double label_smoothing = 0;
  double alpha = 0.25;
  double gamma = 2;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct BinaryFocalCrossentropy {
  bool from_logits = false;
  double label_smoothing = 0;
  bool apply_class_balancing = false;
  double alpha = 0.25;
  double gamma = 2;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct MeanSquaredError {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct MeanAbsoluteError {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct MeanAbsolutePercentageError {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct MeanSquaredLogarithmicError {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct Huber {
  double delta = 1;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct LogCosh {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// The targets are -1 and 1, or 0 and 1.
struct Hinge {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct SquaredHinge {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct CategoricalHinge {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct KlDivergence {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct Poisson {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// One value for the whole batch.
struct Dice {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// Keras's metric of that name.
struct CosineSimilarity {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// Keras's loss CosineSimilarity.
struct NegativeCosineSimilarity {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct SparseCategoricalAccuracy {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct CategoricalAccuracy {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct BinaryAccuracy {
  double threshold = 0.5;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct SparseTopKCategoricalAccuracy {
  int64_t k = 5;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct TopKCategoricalAccuracy {
  int64_t k = 5;
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// Whichever of the sparse, the categorical and the binary accuracy suits the shapes.
struct Accuracy {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// One of the above, or any other function of that form. A `.keras` file can record only the above.
using Score = std::function<Tensor(const Tensor& targets, const Tensor& outputs)>;

/// How a loss's values, times their sample weights, become one: over their number, as they are, or over the weights'
/// sum.
enum class Reduction : uint8_t { mean, sum, mean_with_sample_weight };

/// One output's share of the loss.
struct LossTerm {
  Score score;
  size_t output = 0;
  double weight = 1;
  Reduction reduction = Reduction::mean;
};

/// By Keras's name, such as "sparse_categorical_crossentropy" or "mse".
Score loss_named(std::string_view name);
/// Keras's full name for one of the scores above, or "custom".
std::string name_of(const Score& score);

}  // namespace fulltilt

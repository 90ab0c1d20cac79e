// Losses and metrics. Each maps targets and a model's outputs to a value for every example, which training averages.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <variant>

#include "fulltilt/tensor.h"

namespace fulltilt {

// Without `from_logits`, a cross-entropy of a softmax or a sigmoid is still computed from the logits behind it.

/// The targets are class numbers.
struct SparseCategoricalCrossentropy {
  bool from_logits = false;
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

struct MeanSquaredError {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

struct MeanAbsoluteError {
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

/// Whichever of the three accuracies suits the shapes.
struct Accuracy {
  Tensor operator()(const Tensor& targets, const Tensor& outputs) const;
};

/// One of the above, or any other function of that form. A `.keras` file can record only the above.
using Score = std::function<Tensor(const Tensor& targets, const Tensor& outputs)>;

struct Metric {
  std::string name;
  Score score;
};

/// By Keras's name, such as "sparse_categorical_crossentropy" or "mse".
Score loss_named(std::string_view name);
/// "accuracy", one of the three accuracies, or any loss.
Metric metric_named(std::string_view name);
/// Keras's full name for one of the scores above, or "custom".
std::string name_of(const Score& score);

}  // namespace fulltilt

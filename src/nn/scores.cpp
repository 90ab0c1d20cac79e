#include "nn/scores.h"

#include <cmath>

#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/activations.h"

namespace fulltilt {
namespace {

constexpr double epsilon = 1e-7;

std::string example_shape(const Tensor& batch) {
  return to_string(Shape(batch.shape().begin() + std::min<int64_t>(batch.rank(), 1), batch.shape().end()));
}

bool is_reshape_by_last_axis(const Shape& a, const Shape& b) {
  return a == b || join(a, {1}) == b || a == join(b, {1});
}

/// Keras would broadcast targets of another shape, which is almost always a mistake.
Tensor like_outputs(const Tensor& targets, const Tensor& outputs) {
  if (!is_reshape_by_last_axis(targets.shape(), outputs.shape())) {
    fail("each target has the shape {}, but each of the model's outputs has {}{}", example_shape(targets),
         example_shape(outputs),
         targets.size() < outputs.size() ? "; for class numbers, use sparse_categorical_crossentropy" : "");
  }
  return cast(reshape(targets, outputs.shape()), DType::float32);
}

Shape without_last_axis(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 1}; }

void require_classes(const Tensor& outputs) {
  if (outputs.rank() < 2 || outputs.extent(-1) < 2) {
    fail(
        "each of the model's outputs has the shape {}, which is not a score for each of several classes; "
        "for one probability, use binary_crossentropy",
        example_shape(outputs));
  }
}

Tensor class_numbers(const Tensor& targets, const Tensor& outputs) {
  require_classes(outputs);
  if (!is_reshape_by_last_axis(targets.shape(), without_last_axis(outputs))) {
    fail("each target has the shape {}, which is not one class number for an output of {}{}", example_shape(targets),
         example_shape(outputs),
         targets.shape() == outputs.shape() ? "; for one-hot targets, use categorical_crossentropy" : "");
  }
  return cast(reshape(targets, without_last_axis(outputs)), DType::int32);
}

Tensor mean_of_last_axis(const Tensor& x) { return x.rank() > 1 ? mean(x, {-1}) : cast(x, DType::float32); }

/// Undefined if the outputs are probabilities of some other making. Clipping those would lose the gradient of a
/// confident mistake, so, like TensorFlow, we look behind the activation.
Tensor logits_of(const Tensor& outputs, Op activation, bool from_logits) {
  const Node& node = outputs.node();
  if (node.op == activation && (activation != Op::Softmax || node.get<int64_t>() == outputs.rank() - 1)) {
    return node.operands[0];
  }
  return from_logits ? outputs : Tensor{};
}

Tensor clipped(const Tensor& probabilities) { return clip(probabilities, epsilon, 1 - epsilon); }

Tensor smoothed(const Tensor& targets, double smoothing, int64_t classes) {
  if (std::isnan(smoothing) || smoothing < 0 || smoothing > 1)
    fail("label_smoothing must be from 0 to 1, not {}", smoothing);
  return (targets * (1 - smoothing)) + (smoothing / static_cast<double>(classes));
}

}  // namespace

Tensor SparseCategoricalCrossentropy::operator()(const Tensor& targets, const Tensor& outputs) const {
  const Tensor classes = class_numbers(targets, outputs);
  const Tensor logits = logits_of(outputs, Op::Softmax, from_logits);
  return softmax_cross_entropy(logits.defined() ? logits : log(clipped(outputs)), one_hot(classes, outputs.extent(-1)));
}

Tensor CategoricalCrossentropy::operator()(const Tensor& targets, const Tensor& outputs) const {
  require_classes(outputs);
  const Tensor wanted = smoothed(like_outputs(targets, outputs), label_smoothing, outputs.extent(-1));
  const Tensor logits = logits_of(outputs, Op::Softmax, from_logits);
  if (logits.defined()) return softmax_cross_entropy(logits, wanted);
  return -sum(wanted * log(clipped(outputs / sum(outputs, {-1}, true))), {-1});
}

Tensor BinaryCrossentropy::operator()(const Tensor& targets, const Tensor& outputs) const {
  const Tensor wanted = smoothed(like_outputs(targets, outputs), label_smoothing, 2);
  const Tensor logits = logits_of(outputs, Op::Logistic, from_logits);
  if (logits.defined()) return mean_of_last_axis(maximum(logits, 0) - (logits * wanted) + softplus(-abs(logits)));
  const Tensor p = clipped(outputs);
  return -mean_of_last_axis((wanted * log(p)) + ((1 - wanted) * log(1 - p)));
}

Tensor MeanSquaredError::operator()(const Tensor& targets, const Tensor& outputs) const {
  return mean_of_last_axis(square(outputs - like_outputs(targets, outputs)));
}

Tensor MeanAbsoluteError::operator()(const Tensor& targets, const Tensor& outputs) const {
  return mean_of_last_axis(abs(outputs - like_outputs(targets, outputs)));
}

Tensor SparseCategoricalAccuracy::operator()(const Tensor& targets, const Tensor& outputs) const {
  return cast(equal(class_numbers(targets, outputs), argmax(outputs)), DType::float32);
}

Tensor CategoricalAccuracy::operator()(const Tensor& targets, const Tensor& outputs) const {
  return SparseCategoricalAccuracy{}(argmax(like_outputs(targets, outputs)), outputs);
}

Tensor BinaryAccuracy::operator()(const Tensor& targets, const Tensor& outputs) const {
  return mean_of_last_axis(equal(like_outputs(targets, outputs), cast(greater(outputs, threshold), DType::float32)));
}

Tensor Accuracy::operator()(const Tensor& targets, const Tensor& outputs) const {
  if (outputs.rank() < 2 || outputs.extent(-1) == 1) return BinaryAccuracy{}(targets, outputs);
  if (targets.rank() < outputs.rank() || targets.extent(-1) == 1) return SparseCategoricalAccuracy{}(targets, outputs);
  return CategoricalAccuracy{}(targets, outputs);
}

const NameTable<Score>& loss_names() {
  static const NameTable<Score> names{
      {"sparse_categorical_crossentropy", SparseCategoricalCrossentropy{}},
      {"categorical_crossentropy", CategoricalCrossentropy{}},
      {"binary_crossentropy", BinaryCrossentropy{}},
      {"mean_squared_error", MeanSquaredError{}},
      {"mean_absolute_error", MeanAbsoluteError{}},
      {"bce", BinaryCrossentropy{}},
      {"mse", MeanSquaredError{}},
      {"mae", MeanAbsoluteError{}},
  };
  return names;
}

const NameTable<Score>& accuracy_names() {
  static const NameTable<Score> names{
      {"accuracy", Accuracy{}},
      {"sparse_categorical_accuracy", SparseCategoricalAccuracy{}},
      {"categorical_accuracy", CategoricalAccuracy{}},
      {"binary_accuracy", BinaryAccuracy{}},
      {"acc", Accuracy{}},
  };
  return names;
}

bool takes_class_numbers(const Score& score) {
  return score.target<SparseCategoricalCrossentropy>() != nullptr ||
         score.target<SparseCategoricalAccuracy>() != nullptr;
}

Score loss_named(std::string_view name) { return named(loss_names(), name, "loss"); }

Metric metric_named(std::string_view name) {
  return {std::string(name), named(join(accuracy_names(), loss_names()), name, "metric")};
}

std::string name_of(const Score& score) {
  for (const auto& [name, known] : join(loss_names(), accuracy_names())) {
    if (known.target_type() == score.target_type()) return std::string(name);
  }
  return "custom";
}

}  // namespace fulltilt

#include "models/linear/linear_objective.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/integers.h"

namespace fulltilt {
namespace {

constexpr int64_t tile_rows = 4;
constexpr int64_t tile_columns = 8;
/// The value of the constant feature. It is about as large as the leading directions of real features, which keeps the
/// problem well conditioned.
constexpr float bias_input = 0.25;
/// Just enough to keep the bias of a class without examples finite.
constexpr double bias_penalty = 1e-2;

/// The row-major product of `a` (M×K) and `b` (K×N). M is a multiple of `tile_rows`, and N of `tile_columns`. Its
/// vectors are those that every processor has, so that all of them round alike.
std::vector<float> product(const std::vector<float>& a, const std::vector<float>& b, int64_t m, int64_t k, int64_t n) {
  using Lanes = float __attribute__((vector_size(tile_columns / 2 * sizeof(float))));
  std::vector<float> c(m * n);
  for (int64_t top = 0; top < m; top += tile_rows) {
    for (int64_t left = 0; left < n; left += tile_columns) {
      std::array<std::array<Lanes, 2>, tile_rows> sums{};
      for (int64_t inner = 0; inner < k; ++inner) {
        Lanes low;
        Lanes high;
        std::memcpy(&low, &b[(inner * n) + left], sizeof(Lanes));
        std::memcpy(&high, &b[(inner * n) + left + (tile_columns / 2)], sizeof(Lanes));
#pragma GCC unroll 4
        for (int64_t row = 0; row < tile_rows; ++row) {
          sums[row][0] += a[((top + row) * k) + inner] * low;
          sums[row][1] += a[((top + row) * k) + inner] * high;
        }
      }
#pragma GCC unroll 4
      for (int64_t row = 0; row < tile_rows; ++row)
        std::memcpy(&c[((top + row) * n) + left], sums[row].data(), sizeof(sums[row]));
    }
  }
  return c;
}

/// The weights must have a mean of 1.
std::vector<double> column_means(const Array& matrix, const std::vector<double>& weights) {
  const std::span<const float> values = matrix.values<float>();
  std::vector<double> means(matrix.shape()[1]);
  for (size_t i = 0; i < values.size(); ++i) means[i % means.size()] += weights[i / means.size()] * values[i];
  for (double& mean : means) mean /= static_cast<double>(weights.size());
  return means;
}

double differentiate_softmax(std::span<const float> targets, std::span<float> logits) {
  const float largest = std::ranges::max(logits);
  double loss = 0;
  double mass = 0;
  double total = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    loss += targets[i] * (largest - logits[i]);
    mass += targets[i];
    // Denormal numbers would slow the products a hundredfold.
    logits[i] = std::exp(std::max(logits[i] - largest, -30.F));
    total += logits[i];
  }
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>((logits[i] * mass / total) - targets[i]);
  return loss + (mass * std::log(total));
}

double differentiate_sigmoids(std::span<const float> targets, std::span<float> logits) {
  double loss = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double logit = logits[i];
    const double odds = std::exp(-std::min(std::abs(logit), 30.0));
    loss += std::max(logit, 0.0) - (logit * targets[i]) + std::log1p(odds);
    logits[i] = static_cast<float>(((logit > 0 ? 1 : odds) / (1 + odds)) - targets[i]);
  }
  return loss;
}

}  // namespace

LinearObjective::LinearObjective(const LinearProblem& problem)
    : problem_(problem),
      examples_(problem.features.shape()[0]),
      features_(problem.features.shape()[1]),
      outputs_(problem.targets.shape()[1]),
      rows_(round_up(examples_, tile_rows)),
      columns_(round_up(features_ + 1, tile_rows)),
      lanes_(round_up(outputs_, tile_columns)),
      weights_(problem.weights),
      target_means_(outputs_) {
  const double mean_weight = std::accumulate(weights_.begin(), weights_.end(), 0.0) / static_cast<double>(examples_);
  for (double& weight : weights_) weight /= mean_weight;
  if (problem.loss == LinearLoss::squared) target_means_ = column_means(problem.targets, weights_);
  standardize_features();
}

void LinearObjective::standardize_features() {
  const std::span<const float> values = problem_.features.values<float>();
  feature_means_ = column_means(problem_.features, weights_);
  double spread = 0;
  double size = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    spread += weights_[i / features_] * std::pow(values[i] - feature_means_[i % features_], 2);
    size += weights_[i / features_] * std::pow(values[i], 2);
  }
  // Features that differ only by rounding say nothing.
  scale_ = spread > 1e-10 * size ? std::sqrt(static_cast<double>(examples_) / spread) : 0;
  inputs_.resize(rows_ * columns_);
  transposed_inputs_.resize(rows_ * columns_);
  for (int64_t row = 0; row < examples_; ++row) {
    for (int64_t column = 0; column <= features_; ++column) {
      inputs_[(row * columns_) + column] = transposed_inputs_[(column * rows_) + row] =
          column == features_
              ? bias_input
              : static_cast<float>((values[(row * features_) + column] - feature_means_[column]) * scale_);
    }
  }
}

double LinearObjective::differentiate(int64_t example, std::span<float> outputs) const {
  const std::span<const float> targets = problem_.targets.values<float>().subspan(example * outputs_, outputs_);
  if (problem_.loss == LinearLoss::softmax) return differentiate_softmax(targets, outputs);
  if (problem_.loss == LinearLoss::sigmoid) return differentiate_sigmoids(targets, outputs);
  double loss = 0;
  for (int64_t i = 0; i < outputs_; ++i) {
    const double error = outputs[i] - (targets[i] - target_means_[i]);
    outputs[i] = static_cast<float>(error);
    loss += error * error / 2;
  }
  return loss;
}

double LinearObjective::value(const std::vector<float>& point, double inverse_penalty, std::optional<int32_t> fold,
                              std::vector<float>& gradient) const {
  std::vector<float> outputs = product(inputs_, point, rows_, columns_, lanes_);
  double total = 0;
  for (int64_t example = 0; example < examples_; ++example) {
    const std::span<float> own(&outputs[example * lanes_], outputs_);
    const double weight = problem_.folds[example] == fold ? 0 : weights_[example];
    if (weight != 0) total += weight * differentiate(example, own);
    for (float& slope : own) slope *= static_cast<float>(weight);
  }
  gradient = product(transposed_inputs_, outputs, columns_, rows_, lanes_);
  for (int64_t i = 0; i < std::ssize(point); ++i) {
    const double penalty = i < features_ * lanes_ ? 1 / inverse_penalty : bias_penalty * bias_input * bias_input;
    total += penalty * point[i] * point[i] / 2;
    gradient[i] += static_cast<float>(penalty * point[i]);
  }
  return total;
}

double LinearObjective::held_out_loss(const std::vector<float>& point, int32_t fold) const {
  std::vector<float> outputs = product(inputs_, point, rows_, columns_, lanes_);
  double total = 0;
  for (int64_t example = 0; example < examples_; ++example) {
    if (problem_.folds[example] == fold)
      total += weights_[example] * differentiate(example, std::span(&outputs[example * lanes_], outputs_));
  }
  return total;
}

LinearFit LinearObjective::layer_at(const std::vector<float>& point) const {
  std::vector<float> kernel(features_ * outputs_);
  std::vector<float> bias(outputs_);
  for (int64_t output = 0; output < outputs_; ++output) {
    double shift = target_means_[output] + (bias_input * point[(features_ * lanes_) + output]);
    for (int64_t feature = 0; feature < features_; ++feature) {
      const auto weight = static_cast<float>(point[(feature * lanes_) + output] * scale_);
      kernel[(feature * outputs_) + output] = weight;
      shift -= weight * feature_means_[feature];
    }
    bias[output] = static_cast<float>(shift);
  }
  return {Array({features_, outputs_}, kernel), Array({outputs_}, bias)};
}

}  // namespace fulltilt

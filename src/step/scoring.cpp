#include "step/scoring.h"

#include <algorithm>

#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/operations/rearranging.h"

namespace fulltilt {
namespace {

/// A weight for each element of `values`, or undefined if all would be 1.
Tensor weights_for(const Tensor& values, const Tensor& weights) {
  if (!weights.defined()) return {};
  Shape shape = weights.shape();
  if (weights.rank() == values.rank() + 1 && weights.rank() > 1 && shape.back() == 1) shape.pop_back();
  if (std::ssize(shape) > values.rank() || !std::equal(shape.begin(), shape.end(), values.shape().begin())) {
    fail("with sample or class weights of {}, it must give a value for each example, but gives {}",
         to_string(weights.shape()), to_string(values.type()));
  }
  return broadcast_in(cast(reshape(weights, shape), DType::float32), values.shape(), axis_range(std::ssize(shape)));
}

/// The mask does not apply to a score that has already averaged over the positions.
Tensor mask_for(const Tensor& values, const Tensor& mask) {
  return mask.defined() && mask.rank() <= values.rank() ? weights_for(values, mask) : Tensor{};
}

Tensor product(const Tensor& a, const Tensor& b) { return a.defined() && b.defined() ? a * b : a.defined() ? a : b; }

/// 1 for each of `values` whose label counts. Undefined if the score ignores none.
Tensor labelled(const Score& score, const Tensor& targets, const Tensor& values) {
  const auto* sparse = score.target<SparseCategoricalCrossentropy>();
  if (sparse == nullptr || !sparse->ignore_class) return {};
  return cast(not_equal(cast(reshape(targets, values.shape()), DType::int32), *sparse->ignore_class), DType::float32);
}

Tensor ratio(const Tensor& a, const Tensor& b) { return where(equal(b, 0), 0, a / where(equal(b, 0), 1, b)); }

/// Whether the metric depends only on how far the outputs are from the targets.
bool is_of_differences(const Metric& metric) {
  if (metric.statistic) return metric.statistic->is_of_differences;
  return contains(std::array{"mean_absolute_error", "mean_squared_error", "huber", "log_cosh"}, name_of(metric.score));
}

/// Whether the loss compares outputs with targets by their ratio, which standardising would make meaningless.
bool is_of_ratios(const Score& loss) {
  return contains(std::array{"mean_absolute_percentage_error", "mean_squared_logarithmic_error"}, name_of(loss));
}

/// Undoes standardising. A mean that would cancel is not added, as in float32 a large mean rounds differences away.
Tensor unscaled(const Tensor& values, const Tensor& scaling, bool does_mean_cancel) {
  const auto row = [&](int64_t i) { return reshape(slice_along(scaling, 0, i, 1), {-1}); };
  const Tensor spread = cast(values, DType::float32) * row(1);
  return does_mean_cancel ? spread : spread + row(0);
}

}  // namespace

size_t target_for(size_t output, size_t outputs, size_t targets, const std::vector<LossTerm>& terms) {
  if (targets == 0) fail("the data has no targets to compare the model's outputs with");
  if (targets == outputs) return output;
  const auto term = std::ranges::find(terms, output, &LossTerm::output);
  if (targets != terms.size() || term == terms.end()) {
    fail("the data has {} target(s), and the model {} output(s); give one for each, or write a step of your own",
         targets, outputs);
  }
  return term - terms.begin();
}

std::vector<std::string> metric_log_names(const std::vector<Metric>& metrics,
                                          const std::vector<std::string>& output_names) {
  std::vector<std::string> names;
  for (const Metric& metric : metrics) {
    if (metric.output >= output_names.size())
      fail("the metric '{}' is for output {}, which the model does not have", metric.name, metric.output);
    const std::string prefix = output_names.size() > 1 ? output_names[metric.output] + "_" : "";
    const std::string stem =
        prefix + (metric.weighted && contains(names, prefix + metric.name) ? "weighted_" : "") + metric.name;
    std::string name = stem;
    for (int number = 1; contains(names, name); ++number) name = fmt::format("{}_{}", stem, number);
    names.push_back(name);
  }
  return names;
}

Comparison compare(const Batch& batch, size_t output, const std::vector<Masked>& outputs,
                   const std::vector<LossTerm>& terms) {
  if (output >= outputs.size()) fail("it is for output {}, but there are {}", output, outputs.size());
  // A custom step may have replaced `batch.y` or `batch.sample_weight` without changing the lists.
  const size_t target =
      target_for(output, outputs.size(), std::max<size_t>(batch.targets.size(), batch.y.defined() ? 1 : 0), terms);
  return {target == 0 ? batch.y : batch.targets[target], outputs[output].tensor,
          target == 0 || target >= batch.sample_weights.size() ? batch.sample_weight : batch.sample_weights[target],
          outputs[output].mask, target == 0};
}

Tensor loss_of(const LossTerm& term, Comparison comparison, const Tensor& scaling) {
  if (scaling.defined() && comparison.is_of_first_target && is_of_ratios(term.score)) {
    comparison.targets = unscaled(comparison.targets, scaling, false);
    comparison.outputs = unscaled(comparison.outputs, scaling, false);
  }
  const Tensor values = cast(term.score(comparison.targets, comparison.outputs), DType::float32);
  const Tensor mask = product(mask_for(values, comparison.mask), labelled(term.score, comparison.targets, values));
  const Tensor weights = product(weights_for(values, comparison.weights), mask);
  const Tensor weighted = product(values, weights);
  if (term.reduction == Reduction::sum) return sum(weighted);
  const Tensor counted = term.reduction == Reduction::mean ? mask : weights;
  return counted.defined() ? ratio(sum(weighted), sum(counted)) : mean(weighted);
}

Measurement measure(const Metric& metric, Comparison comparison, const Tensor& scaling) {
  // R² is the same in any units, and its sums of squares would lose their digits to a large mean.
  if (scaling.defined() && !(metric.statistic && metric.statistic->keras_class == r2_score().keras_class)) {
    comparison.targets = unscaled(comparison.targets, scaling, is_of_differences(metric));
    comparison.outputs = unscaled(comparison.outputs, scaling, is_of_differences(metric));
  }
  const Tensor given = metric.weighted ? comparison.weights : Tensor{};
  const int64_t examples = comparison.outputs.extent(0);
  if (metric.statistic) {
    Tensor weights = given.defined() ? given : full({examples}, 1);
    // Keras's metrics of this kind count padded positions too.
    if (comparison.mask.defined() && metric.statistic->keras_class.empty())
      weights = weights_for(comparison.mask, weights) * cast(comparison.mask, DType::float32);
    const Tensor counts = metric.statistic->count(comparison.targets, comparison.outputs, weights);
    return {reshape(cast(counts, DType::float32), {-1}), true};
  }
  const Tensor values = cast(metric.score(comparison.targets, comparison.outputs), DType::float32);
  Tensor weights = product(weights_for(values, given), mask_for(values, comparison.mask));
  if (!weights.defined()) return {values, false};
  // Keras's metric leaves ignored labels out of its count only if it has other weights too.
  weights = product(weights, labelled(metric.score, comparison.targets, values));
  return {stack({mean(values * weights), mean(weights)}, 0) * examples, true};
}

}  // namespace fulltilt

#include "nn/classified.h"

#include <cmath>

#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt {

Classified classified(const Tensor& targets, const Tensor& outputs, const Tensor& weights, bool from_logits) {
  const int64_t columns = outputs.rank() > 1 ? outputs.extent(-1) : 1;
  const int64_t rows = outputs.size() / columns;
  if (rows % weights.size() != 0)
    fail("it takes at most one weight for each row of outputs, not {}", to_string(weights.shape()));
  const bool has_class_numbers = columns > 1 && targets.size() == rows;

  // An activation rounds confident outputs to the same value, so they are compared by their logits.
  const Node& last = outputs.node();
  const bool is_softmax =
      (last.op == Op::Softmax || last.op == Op::LogSoftmax) && last.get<int64_t>() == outputs.rank() - 1;
  const bool is_sigmoid = last.op == Op::Logistic && !has_class_numbers;
  const bool looks_behind = is_sigmoid || (is_softmax && columns > 1);
  Classified batch{reshape(has_class_numbers ? as_number(targets) : like_outputs(targets, outputs), {rows, -1}),
                   reshape(as_number(looks_behind ? last.operands[0] : outputs), {rows, columns}),
                   reshape(broadcast_to(reshape(weights, {-1, 1}), {weights.size(), rows / weights.size()}), {rows, 1}),
                   columns == 1 || is_sigmoid        ? OutputKind::labels
                   : is_softmax || has_class_numbers ? OutputKind::classes
                                                     : OutputKind::undecided,
                   looks_behind || from_logits};
  // A class number that is out of range, such as a loss's ignore_class, gets no weight.
  if (has_class_numbers)
    batch.weights = where(greater_equal(batch.targets, 0) & less(batch.targets, columns), batch.weights, 0);
  return batch;
}

void Classified::require_one_class() const {
  if (kind == OutputKind::labels && scores.extent(1) > 1) {
    fail(
        "it is for one class of several, and the model gives {} labels that each stand alone; choose macro_f1, auc, "
        "average_precision or log_loss",
        scores.extent(1));
  }
}

Tensor Classified::true_classes() const {
  if (targets.extent(1) > 1) return argmax(targets);
  return reshape(cast(has_class_numbers() ? targets : greater(targets, 0.5), DType::int32), {-1});
}

Tensor Classified::predicted_classes() const {
  return scores.extent(1) > 1 ? argmax(scores) : reshape(cast(are_predicted(), DType::int32), {-1});
}

Tensor Classified::evidence_of_labels() const {
  if (kind != OutputKind::undecided) return full({1}, kind == OutputKind::labels ? 1 : 0);
  return sum(as_number(greater(abs(sum(targets, {1}) - 1), rounding_of_sums)), {0}, true);
}

std::string logit_options(bool from_logits) { return fmt::format(R"("from_logits": {})", from_logits); }

double mean_or_nan(const std::vector<double>& values) {
  return values.empty() ? NAN : std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace fulltilt

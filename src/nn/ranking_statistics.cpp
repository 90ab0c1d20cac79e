// scikit-learn's ROC AUC and average precision, which rank the scores of a whole epoch.
#include <algorithm>
#include <cmath>

#include "core/integers.h"
#include "nn/classified.h"

namespace fulltilt {
namespace {

using Numbers = std::span<const double>;

/// The rows that these metrics keep. Each starts with its own layout, because a metric is computed from the rows alone.
class KeptRows {
 public:
  static Tensor of(const Classified& batch) {
    const std::vector layout{static_cast<float>(batch.targets.extent(1)), static_cast<float>(batch.scores.extent(1)),
                             static_cast<float>(batch.kind), batch.are_logits ? 1.0F : 0.0F};
    const Tensor header = broadcast_to(constant(Array({header_size}, layout)), {batch.scores.extent(0), header_size});
    return concatenate({header, batch.weights, batch.targets, batch.scores}, 1);
  }

  explicit KeptRows(Numbers values)
      : values_(values), targets_(static_cast<size_t>(values[0])), columns_(static_cast<size_t>(values[1])) {}

  size_t count() const { return values_.size() / width(); }
  size_t columns() const { return columns_; }
  bool are_logits() const { return values_[3] != 0; }
  double weight(size_t row) const { return values_[(row * width()) + header_size]; }
  Numbers targets(size_t row) const { return values_.subspan((row * width()) + header_size + 1, targets_); }
  Numbers scores(size_t row) const { return values_.subspan(((row + 1) * width()) - columns_, columns_); }

  bool are_classes() const {
    const auto kind = static_cast<OutputKind>(values_[2]);
    for (size_t row = 0; kind == OutputKind::undecided && row < count(); ++row) {
      const Numbers own = targets(row);
      if (std::abs(std::accumulate(own.begin(), own.end(), -1.0)) > rounding_of_sums) return false;
    }
    return kind != OutputKind::labels;
  }

  double class_of(size_t row) const {
    const Numbers own = targets(row);
    return targets_ == 1 ? own[0] : static_cast<double>(std::ranges::max_element(own) - own.begin());
  }

 private:
  static constexpr int64_t header_size = 4;

  size_t width() const { return header_size + 1 + targets_ + columns_; }

  Numbers values_;
  size_t targets_;
  size_t columns_;
};

/// The log-odds of each class against the rest. They rise with the class's probability, but never saturate as it does.
class LogOdds {
 public:
  explicit LogOdds(Numbers logits) : logits_(logits), best_(std::ranges::max_element(logits) - logits.begin()) {
    for (size_t i = 0; i < logits.size(); ++i) second_ = i == best_ ? second_ : std::max(second_, logits[i]);
    for (size_t i = 0; i < logits.size(); ++i) {
      if (i != best_) others_ += logits[i] == second_ ? 1 : std::exp(logits[i] - second_);
    }
  }

  double operator()(size_t i) const {
    const double top = logits_[best_];
    if (logits_[i] == top) return top - second_ - std::log(others_);
    return logits_[i] - top - std::log1p((others_ * std::exp(second_ - top)) - std::exp(logits_[i] - top));
  }

 private:
  Numbers logits_;
  size_t best_;
  double second_ = -HUGE_VAL;
  /// The sum of exp(logit - second_) over all logits but the best.
  double others_ = 0;
};

struct Ranked {
  double score;
  double weight;
  bool is_positive;
};

/// The weights of the examples that have one score.
struct Tie {
  double positives = 0;
  double negatives = 0;
};

/// From the lowest score to the highest.
std::vector<Tie> ties_of(std::vector<Ranked>& examples) {
  std::ranges::sort(examples, {}, &Ranked::score);
  std::vector<Tie> ties;
  for (size_t i = 0; i < examples.size(); ++i) {
    if (i == 0 || examples[i].score != examples[i - 1].score) ties.emplace_back();
    (examples[i].is_positive ? ties.back().positives : ties.back().negatives) += examples[i].weight;
  }
  return ties;
}

/// The ROC AUC: the weighted fraction of (positive, negative) pairs that are ranked correctly, where a tie counts half.
/// Nothing if there is no such pair.
std::optional<double> share_in_order(std::span<const Tie> ties) {
  double in_order = 0;
  Tie all;
  for (const Tie& tie : ties) {
    in_order += tie.positives * (all.negatives + (tie.negatives / 2));
    all = {all.positives + tie.positives, all.negatives + tie.negatives};
  }
  if (all.positives == 0 || all.negatives == 0) return std::nullopt;
  return in_order / (all.positives * all.negatives);
}

/// The mean, over the positives, of the precision with each one's score as the threshold. Nothing without positives.
std::optional<double> mean_precision(std::span<const Tie> ties) {
  double total = 0;
  Tie above;
  for (size_t i = ties.size(); i-- > 0;) {
    above = {above.positives + ties[i].positives, above.negatives + ties[i].negatives};
    if (ties[i].positives > 0) total += ties[i].positives * above.positives / (above.positives + above.negatives);
  }
  return above.positives > 0 ? std::optional(total / above.positives) : std::nullopt;
}

using Area = std::optional<double> (*)(std::span<const Tie>);

/// The mean of `area` over the columns. Of many classes, one that has no area is left out. A label that has none counts
/// as `of_absent_label`, if there is such a value.
double mean_area(Numbers values, Area area, std::optional<double> of_absent_label) {
  if (values.empty()) return NAN;
  const KeptRows rows(values);
  const bool are_classes = rows.are_classes();
  std::vector<double> classes;
  std::vector<LogOdds> odds;
  for (size_t row = 0; are_classes && row < rows.count(); ++row) {
    classes.push_back(rows.class_of(row));
    if (rows.are_logits()) odds.emplace_back(rows.scores(row));
  }
  std::vector<double> areas;
  std::vector<Ranked> examples(rows.count());
  for (size_t column = are_classes && rows.columns() == 2 ? 1 : 0; column < rows.columns(); ++column) {
    for (size_t row = 0; row < rows.count(); ++row) {
      examples[row] = {odds.empty() ? rows.scores(row)[column] : odds[row](column), rows.weight(row),
                       are_classes ? classes[row] == static_cast<double>(column) : rows.targets(row)[column] > 0.5};
    }
    if (std::ranges::any_of(examples, [](const Ranked& example) { return std::isnan(example.score); })) return NAN;
    std::optional<double> own = area(ties_of(examples));
    if (!own && (!are_classes || rows.columns() == 2)) own = of_absent_label;
    if (own) areas.push_back(*own);
  }
  return mean_or_nan(areas);
}

Statistic ranking(bool from_logits, Area area, std::optional<double> of_absent_label) {
  return {
      .count = [=](const Tensor& targets, const Tensor& outputs,
                   const Tensor& weights) { return KeptRows::of(classified(targets, outputs, weights, from_logits)); },
      .result = [=](Numbers values) { return mean_area(values, area, of_absent_label); },
      .keras_options = logit_options(from_logits),
      .keeps_rows = true};
}

}  // namespace

Statistic roc_auc(bool from_logits) { return ranking(from_logits, share_in_order, std::nullopt); }

Statistic average_precision(bool from_logits) { return ranking(from_logits, mean_precision, 0); }

}  // namespace fulltilt

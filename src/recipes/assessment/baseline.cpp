#include "recipes/assessment/baseline.h"

#include <fmt/core.h>

#include <cfloat>
#include <cmath>

#include "core/integers.h"
#include "core/names.h"
#include "profile/metric_goal.h"
#include "profile/text.h"
#include "recipes/assessment/mistakes.h"

namespace fulltilt::recipes {
namespace {

std::string_view usual_name(std::string_view name) {
  static const NameTable<std::string_view> synonyms{{"acc", "accuracy"},
                                                    {"binary_accuracy", "accuracy"},
                                                    {"categorical_accuracy", "accuracy"},
                                                    {"sparse_categorical_accuracy", "accuracy"},
                                                    {"f1", "macro_f1"},
                                                    {"roc_auc", "auc"},
                                                    {"quadratic_weighted_kappa", "qwk"},
                                                    {"mean_absolute_error", "mae"},
                                                    {"mean_squared_error", "mse"}};
  const std::string_view* usual = find_named(synonyms, name);
  return usual != nullptr ? *usual : name;
}

/// The mean of `term(truth, answer)` over the examples, for each column.
template <class Term>
std::vector<double> column_means(const Outcomes& outcomes, const Answers& answers, const Term& term) {
  std::vector<double> means(outcomes.width());
  for (int64_t i = 0; i < outcomes.count(); ++i) {
    const Row answer = answers(i);
    for (size_t column = 0; column < means.size(); ++column)
      means[column] += term(outcomes.truth(i)[column], answer[column]);
  }
  for (double& total : means) total /= static_cast<double>(outcomes.count());
  return means;
}

double total_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
double mean_of(const std::vector<double>& values) { return total_of(values) / static_cast<double>(values.size()); }

double squared_error(double truth, double answer) { return (truth - answer) * (truth - answer); }

double mean_root(std::vector<double> squares) {
  for (double& value : squares) value = std::sqrt(value);
  return mean_of(squares);
}

std::vector<double> mean_truth(const Outcomes& outcomes) {
  return column_means(outcomes, answers_of_model(outcomes), [](double truth, double /*answer*/) { return truth; });
}

double accuracy_of(const Outcomes& outcomes, const Answers& answers) {
  if (outcomes.answer() == Answer::labels) {
    return mean_of(column_means(outcomes, answers,
                                [](double truth, double answer) { return (truth > 0.5) == (answer > 0.5) ? 1 : 0; }));
  }
  double right = 0;
  for (int64_t i = 0; i < outcomes.count(); ++i) right += likeliest(outcomes.truth(i)) == likeliest(answers(i)) ? 1 : 0;
  return right / static_cast<double>(outcomes.count());
}

double macro_f1_of(const Outcomes& outcomes, const Answers& answers) {
  std::vector<double> scores;
  for (const auto& [name, examples, predicted, right] : class_tallies(outcomes, answers)) {
    const auto both = static_cast<double>(examples + predicted);
    if (both > 0 || outcomes.answer() == Answer::labels)
      scores.push_back(2 * static_cast<double>(right) / std::max(both, 1.0));
  }
  return mean_of(scores);
}

double log_loss_of(const Outcomes& outcomes, const Answers& answers) {
  const auto term = [](double truth, double answer) { return -truth * std::log(std::max(answer, DBL_EPSILON)); };
  if (outcomes.answer() == Answer::one_class) return total_of(column_means(outcomes, answers, term));
  return mean_of(column_means(outcomes, answers, [&](double truth, double answer) {
    return term(truth, answer) + term(1 - truth, 1 - answer);
  }));
}

double mae_of(const Outcomes& outcomes, const Answers& answers) {
  return mean_of(column_means(outcomes, answers, [](double truth, double answer) { return std::abs(truth - answer); }));
}

double mse_of(const Outcomes& outcomes, const Answers& answers) {
  return mean_of(column_means(outcomes, answers, squared_error));
}

double rmse_of(const Outcomes& outcomes, const Answers& answers) {
  return mean_root(column_means(outcomes, answers, squared_error));
}

double pooled_rmse_of(const Outcomes& outcomes, const Answers& answers) { return std::sqrt(mse_of(outcomes, answers)); }

double rmsle_of(const Outcomes& outcomes, const Answers& answers) {
  return mean_root(column_means(outcomes, answers, [](double truth, double answer) {
    return squared_error(std::log1p(std::max(truth, 0.0)), std::log1p(std::max(answer, 0.0)));
  }));
}

double r2_of(const Outcomes& outcomes, const Answers& answers) {
  const std::vector<double> centre = mean_truth(outcomes);
  const std::vector<double> spreads =
      column_means(outcomes, [&](int64_t /*example*/) { return Row(centre); }, squared_error);
  std::vector<double> scores = column_means(outcomes, answers, squared_error);
  for (size_t i = 0; i < scores.size(); ++i)
    scores[i] = scores[i] == 0 ? 1 : spreads[i] == 0 ? 0 : 1 - (scores[i] / spreads[i]);
  return mean_of(scores);
}

/// A metric that is computed here, with the constant that is best for it.
struct Scorer {
  double (*score)(const Outcomes&, const Answers&);
  std::vector<double> Constants::* constant;
  std::string rule;
};

std::string most_frequent_class(const Outcomes& outcomes) {
  const int64_t first = likeliest(outcomes.constants(0).mean);
  for (int64_t i = 1; i < outcomes.count(); ++i) {
    const Constants& own = outcomes.constants(i);
    if (&own != &outcomes.constants(i - 1) && likeliest(own.mean) != first) return "the most frequent class";
  }
  return fmt::format("the most frequent class, '{}'", outcomes.name(first));
}

NameTable<Scorer> scorers_for(const Outcomes& outcomes) {
  if (outcomes.answer() == Answer::quantities) {
    return {{"mae", {mae_of, &Constants::median, "the median"}},
            {"mse", {mse_of, &Constants::mean, "the mean"}},
            {"rmse", {rmse_of, &Constants::mean, "the mean"}},
            {"root_mean_squared_error", {pooled_rmse_of, &Constants::mean, "the mean"}},
            {"rmsle", {rmsle_of, &Constants::mean_of_logs, "the mean on a log scale"}},
            {"r2_score", {r2_of, &Constants::mean, "the mean"}}};
  }
  const bool are_labels = outcomes.answer() == Answer::labels;
  const std::string usual = are_labels ? "each label's more frequent answer" : most_frequent_class(outcomes);
  return {{"accuracy", {accuracy_of, &Constants::mean, usual}},
          {"macro_f1", {macro_f1_of, &Constants::mean, usual}},
          {"log_loss", {log_loss_of, &Constants::mean, are_labels ? "the labels' shares" : "the classes' shares"}}};
}

/// The score of a metric that gives every constant the same.
std::optional<double> score_of_chance(const Outcomes& outcomes, std::string_view name) {
  if (name == "auc") return 0.5;
  if (name == "mcc" || name == "qwk") return 0;
  if (name != "average_precision" || outcomes.answer() == Answer::quantities) return std::nullopt;
  std::vector<double> shares = mean_truth(outcomes);
  if (outcomes.answer() == Answer::labels) return mean_of(shares);
  if (shares.size() == 2) return shares[1];
  std::erase(shares, 0.0);
  return mean_of(shares);
}

/// How many standard errors above 0 the covariance of the predictions with the truth is.
double evidence_of_learning(const Outcomes& outcomes) {
  const Answers answers = answers_of_model(outcomes);
  const std::vector<double> truth = mean_truth(outcomes);
  const std::vector<double> answer = column_means(outcomes, answers, [](double /*truth*/, double own) { return own; });
  std::vector<double> spreads(truth.size(), 1);
  if (outcomes.answer() == Answer::quantities)
    spreads = column_means(outcomes, [&](int64_t /*example*/) { return Row(truth); }, squared_error);
  double total = 0;
  double squares = 0;
  for (int64_t i = 0; i < outcomes.count(); ++i) {
    double product = 0;
    for (size_t k = 0; k < truth.size(); ++k) {
      if (spreads[k] > 0)
        product += (outcomes.truth(i)[k] - truth[k]) * (outcomes.prediction(i)[k] - answer[k]) / spreads[k];
    }
    total += product;
    squares += product * product;
  }
  return squares > 0 ? total / std::sqrt(squares) : 0;
}

bool beats_constant(const ComparedScore& score) {
  return goal_of(score.name) == Goal::maximize ? score.model > score.constant : score.model < score.constant;
}

}  // namespace

std::vector<ComparedScore> compared_scores(const Outcomes& outcomes, const RunScoring& run) {
  using Names = std::vector<std::string>;
  const NameTable<Scorer> scorers = scorers_for(outcomes);
  const Names usual = outcomes.answer() == Answer::quantities ? Names{"mae", "rmse", "r2_score"}
                                                              : Names{"accuracy", "macro_f1", "log_loss"};
  std::vector<ComparedScore> scores;
  for (const std::string& name : join(run.metrics, usual)) {
    const std::string_view kind = usual_name(name);
    if (std::ranges::any_of(scores, [&](const ComparedScore& score) { return usual_name(score.name) == kind; }))
      continue;
    if (const Scorer* scorer = find_named(scorers, kind)) {
      const Answers constant = [&](int64_t example) { return Row(outcomes.constants(example).*(scorer->constant)); };
      scores.push_back(
          {name, scorer->score(outcomes, answers_of_model(outcomes)), scorer->score(outcomes, constant), scorer->rule});
    } else if (const std::optional<double> chance = score_of_chance(outcomes, kind);
               chance && run.logs.contains(name) && !std::isnan(run.logs.at(name))) {
      scores.push_back({name, run.logs.at(name), *chance, "any constant"});
    }
  }
  return scores;
}

std::optional<Advice> advise_on_baseline(const Outcomes& outcomes, const RunScoring& run,
                                         const Assessment& assessment) {
  // Chance gives this much evidence once in a hundred times. A few examples never can, so a far lower error counts too.
  constexpr double enough_evidence = 2.33;
  constexpr double far_lower = 0.8;
  bool is_ahead = false;
  for (const ComparedScore& score : assessment.scores) {
    if (goal_of(score.name) == Goal::minimize && score.model < far_lower * score.constant) return std::nullopt;
    // Even random answers have a higher macro F1 than a constant.
    const bool counts = score.name != "macro_f1" || run.weights_classes || contains(run.metrics, score.name);
    is_ahead = is_ahead || (counts && beats_constant(score));
  }
  const bool has_learned = evidence_of_learning(outcomes) >= enough_evidence;
  if (is_ahead && has_learned) return std::nullopt;
  const ComparedScore& score = assessment.scores.at(0);
  return Advice{
      "no-better-than-constant",
      fmt::format("On {}, the model's {} is {}, and a constant's is {}.{} {}", describe_assessed(assessment),
                  score.name, metric_text(score.model), metric_text(score.constant),
                  is_ahead ? " Where the model is ahead, chance could explain it." : "",
                  has_learned
                      ? "Its answers do follow the labels, so it may need another length of training or learning rate."
                      : "Check that the label is the right one and that the inputs can tell it. If so, the model needs "
                        "more data or more training.")};
}

}  // namespace fulltilt::recipes

#include "recipes/scoring_setup.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "core/integers.h"
#include "data/records/packing.h"
#include "data/records/records.h"
#include "data/values.h"
#include "formats/csv_reader.h"
#include "formats/json.h"
#include "fulltilt/pretrained.h"
#include "recipes/fold_folder.h"
#include "recipes/run_log.h"
#include "store/run_reports.h"

namespace fulltilt::recipes {
namespace {

/// Under this key, the kappa of a regression records the lowest and the highest grade of its training data.
constexpr std::string_view grade_range_key = R"("grade_range": )";

bool is_kappa(std::string_view name) { return name == "qwk" || name == "quadratic_weighted_kappa"; }

/// Calls `visit` with the `from_logits` of a cross-entropy, and does nothing for any other score.
void visit_from_logits(Score& score, const std::function<void(bool&)>& visit) {
  if (auto* loss = score.target<SparseCategoricalCrossentropy>()) visit(loss->from_logits);
  if (auto* loss = score.target<CategoricalCrossentropy>()) visit(loss->from_logits);
  if (auto* loss = score.target<BinaryCrossentropy>()) visit(loss->from_logits);
  if (auto* loss = score.target<CategoricalFocalCrossentropy>()) visit(loss->from_logits);
  if (auto* loss = score.target<BinaryFocalCrossentropy>()) visit(loss->from_logits);
}

/// The metric of this name that follows scikit-learn, if there is one.
std::optional<Statistic> exact_statistic(std::string_view name, bool from_logits) {
  if (name == "auc" || name == "roc_auc") return roc_auc(from_logits);
  if (name == "f1" || name == "macro_f1") return macro_f1(from_logits);
  if (name == "average_precision") return average_precision(from_logits);
  if (name == "log_loss") return log_loss(from_logits);
  if (name == "mcc") return mcc(from_logits);
  if (is_kappa(name)) return quadratic_weighted_kappa({from_logits});
  if (name == "rmse") return rmse();
  if (name == "rmsle") return rmsle();
  return std::nullopt;
}

Statistic after_sigmoid(Statistic statistic) {
  statistic.count = [count = statistic.count](const Tensor& targets, const Tensor& logits, const Tensor& weights) {
    return count(targets, sigmoid(logits), weights);
  };
  return statistic;
}

bool predicts_quantities(const Model& model, const Score& loss) {
  return needs_of(loss).task == TargetKind::numeric &&
         !contains(std::array{Activation::sigmoid, Activation::softmax}, model.output_activation());
}

void require_task_of(const Metric& metric, const Model& model, const Score& loss) {
  if (contains(std::array{"log_loss", "mcc", "average_precision"}, metric.name) && predicts_quantities(model, loss)) {
    fail("{} is for classes, and the model predicts a quantity; choose rmse, mae or qwk, or train with --task classes",
         metric.name);
  }
  if ((metric.name == "rmse" || metric.name == "rmsle") && needs_of(loss).task == TargetKind::classes) {
    fail("{} is for a quantity, and the model predicts classes; choose qwk or accuracy, or train with --task numeric",
         metric.name);
  }
}

bool is_letter(const std::string& name) {
  return name.size() == 1 && std::isalpha(static_cast<unsigned char>(name[0])) != 0;
}

/// The number that is a name, or that is the first in it, as in "2_moderate". A single letter counts as its code.
std::optional<double> grade_in(const std::string& name) {
  if (const std::optional<double> number = parse_number(name, '.')) return number;
  if (const size_t first = name.find_first_of("0123456789"); first != std::string::npos) {
    // The dash of "stage-2" is no minus sign.
    const bool is_negative = first > 0 && name[first - 1] == '-' && (first == 1 || name[first - 2] == ' ');
    const size_t start = is_negative ? first - 1 : first;
    return parse_number(name.substr(start, name.find_first_not_of("0123456789.", first) - start), '.');
  }
  if (!is_letter(name)) return std::nullopt;
  return std::toupper(static_cast<unsigned char>(name[0]));
}

/// Each class's place among the grades that their names spell. Classes of text are numbered alphabetically, which would
/// put "10" before "2", and "high" before "low".
std::vector<int64_t> places_of_classes(const std::vector<std::string>& names, const std::string& metric) {
  std::set<double> grades;
  for (const std::string& name : names) {
    if (const std::optional<double> grade = grade_in(name); grade && std::isfinite(*grade)) grades.insert(*grade);
  }
  // Letters that do not start at A, such as L, M and H, more likely stand for words.
  const bool are_initials = std::ranges::any_of(names, is_letter) && !contains(names, "A") && !contains(names, "a");
  if (grades.size() != names.size() || are_initials) {
    fail(
        "{} needs the order of the classes, which '{}', '{}' and '{}' do not tell; write them as numbers, or begin "
        "each with its own, as in '1_low'",
        metric, names[0], names[1], names[2]);
  }
  std::vector<int64_t> places;
  places.reserve(names.size());
  for (const std::string& name : names)
    places.push_back(std::distance(grades.begin(), grades.find(grade_in(name).value())));
  return places;
}

void require_grades(const std::vector<double>& values, const Dataset& data, const std::string& metric) {
  if (std::ssize(values) != data.count())
    fail("{} is for one grade, and {} has {} targets", metric, data.name(), std::ssize(values) / data.count());
  const auto odd = std::ranges::find_if(values, [](double value) { return value != std::round(value); });
  if (odd != values.end()) {
    fail(
        "{} is for grades that are whole numbers, and {} has the target {:g}; choose rmse, or train with --task "
        "classes",
        metric, data.name(), *odd);
  }
}

void require_defined(const Metric& metric, const Dataset& data) {
  const std::vector<double> values = quantities_of(data);
  if (is_kappa(metric.name)) {
    require_grades(values, data, metric.name);
  } else if (const double least = std::ranges::min(values); least < 0) {
    fail("rmsle takes the logarithms of targets of 0 or more, and {} has {:g}; choose rmse", data.name(), least);
  }
}

bool has_one_target(const Dataset& data) { return selection_of(data)->targets.size() == 1; }

/// The values that a metric takes a regression's predictions to have.
struct Range {
  double lowest;
  double highest;
  bool are_grades;
};

/// A run is scored by the metric that it monitors or, if that is its loss, by any of its metrics.
std::optional<Range> scored_range(const std::filesystem::path& run) {
  std::map<std::string, std::string> settings = read_run_description(run).settings.texts;
  for (const int64_t fold : folds_of(run)) {
    if (!has_fold_ended(run, fold)) continue;
    settings = read_run_description(folder_of_fold(run, fold)).settings.texts;
    break;
  }
  const std::string& metrics = settings["metrics"];
  const std::string monitor = settings["monitor"].substr(settings["monitor"].starts_with("val_") ? 4 : 0);
  if (const size_t at = metrics.find(grade_range_key);
      at != std::string::npos && (monitor == "loss" || is_kappa(monitor))) {
    const size_t start = at + grade_range_key.size();
    const Json grades = parse_json(metrics.substr(start, metrics.find(']', start) + 1 - start));
    return reading_json([&] {
      const double lowest = grades.at(0);
      return Range{lowest, std::max(lowest, grades.at(1).get<double>()), true};
    });
  }
  if (monitor == "rmsle" || (monitor == "loss" && metrics.find("rmsle:") != std::string::npos))
    return Range{0, INFINITY, false};
  return std::nullopt;
}

}  // namespace

Score loss_in(const TrainerOptions& options, const Model& model) {
  if (options.loss) return options.loss;
  const std::vector<LossTerm> terms = options.loss_terms.empty() ? model.settings().loss_terms : options.loss_terms;
  const auto first = std::ranges::find(terms, 0, &LossTerm::output);
  return first != terms.end() ? first->score : model.settings().loss;
}

TrainerOptions suited_to_outputs(TrainerOptions options, const Model& model) {
  const Activation last = model.output_activation();
  const bool from_logits = last == Activation::linear || last == Activation::log_softmax;
  const auto fit_to_model = [&](bool& own) { own = from_logits; };
  visit_from_logits(options.loss, fit_to_model);
  if (!options.metrics) return options;
  // Under a binary loss each logit stands alone, even if no example has more than one label.
  Score loss = loss_in(options, model);
  const bool is_binary = from_logits && loss && name_of(loss).starts_with("binary_");
  // A model that averages probabilities also ends without an activation, but then its loss does not take logits.
  bool are_logits = from_logits && !predicts_quantities(model, loss);
  if (last == Activation::linear) visit_from_logits(loss, [&](bool& own) { are_logits = own; });
  for (Metric& metric : *options.metrics) {
    require_task_of(metric, model, loss);
    visit_from_logits(metric.score, fit_to_model);
    // Keras's metrics mistake logits for probabilities. Only a Keras model has to reproduce that.
    if (is_binary && is_hugging_face(model)) metric = of_binary_logits(metric);
    // Stored runs compare the options of these two, which have always gone by the activation alone.
    const bool is_by_activation = contains(std::array{"auc", "roc_auc", "f1", "macro_f1"}, metric.name);
    const bool takes_logits = is_by_activation ? from_logits : are_logits;
    if (const std::optional<Statistic> exact = exact_statistic(metric.name, takes_logits))
      metric.statistic = is_binary && takes_logits ? after_sigmoid(*exact) : *exact;
  }
  return options;
}

TrainerOptions suited_to_targets(TrainerOptions options, const Model& model, const Dataset& data,
                                 const std::optional<Dataset>& validation) {
  const Score loss = loss_in(options, model);
  if (!options.metrics || !has_one_target(data)) return options;
  const std::vector<std::string> classes = preprocessing_of(data).output_names();
  for (Metric& metric : *options.metrics) {
    if (!is_kappa(metric.name) && metric.name != "rmsle") continue;
    if (predicts_quantities(model, loss)) {
      require_defined(metric, data);
      if (validation) require_defined(metric, *validation);
      if (!is_kappa(metric.name)) continue;
      const auto [lowest, highest] = std::ranges::minmax(quantities_of(data));
      metric.statistic.value().keras_options += fmt::format(", {}[{:.0f}, {:.0f}]", grade_range_key, lowest, highest);
    } else if (is_kappa(metric.name) && classes.size() > 2 && needs_of(loss).task == TargetKind::classes) {
      metric.statistic = quadratic_weighted_kappa({.grades = places_of_classes(classes, metric.name)});
    }
  }
  return options;
}

void announce_units(const TrainerOptions& options, const Model& model, const Dataset& data) {
  if (is_loss_standardised(preprocessing_of(data), name_of(loss_in(options, model))))
    announce("units", "the loss is in standardised units; the metrics are in the targets' own");
}

Predictions as_scored(Predictions predictions, const std::filesystem::path& model) {
  const std::filesystem::path run = run_folder_of(model);
  if (predictions.meaning != Predictions::Meaning::values || !holds_run(run)) return predictions;
  const std::optional<Range> range = scored_range(run);
  if (!range) return predictions;
  const auto scored = [&](double value) {
    // Adding 0 turns the -0 of a small negative value into 0.
    return std::clamp(range->are_grades ? std::nearbyint(value) : value, range->lowest, range->highest) + 0.0;
  };
  for (float& value : predictions.values.mutable_values<float>()) value = static_cast<float>(scored(value));
  for (double& value : predictions.quantities) value = scored(value);
  announce("answers", range->are_grades ? fmt::format("whole grades from {:g} to {:g}, as the run was scored by kappa",
                                                      range->lowest, range->highest)
                                        : "none below 0, as the run was scored by rmsle");
  return predictions;
}

std::vector<double> quantities_of(const Dataset& data) {
  const SelectionPtr selection = selection_of(data);
  std::vector<double> values;
  if (!selection->records || selection->encoding->target.task != TargetKind::numeric) {
    for_each_value(selection->targets.at(0), [&](int64_t /*position*/, double value) { values.push_back(value); });
    return values;
  }
  const Records& records = *selection->records;
  for_each_row(records, selection->rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    for (const size_t column : records.roles.labels) {
      const Cell& cell = cells[column];
      if (records.column(column).kind != Column::Kind::list) {
        values.push_back(require_number_or_truth(cell, records.column(column)));
        continue;
      }
      for (std::string_view bytes = cell.bytes; !bytes.empty();)
        values.push_back(cell.kind == Cell::Kind::floats ? double{unpack<float>(bytes)} : unpack<int32_t>(bytes));
    }
  });
  return values;
}

}  // namespace fulltilt::recipes

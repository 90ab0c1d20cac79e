#include "recipes/training_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "fulltilt/pretrained.h"
#include "profile/text.h"
#include "recipes/assessment/assess.h"
#include "recipes/backbone.h"
#include "recipes/run_log.h"
#include "recipes/scoring_setup.h"
#include "store/run_reports.h"

namespace fulltilt::recipes {
namespace {

bool has_stepped(const History& history) { return !history.step_losses.empty(); }

size_t latest_run(const TrainResult& result) {
  const std::vector<History>& histories = result.runs.histories;
  for (size_t i = histories.size(); i-- > 0;) {
    if (has_stepped(histories[i])) return i;
  }
  return histories.size() - 1;
}

std::string flops_text(double rate) {
  constexpr std::array units{"MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"};
  size_t unit = 0;
  rate /= 1e6;
  for (; rate >= 999.5 && unit + 1 < units.size(); ++unit) rate /= 1e3;
  return fmt::format("{:.3g} {}", rate, units.at(unit));
}

void announce_layers(const Profile& profile) {
  constexpr size_t most_layers = 12;
  double total = 0;
  size_t width = std::string_view("layer").size();
  for (const LayerTime& layer : profile.layers) total += layer.seconds();
  const auto shown = profile.layers | std::views::take(most_layers);
  for (const LayerTime& layer : shown) width = std::max(width, layer.layer.size());
  announce("profile", fmt::format("{:<{}}  share   forward  backward    update  (ms a step{})", "layer", width,
                                  profile.layers_are_estimated ? ", shared out by the roofline" : ""));
  for (const LayerTime& layer : shown) {
    announce("",
             fmt::format("{:<{}} {:5.1f}% {:9.3f} {:9.3f} {:9.3f}", layer.layer, width, 100 * layer.seconds() / total,
                         1e3 * layer.forward_seconds, 1e3 * layer.backward_seconds, 1e3 * layer.update_seconds));
  }
  if (profile.layers.size() > most_layers)
    announce("", fmt::format("and {} more", profile.layers.size() - most_layers));
}

void announce_profile(const Profile& profile) {
  if (profile.flops_per_second > 0) {
    const std::optional<double> peak = profile.peak_flops_per_second;
    announce("speed",
             flops_text(profile.flops_per_second) +
                 (peak ? fmt::format(", {:.{}f}% of the device's peak of {}", 100 * profile.flops_per_second / *peak,
                                     profile.flops_per_second < 0.095 * *peak ? 1 : 0, flops_text(*peak))
                       : "; the device's peak is not known"));
    if (peak && profile.flops_per_second > *peak)
      announce("", "that counts all of the model's arithmetic, some of which is skipped");
  }
  if (!profile.layers.empty()) announce_layers(profile);
  for (const Advice& item : profile.advice) announce("advice", fmt::format("{}: {}", item.code, item.message));
}

void announce_baseline(const Assessment& assessment) {
  const ComparedScore& score = assessment.scores.at(0);
  announce("score", fmt::format("{} {} on {}, against {} for {}", score.name, metric_text(score.model),
                                describe_assessed(assessment), metric_text(score.constant), score.rule));
}

void announce_scores(const CrossValidation& result, bool is_standardised) {
  if (result.folds.empty()) return;
  std::string text;
  for (const auto& [name, mean] : result.mean) {
    const std::string spread = result.folds.size() > 1 ? fmt::format(" ± {:#.2g}", result.spread.at(name)) : "";
    text +=
        fmt::format("{} {:#.4g}{}{}  ", name, mean, spread, is_standardised && name == "loss" ? " (standardised)" : "");
  }
  announce("scores", fmt::format("{}over {}", text, counted(std::ssize(result.folds), "fold")));
}

void announce_interruption(const TrainOptions& options, const TrainResult& result) {
  const std::vector<History>& histories = result.runs.histories;
  if (std::ranges::none_of(histories, has_stepped)) {
    announce("stopped", "before taking a step; repeat the command to go on");
    return;
  }
  const int64_t fold = options.fold.value_or(std::ssize(histories) - 1);
  announce(
      "stopped",
      fmt::format("{}after step {}{}; {}", result.ran_out_of_time() ? "for the time limit, " : "",
                  grouped(histories.back().progress.steps), result.has_folds ? fmt::format(" of fold {}", fold) : "",
                  options.out.empty() ? "with --out, it would have been saved" : "add --resume to go on"));
}

}  // namespace

Logs kept_metrics(const History& history) {
  if (history.epochs.empty()) return {};
  const int64_t kept = history.kept_epoch.value_or(std::ssize(history.epochs));
  if (kept > 0) return history.epochs.at(kept - 1);
  // The fitted head was never scored on the training data, so the epoch that began with it stands in.
  Logs logs = history.epochs[0];
  for (const auto& [name, value] : history.validation.value_or(Evaluation{}).logs) logs["val_" + name] = value;
  return logs;
}

Evaluation kept_validation(const History& history) {
  Evaluation validation = history.validation.value();
  for (const auto& [name, value] : kept_metrics(history)) {
    if (name.starts_with("val_")) validation.logs[name.substr(4)] = value;
  }
  return validation;
}

Progress total_progress(const TrainResult& result) {
  Progress total;
  for (const History& history : result.runs.histories) {
    total.steps += history.progress.steps;
    total.executions += history.progress.executions;
    total.examples += history.progress.examples;
    total.seconds += history.progress.seconds;
    total.busy_seconds += history.progress.busy_seconds;
  }
  return total;
}

const Profile& latest_profile(const TrainResult& result) { return result.runs.histories[latest_run(result)].profile; }

Profile& latest_profile(TrainResult& result) { return result.runs.histories[latest_run(result)].profile; }

void conclude_training(const TrainOptions& options, Trainer& trainer, const TrainingData& data,
                       const std::optional<Folds>& folds, TrainResult& result) {
  announce_scores(result.runs, is_loss_standardised(preprocessing_of(data.train), name_of(loss_in({}, result.model))));
  if (const std::optional<Assessment> assessment = assess(options, trainer, data, folds, result))
    announce_baseline(*assessment);
  if (const Logs kept = kept_metrics(result.runs.histories.back());
      is_language_model(result.model) && kept.contains("val_loss"))
    announce("score", fmt::format("a perplexity of {:#.4g} on the validation data", std::exp(kept.at("val_loss"))));
  if (result.interrupted()) {
    announce_interruption(options, result);
    return;
  }
  announce_profile(latest_profile(result));
  const Progress total = total_progress(result);
  const std::string kept = !result.runs.folds.empty() ? "the models and the out-of-fold predictions are in "
                           : base_of_adapters(result.model) && !options.merges_lora ? "the adapters, for peft, are in "
                                                                                    : "the model is in ";
  announce("done",
           fmt::format("{} in {}, {} a step; {}", counted(total.steps, "step"), counted(total.executions, "execution"),
                       duration_text(total.seconds / static_cast<double>(total.steps)),
                       options.out.empty() ? "pass --out RUN to keep the model" : kept + options.out.string()));
}

}  // namespace fulltilt::recipes

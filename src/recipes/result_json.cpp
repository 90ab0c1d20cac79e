// The JSON of each job's result. Members keep the order in which they are added.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "recipes/run_log.h"
#include "recipes/training_summary.h"

namespace fulltilt {
namespace recipes {
namespace {

using Json = nlohmann::ordered_json;

/// Names from users' files need not be valid UTF-8, so bad bytes are replaced.
std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Adds the members "loss" and "metrics".
void add_metrics(Json& result, const Logs& logs) {
  result["loss"] = logs.contains("loss") ? Json(logs.at("loss")) : Json();
  result["metrics"] = Json::object();
  for (const auto& [name, value] : logs) {
    if (is_metric(name)) result["metrics"][name] = value;
  }
}

Json json_of(const std::vector<Advice>& advice) {
  Json json = Json::array();
  for (const auto& [code, message, gain] : advice)
    json.push_back({{"code", code}, {"message", message}, {"gain", gain}});
  return json;
}

Json json_of(const CompiledStep& step) {
  return {{"launches", step.launches},
          {"written_bytes", step.written_bytes},
          {"temporary_bytes", step.temporary_bytes},
          {"host_waits", step.host_waits},
          {"is_one_graph", step.is_one_graph}};
}

Json json_of(const Plan& plan) {
  Json json{{"device", plan.device},
            {"replicas", plan.replicas},
            {"precision", to_string(plan.precision)},
            {"batch_size", plan.batch_size},
            {"fits", plan.fits},
            {"peak_bytes", plan.peak_bytes},
            {"estimated_peak_bytes", plan.estimated_peak_bytes},
            {"unaided_peak_bytes", plan.unaided_peak_bytes},
            {"limit_bytes", plan.limit_bytes ? Json(*plan.limit_bytes) : Json()},
            {"is_estimate", plan.is_estimate},
            {"parts", Json::object()},
            {"layers", Json::array()},
            {"remedies", plan.remedies},
            {"diagnosis", plan.fits ? Json() : Json(plan.diagnosis)},
            {"flops_per_step", plan.flops_per_step},
            {"seconds_per_step", plan.seconds_per_step ? Json(*plan.seconds_per_step) : Json()},
            {"compiled_step", plan.compiled_step ? json_of(*plan.compiled_step) : Json()},
            {"advice", json_of(plan.advice)}};
  for (const auto& [name, bytes] : plan.parts) json["parts"][name] = bytes;
  for (const auto& [layer, bytes, padding] : plan.layers)
    json["layers"].push_back({{"layer", layer}, {"bytes", bytes}, {"padding_bytes", padding}});
  return json;
}

/// The mean over the folds of each one's kept logs.
Logs mean_metrics(const std::vector<History>& histories) {
  const auto count = std::ranges::count_if(histories, [](const History& history) { return !history.epochs.empty(); });
  Logs mean;
  for (const History& history : histories) {
    for (const auto& [name, value] : kept_metrics(history)) mean[name] += value / static_cast<double>(count);
  }
  return mean;
}

Json json_of(const Evaluation& evaluation) {
  Json json;
  add_metrics(json, evaluation.logs);
  json["examples"] = evaluation.examples;
  return json;
}

void add_folds(Json& json, const CrossValidation& result) {
  Evaluation mean{result.mean};
  json["folds"] = Json::array();
  for (const FoldResult& fold : result.folds) {
    json["folds"].push_back({{"fold", fold.fold},
                             {"examples_per_epoch", fold.examples_per_epoch},
                             {"validation", json_of(fold.validation)}});
    mean.examples += fold.validation.examples;
  }
  json["validation"] = result.folds.empty() ? Json() : json_of(mean);
  if (!result.folds.empty()) add_metrics(json["validation"]["spread"], result.spread);
}

void add_profile(Json& json, const Profile& profile) {
  json["flops_per_second"] = profile.flops_per_second;
  json["peak_flops_per_second"] = profile.peak_flops_per_second ? Json(*profile.peak_flops_per_second) : Json();
  for (const auto& [activity, seconds] : profile.time) json["seconds"][activity] = seconds;
  for (const auto& [layer, forward, backward, update] : profile.layers) {
    json["layers"].push_back(
        {{"layer", layer}, {"forward_seconds", forward}, {"backward_seconds", backward}, {"update_seconds", update}});
  }
  json["advice"] = json_of(profile.advice);
}

Json json_of(const TrainResult& result) {
  const DeviceInfo& device = result.device;
  const History& last = result.runs.histories.back();
  const Progress total = total_progress(result);
  Json json{{"device", device.name},
            {"replicas", device.replicas},
            {"precision", to_string(device.precision)},
            {"matmul_precision", to_string(device.matmul_precision)},
            {"batch_size", result.batch_size},
            {"steps_per_execution", last.steps_per_execution},
            {"steps", total.steps},
            {"executions", total.executions},
            {"examples", total.examples}};
  add_metrics(json, mean_metrics(result.runs.histories));
  json["validation"] = last.validation ? json_of(kept_validation(last)) : Json();
  json["kept_epoch"] = last.kept_epoch ? Json(*last.kept_epoch) : Json();
  json["ran_out_of_time"] = result.ran_out_of_time();
  if (result.has_folds) add_folds(json, result.runs);
  double compile_seconds = 0;
  for (const History& history : result.runs.histories) compile_seconds += history.compile_seconds;
  json["compile_seconds"] = compile_seconds;
  json["seconds_per_step"] = total.seconds / static_cast<double>(total.steps);
  json["idle_fraction"] = std::max(0.0, 1 - (total.busy_seconds / total.seconds));
  json["exchanged_bytes_per_step"] = last.exchanged_bytes_per_step;
  json["peak_bytes"] = last.plan.peak_bytes;
  json["remedies"] = last.plan.remedies;
  add_profile(json, latest_profile(result));
  return json;
}

}  // namespace
}  // namespace recipes

std::string to_json(const TrainResult& result) { return recipes::one_line(recipes::json_of(result)); }

std::string to_json(const PlanResult& result) { return recipes::one_line(recipes::json_of(result.plan)); }

std::string to_json(const EvaluateResult& result) {
  recipes::Json json{{"device", result.device.name}, {"examples", result.evaluation.examples}};
  recipes::add_metrics(json, result.evaluation.logs);
  return recipes::one_line(json);
}

std::string to_json(const PredictResult& result) {
  return recipes::one_line({{"device", result.device.name},
                            {"examples", result.examples},
                            {"models", result.models},
                            {"views", result.views}});
}

std::string to_json(const Prepared& prepared) {
  return recipes::one_line({{"folds", prepared.folds},
                            {"records", prepared.records},
                            {"shards", prepared.shards},
                            {"bytes", prepared.bytes}});
}

}  // namespace fulltilt

#include "profile/summary_file.h"

#include "profile/json_fields.h"

namespace fulltilt {
namespace json_fields {
inline namespace {

constexpr int summary_version = 1;

void fields(auto& field, DeviceInfo& device) {
  field("name", device.name);
  field("usable", device.usable);
  field("description", device.description);
  field("present", device.present);
  field("replicas", device.replicas);
  field("has_bfloat16", device.has_bfloat16);
  field("precision", device.precision);
}

void fields(auto& field, MemoryPart& part) {
  field("name", part.name);
  field("bytes", part.bytes);
}

void fields(auto& field, LayerMemory& layer) {
  field("layer", layer.layer);
  field("bytes", layer.bytes);
  field("padding_bytes", layer.padding_bytes);
}

void fields(auto& field, Plan& plan) {
  field("device", plan.device);
  field("replicas", plan.replicas);
  field("batch_size", plan.batch_size);
  field("batch_reason", plan.batch_reason);
  field("fits", plan.fits);
  field("peak_bytes", plan.peak_bytes);
  field("is_estimate", plan.is_estimate);
  field("unaided_peak_bytes", plan.unaided_peak_bytes);
  field("limit_bytes", plan.limit_bytes);
  field("parts", plan.parts);
  field("layers", plan.layers);
  field("remedies", plan.remedies);
  field("diagnosis", plan.diagnosis);
  field("flops_per_step", plan.flops_per_step);
  field("seconds_per_step", plan.seconds_per_step);
  field("advice", plan.advice);
}

void fields(auto& field, TimeSpent& time) {
  field("activity", time.activity);
  field("seconds", time.seconds);
}

void fields(auto& field, LayerTime& layer) {
  field("layer", layer.layer);
  field("forward_seconds", layer.forward_seconds);
  field("backward_seconds", layer.backward_seconds);
  field("update_seconds", layer.update_seconds);
}

void fields(auto& field, Profile& profile) {
  field("time", profile.time);
  field("flops_per_second", profile.flops_per_second);
  field("peak_flops_per_second", profile.peak_flops_per_second);
  field("layers", profile.layers);
  field("layers_are_estimated", profile.layers_are_estimated);
  field("advice", profile.advice);
}

void fields(auto& field, Progress& progress) {
  field("epoch", progress.epoch);
  field("steps_in_epoch", progress.steps_in_epoch);
  field("steps", progress.steps);
  field("executions", progress.executions);
  field("examples", progress.examples);
  field("seconds", progress.seconds);
  field("busy_seconds", progress.busy_seconds);
  field("epochs", progress.epochs);
  field("steps_per_epoch", progress.steps_per_epoch);
  field("total_steps", progress.total_steps);
}

void fields(auto& field, RunSummary& summary) {
  field("model", summary.model);
  field("parameters", summary.parameters);
  field("device", summary.device);
  field("plan", summary.plan);
  field("profile", summary.profile);
  field("progress", summary.progress);
  field("steps_per_execution", summary.steps_per_execution);
}

}  // namespace
}  // namespace json_fields

std::string summary_json(const RunSummary& summary) {
  return json_fields::file_text(summary, json_fields::summary_version, 2);
}

RunSummary parse_summary(std::string_view text) {
  return json_fields::parse_file<RunSummary>(text, json_fields::summary_version);
}

}  // namespace fulltilt

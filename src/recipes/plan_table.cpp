// A memory plan as a table for people to read.
#include <fmt/format.h>

#include <cmath>
#include <ranges>
#include <utility>

#include "recipes/run_log.h"

namespace fulltilt {
namespace recipes {
namespace {

std::string memory_rows(const Plan& plan) {
  std::string text;
  const auto largest = plan.layers | std::views::take(5);
  size_t width = std::string_view("activations").size();
  for (const LayerMemory& layer : largest) width = std::max(width, layer.layer.size());
  const auto row = [&](const std::string& name, uint64_t bytes) {
    return fmt::format("{:<{}} {:>10} {:4.0f}%", name, width, size_text(bytes),
                       100 * static_cast<double>(bytes) / static_cast<double>(plan.peak_bytes));
  };
  std::string_view topic = "parts";
  for (const auto& [name, bytes] : plan.parts) {
    if (bytes > 0) text += topic_line(std::exchange(topic, ""), row(name, bytes));
  }
  topic = "layers";
  for (const auto& [name, bytes, padding] : largest) {
    text += topic_line(
        std::exchange(topic, ""),
        row(name, bytes) + (padding > bytes / 100 ? fmt::format("  with {} of padding", size_text(padding)) : ""));
  }
  return text;
}

std::string compiler_rows(const Plan& plan, const CompiledStep& step) {
  std::string text =
      topic_line("compiler", fmt::format("NVIDIA's gives the memory above; Fulltilt's own estimate is {}",
                                         size_text(plan.estimated_peak_bytes)));
  text += topic_line("step", fmt::format("{} launch{}, {} written, {} of temporary memory", grouped(step.launches),
                                         step.launches == 1 ? "" : "es", size_text(step.written_bytes),
                                         size_text(step.temporary_bytes)));
  text += topic_line("", fmt::format("{} a step; an execution is {}one CUDA graph",
                                     counted(step.host_waits, "host wait"), step.is_one_graph ? "" : "not "));
  return text;
}

std::string plan_table(const PlanResult& result) {
  const Plan& plan = result.plan;
  std::string text = topic_line(
      "device", fmt::format("{}, {}, {}", plan.device, counted(plan.replicas, "replica"), to_string(plan.precision)));
  text += topic_line("model", fmt::format("{}, {} parameters, {}", result.model, grouped(result.parameter_count),
                                          describe_batch(plan)));
  if (!plan.batch_reason.empty()) text += topic_line("batch", plan.batch_reason);
  text += topic_line("memory", fmt::format("{}{}{}: it {}", describe_memory(plan),
                                           plan.replicas > 1 && plan.device != "cpu" ? " on each device" : "",
                                           plan.is_estimate ? ", by an estimate" : "",
                                           !plan.limit_bytes && plan.fits ? "has no known limit"
                                           : plan.fits                    ? "fits"
                                                                          : "does not fit"));
  for (const std::string& remedy : plan.remedies) text += topic_line("remedy", remedy);
  text += memory_rows(plan);
  if (plan.compiled_step) text += compiler_rows(plan, *plan.compiled_step);
  if (plan.seconds_per_step) {
    text += topic_line(
        "speed",
        fmt::format("by the roofline, {} a step, or {} examples a second", duration_text(*plan.seconds_per_step),
                    grouped(std::llround(static_cast<double>(plan.batch_size) / *plan.seconds_per_step))));
  }
  for (const Advice& item : plan.advice) text += topic_line("advice", fmt::format("{}: {}", item.code, item.message));
  if (!plan.fits) text += fmt::format("\n{}\n", plan.diagnosis);
  return text;
}

}  // namespace
}  // namespace recipes

std::string to_string(const PlanResult& result) { return recipes::plan_table(result); }

}  // namespace fulltilt

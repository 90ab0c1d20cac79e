#include "plan/diagnosis.h"

#include <fmt/format.h>

#include <ranges>

#include "core/integers.h"

namespace fulltilt {
namespace {

using Lines = std::vector<std::string>;

std::string headline(const Usage& usage, const Plan& plan) {
  Lines remedies;
  for (const std::string& remedy : plan.remedies) remedies.push_back(remedy.substr(0, remedy.find(':')));
  const std::string despite = remedies.empty() ? "" : fmt::format(", even with {}", fmt::join(remedies, ", "));
  if (!usage.compiler_error.empty())
    return fmt::format("{}\nThat is at a batch of {}{}", usage.compiler_error, plan.batch_size, despite);
  return fmt::format("out of memory: a batch of {} needs {}{}{}{}, and the limit is {}", plan.batch_size,
                     plan.is_estimate ? "about " : "", size_text(plan.peak_bytes),
                     usage.is_host ? "" : " on each device", despite, size_text(plan.limit_bytes.value_or(0)));
}

std::string consumers(const Plan& plan) {
  std::vector<MemoryPart> parts = plan.parts;
  std::ranges::stable_sort(parts, std::greater(), &MemoryPart::bytes);
  Lines by_part;
  for (const auto& [name, bytes] : parts) {
    if (bytes > plan.peak_bytes / 200) by_part.push_back(fmt::format("{} {}", name, size_text(bytes)));
  }
  std::string text = fmt::format("It goes to {}. The largest layers:", fmt::join(by_part, ", "));
  for (const auto& [layer, bytes, padding] : plan.layers | std::views::take(3))
    text += fmt::format("\n  '{}': {}, of which {} is padding", layer, size_text(bytes),
                        padding == 0 ? "none" : size_text(padding));
  return text;
}

std::optional<std::string> in_half_precision(MemoryPlanner& planner, const ExecutionConfig& config) {
  const ExecutionConfig narrow{config.batch_size, config.remedies, planner.constraints().half_precision};
  const uint64_t before = planner.likely_peak(config);
  const uint64_t after = planner.likely_peak(narrow);
  if (after + (before / 50) >= before) return std::nullopt;
  return fmt::format("--precision {} saves {}, which is {}", to_string(narrow.precision), size_text(before - after),
                     planner.constraints().limit && planner.is_likely_to_fit(narrow) ? "enough" : "not enough alone");
}

/// Suggestions for a run whose weights and optimizer state are too large at any batch size.
Lines smaller_state(const Usage& usage, uint64_t limit, const Constraints& constraints) {
  Lines ways;
  if (constraints.narrowable_share > 0) {
    const auto saving = static_cast<uint64_t>(static_cast<double>(usage.parameters) * constraints.narrowable_share / 2);
    ways.push_back(fmt::format("--precision {} holds the fixed weights in 16 bits, which saves about {} and is {}",
                               to_string(constraints.half_precision), size_text(saving),
                               usage.peak() - saving <= limit ? "enough" : "not enough alone"));
    if (!usage.is_host) ways.emplace_back("more devices, over which the weights are then sharded");
    return ways;
  }
  if (usage.optimizer > usage.parameters / 100) {
    // The host's copy has the slots too.
    const uint64_t saving = usage.optimizer + (usage.checkpoint - std::min(usage.checkpoint, usage.parameters));
    ways.push_back(fmt::format("--optimizer sgd has no state, which saves about {} and is {}", size_text(saving),
                               usage.peak() - saving <= limit ? "enough" : "not enough alone"));
    if (!usage.is_host)
      ways.emplace_back("more devices, over which the weights and the optimizer's state are then sharded");
  }
  ways.emplace_back("freezing the largest layers, which then need no gradients or slots, or making them smaller");
  return ways;
}

uint64_t state_bytes(const Usage& usage) { return usage.parameters + usage.optimizer + usage.checkpoint; }

}  // namespace

std::string diagnose(MemoryPlanner& planner, const ExecutionConfig& config, const Plan& plan) {
  const Constraints& constraints = planner.constraints();
  const Usage& usage = planner.usage(config);
  std::string text = fmt::format("{}.\n{}", headline(usage, plan), consumers(plan));
  Lines ways;
  ExecutionConfig other = config;
  other.remedies.microbatches = 1;
  const std::vector<int64_t> sizes =
      join<int64_t>({constraints.replicas, 2 * constraints.replicas, 4 * constraints.replicas},
                    candidate_batch_sizes(constraints.replicas, config.batch_size - 1));
  const bool may_shrink = constraints.limit && constraints.may_change_batch;
  const int64_t size = may_shrink ? planner.largest_likely(other, sizes).value_or(0) : 0;
  const uint64_t limit = constraints.limit.value_or(UINT64_MAX);
  const uint64_t state = state_bytes(usage);
  other.batch_size = constraints.replicas;
  const Usage& least = may_shrink && size == 0 ? planner.estimated(other) : usage;
  const bool is_state_too_large =
      state > limit ||
      (may_shrink && size == 0 && (state + least.gradients > limit || 2 * (state + least.gradients) > least.peak()));
  if (is_state_too_large) {
    text += fmt::format("\nThe weights and the optimizer's state alone take {}{}, so no batch size will help.",
                        size_text(state), state > limit ? "" : ", and their gradients too much of the rest");
    ways = smaller_state(usage, limit, constraints);
  } else {
    const ExecutionConfig parts = usage.has_batch_statistics ? planner.accumulated(config) : config;
    if (parts != config && planner.is_likely_to_fit(parts)) {
      ways.push_back(fmt::format("--accumulate {} keeps the batch, but batch normalisation then sees a part at a time",
                                 parts.remedies.microbatches));
    }
    if (size > 0 && size < config.batch_size) ways.push_back(fmt::format("--batch-size {}", size));
    if (!may_shrink) ways.emplace_back("smaller batches");
    if (const std::optional<std::string> way = in_half_precision(planner, config)) ways.push_back(*way);
    if (may_shrink && size == 0) ways.emplace_back("smaller examples, as by --image-size: not even one at a time fits");
  }
  if (usage.is_host && constraints.replicas > 1)
    ways.emplace_back("fewer replicas, if they are on one host: each has its own weights, slots and gradients");
  if (usage.compiler_error.empty())
    ways.push_back(fmt::format("{} of memory", size_text(plan.peak_bytes + (plan.peak_bytes / 200))));
  return fmt::format("{}\nWhat would make it fit:\n  {}", text, fmt::join(ways, "\n  "));
}

}  // namespace fulltilt

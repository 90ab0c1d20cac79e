#include "plan/make_plan.h"

#include <fmt/format.h>

#include "core/shares.h"
#include "plan/diagnosis.h"

namespace fulltilt {
namespace {

std::optional<int64_t> first_that_remedies_fit(MemoryPlanner& planner, ExecutionConfig config) {
  for (const int64_t share : {8, 4, 2}) {
    config.batch_size = share * planner.constraints().replicas;
    if (planner.fits(planner.remedied(config))) return config.batch_size;
  }
  return std::nullopt;
}

int64_t choose_batch_size(MemoryPlanner& planner, const MemoryPlanOptions& plan_options, std::string& reason) {
  const int64_t replicas = planner.constraints().replicas;
  const int64_t examples = plan_options.examples.value_or(INT64_MAX);
  const std::vector<int64_t> sizes = candidate_batch_sizes(replicas, examples / plan_options.steps_per_epoch);
  const std::string each = replicas > 1 ? " on each replica" : "";
  if (sizes.empty()) {
    reason = fmt::format("there are only {} examples, and a smaller batch than 8{} wastes the device", examples, each);
    return std::min(8 * replicas, examples);
  }
  std::optional<int64_t> size = planner.largest_fitting(plan_options.config, sizes);
  if (!size) {
    // What does not fit may be the data, the optimizer or the weights, whose remedies cost no arithmetic.
    ExecutionConfig with_remedies = plan_options.config;
    with_remedies.remedies.staging_limit = 0;
    with_remedies.remedies.shards_optimizer = planner.constraints().may_shard;
    size = planner.largest_fitting(with_remedies, sizes);
    with_remedies.remedies.shards_weights = planner.constraints().may_shard;
    if (!size && planner.constraints().may_shard) size = planner.largest_fitting(with_remedies, sizes);
  }
  if (!size) {
    reason = fmt::format("not even 8{} fit without remedies", each);
    return first_that_remedies_fit(planner, plan_options.config).value_or(sizes[0]);
  }
  const std::string bound = *size < sizes.back() ? "fits in memory"
                            : *size == largest_share * replicas
                                ? "is ever chosen"
                                : fmt::format("leaves an epoch {} steps", plan_options.steps_per_epoch);
  reason = fmt::format("the largest multiple of {}{} that {}", *size / replicas < 128 ? 8 : 128, each, bound);
  return *size;
}

/// Describes each remedy of `config`, with the memory that it saves on top of the remedies before it.
std::vector<std::string> describe_remedies(MemoryPlanner& planner, const ExecutionConfig& config) {
  const Remedies& all = config.remedies;
  const int64_t replicas = planner.constraints().replicas;
  std::vector<std::string> texts;
  ExecutionConfig so_far{config.batch_size, {}, config.precision};
  const auto add = [&]<class Value>(Value Remedies::* remedy, const std::string& text) {
    if (so_far.remedies.*remedy == all.*remedy) return;
    const uint64_t before = planner.likely_peak(so_far);
    so_far.remedies.*remedy = all.*remedy;
    const uint64_t after = planner.likely_peak(so_far);
    texts.push_back(after < before ? fmt::format("{}; it saves {}", text, size_text(before - after)) : text);
  };
  add(&Remedies::staging_limit,
      fmt::format("shorter input staging: {} at a time",
                  all.staging_limit == 0 ? "one batch" : "up to " + size_text(all.staging_limit)));
  add(&Remedies::rematerialization_fraction,
      fmt::format("rematerialisation: the backward pass computes {} activations again",
                  all.rematerialization_fraction < 0.75 ? "the early layers'" : "most"));
  add(&Remedies::shards_optimizer, fmt::format("sharded optimizer: each replica keeps 1/{} of its state", replicas));
  add(&Remedies::shards_weights,
      fmt::format("sharded weights: each replica keeps 1/{} of them, and gathers a layer at a time", replicas));
  const int64_t share = share_size(config.batch_size, replicas);
  const int64_t part = microbatch_size(config, replicas);
  add(&Remedies::microbatches,
      fmt::format("gradient accumulation: each batch in {} parts of {}{}{}", ceil_div(share, part), part,
                  replicas > 1 ? " a replica" : "",
                  planner.estimated(config).has_batch_statistics ? ", with batch statistics of their own" : ""));
  return texts;
}

}  // namespace

ExecutionConfig make_plan(MemoryPlanner& planner, const MemoryPlanOptions& plan_options, Plan& plan) {
  ExecutionConfig config = plan_options.config;
  if (config.batch_size == automatic) config.batch_size = choose_batch_size(planner, plan_options, plan.batch_reason);
  config = planner.remedied(config);
  const Usage& usage = planner.usage(config);
  plan.batch_size = config.batch_size;
  plan.fits = planner.fits(config);
  plan.peak_bytes = usage.peak();
  plan.is_estimate = usage.is_estimate;
  plan.estimated_peak_bytes = planner.estimated(config).peak();
  plan.limit_bytes = planner.constraints().limit;
  plan.parts = usage.parts();
  plan.layers = usage.largest_layers();
  plan.remedies = describe_remedies(planner, config);
  plan.unaided_peak_bytes =
      plan.remedies.empty() ? plan.peak_bytes : planner.likely_peak({config.batch_size, {}, config.precision});
  if (!plan.fits) plan.diagnosis = diagnose(planner, config, plan);
  return config;
}

}  // namespace fulltilt

#include "plan/run_planner.h"

#include <set>

#include "core/check.h"
#include "cost/precision.h"
#include "data/selection.h"
#include "device/open_backend.h"
#include "models/model_contents.h"
#include "nn/augmentation/augment.h"
#include "plan/config_json.h"
#include "plan/make_plan.h"
#include "plan/memory_estimator.h"
#include "plan/placeholder_feed.h"
#include "ranks/ranks.h"
#include "step/step_feed.h"

namespace fulltilt {
namespace {

/// About how much of the host's memory Fulltilt's own code and its compilers take.
constexpr uint64_t program_bytes = uint64_t{128} << 20;

uint64_t minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

uint64_t weight_bytes(const Model& model) {
  uint64_t bytes = model.contents().exported_weight_bytes();
  for (const WeightInfo& weight : model.weights()) bytes += byte_size({weight.dtype, weight.shape});
  return bytes;
}

HostCopies host_copies(const TrainerConfig& trainer, const FitOptions& options) {
  // A callback that changes the run may look at the model, which then takes the whole state.
  const auto is_described = [](const Callback& callback) { return !callback.description.empty(); };
  // The whole state is also copied after each epoch but the last, in case the next diverges.
  return {options.run || options.until_stopped || options.epochs.value_or(1) > options.initial_epoch + 1 ||
              trainer.model().contents().has_optimizer_state() || trainer.model().contents().exported ||
              std::ranges::any_of(options.callbacks, is_described),
          std::ranges::count(options.callbacks, true, &Callback::keeps_weights)};
}

/// Between processes, only a back end that shares its buffers can put the shards together again.
bool may_shard(const TrainerConfig& trainer) {
  return trainer.device().replicas > 1 && (!trainer.replicas().spans_processes() || trainer.traits().shares_buffers);
}

/// The search for one plan.
class PlanSearch {
 public:
  PlanSearch(const TrainerConfig& trainer, Backend& backend, ProgramCache& programs, const FitOptions& options,
             const PlanRequest& request)
      : trainer_(trainer),
        backend_(backend),
        options_(options),
        request_(request),
        has_ranks_(trainer.replicas().spans_processes()),
        estimator_(trainer, programs, passes(), host_copies(trainer, options)) {
    if (request.data != nullptr && request.stream == nullptr) examples_ = request.data->count();
    if (options.batch_size != automatic) asked_size_ = estimator_.outline(0, {}).chunk.batch_size;
  }

  void compile(const ExecutionConfig& config) { estimator_.compile(config); }

  PlannedRun plan(std::optional<uint64_t> limit) {
    PlannedRun run{{.device = trainer_.device().name,
                    .replicas = trainer_.device().replicas,
                    .precision = trainer_.device().precision},
                   {},
                   {}};
    MemoryPlanOptions plan_options = initial_plan_options(run.plan);
    const auto decide = [&](MemoryPlanner own) {
      run.config = make_plan(own, plan_options, run.plan);
      if (request_.use == PlanUse::training && !run.plan.fits) refuse(own.usage(run.config), run.plan);
      run.context = context(own, run);
      return json_text(config_json(run.config));
    };
    const std::string decision =
        has_ranks_ ? on_first_rank([&] { return decide(planner(limit)); }) : decide(planner(limit));
    if (has_ranks_ && is_follower()) {
      const ExecutionConfig theirs = read_config(parse_json(decision));
      plan_options.config = {asked_size_.value_or(theirs.batch_size), theirs.remedies, plan_options.config.precision};
      decide(planner(std::nullopt));
      run.plan.limit_bytes = limit;
    }
    add_caches(run.plan);
    for (const Work& work : run.context.work) run.plan.flops_per_step += work.flops;
    run.plan.flops_per_step *= static_cast<double>(run.plan.replicas);
    if (trainer_.chip() != nullptr)
      run.plan.seconds_per_step = run.context.roofline.value().seconds(estimator_.work(run.config));
    if (!trainer_.device().present) run.plan.compiled_step = estimator_.compiled_step(run.config);
    run.plan.advice = advise(run.context, run.plan);
    return run;
  }

 private:
  /// The batch size to open a feed with: the user's option as it was given, unless `config` tries another size.
  std::optional<int64_t> batch_option(const ExecutionConfig& config) const {
    return config.batch_size == asked_size_.value_or(automatic) || config.batch_size == automatic ? options_.batch_size
                                                                                                  : config.batch_size;
  }

  FeedOutline training_outline(const ExecutionConfig& config) const {
    if (request_.data == nullptr)
      return placeholder_outline(trainer_, trainer_.batch_size(batch_option(config)).value_or(default_batch_size),
                                 request_.placeholder_example);
    if (request_.stream != nullptr) {
      request_.stream->limit_staging(config.remedies.staging_limit);
      return request_.stream->outline();
    }
    const BatchOptions own = training_batches(options_, batch_option(config));
    return open_feed(trainer_, Task::train, *request_.data, own, config.remedies.staging_limit)->outline();
  }

  std::vector<PlannedPass> passes() const {
    trainer_.require_settings(Task::train);
    validate(options_.augmentation);
    std::vector<PlannedPass> all{{Task::train, request_.data != nullptr ? request_.data->name() : "the model's input",
                                  options_.augmentation,
                                  [this](const ExecutionConfig& config) { return training_outline(config); }}};
    // To look at a stream's first batch would be to use it up.
    if (!options_.validation || options_.validation->is_stream()) return all;
    trainer_.require_settings(Task::test);
    const auto outline = [this](const ExecutionConfig& config) {
      const BatchOptions own = validation_batches(options_, batch_option(config));
      return open_feed(trainer_, Task::test, options_.validation.value(), own, config.remedies.staging_limit)
          ->outline();
    };
    all.push_back({Task::test, options_.validation->name(), {}, outline});
    return all;
  }

  MemoryPlanOptions initial_plan_options(Plan& plan) const {
    MemoryPlanOptions plan_options{{asked_size_.value_or(automatic), {}, trainer_.device().precision},
                                   examples_,
                                   std::max(fewest_steps_per_epoch, options_.steps_per_epoch.value_or(0))};
    Remedies& remedies = plan_options.config.remedies;
    if (const std::optional<ExecutionConfig>& earlier = request_.earlier) {
      remedies = earlier->remedies;
      remedies.shards_optimizer &= may_shard(trainer_);
      remedies.shards_weights &= may_shard(trainer_);
      if (!asked_size_) plan.batch_reason = "as when the run began";
      plan_options.config.batch_size = asked_size_.value_or(earlier->batch_size);
    }
    remedies.microbatches = std::max(remedies.microbatches, options_.accumulate.value_or(1));
    return plan_options;
  }

  double narrowable_share() const {
    const Model& model = trainer_.model();
    uint64_t all = 1;
    uint64_t narrowable = 0;
    for (const WeightInfo& weight : model.weights()) {
      const uint64_t bytes = byte_size(TensorType{weight.dtype, weight.shape});
      all += bytes;
      if (model.contents().is_fixed(weight) && weight.dtype == DType::float32 && weight.shape.size() > 1)
        narrowable += bytes;
    }
    return static_cast<double>(narrowable) / static_cast<double>(all);
  }

  MemoryPlanner planner(std::optional<uint64_t> limit) {
    const bool may_ask = !trainer_.traits().is_host && request_.use != PlanUse::estimate;
    const MemoryPlanner::UsageFunction ask = [this](const ExecutionConfig& config) {
      return estimator_.ask_compiler(config);
    };
    return {{limit, trainer_.device().replicas, may_shard(trainer_), request_.stream == nullptr,
             half_precision_for(trainer_.device()), narrowable_share()},
            [this](const ExecutionConfig& config) { return estimator_.measure(config); },
            may_ask ? ask : nullptr};
  }

  static void refuse(const Usage& usage, const Plan& plan) {
    if (!usage.is_estimate || !usage.compiler_error.empty()) fail("{}", plan.diagnosis);
    warn("the run is tried, though by an estimate it will be {}", plan.diagnosis);
  }

  /// The largest batch that would fit with no remedy, if all memory but the state grows in proportion to the batch.
  int64_t largest_unaided_batch(const Usage& usage, const Plan& plan) const {
    if (!plan.remedies.empty() || !plan.fits || request_.stream != nullptr) return 0;
    const auto growth =
        static_cast<double>(usage.activations + usage.input + usage.padding) / static_cast<double>(plan.batch_size);
    const double more =
        static_cast<double>(plan.limit_bytes.value_or(UINT64_MAX) - usage.peak()) / std::max(growth, 1.0);
    const int64_t most = std::min(plan.batch_size + static_cast<int64_t>(std::min(more, 1e9)),
                                  examples_.value_or(INT64_MAX) / fewest_steps_per_epoch);
    const std::vector<int64_t> sizes = candidate_batch_sizes(plan.replicas, most);
    return sizes.empty() ? 0 : sizes.back();
  }

  RunContext context(MemoryPlanner& planner, const PlannedRun& run) {
    const DeviceInfo& device = trainer_.device();
    RunContext found{.device = device,
                     .chip = trainer_.chip(),
                     .work = estimator_.work({run.config.batch_size, {}, device.precision}),
                     .spare_devices = trainer_.traits().spare_devices,
                     .largest_batch = largest_unaided_batch(planner.usage(run.config), run.plan)};
    if (found.chip != nullptr) {
      found.roofline = roofline_of(*found.chip, device.precision, device.matmul_precision);
    } else if (const std::optional<double> peak = backend_.peak_flops_per_second()) {
      // Measuring compiles two kernels, so a run that is too small for the advice is spared that.
      const bool is_half = device.precision == Precision::bfloat16;
      if (device.has_bfloat16 && (is_half || std::ranges::any_of(found.work, gains_from_bfloat16_on_cpu)))
        found.bfloat16_speedup = backend_.bfloat16_speedup(ProductSize::large).value_or(1);
      if (device.has_bfloat16 && is_half)
        found.small_bfloat16_speedup = backend_.bfloat16_speedup(ProductSize::small).value_or(1);
      found.roofline = roofline_of_host(*peak, is_half ? found.bfloat16_speedup : 1);
    }
    if (trainer_.options().hardware.warn_of_unused) found.unused_accelerator = unused_accelerator(backend_);
    if (run.plan.unaided_peak_bytes > run.plan.limit_bytes.value_or(UINT64_MAX)) {
      const uint64_t before = planner.likely_peak(run.config);
      const uint64_t after =
          planner.likely_peak({run.config.batch_size, run.config.remedies, half_precision_for(device)});
      if (after + (before / 20) < before) found.half_precision_saving = before - after;
    }
    return found;
  }

  /// Decoded examples are cached in what the run leaves of the host's memory.
  void add_caches(Plan& plan) const {
    if (!trainer_.traits().is_host) return;
    std::set<const RowSource*> seen;
    for (const Dataset* data : {request_.data, options_.validation ? &*options_.validation : nullptr}) {
      if (data == nullptr || !data->selection()) continue;
      InputBudget budget = data->selection()->budget;
      budget.limit = std::min(budget.limit, plan.limit_bytes.value_or(UINT64_MAX));
      for (const RowSourcePtr& source : data->selection()->inputs) {
        if (!seen.insert(source.get()).second) continue;
        const uint64_t bytes =
            std::min(source->wanted_cache_bytes(), minus(budget.cache_ceiling(), program_bytes + plan.peak_bytes));
        if (request_.use == PlanUse::training) source->limit_cache(bytes);
        std::ranges::find(plan.parts, "input", &MemoryPart::name)->bytes += bytes;
        plan.peak_bytes += bytes;
        plan.estimated_peak_bytes += bytes;
        plan.unaided_peak_bytes += bytes;
      }
    }
  }

  const TrainerConfig& trainer_;
  Backend& backend_;
  const FitOptions& options_;
  const PlanRequest& request_;
  bool has_ranks_;
  MemoryEstimator estimator_;
  std::optional<int64_t> examples_;
  /// The batch size that the options ask for. Empty if it is automatic.
  std::optional<int64_t> asked_size_;
};

}  // namespace

std::optional<uint64_t> RunPlanner::memory_limit() const {
  std::optional<uint64_t> limit = trainer_.traits().memory_bytes;
  if (trainer_.traits().is_host) {
    const uint64_t resident = resident_bytes();
    const uint64_t free = minus(attainable_bytes(), resident) / processes_on_host();
    limit = free - std::min(free / 8, program_bytes) + std::min(held_bytes_, resident);
  }
  const std::optional<uint64_t> given = trainer_.options().hardware.memory_limit;
  if (given) limit = std::min(*given, limit.value_or(UINT64_MAX));
  if (!trainer_.replicas().spans_processes()) return limit;
  const int64_t least = min_over_ranks("memory", static_cast<int64_t>(limit.value_or(INT64_MAX)));
  return least < INT64_MAX ? std::optional<uint64_t>(least) : std::nullopt;
}

uint64_t RunPlanner::most_kept_bytes() const {
  const std::optional<uint64_t> limit = trainer_.options().hardware.memory_limit;
  return limit ? minus(*limit, std::max(held_bytes_, weight_bytes(trainer_.model()))) / 2 : UINT64_MAX;
}

void RunPlanner::plan_pass() {
  if (has_planned_ || !may_shard(trainer_) || trainer_.traits().is_host) return;
  adopted_.remedies.shards_weights = weight_bytes(trainer_.model()) > memory_limit().value_or(UINT64_MAX) / 4 * 3;
  // An exported step takes the optimizer's variables even if it does not use them.
  adopted_.remedies.shards_optimizer = adopted_.remedies.shards_weights;
}

PlannedRun RunPlanner::plan(const FitOptions& options, const PlanRequest& request) try {
  PlanSearch search(trainer_, backend_, programs_, options, request);
  PlannedRun run = search.plan(memory_limit());
  if (request.use == PlanUse::training) {
    adopt(run.config);
    backend_.set_spare_bytes(minus(run.plan.limit_bytes.value_or(UINT64_MAX), run.plan.peak_bytes));
    if (request.stream != nullptr) request.stream->limit_staging(run.config.remedies.staging_limit);
    search.compile(run.config);
    held_bytes_ = std::max(held_bytes_, run.plan.peak_bytes);
  }
  programs_.drop_trials();
  return run;
} catch (...) {
  programs_.drop_trials();
  throw;
}

}  // namespace fulltilt

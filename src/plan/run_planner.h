// Planning a call of `fit`: its batch size, its remedies, and what can be advised before it runs.
#pragma once

#include "profile/advisor.h"
#include "step/program_cache.h"

namespace fulltilt {

struct PlannedRun {
  /// What the user is told.
  Plan plan;
  /// What the steps are traced with.
  ExecutionConfig config;
  /// What the advice is based on.
  RunContext context;
};

enum class PlanUse : uint8_t {
  /// The plan is adopted, and its programs are compiled. A plan that does not fit is an error.
  training,
  /// The plan is only reported.
  report,
  /// The plan is only reported, and the device's compiler is not here to be asked.
  estimate,
};

struct PlanRequest {
  PlanUse use = PlanUse::training;
  /// Null for examples of the types that the model and the loss ask for.
  const Dataset* data = nullptr;
  /// If `data` is a stream: its feed, which must have a next batch.
  Feed* stream = nullptr;
  /// What a resumed run, or a stream that is planned again, has run with so far. Remedies are only added to it.
  std::optional<ExecutionConfig> earlier{};
  /// See `PlanOptions::example`.
  Shape placeholder_example{};
};

/// Plans each of a trainer's runs, and remembers how the latest was to be executed.
class RunPlanner {
 public:
  RunPlanner(const TrainerConfig& trainer, Backend& backend, ProgramCache& programs)
      : trainer_(trainer), backend_(backend), programs_(programs), adopted_{.precision = trainer.device().precision} {}

  PlannedRun plan(const FitOptions& options, const PlanRequest& request);
  /// For evaluation or prediction before any training: shards the weights if they would take most of a device.
  void plan_pass();
  /// For `Backend::begin_call`, in a pass outside training: half of what the user's limit leaves beside the state.
  uint64_t most_kept_bytes() const;

  /// Evaluation and prediction keep to the remedies of the latest training plan too.
  const ExecutionConfig& adopted() const { return adopted_; }
  void adopt(const ExecutionConfig& config) {
    adopted_ = config;
    has_planned_ = true;
  }

 private:
  /// The least over the ranks.
  std::optional<uint64_t> memory_limit() const;

  const TrainerConfig& trainer_;
  Backend& backend_;
  ProgramCache& programs_;
  ExecutionConfig adopted_;
  bool has_planned_ = false;
  /// The host's memory that earlier runs have left allocated, and that a later run uses again.
  uint64_t held_bytes_ = 0;
};

}  // namespace fulltilt

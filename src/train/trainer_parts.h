// The parts that a Trainer is made of, and that last from one of its calls to the next.
#pragma once

#include "plan/run_planner.h"
#include "ranks/rank_group.h"
#include "state/input_buffers.h"
#include "state/learning_rate.h"
#include "store/run_settings.h"

namespace fulltilt {

/// What earlier calls of `fit` leave to the next, beside the training state.
struct EarlierRuns {
  /// Each call goes on from these epochs, and so to new orders of the examples.
  int64_t epochs = 0;
  /// How the latest run with a folder began. A trainer that resumes its own run has trained on since then.
  RunOrigin origin{};
};

/// It only builds the parts and wires them together. Each part is given just the earlier parts that it uses.
class TrainerParts {
 public:
  TrainerParts(Model model, TrainerOptions options, std::shared_ptr<Backend> backend)
      : backend_(std::move(backend)), config_(std::move(model), std::move(options), *backend_) {}
  /// Parts for another model on the same back end, since a device may not be opened twice.
  TrainerParts(Model model, TrainerOptions options, TrainerParts& other)
      : TrainerParts(std::move(model), std::move(options), other.backend_) {}

  Backend& backend() { return *backend_; }
  TrainerConfig& config() { return config_; }
  RankGroup ranks() const { return RankGroup(config_.replicas().spans_processes()); }
  TimelineRecorder& timeline() { return timeline_; }
  TrainingState& state() { return state_; }
  LearningRate& learning_rate() { return learning_rate_; }
  ProgramCache& programs() { return programs_; }
  InputBuffers& inputs() { return inputs_; }
  RunPlanner& planner() { return planner_; }
  EarlierRuns& earlier_runs() { return earlier_runs_; }

 private:
  std::shared_ptr<Backend> backend_;
  TrainerConfig config_;
  TimelineRecorder timeline_;
  TrainingState state_{config_, *backend_};
  LearningRate learning_rate_{config_, state_};
  ProgramCache programs_{config_, *backend_, timeline_};
  InputBuffers inputs_{*backend_};
  RunPlanner planner_{config_, *backend_, programs_};
  EarlierRuns earlier_runs_;
};

}  // namespace fulltilt

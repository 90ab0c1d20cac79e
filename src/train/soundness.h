// Judging a run's weights by its losses: whether the loss has blown up, and which checkpoint is from before that.
#pragma once

#include "train/run_progress.h"

namespace fulltilt {

/// A step's loss is that of the weights from before the step. So a checkpoint is *untried* until the next step, whose
/// loss shows whether it is *sound*. The verdicts are part of the run's state, so a run that resumes from ruined
/// weights still knows them for that.
class Soundness {
 public:
  explicit Soundness(RunProgress& run) : run_(run) {}

  /// Call this once the run has been begun or resumed. Here and below, `weight_changes` is `TrainingState`'s.
  void begin(int64_t weight_changes);
  /// Takes each step's loss, in order.
  void note_loss(float loss, int64_t weight_changes);
  void note_end_of_epoch();
  /// Call this before the checkpoint is saved, as it must hold what is known so far.
  void note_checkpoint(int64_t weight_changes);
  /// The present weights have given a validation loss that is not finite.
  void note_failed_validation();
  /// For when the run fails: gives the untried checkpoint its verdict. With `is_data_at_fault`, a loss that was not
  /// finite says nothing against it.
  void conclude(bool is_data_at_fault);

  /// A run seldom gets to NaN in one step, and the weights on the way there are of no use either.
  bool has_blown_up(float loss) const;
  /// The step of the newest checkpoint that is known to be sound.
  std::optional<int64_t> sound_step() const;

 private:
  struct Untried {
    int64_t step;
    int64_t weight_changes;
    /// This decides if no later loss can.
    bool follows_sound_loss;
    bool has_overflowed = false;
  };

  std::optional<double> stored(const std::string& name) const;
  void store(const std::string& name, double value);
  void judge(bool is_sound);

  RunProgress& run_;
  std::optional<Untried> untried_;
  bool has_first_loss_ = false;
  /// The latest that was finite.
  float latest_loss_ = 0;
};

}  // namespace fulltilt

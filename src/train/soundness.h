// Judging a run's weights by its losses: whether the loss has blown up, and which checkpoint is from before that.
#pragma once

#include "train/run_progress.h"

namespace fulltilt {

/// The size that a run's loss has when all is well. That is the size of the first loss, until a *steady stretch* shows
/// that it is larger: steps in which the loss does not grow tenfold, and which last as long as the run before them. A
/// loss that grows exponentially soon has no such stretch. One that levels off, or grows as a low power of time, does.
class UsualLoss {
 public:
  /// Takes each step's loss, in order.
  void note(int64_t step, float loss);
  /// Takes the present stretch as steady, however short it is, if the loss has fallen in it.
  void accept_if_falling();
  /// A run seldom gets to NaN in one step, and the weights on the way there are of no use either.
  bool is_far_exceeded_by(double loss) const;
  /// The latest loss that was finite.
  double latest() const { return latest_; }

  void store(CallbackState& state) const;
  void load(const CallbackState& state);

 private:
  void accept_stretch();

  double size_ = 0;
  double latest_ = 0;
  // The present stretch. Its counts are doubles because a checkpoint stores them so.
  double steps_before_ = 0;
  double first_size_ = 0;
  double count_ = 0;
  double sum_of_logs_ = 0;
};

/// A step's loss is that of the weights from before the step. So a checkpoint is *untried* until the next step, whose
/// loss shows whether it is *sound*. The verdicts are part of the run's state, so a run that resumes from ruined
/// weights still knows them for that.
class Soundness {
 public:
  explicit Soundness(RunProgress& run) : run_(run) {}

  /// Older releases stored no verdicts in a checkpoint.
  static bool has_verdicts(const RunState& run);
  /// Works out such a run's verdicts from its losses, by step, and the steps of the checkpoints that it still has.
  static void add_verdicts(RunState& run, const std::map<int64_t, float>& losses, std::span<const int64_t> checkpoints);

  /// Call this once the run has been begun or resumed. Here and below, `weight_changes` is `TrainingState`'s.
  /// `last_sound_step` is `RunDescription`'s.
  void begin(int64_t weight_changes, std::optional<int64_t> last_sound_step);
  /// Takes each step's loss, in order.
  void note_loss(float loss, int64_t weight_changes);
  /// Call this before the checkpoint is saved, as it must hold what is known so far.
  void note_checkpoint(int64_t weight_changes);
  /// The present weights have given a validation loss that is not finite.
  void note_failed_validation();
  /// For when the run fails: gives the newest checkpoint its verdict. With `is_data_at_fault`, a loss that was not
  /// finite says nothing against it.
  void conclude(bool is_data_at_fault);

  bool has_blown_up(float loss) const { return usual_.is_far_exceeded_by(loss); }
  /// Whether the run was resumed from weights that had diverged, and no step since has shown that they recovered.
  bool is_still_ruined() const;
  /// The step of the newest checkpoint that has been judged sound.
  std::optional<int64_t> sound_step() const;

 private:
  /// Its verdict waits for the next checkpoint or for a failure, as by then the usual loss is better known.
  struct Newest {
    int64_t step;
    int64_t weight_changes;
    /// That of the step before it, until it has been tried.
    double loss;
    bool is_untried = true;
    bool has_overflowed = false;
  };

  void judge_newest();

  RunProgress& run_;
  UsualLoss usual_;
  std::optional<Newest> newest_;
  int64_t steps_ = 0;
  bool has_resumed_from_ruin_ = false;
};

}  // namespace fulltilt

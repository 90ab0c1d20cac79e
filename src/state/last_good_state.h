// A copy of the training state for a run without checkpoints to go back to, if it diverges.
#pragma once

#include "state/training_state.h"

namespace fulltilt {

/// A new copy is only a candidate until `judge` accepts it, because it takes the next step's loss to tell whether its
/// weights are any good.
class LastGoodState {
 public:
  LastGoodState(TrainingState& state, bool is_device_the_host)
      : state_(state), is_device_the_host_(is_device_the_host) {}

  bool exists() const { return !good_.on_host.empty(); }
  /// Whether a copy takes too little memory to plan for.
  bool is_negligible() const;
  /// Whether a copy may take long enough to hold up the run.
  bool is_slow_to_copy() const;
  /// Copies the state to the host, unless any of it is NaN or infinite. The first copy is accepted at once.
  /// With `may_use_disk`, a copy that would take much of the memory that the steps run in goes to temporary files.
  void copy_to_host(bool may_use_disk = false);
  /// The host's memory that is needed for as long as the candidate and the accepted copy are both kept.
  uint64_t candidate_bytes() const { return candidate_ ? candidate_bytes_ : 0; }
  /// Keeps the buffers of these variables as they are, with no wait and no transfer. They must not be donated later.
  void keep_buffers(std::span<const StateArgument> variables);
  /// Accepts or drops the candidate, if there is one.
  void judge(bool is_good);
  /// Takes the state back to the accepted copy, or without one to the last values that the model was given.
  void restore();

 private:
  TrainingState& state_;
  bool is_device_the_host_;
  StateCopy good_;
  std::optional<StateCopy> candidate_;
  uint64_t candidate_bytes_ = 0;
};

}  // namespace fulltilt

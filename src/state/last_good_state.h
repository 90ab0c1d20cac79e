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
  /// Whether a copy would take so much of the memory that the steps run in, that it goes to temporary files.
  bool goes_to_disk() const;
  /// Copies the state to the host, unless any of it is NaN or infinite. The first copy is accepted at once. So is a
  /// copy of a large state, as there is no room for two.
  void copy_to_host(bool may_use_disk = false);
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
};

}  // namespace fulltilt

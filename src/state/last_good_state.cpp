#include "state/last_good_state.h"

namespace fulltilt {

void LastGoodState::copy_to_host() {
  if (state_.non_finite_variable()) return;
  // The model then shares this copy, and lets go of its older one.
  state_.write_back();
  candidate_ = {state_.values()};
  constexpr uint64_t most_bytes_kept_twice = uint64_t{16} << 20;
  uint64_t bytes = 0;
  for (const auto& entry : state_.values()) bytes += byte_size(entry.second.type());
  if (bytes > most_bytes_kept_twice || !exists()) judge(true);
}

void LastGoodState::keep_buffers(std::span<const StateArgument> variables) {
  StateCopy& copy = candidate_.emplace(StateCopy{good_.on_host});
  for (const StateArgument& variable : variables)
    copy.on_device.emplace(variable.name, state_.on_device(variable.name));
}

void LastGoodState::judge(bool is_good) {
  if (candidate_ && is_good) good_ = std::move(*candidate_);
  candidate_.reset();
}

void LastGoodState::restore() {
  state_.roll_back();
  if (!exists()) return;
  state_.load(good_);
  // Kept buffers have never been looked at.
  if (state_.non_finite_variable()) state_.roll_back();
}

}  // namespace fulltilt

#include "state/last_good_state.h"

namespace fulltilt {
namespace {

constexpr uint64_t most_negligible_bytes = uint64_t{16} << 20;

}  // namespace

bool LastGoodState::is_negligible() const {
  uint64_t bytes = 0;
  for (const auto& [name, value] : state_.values()) bytes += byte_size(value.type());
  return bytes <= most_negligible_bytes;
}

bool LastGoodState::is_slow_to_copy() const {
  constexpr uint64_t most_bytes_copied_quickly = uint64_t{128} << 20;
  return !is_device_the_host_ || state_.changed_bytes() > most_bytes_copied_quickly;
}

void LastGoodState::copy_to_host(bool may_use_disk) {
  if (state_.non_finite_variable()) return;
  candidate_bytes_ = state_.changed_bytes() > most_negligible_bytes ? state_.changed_bytes() : 0;
  try {
    if (may_use_disk && is_device_the_host_ && candidate_bytes_ > 0) {
      state_.download_to_disk();
      candidate_bytes_ = 0;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the memory plan has room for what the disk has none for.
  }
  // The model then shares this copy, and lets go of its older one.
  state_.write_back();
  candidate_ = {state_.values()};
  if (!exists()) judge(true);
}

void LastGoodState::keep_buffers(std::span<const StateArgument> variables) {
  StateCopy& copy = candidate_.emplace(StateCopy{good_.on_host});
  // The copy's values on the host may be older than those that the state compares its buffers with.
  for (const StateArgument& variable : variables)
    copy.on_device.emplace(variable.name, state_.on_device(variable.name)).first->second.is_unchanged = false;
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

#include "backend/cpu/runtime/arena.h"

#include <algorithm>
#include <utility>

#include "core/memory.h"
#include "fulltilt/error.h"

namespace fulltilt::cpu {

void Arena::forget() {
  keeper_ = 0;
  kept_offset_ = SIZE_MAX;
}

std::byte* Arena::reserve(size_t bytes) {
  if (bytes > kept_offset_) forget();
  if (!scratch_ || bytes > scratch_bytes_) {
    scratch_.reset();
    scratch_ = allocate_zeroed(bytes);
    scratch_bytes_ = bytes;
  }
  reserved_bytes_ = bytes;
  return scratch_.get();
}

void Arena::begin_call(uint64_t most_kept_bytes) {
  ++calls_;
  // What was kept with less room may be only a part of what could be.
  if (std::exchange(most_bytes_, most_kept_bytes) != most_kept_bytes) forget();
  if (own_bytes_ <= most_bytes_) return;
  own_.reset();
  own_bytes_ = 0;
}

bool Arena::takes_turn(Keeper keeper) { return std::exchange(latest_, keeper) == keeper; }

void Arena::grow(size_t wanted, size_t otherwise) {
  // Speed is not worth the last of the machine's memory, or of a limit that the scratch memory counts against too.
  const uint64_t attainable = attainable_bytes();
  const uint64_t free = attainable - std::min(attainable, resident_bytes());
  const size_t bytes =
      std::min({wanted, (free + own_bytes_) / 4 / replicas_, most_bytes_ - std::min(most_bytes_, scratch_bytes_)});
  if (bytes <= otherwise) return;
  own_.reset();
  own_bytes_ = 0;
  try {
    own_ = allocate_zeroed(bytes);
    own_bytes_ = bytes;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the pass then keeps less, and is only slower.
  }
}

std::span<std::byte> Arena::keep(Keeper keeper, size_t wanted) {
  forget();
  keeper_ = keeper;
  const size_t unused = scratch_bytes_ - reserved_bytes_;
  if (const size_t held = std::max(unused, own_bytes_); wanted > held && most_bytes_ > 0) grow(wanted, held);
  if (unused < std::min(wanted, own_bytes_)) return {own_.get(), own_bytes_};
  // Both sizes are whole cache lines, so the offset is aligned.
  kept_offset_ = scratch_bytes_ - std::min(wanted, unused);
  return {scratch_.get() + kept_offset_, scratch_bytes_ - kept_offset_};
}

}  // namespace fulltilt::cpu

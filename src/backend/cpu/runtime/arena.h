// The memory that all of a back end's executables share: their scratch memory, and the values that one of them keeps.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace fulltilt::cpu {

class Arena {
 public:
  /// Names an executable together with the values of its steady arguments. No name is ever used again.
  using Keeper = uint64_t;

  /// `replicas` is how many arenas may draw on the machine's free memory at once.
  explicit Arena(int64_t replicas = 1) : replicas_(replicas) {}

  /// The scratch memory for one execution. Kept values that lie in it are lost.
  std::byte* reserve(size_t bytes);

  /// See `Backend::begin_call`.
  void begin_call(uint64_t most_kept_bytes);
  /// How many calls have begun.
  uint64_t calls() const { return calls_; }

  /// Notes who is about to execute, and returns whether the execution before was theirs too.
  bool takes_turn(Keeper keeper);
  /// Replaces whatever was kept. Returns up to `wanted` bytes, which lie beyond the latest `reserve`.
  std::span<std::byte> keep(Keeper keeper, size_t wanted);
  /// Whether the memory that `keep` returned is still as the keeper left it.
  bool keeps_for(Keeper keeper) const { return keeper_ == keeper; }

 private:
  void forget();
  /// Enlarges the kept values' own memory towards `wanted`, if it can then hold more than `otherwise` bytes.
  void grow(size_t wanted, size_t otherwise);

  uint64_t replicas_;
  std::shared_ptr<std::byte> scratch_;
  size_t scratch_bytes_ = 0;
  size_t reserved_bytes_ = 0;
  /// Kept values lie at the end of the scratch memory, from this offset on, unless they have memory of their own.
  size_t kept_offset_ = SIZE_MAX;
  std::shared_ptr<std::byte> own_;
  size_t own_bytes_ = 0;
  uint64_t most_bytes_ = 0;
  uint64_t calls_ = 0;
  Keeper keeper_ = 0;
  Keeper latest_ = 0;
};

}  // namespace fulltilt::cpu

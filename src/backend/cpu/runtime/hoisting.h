// Hoisting: keeping what a pass computes from its weights alone, so that only its first step has to compute that.
//
// It is optional at run time, and may be partial. The thunks and their buffers are those of a program that hoists
// nothing, and a kept value only gets another address. So hoisting changes no bit of any result.
#pragma once

#include <set>

#include "backend/cpu/lowering/invariants.h"
#include "backend/cpu/runtime/thunk.h"

namespace fulltilt::cpu {

struct InvariantValue {
  Invariants::Id id;
  size_t bytes;
};

/// Gives each kept value a place in one block of memory, for as long as there is room.
class KeptValues {
 public:
  /// With no `memory`, it only counts the bytes.
  KeptValues(std::byte* memory, size_t capacity) : memory_(memory), capacity_(capacity) {}

  /// Places all of the values, or none.
  bool place(std::span<const InvariantValue> values);
  /// Null if the value has no place.
  std::byte* address(Invariants::Id id) const;
  size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  size_t capacity_;
  size_t bytes_ = 0;
  std::map<Invariants::Id, size_t> offsets_;
};

/// What can be hoisted of one thunk, and how much of that is.
class Hoisting {
 public:
  /// `is_invariant` is the answer of `Invariants::add` for the group.
  Hoisting(const FusionGroup& group, bool is_invariant, Thunk& thunk, Invariants& invariants);

  /// Hoists what there is room for. Call it on a sequence's thunks from the last to the first: `needed` collects the
  /// invariant values that later thunks read on every run. Only those are kept, and so no weight in bfloat16 that its
  /// product keeps packed.
  void plan(KeptValues& kept, std::set<Invariants::Id>& needed);
  /// Whether the thunk has only to run once after `plan`.
  bool runs_once() const { return runs_once_; }
  /// Changes the addresses of the kept values among the thunk's inputs and outputs.
  void redirect(std::span<std::byte*> buffers, const KeptValues& kept) const;

 private:
  Thunk* thunk_;
  bool is_invariant_;
  /// By their positions among the thunk's buffers.
  std::map<size_t, InvariantValue> inputs_;
  std::map<size_t, InvariantValue> outputs_;
  /// The position of the input that the thunk could keep packed, and that packed form.
  std::optional<std::pair<size_t, InvariantValue>> packed_;
  bool runs_once_ = false;
};

}  // namespace fulltilt::cpu

#include "backend/cpu/runtime/hoisting.h"

#include <fmt/format.h>

#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {

bool KeptValues::place(std::span<const InvariantValue> values) {
  std::map<Invariants::Id, size_t> added;
  size_t end = bytes_;
  for (const auto& [id, bytes] : values) {
    if (!offsets_.contains(id) && added.emplace(id, end).second)
      end += round_up(static_cast<int64_t>(bytes), cache_line);
  }
  if (end > capacity_) return false;
  offsets_.merge(added);
  bytes_ = end;
  return true;
}

std::byte* KeptValues::address(Invariants::Id id) const {
  const auto found = offsets_.find(id);
  return memory_ == nullptr || found == offsets_.end() ? nullptr : memory_ + found->second;
}

Hoisting::Hoisting(const FusionGroup& group, bool is_invariant, Thunk& thunk, Invariants& invariants)
    : thunk_(&thunk), is_invariant_(is_invariant) {
  size_t position = 0;
  const auto note = [&](const Tensor& value, std::map<size_t, InvariantValue>& values) {
    if (const auto id = invariants.id_of(value)) values.emplace(position, InvariantValue{*id, byte_size(value.type())});
    ++position;
  };
  for (const KernelInput& input : group.inputs) note(input.tensor, inputs_);
  for (const Tensor& output : group.outputs) note(output, outputs_);
  const std::optional<PackedInput> packed = thunk.packed_input();
  if (!packed || !inputs_.contains(packed->position)) return;
  const std::string recipe = fmt::format("value {} as {}", inputs_.at(packed->position).id, packed->layout);
  packed_ = {packed->position, {invariants.id_of(recipe), packed->bytes}};
}

void Hoisting::plan(KeptValues& kept, std::set<Invariants::Id>& needed) {
  std::vector<InvariantValue> wanted;
  for (const auto& [position, value] : outputs_) {
    if (needed.contains(value.id)) wanted.push_back(value);
  }
  runs_once_ = is_invariant_ && kept.place(wanted);
  const bool keeps_packed = packed_ && !runs_once_ && kept.place({&packed_->second, 1});
  if (packed_) thunk_->keep_packed(keeps_packed ? kept.address(packed_->second.id) : nullptr);
  if (runs_once_) return;
  for (const auto& [position, value] : inputs_) {
    if (!keeps_packed || position != packed_->first) needed.insert(value.id);
  }
}

void Hoisting::redirect(std::span<std::byte*> buffers, const KeptValues& kept) const {
  for (const auto* values : {&inputs_, &outputs_}) {
    for (const auto& [position, value] : *values) {
      if (std::byte* address = kept.address(value.id)) buffers[position] = address;
    }
  }
}

}  // namespace fulltilt::cpu

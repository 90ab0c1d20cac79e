#include "backend/cpu/codegen/prefetch_schedule.h"

#include <bit>
#include <numeric>

#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {

using llvm::Value;

PrefetchSchedule::PrefetchSchedule(FunctionBuilder& ir, const std::vector<PrefetchRegion>& regions, int64_t steps,
                                   int64_t unroll)
    : ir_(ir), unroll_(unroll), burst_(ir.variable(ir.number(0))) {
  int64_t most_lines = 1;
  for (const PrefetchRegion& region : regions)
    most_lines = std::max(most_lines, std::ssize(lines_.emplace_back(own_share(region)).offsets));
  bursts_ = ceil_div(most_lines, ceil_div(most_lines, std::max<int64_t>(steps / fewest_steps, 1)));
  steps_per_burst_ =
      std::max(fewest_steps, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(steps / bursts_))));
}

PrefetchSchedule::CacheLines PrefetchSchedule::own_share(const PrefetchRegion& region) {
  Shape extents = region.extents;
  Shape strides = region.strides;
  extents.push_back(ceil_div(region.row_bytes, cache_line));
  strides.push_back(cache_line);
  CacheLines lines{
      region.starts, {0}, region.is_wanted != nullptr ? region.is_wanted : ir_.getTrue(), region.is_written};
  if (region.shares > 1) {
    const auto axis = std::ranges::max_element(extents) - extents.begin();
    const int64_t part = ceil_div(extents[axis], region.shares);
    const int64_t parts = ceil_div(std::exchange(extents[axis], part), part);
    if (parts < region.shares)
      lines.is_wanted = ir_.CreateAnd(ir_.CreateICmpULT(region.share, ir_.number(parts)), lines.is_wanted);
    for (Value*& start : lines.starts) start = ir_.bytes(start, ir_.times(region.share, part * strides[axis]));
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    for (const int64_t outer : std::exchange(lines.offsets, {})) {
      for (int64_t i = 0; i < extents[axis]; ++i) lines.offsets.push_back(outer + (i * strides[axis]));
    }
  }
  return lines;
}

void PrefetchSchedule::loop(Value* count, llvm::function_ref<void(Value*)> body) {
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
  const int64_t factor = known != nullptr ? std::gcd(known->getSExtValue(), steps_per_burst_) : 1;
  const int64_t unroll = std::gcd(factor, unroll_);
  const auto take_steps = [&](Value* first, Value* steps) {
    ir_.loop(ir_.number(0), steps, unroll, [&](Value* i) {
      for (int64_t j = 0; j < unroll; ++j) body(ir_.plus(ir_.plus(first, i), j));
    });
  };
  if (lines_.empty()) {
    take_steps(ir_.number(0), count);
    return;
  }
  ir_.loop(ir_.number(0), count, steps_per_burst_, [&](Value* first) {
    next_burst();
    Value* steps = ir_.number(steps_per_burst_);
    if (factor != steps_per_burst_) steps = ir_.smin(ir_.CreateSub(count, first), steps);
    take_steps(first, steps);
  });
}

void PrefetchSchedule::next_burst() {
  Value* burst = ir_.read(burst_);
  ir_.branch(ir_.CreateICmpULT(burst, ir_.number(bursts_)), [&] {
    for (const CacheLines& lines : lines_) ir_.branch(lines.is_wanted, [&] { emit_burst(lines, burst); });
  });
  ir_.CreateStore(ir_.plus(burst, 1), burst_);
}

// The offsets come from a table, which takes fewer instructions than computing them would.
void PrefetchSchedule::emit_burst(const CacheLines& lines, Value* burst) {
  const int64_t count = std::ssize(lines.offsets);
  // A loop that needs larger bursts is bound by memory in any case.
  constexpr int64_t most_at_once = 32;
  const int64_t each = std::min(ceil_div(count, bursts_), most_at_once);
  std::vector<int64_t> offsets(bursts_ * each);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = lines.offsets[i * count / std::ssize(offsets)];
  Value* table = ir_.table(offsets);
  for (int64_t i = 0; i < each; ++i) {
    Value* entry = ir_.CreateGEP(ir_.getInt64Ty(), table, ir_.plus(ir_.times(burst, each), i));
    Value* offset = ir_.CreateLoad(ir_.getInt64Ty(), entry);
    for (Value* start : lines.starts) ir_.prefetch(ir_.bytes(start, offset), lines.is_written);
  }
}

}  // namespace fulltilt::cpu

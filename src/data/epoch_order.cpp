#include "data/epoch_order.h"

#include "core/check.h"
#include "core/integers.h"
#include "data/length_buckets.h"
#include "data/selection.h"
#include "fulltilt/trainer.h"

namespace fulltilt {

Array in_order(int64_t count) {
  Array order(TensorType{DType::int32, {count}});
  const std::span<int32_t> rows = order.mutable_values<int32_t>();
  std::iota(rows.begin(), rows.end(), 0);
  return order;
}

void warn_of_short_epoch(const std::string& name, int64_t steps, int64_t wanted, bool& has_warned) {
  if (!std::exchange(has_warned, true))
    warn("{} ran out after {} of the {} steps that were asked for", name, steps, wanted);
}

EpochOrder::EpochOrder(const Dataset& data, const FeedOptions& options)
    : name_(data.name()),
      count_(data.count()),
      batch_size_(
          std::min(options.batch_size.value_or(options.steps_per_epoch ? ceil_div(count_, *options.steps_per_epoch)
                                                                       : default_batch_size),
                   count_)),
      wanted_steps_(options.steps_per_epoch),
      seed_(options.shuffle_seed),
      unshuffled_(in_order(seed_ ? 0 : count_)) {
  if (data.selection()) lengths_ = data.selection()->lengths();
  if (batch_size_ < 1) fail("the batch size must be at least 1, not {}", batch_size_);
}

int64_t EpochOrder::steps_per_epoch() const {
  return std::min(ceil_div(count_, batch_size_), wanted_steps_.value_or(INT64_MAX));
}

EpochOrder::Stretch EpochOrder::stretch(const EpochStart& start) const {
  const int64_t per_epoch = steps_per_epoch() * batch_size_;
  const int64_t earlier_in_pass = start.epochs_done % ceil_div(count_, per_epoch);
  const int64_t first = earlier_in_pass * per_epoch;
  const int64_t end = std::min(first + per_epoch, count_);
  Stretch left{seed_ ? in_order(count_) : unshuffled_, std::min(first + (start.steps_done * batch_size_), end), end};
  if (seed_) {
    std::span<int32_t> rows = left.order.mutable_values<int32_t>();
    Random random(*seed_, "shuffle", start.epoch - earlier_in_pass);
    random.shuffle(rows);
    if (!lengths_.empty()) group_by_length(rows, lengths_, batch_size_, random);
  }
  return left;
}

EpochOrder::Stretch EpochOrder::begin(const EpochStart& start) {
  Stretch left = stretch(start);
  if (const int64_t steps = start.steps_done + ceil_div(left.end - left.first, batch_size_); steps < wanted_steps_)
    warn_of_short_epoch(name_, steps, *wanted_steps_, has_warned_);
  return left;
}

}  // namespace fulltilt

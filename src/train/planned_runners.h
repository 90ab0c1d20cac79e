// The runners of one call of `fit`, for training and for validation, and the memory plan that they keep to.
#pragma once

#include "train/runner.h"

namespace fulltilt {

class PlannedRunners {
 public:
  /// Plans before any weight is made. A stream's plan has to wait for its first batch.
  PlannedRunners(TrainerParts& parts, const Dataset& data, const FitOptions& options);

  Runner& training() { return training_; }
  const Runner& training() const { return training_; }
  /// Null without validation data.
  Runner* validation() { return validation_ ? &*validation_ : nullptr; }
  const Runner* validation() const { return validation_ ? &*validation_ : nullptr; }

  /// Whether a stream's next batch is larger than all before it, so that `plan_for_next_batch` must be called.
  bool needs_new_plan() const { return data_.is_stream() && training_.next_batch_bytes() > planned_batch_bytes_; }
  /// No execution may be in flight. Remedies are only ever added.
  void plan_for_next_batch();

  /// The batch size of the options, or that of the plan if the options' is automatic.
  std::optional<int64_t> batch_size() const { return batch_size_; }
  /// Empty until a stream has given its first batch.
  const std::optional<PlannedRun>& planned() const { return planned_; }
  /// That of the plan, or until there is a plan that of the run being resumed.
  std::optional<ExecutionConfig> execution_config() const { return planned_ ? planned_->config : earlier_; }
  /// The device's memory that the plan leaves free.
  uint64_t spare_bytes() const;

 private:
  std::optional<PlannedRun> first_plan() const;
  void open_validation();

  TrainerParts& parts_;
  const Dataset& data_;
  const FitOptions& options_;
  std::optional<ExecutionConfig> earlier_;
  std::optional<PlannedRun> planned_;
  uint64_t planned_batch_bytes_ = 0;
  std::optional<int64_t> batch_size_;
  Runner training_;
  std::optional<Runner> validation_;
};

}  // namespace fulltilt

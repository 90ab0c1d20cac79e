// The advisor, which says what holds a run back, what change would help, and by how much.
#pragma once

#include "cost/roofline.h"
#include "fulltilt/profile.h"

namespace fulltilt {

/// What is known of a run before it starts.
struct RunContext {
  DeviceInfo device;
  /// Null unless the device is an accelerator that `plan/chips.h` knows.
  const Chip* chip = nullptr;
  std::optional<Roofline> roofline{};
  std::vector<Work> work{};
  /// "tpu" or "gpu", if the machine has one that the run does not use.
  std::optional<std::string> unused_accelerator{};
  int64_t spare_devices = 0;
  /// The largest batch that would fit without remedies, and leave an epoch enough steps.
  int64_t largest_batch = 0;
  /// The bytes that half precision would save. It is set only if memory is short.
  std::optional<uint64_t> half_precision_saving{};
  /// On the cpu back end, how many times as fast as in float32 a product in bfloat16 has been measured to be.
  double bfloat16_speedup = 1;
  /// The same for a small product. It is measured only for a run in bfloat16.
  double small_bfloat16_speedup = 1;
};

/// For a smaller product, rounding and pairing the operands may cost what the faster arithmetic saves.
bool gains_from_bfloat16_on_cpu(const Work& work);

enum class InputKind : uint8_t { arrays, files, stream };
/// How many of the examples that were read are kept for later epochs.
enum class Caching : uint8_t { none, partial, whole };

/// Where the time of a training loop went. The first six fields are seconds, and add up to the loop's duration.
struct Timing {
  double execution = 0;
  double input = 0;
  double transfer = 0;
  double launch = 0;
  double callbacks = 0;
  double checkpoints = 0;

  int64_t steps = 0;
  int64_t executions = 0;
  int64_t epochs = 1;
  /// The user's setting, which may be `automatic`.
  int64_t steps_per_execution = automatic;
  /// The shortest interval of any callback, and the interval of checkpoints, in steps.
  std::optional<int64_t> callback_interval{};
  std::optional<int64_t> checkpoint_interval{};
  InputKind input_kind = InputKind::arrays;
  int64_t input_threads = 1;
  int64_t cores = 1;
  /// Below 1 if images are stored larger than they are trained on.
  double share_of_stored_pixels = 1;
  Caching caching = Caching::none;

  double dispatch() const { return transfer + launch; }
  double seconds() const { return execution + input + dispatch() + callbacks + checkpoints; }
};

/// Advice for a run, with the largest gain first. Without `timing`, it rests on the plan and the roofline alone.
std::vector<Advice> advise(const RunContext& context, const Plan& plan, const std::optional<Timing>& timing = {});

}  // namespace fulltilt

#include "cost/precision.h"

#include "core/check.h"

namespace fulltilt {
namespace {

Precision fastest_precision(const DeviceInfo& device) {
  const Precision half = half_precision_for(device);
  return has_instructions_for(device, half) ? half : Precision::float32;
}

Precision precision_of_policy(Policy policy, const DeviceInfo& device) {
  if (policy == Policy::float32) return Precision::float32;
  if (policy == Policy::mixed_bfloat16) return Precision::bfloat16;
  if (device.has_float16) return Precision::float16;
  warn("the model's policy is mixed_float16, for which {}",
       device.has_bfloat16
           ? "bfloat16 is used; that needs no scaling of the loss"
           : "float32 is used, as this device has no instructions for float16 or bfloat16 that are faster");
  return fastest_precision(device);
}

}  // namespace

Precision half_precision_for(const DeviceInfo& device) {
  return device.has_float16 && !device.has_bfloat16 ? Precision::float16 : Precision::bfloat16;
}

bool has_instructions_for(const DeviceInfo& device, Precision precision) {
  if (precision == Precision::float16) return device.has_float16;
  return precision != Precision::bfloat16 || device.has_bfloat16;
}

Precision choose_precision(std::optional<Precision> given, Policy policy, const DeviceInfo& device,
                           const DeviceTraits& traits) {
  if (given == Precision::mixed) return fastest_precision(device);
  const Precision precision = given ? *given : precision_of_policy(policy, device);
  if (precision == Precision::float16 && !traits.takes_float16) {
    fail(
        "the device '{}' cannot compute in float16, which is for GPUs. Use --precision bfloat16, or --precision mixed "
        "for the fastest on each device; to try float16 without a GPU, use --device pjrt or --device reference",
        device.name);
  }
  if (!has_instructions_for(device, precision)) {
    const Precision fastest = fastest_precision(device);
    warn("this device has no instructions for {} that beat float32, so it saves memory but no time; --precision {} {}",
         to_string(precision), to_string(fastest),
         fastest == Precision::float32 ? "may be faster" : "is fast here, and is what --precision mixed picks");
  }
  return precision;
}

Precision choose_precision(std::optional<Precision> given, Policy policy, const Backend& backend) {
  // Measuring tries the instructions, and may rule them out.
  const bool wants_half = given ? given != Precision::float32 : policy != Policy::float32;
  const std::optional<double> speedup =
      wants_half && backend.device().has_bfloat16 ? backend.bfloat16_speedup(ProductSize::large) : std::nullopt;
  const DeviceInfo device = backend.device();
  const Precision precision = choose_precision(given, policy, device, backend.traits());
  // Rounding the operands costs about this much.
  constexpr double least_speedup = 1.15;
  if (precision == Precision::bfloat16 && device.has_bfloat16 && speedup && *speedup < least_speedup) {
    warn(
        "a product in bfloat16 was measured at {:.2f} times the speed of float32 here; --precision float32 may be "
        "faster",
        *speedup);
  }
  return precision;
}

}  // namespace fulltilt

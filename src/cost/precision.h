// Which precision a run computes in on a device.
#pragma once

#include "backend/backend.h"
#include "fulltilt/layers.h"

namespace fulltilt {

/// The 16-bit precision to recommend. That is bfloat16, which every device takes, unless only float16 is fast there.
Precision half_precision_for(const DeviceInfo& device);
bool has_instructions_for(const DeviceInfo& device, Precision precision);

/// Resolves the user's choice, or else the model's policy, to a precision other than `mixed`. Warns if that precision
/// is slow on the device, and throws if the device cannot compute in it.
Precision choose_precision(std::optional<Precision> given, Policy policy, const DeviceInfo& device,
                           const DeviceTraits& traits);
/// The same, and also warns if the back end measures bfloat16 to be slow. The choice never rests on a timing, because
/// every rank, and a resumed run, must make the same one. Read the back end's device after this call.
Precision choose_precision(std::optional<Precision> given, Policy policy, const Backend& backend);

}  // namespace fulltilt

#include "train/device_precision.h"

#include "cost/precision.h"
#include "device/absent_device.h"
#include "device/open_backend.h"
#include "fulltilt/error.h"

namespace fulltilt {

Precision mixed_precision_on(HardwareOptions hardware, const std::string& target) {
  // The trainer will give the same warnings.
  const WarningScope silence([](const std::string& /*message*/) {});
  hardware.warn_of_unused = false;
  const std::unique_ptr<Backend> backend =
      target.empty() ? open_backend(hardware) : open_absent_device(target, hardware).backend;
  return choose_precision(Precision::mixed, Policy::float32, *backend);
}

}  // namespace fulltilt

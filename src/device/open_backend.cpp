#include "device/open_backend.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "core/check.h"

namespace fulltilt {
namespace {

constexpr int64_t max_threads = 1024;
constexpr const char* no_accelerators = "this version of Fulltilt has no back end for accelerators";

}  // namespace

std::vector<DeviceInfo> devices() {
  return {open_backend({.device = "cpu"})->device(),
          open_backend({.device = "reference"})->device(),
          {"gpu", false, no_accelerators},
          {"tpu", false, no_accelerators}};
}

std::unique_ptr<Backend> open_backend(const HardwareOptions& options) {
  const std::string& name = options.device;
  if (options.threads < 0 || options.threads > max_threads) {
    fail("the number of threads must be from 1 to {}, not {}", max_threads, options.threads);
  }
  if (name == "auto" || name == "cpu") return cpu::make_backend(static_cast<int>(options.threads));
  if (name == "reference") {
    if (options.threads > 1) fail("the reference device has one thread, not {}", options.threads);
    return reference::make_backend();
  }
  if (name == "gpu" || name == "tpu" || name.starts_with("pjrt:")) {
    fail("the device '{}' cannot be used: {}. Choose 'cpu'.", name, no_accelerators);
  }
  fail("there is no device '{}'; choose auto, cpu or reference", name);
}

}  // namespace fulltilt

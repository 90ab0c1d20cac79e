#include "device/open_backend.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "core/check.h"
#include "device/accelerators.h"

namespace fulltilt {
namespace {

constexpr int64_t max_threads = 1024;
constexpr std::string_view plugin_prefix = "pjrt:";

/// A back end, or the reason for none.
struct Attempt {
  std::string name;
  std::unique_ptr<Backend> backend{};
  std::string obstacle{};
  bool is_held = false;
  bool is_present = false;
};

/// Plugins have no error code for this, so it goes by what libtpu, the kernel and CUDA say.
bool says_device_is_held(std::string message) {
  std::ranges::transform(message, message.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(std::array{"already in use", "lockfile", "resource busy", "busy or unavailable",
                                        "device_unavailable", "out of memory", "out_of_memory"},
                             [&](const char* sign) { return message.find(sign) != std::string::npos; });
}

Attempt attempt(const Accelerator& accelerator) {
  Attempt result{.name = accelerator.name, .is_present = accelerator.is_present};
  for (const pjrt::PluginOptions& plugin : accelerator.plugins) {
    try {
      return {accelerator.name, pjrt::make_backend(plugin)};
    } catch (const Error& error) {
      const std::string_view reason = error.what();
      result.obstacle +=
          fmt::format("{}: {}. ", plugin.path.string(), reason.substr(0, reason.find_last_not_of(". \n") + 1));
      result.is_held = says_device_is_held(error.what());
      if (result.is_held) break;
    }
  }
  if (result.is_held) {
    result.obstacle +=
        "Another process holds the device, or another framework in this one does. End that process or "
        "restart the notebook; to keep JAX off the device, set JAX_PLATFORMS=cpu before importing it";
  } else if (accelerator.plugins.empty()) {
    result.obstacle = accelerator.obstacle;
  } else {
    result.obstacle += accelerator.install.empty() ? "Choose another plugin" : "Try: " + accelerator.install;
  }
  return result;
}

Attempt attempt_cpu([[maybe_unused]] int64_t threads) {
#ifdef FULLTILT_CPU_BACKEND
  return {"cpu", cpu::make_backend(static_cast<int>(threads))};
#else
  return {"cpu", nullptr, "this Fulltilt was built for accelerators alone. Build it with FULLTILT_CPU_BACKEND=ON"};
#endif
}

Attempt attempt_named(const std::string& name, int64_t threads, const Host& host) {
  if (name == "cpu") return attempt_cpu(threads);
  if (name == "reference") return {name, reference::make_backend()};
  if (name == "tpu") return attempt(find_tpu(host));
  if (name == "gpu") return attempt(find_gpu(host));
  if (name == "pjrt") return attempt(find_plugin(host));
  if (name.starts_with(plugin_prefix) && name != plugin_prefix)
    return attempt(find_plugin(host, name.substr(plugin_prefix.size())));
  if (name.starts_with("grpc://")) return {name, nullptr, std::string(remote_tpu_advice)};
  fail("there is no device '{}'; choose auto, tpu, gpu, cpu, reference, pjrt or pjrt:PATH", name);
}

Attempt attempt_best(const HardwareOptions& options, const Host& host) {
  for (const Accelerator& accelerator : {find_tpu(host), find_gpu(host)}) {
    if (accelerator.name == "tpu" && !accelerator.is_present && names_remote_tpu(host)) {
      return {"tpu", nullptr, accelerator.obstacle + "; or pass --device cpu"};
    }
    if (!accelerator.is_present) continue;
    Attempt result = attempt(accelerator);
    if (result.is_held) result.obstacle += "; or pass --device cpu";
    if (result.backend || result.is_held) return result;
    if (options.warn_of_unused) warn("this machine's {} goes unused: {}", accelerator.name, result.obstacle);
  }
  return attempt_cpu(options.threads);
}

void warn_of_passed_over(const Backend& backend, const std::string& chosen, const Host& host) {
  // Another plugin may well be driving the accelerator, unless it is the one for CPUs.
  const DeviceInfo device = backend.device();
  if (device.name == "pjrt" && !device.description.starts_with("cpu")) return;
  for (const Accelerator& accelerator : {find_tpu(host), find_gpu(host)}) {
    if (!accelerator.is_present || accelerator.name == chosen) continue;
    warn("this machine's {} goes unused, because the device '{}' was asked for{}", accelerator.name, chosen,
         accelerator.plugins.empty() ? "; also, " + accelerator.obstacle : "");
  }
}

}  // namespace

std::unique_ptr<Backend> open_backend(const HardwareOptions& options, Host host) {
  if (options.threads < 0 || options.threads > max_threads) {
    fail("the number of threads must be from 1 to {}, not {}", max_threads, options.threads);
  }
  for (const std::string& folder : options.package_folders | std::views::reverse) {
    host.environment["PYTHONPATH"] = folder + ":" + host.variable("PYTHONPATH");
  }
  Attempt result =
      options.device == "auto" ? attempt_best(options, host) : attempt_named(options.device, options.threads, host);
  if (!result.backend) fail("the device '{}' cannot be used: {}", result.name, result.obstacle);
  if (result.name != "cpu" && options.threads > (result.name == "reference" ? 1 : 0)) {
    fail("only the cpu device takes a number of threads, and this is '{}'", result.name);
  }
  if (options.warn_of_unused && options.device != "auto") warn_of_passed_over(*result.backend, options.device, host);
  return std::move(result.backend);
}

DeviceInfo find_device(const std::string& name) {
  const Attempt result = attempt_named(name, automatic, Host::current());
  return result.backend ? result.backend->device() : DeviceInfo{result.name, false, result.obstacle, result.is_present};
}

std::vector<DeviceInfo> devices() {
  return {find_device("tpu"), find_device("gpu"), find_device("cpu"), find_device("pjrt"), find_device("reference")};
}

}  // namespace fulltilt

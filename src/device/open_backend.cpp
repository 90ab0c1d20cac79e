#include "device/open_backend.h"

#include <algorithm>
#include <cctype>

#include "backend/launch_queue.h"
#include "backend/pjrt/borrowed_backend.h"
#include "core/check.h"
#include "core/names.h"
#include "device/accelerators.h"
#include "device/cuda_runtime.h"
#include "device/host_backends.h"
#include "device/tpu_slice.h"

namespace fulltilt {
namespace {

constexpr int64_t max_threads = 1024;
constexpr int64_t max_replicas = 1024;
constexpr std::string_view plugin_prefix = "pjrt:";

const NameTable<Precision> precisions{{"float32", Precision::float32},
                                      {"bfloat16", Precision::bfloat16},
                                      {"float16", Precision::float16},
                                      {"mixed", Precision::mixed}};
const NameTable<MatmulPrecision> matmul_precisions{{"default", MatmulPrecision::standard},
                                                   {"highest", MatmulPrecision::highest}};

/// The outcome of trying to open a device: a back end, or the reason why there is none.
struct Attempt {
  std::string name;
  std::unique_ptr<Backend> backend{};
  std::string obstacle{};
  bool is_held = false;
  bool is_present = false;
};

/// Whether an error means that the device is in use elsewhere. Plugins have no code for that, so this looks for the
/// words of libtpu, the kernel and CUDA.
bool says_device_is_held(std::string message) {
  std::ranges::transform(message, message.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::ranges::any_of(std::array{"already in use", "lockfile", "resource busy", "busy or unavailable",
                                        "device_unavailable", "out of memory", "out_of_memory"},
                             [&](const char* sign) { return message.find(sign) != std::string::npos; });
}

Attempt attempt(const Accelerator& accelerator, const HardwareOptions& options) {
  if (ranks_to_join(options) > 1) {
    fail("the device '{}' cannot be used under mpirun: {}, or pass --device cpu", accelerator.name,
         pjrt::several_hosts_advice);
  }
  Attempt result{.name = accelerator.name, .is_present = accelerator.is_present};
  for (pjrt::PluginOptions plugin : accelerator.plugins) {
    plugin.matmul_precision = options.matmul_precision;
    plugin.memory_limit = options.memory_limit;
    try {
      std::unique_ptr<Backend> backend = pjrt::make_backend(with_replicas(plugin, options.replicas));
      require_sound_cuda_libraries(plugin, backend->device().replicas);
      return {accelerator.name, std::make_unique<LaunchQueue>(std::move(backend))};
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
        "Another process holds the device, such as the notebook that started this command. End that process, or call "
        "Fulltilt from its Python; to keep JAX off the device, set JAX_PLATFORMS=cpu before importing it";
  } else if (accelerator.plugins.empty()) {
    result.obstacle = accelerator.obstacle;
  } else {
    result.obstacle += accelerator.install.empty() ? "Choose another plugin" : "Try: " + accelerator.install;
  }
  return result;
}

/// It is never destroyed, as the library that it calls may end first.
RuntimeLender& runtime_lender() {
  static auto& lender = *new RuntimeLender();
  return lender;
}

std::optional<Attempt> attempt_borrowed(const HardwareOptions& options, const Host& host) {
  std::shared_ptr<Runtime> runtime = runtime_lender() ? runtime_lender()(options) : nullptr;
  if (!runtime) return std::nullopt;
  const std::optional<int> driver = runtime->devices().platform == "cuda" ? cuda_driver_version(host) : std::nullopt;
  return Attempt{"jax",
                 std::make_unique<LaunchQueue>(pjrt::make_borrowed_backend(std::move(runtime), options, driver))};
}

Attempt attempt_cpu(const HardwareOptions& options) {
  return {"cpu", open_cpu(options),
          "this Fulltilt was built for accelerators alone. Build it with FULLTILT_CPU_BACKEND=ON"};
}

Attempt attempt_named(const HardwareOptions& options, const Host& host) {
  const std::string& name = options.device;
  if (name == "cpu") return attempt_cpu(options);
  if (name == "reference") return {name, open_reference(options)};
  if (name == "tpu") return attempt(find_tpu(host), options);
  if (name == "gpu") return attempt(find_gpu(host), options);
  if (name == "jax") return {name, nullptr, "it needs the Python package, or its command: pip install fulltilt jax"};
  if (name == "pjrt") return attempt(find_plugin(host), options);
  if (name.starts_with(plugin_prefix) && name != plugin_prefix)
    return attempt(find_plugin(host, name.substr(plugin_prefix.size())), options);
  if (name.starts_with("grpc://")) return {name, nullptr, std::string(remote_tpu_advice)};
  fail("there is no device '{}'; choose auto, tpu, gpu, cpu, jax, reference, pjrt or pjrt:PATH", name);
}

Attempt attempt_best(const HardwareOptions& options, const Host& host) {
  for (const Accelerator& accelerator : {find_tpu(host), find_gpu(host)}) {
    if (accelerator.name == "tpu" && !accelerator.is_present && names_remote_tpu(host)) {
      return {"tpu", nullptr, accelerator.obstacle + "; or pass --device cpu"};
    }
    if (!accelerator.is_present) continue;
    Attempt result = attempt(accelerator, options);
    // In these cases, falling back to the CPU would surprise the user.
    const bool is_final = result.is_held || (accelerator.name == "tpu" && is_pod_slice(host)) ||
                          (options.replicas > 1 && !accelerator.plugins.empty());
    if (is_final) result.obstacle += "; or pass --device cpu";
    if (result.backend || is_final) return result;
    if (options.warn_of_unused) warn("this machine's {} goes unused: {}", accelerator.name, result.obstacle);
  }
  return attempt_cpu(options);
}

void warn_of_passed_over(const Backend& backend, const std::string& chosen, const Host& host) {
  // Another plugin may well be driving the accelerator, unless it is the one for CPUs.
  const DeviceInfo device = backend.device();
  if ((device.name == "pjrt" || device.name == "jax") && !device.description.starts_with("cpu")) return;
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
  if (options.replicas < 0 || options.replicas > max_replicas)
    fail("the number of replicas must be from 1 to {}, not {}", max_replicas, options.replicas);
  host.add_package_folders(options.package_folders);
  std::optional<Attempt> borrowed = attempt_borrowed(options, host);
  Attempt result = borrowed                   ? std::move(*borrowed)
                   : options.device == "auto" ? attempt_best(options, host)
                                              : attempt_named(options, host);
  if (!result.backend) fail("the device '{}' cannot be used: {}", result.name, result.obstacle);
  if (result.name != "cpu" && options.threads > (result.name == "reference" ? 1 : 0)) {
    fail("only the cpu device takes a number of threads, and this is '{}'", result.name);
  }
  if (options.warn_of_unused && (options.device != "auto" || borrowed))
    warn_of_passed_over(*result.backend, options.device, host);
  return std::move(result.backend);
}

std::optional<std::string> unused_accelerator(const Backend& backend) {
  if (const DeviceTraits traits = backend.traits(); !traits.is_host && traits.kind != "cpu") return std::nullopt;
  // Every call of `fit` asks, and reading the PCI bus takes as long as many steps of a small model.
  static const bool has_tpu = Host::current().has_tpu();
  static const bool has_gpu = Host::current().has_nvidia_card();
  if (has_tpu) return "tpu";
  return has_gpu ? std::optional<std::string>("gpu") : std::nullopt;
}

DeviceInfo find_device(const std::string& name) {
  const Host host = Host::current();
  std::optional<Attempt> borrowed = attempt_borrowed({.device = name}, host);
  const Attempt result = borrowed ? std::move(*borrowed) : attempt_named({.device = name}, host);
  return result.backend ? result.backend->device() : DeviceInfo{result.name, false, result.obstacle, result.is_present};
}

void set_runtime_lender(RuntimeLender lender) { runtime_lender() = std::move(lender); }

std::string to_string(Precision precision) { return std::string(name_in(precisions, precision)); }

Precision precision_named(const std::string& name) { return named(precisions, name, "precision"); }

std::string to_string(MatmulPrecision precision) { return std::string(name_in(matmul_precisions, precision)); }

MatmulPrecision matmul_precision_named(const std::string& name) {
  return named(matmul_precisions, name, "matmul precision");
}

std::vector<DeviceInfo> devices() {
  return {find_device("tpu"), find_device("gpu"), find_device("cpu"), find_device("pjrt"), find_device("reference")};
}

}  // namespace fulltilt

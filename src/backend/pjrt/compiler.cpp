#include "backend/pjrt/compiler.h"

#include "backend/pjrt/compile_request.h"
#include "backend/pjrt/program_cache.h"
#include "core/check.h"
#include "core/integers.h"

namespace fulltilt::pjrt {
namespace {

using LoadedExecutable = std::shared_ptr<PJRT_LoadedExecutable>;

/// The fastest kernel that XLA found for each product and convolution, which other programs may have too.
constinit const DiskCache autotuning_cache("autotuning", uint64_t{64} << 20);

LoadedExecutable compile_uncached(const Client& client, const CompileRequest& request) {
  const auto compiled =
      FULLTILT_PJRT(client.plugin(), Client_Compile, .client = client.handle(), .program = request.program(),
                    .compile_options = request.options().data(), .compile_options_size = request.options().size());
  return FULLTILT_PJRT_OWN(client.plugin(), LoadedExecutable, executable, compiled.executable);
}

LoadedExecutable compile_autotuned(const Client& client, const Module& module, const std::vector<int64_t>& devices,
                                   const Settings& xla_flags) {
  const auto compile_with = [&](const Settings& flags) {
    return compile_uncached(client, CompileRequest(module, client.platform(), devices, flags));
  };
  const std::string flag = "xla_gpu_per_fusion_autotune_cache_dir";
  if (client.platform() != Platform::cuda || flags_in_environment().find(flag) != std::string::npos)
    return compile_with(xla_flags);
  const std::optional<std::filesystem::path> folder = autotuning_cache.folder_for(device_key(client));
  if (!folder) return compile_with(xla_flags);
  Settings flags = xla_flags;
  flags.emplace(flag, folder->string());
  autotuning_cache.trim();
  try {
    return compile_with(flags);
  } catch (const OutOfDeviceMemory&) {
    throw;
  } catch (const Error&) {
    // XLA gives up at a damaged entry or a full disk.
    LoadedExecutable executable = compile_with(xla_flags);
    std::error_code ignored;
    std::filesystem::remove_all(*folder, ignored);
    return executable;
  }
}

/// Null if the cache has no entry, or if the plugin refuses to load it.
LoadedExecutable cached_executable(const Client& client, const std::string& key) try {
  const std::optional<std::string> bytes = program_cache.get(key);
  if (!bytes) return nullptr;
  const auto loaded =
      FULLTILT_PJRT(client.plugin(), Executable_DeserializeAndLoad, .client = client.handle(),
                    .serialized_executable = bytes->data(), .serialized_executable_size = bytes->size());
  return FULLTILT_PJRT_OWN(client.plugin(), LoadedExecutable, executable, loaded.loaded_executable);
} catch (const Error&) {
  return nullptr;
}

/// Not every plugin can serialise every program.
void cache_executable(const Plugin& plugin, const std::string& key, PJRT_LoadedExecutable* loaded) try {
  const auto found = FULLTILT_PJRT(plugin, LoadedExecutable_GetExecutable, .loaded_executable = loaded);
  const auto executable = FULLTILT_PJRT_OWN(plugin, Executable, executable, found.executable);
  const auto result = FULLTILT_PJRT(plugin, Executable_Serialize, .executable = executable.get());
  const std::shared_ptr<PJRT_SerializedExecutable> owner(result.serialized_executable,
                                                         result.serialized_executable_deleter);
  program_cache.put(key, {result.serialized_bytes, result.serialized_bytes_size});
} catch (const Error&) {
  return;
}

}  // namespace

std::string device_key(const Client& client) {
  const auto version = FULLTILT_PJRT(client.plugin(), Client_PlatformVersion, .client = client.handle());
  return fmt::format("{}{}\n{} {}\n{}", client.plugin().stamp(),
                     std::string_view(version.platform_version, version.platform_version_size),
                     client.description(client.device_ids().size()), client.compute_capability(),
                     machine_key(client.platform()));
}

LoadedExecutable compile_and_load(const Client& client, const Module& module, int64_t replicas,
                                  const Settings& xla_flags) {
  const std::vector<int64_t> devices = pick(client.device_ids(), axis_range(replicas));
  const std::string options = CompileRequest(module, client.platform(), devices, xla_flags).options();
  const std::string key = fmt::format("{}{} {}{}", device_key(client), options.size(), options, module.text);
  if (!may_be_cached(module)) return compile_autotuned(client, module, devices, xla_flags);
  if (LoadedExecutable cached = cached_executable(client, key)) return cached;
  LoadedExecutable executable = compile_autotuned(client, module, devices, xla_flags);
  cache_executable(client.plugin(), key, executable.get());
  return executable;
}

int64_t bytes_for_run(const Plugin& plugin, PJRT_Executable* executable) {
  const auto memory = FULLTILT_PJRT(plugin, Executable_GetCompiledMemoryStats, .executable = executable);
  return memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes +
         memory.temp_size_in_bytes;
}

}  // namespace fulltilt::pjrt

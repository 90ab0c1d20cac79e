#include "backend/pjrt/ahead_of_time.h"

#include <cstdlib>

#include "backend/pjrt/compile_request.h"
#include "backend/pjrt/compiler.h"
#include "backend/pjrt/gpu_dump.h"
#include "core/check.h"
#include "core/dump.h"
#include "core/files.h"
#include "core/integers.h"

namespace fulltilt::pjrt {
namespace {

/// A temporary folder for the files that XLA writes while it compiles one module.
class XlaDumpFolder {
 public:
  XlaDumpFolder() {
    std::error_code missing;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(missing);
    path_ = parent / "fulltilt-XXXXXX";
    if (missing || mkdtemp(path_.data()) == nullptr) fail("cannot make a temporary folder; set TMPDIR");
  }
  XlaDumpFolder(const XlaDumpFolder&) = delete;
  XlaDumpFolder& operator=(const XlaDumpFolder&) = delete;
  ~XlaDumpFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  /// The contents of the file whose name ends with `ending`; empty if there is no such file.
  std::string text(std::string_view ending) const {
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      if (entry.path().string().ends_with(ending)) return read_file(entry.path());
    }
    return {};
  }

 private:
  std::string path_;
};

CompiledStep step_in(const XlaDumpFolder& folder) {
  GpuDump found{folder.text("after_optimizations.txt"), folder.text("thunk_sequence_after_thunk_passes.txt"),
                folder.text("thunk_metadata.txt")};
  // XLA writes the thunks a second time only if it has made a command buffer.
  if (found.thunks.empty()) found.thunks = folder.text("thunk_sequence.txt");
  if (found.hlo.empty() || found.thunks.empty()) fail("it has not written out the compiled program; upgrade it");
  dump("optimized.hlo", [&] { return found.hlo; });
  dump("thunks.txt", [&] { return found.thunks; });
  dump("buffers.txt", [&] { return folder.text("buffer-assignment.txt"); });
  return compiled_step_of(found);
}

}  // namespace

Topology gpu_topology(std::string_view kind, const GpuSpec& gpu, uint64_t memory_bytes, double bytes_per_second,
                      int64_t devices, int64_t hosts) {
  constexpr int64_t hopper = 90;
  // The text form of XLA's GpuTargetConfigProto. The limits that are written out hold for every CUDA device.
  const std::string config = fmt::format(
      R"(gpu_device_info {{
  cuda_compute_capability {{ major: {} minor: {} {} }}
  core_count: {} fpus_per_core: {} clock_rate_ghz: {} threads_per_core_limit: {}
  device_memory_size: {} memory_bandwidth: {:.0f} l2_cache_size: {}
  shared_memory_per_core: {} shared_memory_per_block_optin: {} shared_memory_per_block: 49152
  threads_per_warp: 32 threads_per_block_limit: 1024 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  driver_version: "13.0.0" runtime_version: "13.0.0" compile_time_toolkit_version: "13.0.0" dnn_version: "9.10.0"
}}
platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 10 }} device_description_str: "{}")",
      gpu.compute_capability / 10, gpu.compute_capability % 10,
      gpu.compute_capability >= hopper ? "feature_extension: ACCELERATED_FEATURES" : "", gpu.multiprocessors,
      gpu.cuda_cores, gpu.gigahertz, gpu.most_threads, memory_bytes, bytes_per_second, gpu.l2_mebibytes << 20,
      gpu.shared_kibibytes << 10, gpu.block_kibibytes << 10, kind);
  return {std::string(kind),
          {{"target_config", config}, {"topology", fmt::format("1x{}x{}", hosts, devices / hosts)}},
          Platform::cuda};
}

CompilerStats compile_ahead_of_time(const PluginOptions& plugin, const Topology& topology, const Module& module,
                                    int64_t replicas) {
  const Plugin& compiler = Plugin::load(plugin.path, plugin.libraries);
  const std::vector<PJRT_NamedValue> options = named_values(topology.options);
  const auto described = FULLTILT_PJRT(compiler, TopologyDescription_Create, .topology_name = topology.name.data(),
                                       .topology_name_size = topology.name.size(), .create_options = options.data(),
                                       .num_options = options.size());
  const auto chips = FULLTILT_PJRT_OWN(compiler, TopologyDescription, topology, described.topology);

  Settings flags = plugin.xla_flags;
  std::optional<XlaDumpFolder> folder;
  if (topology.platform == Platform::cuda)
    flags.insert({{"xla_dump_to", folder.emplace().path()}, {"xla_dump_hlo_as_text", true}});
  const CompileRequest request(module, topology.platform, axis_range(replicas), flags);
  const auto compiled =
      FULLTILT_PJRT(compiler, Compile, .topology = chips.get(), .program = request.program(),
                    .compile_options = request.options().data(), .compile_options_size = request.options().size());
  const auto executable = FULLTILT_PJRT_OWN(compiler, Executable, executable, compiled.executable);

  CompilerStats stats{bytes_for_run(compiler, executable.get())};
  if (folder) {
    stats.step.emplace(step_in(*folder)).temporary_bytes =
        FULLTILT_PJRT(compiler, Executable_GetCompiledMemoryStats, .executable = executable.get()).temp_size_in_bytes;
  }
  return stats;
}

}  // namespace fulltilt::pjrt

#include "backend/pjrt/program_cache.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <cstdlib>
#include <fstream>

#include "backend/pjrt/xla_flags.h"

namespace fulltilt::pjrt {
namespace {

/// The first processor's model and features, on x86-64 and on Arm.
std::string processor_features() {
  std::string features;
  std::ifstream about("/proc/cpuinfo");
  for (std::string line; std::getline(about, line) && !line.empty();) {
    for (const char* field : {"model", "flags", "CPU part", "Features"}) {
      if (line.starts_with(field)) features += line + "\n";
    }
  }
  return features;
}

/// The file stamp of the library that the dynamic loader gives the plugin for this name.
std::string library_stamp(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  const link_map* loaded = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return {};
  return file_stamp(loaded->l_name);
}

}  // namespace

constinit const DiskCache program_cache("programs", uint64_t{2} << 30);

std::string flags_in_environment() {
  std::string flags;
  for (const char* name : {"XLA_FLAGS", "LIBTPU_INIT_ARGS", "NVIDIA_TF32_OVERRIDE"}) {
    if (const char* value = std::getenv(name)) flags += fmt::format("{}={}\n", name, value);
  }
  return flags;
}

std::string machine_key(Platform platform) {
  std::string key = flags_in_environment();
  if (platform == Platform::cpu) key += processor_features();
  if (platform == Platform::cuda) key += library_stamp("libcuda.so.1") + library_stamp("libcudnn.so.9");
  return key;
}

bool may_be_cached(const Module& module) {
  // A user who asks XLA for dumps needs it to compile.
  const bool is_dumping_hlo = flags_in_environment().find("--xla_dump_") != std::string::npos;
  // XLA rebuilds a deserialised program's CUDA graphs without our flags, so the host would wait at every step.
  return !is_dumping_hlo && !asks_for_graph_loops(module.xla_flags);
}

}  // namespace fulltilt::pjrt

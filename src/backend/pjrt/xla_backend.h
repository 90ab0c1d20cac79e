// What the back ends that run StableHLO share, whoever holds their client: the target, its fast paths, and loops in
// segments.
#pragma once

#include "backend/backend.h"
#include "backend/pjrt/stablehlo.h"
#include "backend/pjrt/trials.h"

namespace fulltilt::pjrt {

/// Whether a driver can put a loop into a CUDA graph. With an older one, XLA leaves the loop out, and does not say so.
constexpr bool has_graph_loops(std::optional<int> cuda_driver_version) {
  return cuda_driver_version.value_or(INT32_MAX) >= 12'030;
}

/// For `Target::memory_bytes`.
constexpr uint64_t memory_for_run(std::optional<uint64_t> of_device, std::optional<uint64_t> limit) {
  return of_device && limit ? std::min(*of_device, *limit) : of_device.value_or(limit.value_or(0));
}

class XlaBackend : public Backend {
 public:
  Program lowered(const Program& program) override;
  std::unique_ptr<Executable> compile(const Program& program) override;
  bool is_asynchronous() const override { return true; }

 protected:
  /// `device_key` identifies the compiler and the device in caches.
  XlaBackend(const Target& target, std::string device_key);

  const Target& target() const { return target_; }
  DeviceInfo device_named(std::string name, std::string description) const;

 private:
  /// Compiles `module`, which is all of `program`, for every replica or else for this process's first device.
  virtual std::unique_ptr<Executable> load(const Program& program, const Module& module, bool is_on_one_device) = 0;

  std::unique_ptr<Executable> compile_for(const Program& program, const Target& target, bool is_on_one_device);
  std::vector<Array> run_on_one_device(const Program& program, const Target& target, const std::optional<Trips>& trips);

  Target target_;
  Trials trials_;
};

}  // namespace fulltilt::pjrt

// Machine code for kernels. Equal kernels are compiled once, and their object code is kept on disk.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "backend/cpu/codegen/jit.h"

namespace fulltilt::cpu {

class KernelLibrary {
 public:
  explicit KernelLibrary(Target target);
  KernelLibrary(const KernelLibrary&) = delete;
  KernelLibrary& operator=(const KernelLibrary&) = delete;
  ~KernelLibrary();

  const Target& target() const { return target_; }
  /// Call this before any product in bfloat16 has been requested.
  void disable_amx() { target_.amx = Amx::none; }

  /// Queues the kernel for compilation. The returned reference lasts as long as the library, and is null until the next
  /// `compile_requested`.
  const KernelFunction& request(const Kernel& kernel);
  void compile_requested(int threads);

 private:
  Target target_;
  std::unique_ptr<Jit> jit_;
  std::unordered_map<std::string, KernelFunction> functions_;
  std::vector<std::pair<Kernel, KernelFunction*>> requested_;
};

}  // namespace fulltilt::cpu

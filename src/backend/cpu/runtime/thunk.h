// A thunk, as in XLA's runtime: one unit of work in a compiled graph, such as a kernel, a oneDNN call or a loop.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace fulltilt::cpu {

/// An input that a thunk first copies into another layout, such as a GEMM's B.
struct PackedInput {
  size_t position;
  /// The size of the whole input in that layout.
  size_t bytes;
  /// Equal inputs give equal bytes wherever this text is equal.
  std::string layout;
};

class Thunk {
 public:
  virtual ~Thunk() = default;

  virtual size_t scratch_bytes() const { return 0; }
  /// How many threads the thunk runs on.
  virtual int team_size() const { return 1; }
  /// Whether the thunk opens its own OpenMP parallel region, as oneDNN does, and so must not run inside a worker team.
  virtual bool opens_parallel_region() const { return false; }

  /// Does the slow set-up that only running needs, so that memory planning can skip it.
  virtual void prepare() {}
  /// `buffers` are the fusion group's inputs and then its outputs. This is called once for each execution, which keeps
  /// address arithmetic out of `run`.
  virtual void bind(std::vector<std::byte*> buffers, std::byte* scratch) = 0;
  virtual void run() = 0;

  /// The input that `keep_packed` applies to, if there is one.
  virtual std::optional<PackedInput> packed_input() const { return std::nullopt; }
  /// The next run packs that input into `memory`, and later runs read only that copy. With null, every run packs the
  /// input in scratch memory again. Call `bind` afterwards.
  virtual void keep_packed(std::byte* /*memory*/) {}
};

}  // namespace fulltilt::cpu

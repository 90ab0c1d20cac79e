// A graph compiled to a list of steps over fixed buffers.
#pragma once

#include <span>

#include "backend/cpu/kernel_library.h"
#include "backend/cpu/placement.h"
#include "backend/cpu/step.h"
#include "backend/exchange.h"

namespace fulltilt::cpu {

/// What a back end's routines run with.
struct Resources {
  KernelLibrary& library;
  int threads;
  Exchange& exchange;
};

class Routine {
 public:
  /// The graph must have been lowered. It can run once the library has compiled what it was asked for.
  Routine(Graph graph, size_t donated, const Resources& resources);

  size_t arena_bytes() const { return placement_.arena_bytes; }
  int team() const;

  /// `results[i]` is `parameters[i]` for each donated parameter. No other parameter is written to.
  void bind(std::span<std::byte* const> parameters, std::span<std::byte* const> results, std::byte* arena);
  /// Allocates nothing.
  void run();

 private:
  struct Copy {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };

  Placement placement_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<std::vector<Location>> step_buffers_;
  std::vector<std::pair<Location, size_t>> results_;
  std::vector<Copy> final_copies_;
};

}  // namespace fulltilt::cpu

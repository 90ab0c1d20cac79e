// A graph compiled to a sequence of thunks over fixed buffers.
#pragma once

#include <span>

#include "backend/backend.h"
#include "backend/cpu/codegen/kernel_library.h"
#include "backend/cpu/lowering/buffer_assignment.h"
#include "backend/cpu/runtime/hoisting.h"
#include "backend/exchange.h"

namespace fulltilt::cpu {

/// What all the thunk sequences of one back end share.
struct RuntimeContext {
  KernelLibrary& library;
  int threads;
  Exchange& exchange;
  /// While this pointer is not null, each thunk's time is added to it. It is a reference because profiling starts and
  /// stops after compilation.
  LayerTimes* const& times;
};

class ThunkSequence {
 public:
  /// The graph must have been lowered. Before `run`, call `prepare`, the library's `compile_requested`, and `bind`.
  ThunkSequence(Graph graph, size_t donated, const RuntimeContext& context, Invariants invariants = {});

  size_t arena_bytes() const { return assignment_.arena_bytes; }
  /// The buffers that are live at the arena's peak.
  const std::vector<LiveBuffer>& live_buffers() const { return live_buffers_; }
  int team_size() const;
  bool opens_parallel_region() const;
  void prepare();
  /// Hoists as much as `kept` has room for, in the bodies of loops too, and forgets what was hoisted before. `kept`
  /// must last until the next call. Call `bind` afterwards.
  void hoist(KeptValues& kept);

  /// `results[i]` is `parameters[i]` for each donated parameter. No other parameter is written to.
  void bind(std::span<std::byte* const> parameters, std::span<std::byte* const> results, std::byte* arena);
  void run();

 private:
  struct Copy {
    const std::byte* from;
    std::byte* to;
    size_t bytes;
  };

  /// Consecutive thunks that share a worker team, or else one thunk that opens its own parallel region.
  struct Segment {
    size_t first;
    size_t last;
    int team_size;
  };

  void run_segment(const Segment& segment);

  LayerTimes* const& times_;
  BufferAssignment assignment_;
  std::vector<LiveBuffer> live_buffers_;
  std::vector<std::unique_ptr<Thunk>> thunks_;
  std::vector<Segment> segments_;
  /// One for each thunk.
  std::vector<Hoisting> hoistings_;
  const KeptValues* kept_ = nullptr;
  bool has_run_since_hoisting_ = false;
  /// The layer and phase that each thunk's time is charged to. Nothing for a loop, whose body times itself.
  std::vector<std::optional<LayerTimes::key_type>> time_keys_;
  std::vector<std::vector<Location>> thunk_buffers_;
  std::vector<std::pair<Location, size_t>> results_;
  std::vector<Copy> final_copies_;
};

}  // namespace fulltilt::cpu

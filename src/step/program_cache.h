// The programs of a trainer: each is traced once, estimated if a plan asks, and compiled when it is needed.
#pragma once

#include <set>
#include <tuple>

#include "cost/estimate.h"
#include "profile/timeline_recorder.h"
#include "step/trace_step.h"

namespace fulltilt {

/// A `LoopProgram` once a back end has compiled it.
struct CompiledLoop {
  std::unique_ptr<Executable> executable;
  std::vector<StateArgument> state;
  /// The first so many of `state` are changed by the program, and come back as its first results.
  size_t donated = 0;
  /// The most steps that one execution can take.
  int64_t capacity = 1;
  std::vector<LogColumn> logs;
  int64_t exchanged_bytes_per_step = 0;
};

/// What is known of a program without compiling it.
struct ProgramEstimate : Estimate {
  /// Whether the footprint is the back end's own layout of memory.
  bool is_exact = false;
  std::vector<StateArgument> state{};
  size_t donated = 0;
};

class ProgramCache {
 public:
  ProgramCache(const TrainerConfig& trainer, Backend& backend, TimelineRecorder& timeline)
      : trainer_(trainer), backend_(backend), timeline_(timeline) {}

  const CompiledLoop& compiled(const ProgramRequest& request, const std::function<void()>& before_compiling = {});
  const ProgramEstimate& estimated(const ProgramRequest& request);
  /// Compiles the program on trial, and returns its `Executable::device_bytes`. It may throw OutOfDeviceMemory.
  std::optional<uint64_t> device_bytes(const ProgramRequest& request);
  /// A program that returns copies of buffers of these types.
  Executable& copier(const std::vector<TensorType>& types, const std::function<void()>& before_compiling);

  /// Frees the graphs, and the executables that were compiled only on trial. Estimates stay.
  void drop_trials();
  /// See `FitOptions::on_compile`.
  void set_on_compile(std::function<void(const std::string&)> on_compile) {
    on_compile_ = std::move(on_compile);
    announced_.clear();
  }
  /// The time spent so far on tracing, estimating and compiling.
  double compile_seconds() const { return seconds_; }

 private:
  using Key = std::tuple<Task, size_t, size_t, std::vector<std::pair<DType, Shape>>, int64_t, int64_t, std::string,
                         StepVariant, std::vector<int32_t>, std::vector<int32_t>>;
  struct Entry {
    std::optional<LoopProgram> traced;
    std::vector<LogColumn> logs;
    std::optional<ProgramEstimate> estimate;
    std::optional<CompiledLoop> compiled;
    /// XLA takes tens of milliseconds to work this out, and every call of `fit` asks.
    std::optional<uint64_t> device_bytes;
    bool is_trial = true;
  };

  struct Copier {
    std::vector<TensorType> types;
    std::unique_ptr<Executable> executable;
  };

  int64_t record_rows(const ProgramRequest& request) const;
  /// Drops the programs that were traced with other run constants than the trainer now has.
  void drop_stale();
  Entry& entry_for(const ProgramRequest& request);
  const LoopProgram& traced(const ProgramRequest& request, Entry& entry) const;
  void compile(const ProgramRequest& request, Entry& entry);
  void timed(const std::function<void()>& work);

  const TrainerConfig& trainer_;
  Backend& backend_;
  TimelineRecorder& timeline_;
  RunConstants traced_with_;
  std::map<Key, Entry> entries_;
  std::vector<Copier> copiers_;
  double seconds_ = 0;
  std::function<void(const std::string&)> on_compile_;
  std::set<Task> announced_;
};

}  // namespace fulltilt

// Measuring an execution's work and its critical path, which bound what any number of cores could make of it.
#pragma once

#include "backend/cpu/runtime/worker_team.h"
#include "core/stopwatch.h"

namespace fulltilt::cpu {

/// Does nothing unless FULLTILT_SPANS names a file. Then, while it lives, this thread runs all the workers' tasks
/// itself and times them. At its end it appends a line of JSON to the file, with the number of `barriers`, and in
/// seconds:
///
///     work           the time of everything
///     critical_path  what is serial, plus the longest chunk of tasks before each barrier
///     scheduled      the time if the workers had a core each, and barriers and memory cost nothing more
class SpanMeter {
 public:
  SpanMeter();
  SpanMeter(const SpanMeter&) = delete;
  SpanMeter& operator=(const SpanMeter&) = delete;
  ~SpanMeter();

  /// This thread's meter, if it is measuring.
  static SpanMeter* current();
  void run_tasks(const WorkPartition& work, const std::function<void(int, int64_t, int64_t)>& body);

 private:
  const char* path_;
  Stopwatch stopwatch_;
  int64_t barriers_ = 0;
  double off_critical_path_ = 0;
  double saved_by_workers_ = 0;
};

}  // namespace fulltilt::cpu

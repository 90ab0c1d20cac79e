#include "backend/cpu/runtime/span_meter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <vector>

namespace fulltilt::cpu {
namespace {

thread_local SpanMeter* current_meter = nullptr;

}  // namespace

SpanMeter::SpanMeter() : path_(std::getenv("FULLTILT_SPANS")) {
  if (path_ != nullptr && *path_ != 0) current_meter = this;
}

SpanMeter::~SpanMeter() {
  if (current_meter != this) return;
  current_meter = nullptr;
  const double work = stopwatch_.seconds();
  std::ofstream(path_, std::ios::app) << fmt::format(
      R"({{"work": {}, "critical_path": {}, "scheduled": {}, "barriers": {}}}{})", work, work - off_critical_path_,
      work - saved_by_workers_, barriers_, "\n");
}

SpanMeter* SpanMeter::current() { return current_meter; }

void SpanMeter::run_tasks(const WorkPartition& work, const std::function<void(int, int64_t, int64_t)>& body) {
  std::vector<double> loads(work.workers);
  double total = 0;
  double longest = 0;
  for (int64_t chunk = 0; chunk < work.chunks; ++chunk) {
    const Stopwatch stopwatch;
    body(0, work.first_task(chunk), work.first_task(chunk + 1));
    const double seconds = stopwatch.seconds();
    *std::ranges::min_element(loads) += seconds;
    total += seconds;
    longest = std::max(longest, seconds);
  }
  ++barriers_;
  off_critical_path_ += total - longest;
  saved_by_workers_ += total - std::ranges::max(loads);
}

}  // namespace fulltilt::cpu

#include "core/parallel.h"

#include <sched.h>

#include <atomic>
#include <fstream>
#include <mutex>
#include <thread>

#include "core/integers.h"

namespace fulltilt {
namespace {

std::atomic<int64_t> sharing_processes = 1;
std::atomic<int64_t> own_cores = INT64_MAX;

}  // namespace

void share_host(int64_t processes, int64_t cores) {
  sharing_processes = processes;
  own_cores = cores;
}

int64_t processes_on_host() { return sharing_processes; }

int64_t within_quota(int64_t cores) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && quota > 0 && period > 0)
    cores = std::min(cores, ceil_div(quota, period) / sharing_processes);
  return std::clamp<int64_t>(cores, 1, own_cores);
}

int64_t usable_cores() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return within_quota(is_known ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency());
}

int64_t threads_for_bytes(uint64_t bytes, int64_t most) {
  constexpr uint64_t bytes_per_thread = uint64_t{8} << 20;
  const auto wanted = static_cast<int64_t>(bytes / bytes_per_thread);
  return wanted <= 1 ? 1 : std::min(wanted, most > 0 ? most : usable_cores());
}

void parallel_for(int64_t count, int64_t threads, const std::function<void(int64_t)>& body) {
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> end = count;
  std::mutex mutex;
  std::exception_ptr error;
  const auto work = [&] {
    for (int64_t number = next++; number < end; number = next++) {
      try {
        body(number);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (number > end) return;
        end = number;
        error = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> others(std::max<int64_t>(std::min(threads, count) - 1, 0));
    for (std::jthread& other : others) other = std::jthread(work);
    work();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace fulltilt

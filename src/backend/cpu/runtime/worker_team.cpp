#include "backend/cpu/runtime/worker_team.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "backend/cpu/runtime/span_meter.h"
#include "backend/cpu/runtime/threads.h"
#include "core/memory.h"
#include "core/stopwatch.h"

namespace fulltilt::cpu {
namespace {

using Body = std::function<void(int, int64_t, int64_t)>;

void cpu_relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Lets threads wait for a condition on sequentially consistent atomics. They spin at first, and then sleep.
class SpinCondition {
 public:
  /// After `yield_after` seconds of spinning, the thread yields its core between checks.
  template <class Condition>
  void wait(const Condition& is_met, double yield_after) {
    constexpr double longest_spin = 300e-6;
    constexpr int spins_per_clock_read = 32;
    for (std::optional<Stopwatch> waited; !waited || waited->seconds() < longest_spin;) {
      for (int i = 0; i < spins_per_clock_read; ++i) {
        if (is_met()) return;
        cpu_relax();
      }
      if (!waited) waited.emplace();
      if (waited->seconds() > yield_after) std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, is_met);
    --sleepers_;
  }

  void notify_all() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

class WorkerTeam {
 public:
  explicit WorkerTeam(int team_size) : queues_(team_size) {}

  void run_job(const WorkPartition& work, const Body& body) {
    const Job job{job_.load(std::memory_order_relaxed).id + 1, work.workers};
    work_ = work;
    body_ = &body;
    unfinished_.store(work.chunks, std::memory_order_relaxed);
    const auto boundary = [&](int worker) { return static_cast<uint16_t>(work.chunks * worker / work.workers); };
    for (int worker = 0; worker < work.workers; ++worker)
      queues_[worker].left.store({job.id, boundary(worker), boundary(worker + 1)}, std::memory_order_release);
    job_ = job;
    job_posted_.notify_all();
    run_chunks(job, 0);
    finished_.wait([&] { return unfinished_ == 0; }, 1);
  }

  void worker_loop(int worker) {
    constexpr double yield_after = 20e-6;
    for (Job job; job.workers != shutting_down;) {
      if (worker < job.workers) run_chunks(job, worker);
      job_posted_.wait([&] { return job_.load().id != job.id; }, yield_after);
      job = job_;
    }
  }

  void shut_down() {
    job_ = {job_.load().id + 1, shutting_down};
    job_posted_.notify_all();
  }

 private:
  static constexpr int shutting_down = -1;

  struct alignas(uint64_t) Job {
    uint32_t id = 0;
    int workers = 0;
  };
  /// The chunks that are left in one worker's queue. The job's id keeps a late thread from claiming a chunk of the next
  /// job.
  struct alignas(uint64_t) ChunkRange {
    uint32_t job_id = 0;
    uint16_t first = 0;
    uint16_t last = 0;
  };
  struct alignas(cache_line) WorkQueue {
    std::atomic<ChunkRange> left;
  };

  /// A queue's owner takes from the front and thieves from the back, so that data mostly stays in one core's cache.
  std::optional<int64_t> claim(uint32_t job_id, int owner, bool is_owner) {
    std::atomic<ChunkRange>& queue = queues_[owner].left;
    for (ChunkRange left = queue; left.job_id == job_id && left.first < left.last;) {
      ChunkRange rest = left;
      const int64_t chunk = is_owner ? rest.first++ : --rest.last;
      if (queue.compare_exchange_weak(left, rest)) return chunk;
    }
    return std::nullopt;
  }

  void run_chunks(const Job& job, int worker) {
    for (int i = 0; i < job.workers; ++i) {
      int64_t done = 0;
      for (; const std::optional<int64_t> chunk = claim(job.id, (worker + i) % job.workers, i == 0); ++done)
        (*body_)(worker, work_.first_task(*chunk), work_.first_task(*chunk + 1));
      if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify_all();
    }
  }

  std::vector<WorkQueue> queues_;
  alignas(cache_line) std::atomic<Job> job_;
  /// `work_` and `body_` may be read only by a thread that has claimed a chunk.
  WorkPartition work_;
  const Body* body_ = nullptr;
  alignas(cache_line) std::atomic<int64_t> unfinished_ = 0;
  alignas(cache_line) SpinCondition job_posted_;
  SpinCondition finished_;
};

thread_local WorkerTeam* current_team = nullptr;

}  // namespace

WorkPartition partition_work(int64_t tasks, int64_t cycles, int threads) {
  constexpr int64_t cycles_per_chunk = 20'000;
  constexpr int64_t most_chunks_each = 32;
  constexpr int most_workers = UINT16_MAX / most_chunks_each;
  const auto workers =
      static_cast<int>(std::min<int64_t>(useful_threads(cycles, std::min(threads, most_workers)), tasks));
  const int64_t each = std::clamp<int64_t>(cycles / workers / cycles_per_chunk, 1, most_chunks_each);
  return {tasks, workers, std::min(tasks, each * workers)};
}

void with_worker_team(int team_size, const std::function<void()>& lead) {
  if (team_size == 1 || current_team != nullptr || SpanMeter::current() != nullptr) {
    lead();
    return;
  }
  WorkerTeam team(team_size);
  std::exception_ptr failure;
#pragma omp parallel num_threads(team_size)
  if (const int worker = omp_get_thread_num(); worker > 0) {
    const FlushDenormals flush(1);
    team.worker_loop(worker);
  } else {
    current_team = &team;
    try {
      lead();
    } catch (...) {
      failure = std::current_exception();
    }
    current_team = nullptr;
    team.shut_down();
  }
  if (failure) std::rethrow_exception(failure);
}

void run_tasks(const WorkPartition& work, const Body& body) {
  if (work.workers > 1 && current_team != nullptr) {
    current_team->run_job(work, body);
  } else if (work.workers > 1 && SpanMeter::current() != nullptr) {
    SpanMeter::current()->run_tasks(work, body);
  } else {
    body(0, 0, work.tasks);
  }
}

}  // namespace fulltilt::cpu

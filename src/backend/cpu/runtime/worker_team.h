// A work-stealing team of threads that stays in one OpenMP parallel region across consecutive kernels. The leader waits
// only for tasks that have been started, so a preempted thread holds nobody up for long.
#pragma once

#include <cstdint>
#include <functional>

namespace fulltilt::cpu {

/// How a kernel's tasks are shared among workers. The partition never changes what the tasks compute.
struct WorkPartition {
  int64_t tasks = 1;
  int workers = 1;
  /// How many chunks of consecutive tasks there are. A worker claims one chunk at a time.
  int64_t chunks = 1;

  int64_t first_task(int64_t chunk) const { return tasks * chunk / chunks; }
};

WorkPartition partition_work(int64_t tasks, int64_t cycles, int threads);

/// Calls `lead` on this thread, with `team_size - 1` OpenMP threads standing by as workers. If this thread leads a team
/// already, that team is used. The workers flush denormals to zero.
void with_worker_team(int team_size, const std::function<void()>& lead);

/// Calls `body(worker, first, last)` until all tasks are done: on the team that this thread leads, or else on this
/// thread alone. No two threads get the same worker number. `body` must not throw.
void run_tasks(const WorkPartition& work, const std::function<void(int, int64_t, int64_t)>& body);

}  // namespace fulltilt::cpu

// Threads for the host's own work, apart from any back end's.
#pragma once

#include <cstdint>
#include <functional>

namespace fulltilt {

/// Says that the host has so many processes of this job, and that this one may keep `cores` busy.
void share_host(int64_t processes, int64_t cores);
int64_t processes_on_host();

/// Fewer, if the process's container has a quota, or the host is shared.
int64_t within_quota(int64_t cores);
/// Those that the process may run on, within that.
int64_t usable_cores();
/// How many repay their start, for one pass over so much memory. `most` may be 0 for all the usable cores.
int64_t threads_for_bytes(uint64_t bytes, int64_t most);

/// Calls `body` for each number below `count`. If some throw, the error is that of the lowest.
void parallel_for(int64_t count, int64_t threads, const std::function<void(int64_t)>& body);

}  // namespace fulltilt

#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <new>

#include "core/check.h"

namespace fulltilt {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

std::shared_ptr<std::byte> map_pages(size_t bytes) {
  size_t space = bytes + huge_page;
  const size_t mapped = space;
  void* const base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) fail("out of memory: could not allocate {} MiB", bytes >> 20);
  void* start = base;
  std::align(huge_page, bytes, start, space);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [base, mapped](std::byte*) { munmap(base, mapped); }};
}

uint64_t physical_bytes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE); }

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(size_t bytes) {
  if (bytes >= huge_page) return map_pages(bytes);
  void* const block = ::operator new(bytes, std::align_val_t{cache_line});
  std::memset(block, 0, bytes);
  return {static_cast<std::byte*>(block), [](std::byte* p) { ::operator delete(p, std::align_val_t{cache_line}); }};
}

uint64_t resident_bytes() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

uint64_t attainable_bytes() {
  uint64_t bytes = physical_bytes();
  std::ifstream report("/proc/meminfo");
  for (std::string word; report >> word;) {
    if (uint64_t kibibytes = 0; word == "MemAvailable:" && report >> kibibytes)
      bytes = (kibibytes << 10) + resident_bytes();
  }
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (uint64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

void require_memory(uint64_t bytes, std::string_view what) {
  const uint64_t memory = physical_bytes();
  if (bytes > memory) fail("{} needs {} MiB, and this machine has {} MiB of memory", what, bytes >> 20, memory >> 20);
}

}  // namespace fulltilt

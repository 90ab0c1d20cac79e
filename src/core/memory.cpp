#include "core/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <new>
#include <optional>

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

std::optional<uint64_t> number_after(const std::filesystem::path& report, std::string_view key) {
  std::ifstream words(report);
  for (std::string word; words >> word;) {
    if (uint64_t number = 0; word == key && words >> number) return number;
  }
  return std::nullopt;
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeroed(size_t bytes) {
  if (bytes >= huge_page) return map_pages(bytes);
  void* const block = ::operator new(bytes, std::align_val_t{cache_line});
  std::memset(block, 0, bytes);
  return {static_cast<std::byte*>(block), [](std::byte* p) { ::operator delete(p, std::align_val_t{cache_line}); }};
}

void release_freed_memory() { malloc_trim(0); }

uint64_t resident_bytes() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

uint64_t attainable_bytes(const std::filesystem::path& root) {
  const uint64_t own = resident_bytes();
  const std::optional<uint64_t> kibibytes = number_after(root / "proc/meminfo", "MemAvailable:");
  uint64_t bytes = kibibytes ? (*kibibytes << 10) + own : physical_bytes();
  const auto heed = [&](const std::filesystem::path& top, const std::string& group, const char* limit_file,
                        const char* usage_key) {
    for (auto path = std::filesystem::path(group).relative_path();; path = path.parent_path()) {
      if (uint64_t limit = 0; std::ifstream(top / path / limit_file) >> limit) {
        const uint64_t used = number_after(top / path / "memory.stat", usage_key).value_or(0);
        bytes = std::min(bytes, limit - std::min(limit, used - std::min(used, own)));
      }
      if (path.empty()) return;
    }
  };
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::")) heed(root / "sys/fs/cgroup", line.substr(3), "memory.max", "anon");
    if (const size_t at = line.find(":memory:"); at != std::string::npos)
      heed(root / "sys/fs/cgroup/memory", line.substr(at + 8), "memory.limit_in_bytes", "total_rss");
  }
  return bytes;
}

void require_memory(uint64_t bytes, std::string_view what) {
  const uint64_t memory = physical_bytes();
  if (bytes > memory) fail("{} needs {} MiB, and this machine has {} MiB of memory", what, bytes >> 20, memory >> 20);
}

}  // namespace fulltilt

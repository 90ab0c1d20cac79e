// Host memory for arrays and arenas.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

namespace fulltilt {

inline constexpr size_t cache_line = 64;

/// Zeroed memory that starts on a cache line. Large blocks ask for huge pages.
std::shared_ptr<std::byte> allocate_zeroed(size_t bytes);

/// Hands the system what has been freed, which the heap would keep for small allocations alone.
void release_freed_memory();

/// What the process holds now.
uint64_t resident_bytes();
/// The most that it could hold: that, and what the machine and its control groups have free.
uint64_t attainable_bytes(const std::filesystem::path& root = "/");

/// Throws if `what`, of so many bytes, is larger than the machine's memory.
void require_memory(uint64_t bytes, std::string_view what);

}  // namespace fulltilt

// Reading files, and writing them so that a failure or a kill never leaves half of one.
#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fulltilt {

/// Like `std::filesystem::exists`, but returns false instead of throwing when the system cannot tell.
bool path_exists(const std::filesystem::path& path);
/// Throws, with the system's reason, unless `path` is a file that can be opened for reading.
void require_readable_file(const std::filesystem::path& path);
/// At most `limit` bytes from the start of a file.
std::string read_file(const std::filesystem::path& path, size_t limit = SIZE_MAX);
/// Fills `into` from a position of a file.
void read_file_part(const std::filesystem::path& path, uint64_t position, std::span<char> into);
/// The path in an environment variable, or nothing if the variable is unset or empty. As in Python's tools, a leading ~
/// and any $NAME are expanded.
std::optional<std::filesystem::path> path_from_environment(const char* variable);
void create_folder(const std::filesystem::path& path);

enum class Durability : uint8_t { synced, cached };

/// Replaces the file at `path` with `contents` atomically.
void write_file(const std::filesystem::path& path, std::string_view contents,
                Durability durability = Durability::synced);
/// Atomically replaces the file at `path` with the concatenation of `parts`, without joining them in memory.
void write_file_of_parts(const std::filesystem::path& path, std::span<const std::string_view> parts,
                         Durability durability = Durability::synced);
/// Has `make` write a file at the temporary path that it is given, and then renames that file to `path` atomically.
void make_file(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& make,
               Durability durability = Durability::synced);

/// A log that grows at its end.
class AppendedFile {
 public:
  explicit AppendedFile(std::filesystem::path path);
  void append(std::string_view text);
  void sync();

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// An exclusive lock on a folder, against other processes. The system releases it even if the process is killed.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> folder_;
};

}  // namespace fulltilt

#include "core/files.h"

#include <sys/file.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "core/check.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_with_errno(std::string_view verb, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", verb, path.string(), reason);
}

File open_file(const fs::path& path, const char* mode) { return {std::fopen(path.c_str(), mode), &std::fclose}; }

bool write_all(std::FILE* file, std::string_view text) {
  return text.empty() || (std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0);
}

}  // namespace

bool path_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

void require_readable_file(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) fail_with_errno("read", path);
  if (!fs::is_regular_file(path)) fail("cannot read {}: it is not a regular file", path.string());
}

std::string read_file(const fs::path& path, size_t limit) {
  require_readable_file(path);
  const File file = open_file(path, "rbe");
  if (!file) fail_with_errno("read", path);
  std::string contents(std::min<size_t>(fs::file_size(path), limit), '\0');
  contents.resize(std::fread(contents.data(), 1, contents.size(), file.get()));
  if (std::ferror(file.get()) != 0) fail_with_errno("read", path);
  return contents;
}

void read_file_part(const fs::path& path, uint64_t position, std::span<char> into) {
  const File file = open_file(path, "rbe");
  if (!file) fail_with_errno("read", path);
  while (!into.empty()) {
    const ssize_t count = pread(fileno(file.get()), into.data(), into.size(), static_cast<off_t>(position));
    if (count < 0) fail_with_errno("read", path);
    if (count == 0) fail("{} has become shorter since it was opened", path.string());
    into = into.subspan(count);
    position += count;
  }
}

std::optional<std::filesystem::path> path_from_environment(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  wordexp_t words{};
  // The value is quoted so that its spaces survive, except for a leading tilde, which expands only outside quotes.
  std::string text = value;
  const size_t rest = text.starts_with('~') ? std::min(text.find('/'), text.size() - 1) + 1 : 0;
  const std::string line = text.substr(0, rest) + (rest < text.size() ? '"' + text.substr(rest) + '"' : "");
  if (wordexp(line.c_str(), &words, WRDE_NOCMD | WRDE_UNDEF) != 0) return text;
  const std::unique_ptr<wordexp_t, void (*)(wordexp_t*)> owner(&words, wordfree);
  return words.we_wordc == 1 ? words.we_wordv[0] : text;
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot create the folder {}: {}", path.string(), error.message());
}

void write_file(const fs::path& path, std::string_view contents, Durability durability) {
  write_file_of_parts(path, {&contents, 1}, durability);
}

void write_file_of_parts(const fs::path& path, std::span<const std::string_view> parts, Durability durability) {
  const auto write = [&](const fs::path& partial) {
    const File file = open_file(partial, "wbe");
    if (!file || !std::ranges::all_of(parts, [&](std::string_view part) { return write_all(file.get(), part); }))
      fail_with_errno("write", path);
  };
  make_file(path, write, durability);
}

void make_file(const fs::path& path, const std::function<void(const fs::path&)>& make, Durability durability) {
  static std::atomic<int> count = 0;
  const fs::path partial = fmt::format("{}.{}-{}.partial", path.string(), getpid(), count++);
  const bool synced = durability == Durability::synced;
  try {
    make(partial);
    const File file = open_file(partial, "re");
    if (!file || (synced && fsync(fileno(file.get())) != 0) || std::rename(partial.c_str(), path.c_str()) != 0)
      fail_with_errno("write", path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
  // The new name lasts through a power cut only once its folder is synced. Some file systems cannot do that.
  if (!synced) return;
  if (const File folder = open_file(fs::absolute(path).parent_path(), "re")) fsync(fileno(folder.get()));
}

AppendedFile::AppendedFile(fs::path path) : path_(std::move(path)), file_(open_file(path_, "abe")) {
  if (!file_) fail_with_errno("write", path_);
}

void AppendedFile::append(std::string_view text) {
  if (!write_all(file_.get(), text)) fail_with_errno("write", path_);
}

void AppendedFile::sync() {
  if (fsync(fileno(file_.get())) != 0) fail_with_errno("write", path_);
}

FolderLock::FolderLock(const fs::path& folder) : folder_(open_file(folder, "re")) {
  if (!folder_) fail_with_errno("open", folder);
  // Any error but EWOULDBLOCK means a file system without locks, where the run goes ahead unlocked.
  if (flock(fileno(folder_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another run is using {}; wait for it, or choose another folder", folder.string());
  }
}

// Closing would not release it while a child, such as a data loader's worker, has inherited the descriptor.
FolderLock::~FolderLock() { flock(fileno(folder_.get()), LOCK_UN); }

}  // namespace fulltilt

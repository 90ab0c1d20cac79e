#include "core/temporary_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/check.h"

namespace fulltilt {
namespace {

/// The default is /var/tmp, because /tmp is often in memory.
std::string temporary_folder() {
  if (const char* folder = std::getenv("TMPDIR"); folder != nullptr && *folder != 0) return folder;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

[[noreturn]] void fail_to_spool() {
  const std::string reason = std::generic_category().message(errno);
  fail("what does not fit in memory goes to a temporary file in {}, which failed: {}; set TMPDIR to a folder with room",
       temporary_folder(), reason);
}

}  // namespace

TemporaryFile::TemporaryFile() {
  std::string name = temporary_folder() + "/fulltilt-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) fail_to_spool();
  unlink(name.c_str());
  file_.reset(fdopen(descriptor, "w+b"));
  if (!file_) fail_to_spool();
}

void TemporaryFile::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0)
    fail_to_spool();
}

void TemporaryFile::read(uint64_t position, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(fileno(file_.get()), into.data(), into.size(), static_cast<off_t>(position));
    if (count <= 0) fail_to_spool();
    into = into.subspan(count);
    position += count;
  }
}

std::shared_ptr<const void> TemporaryFile::map(size_t bytes) const {
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file_.get()), 0);
  if (start == MAP_FAILED) fail_to_spool();
  return {start, [bytes](void* mapping) { munmap(mapping, bytes); }};
}

std::string TemporaryFile::path() const { return fmt::format("/proc/self/fd/{}", fileno(file_.get())); }

}  // namespace fulltilt

#include "formats/byte_source.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/memory.h"

namespace fulltilt {
namespace {

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::filesystem::path& path)
      : file_(gzopen(path.c_str(), "rbe"), &gzclose), file_size_(std::filesystem::file_size(path)) {
    if (!file_) fail("it cannot be opened");
    gzbuffer(file_.get(), 1U << 17);
  }

  uint64_t size_bound() const override {
    return gzdirect(file_.get()) != 0 ? file_size_ : file_size_ * largest_deflate_ratio;
  }

 private:
  size_t read_some(std::span<std::byte> into) override {
    const size_t count = gzfread(into.data(), 1, into.size(), file_.get());
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_BUF_ERROR) fail("its gzip stream ends too early, so the file is cut short; copy it again");
    if (code == Z_ERRNO) fail("reading it failed: {}", std::generic_category().message(errno));
    if (code != Z_OK) fail("its gzip stream is damaged; copy it again");
    return count;
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  uint64_t file_size_;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : size_(bytes.size()), rest_(bytes) {}

  uint64_t size_bound() const override { return size_; }

 private:
  size_t read_some(std::span<std::byte> into) override {
    const size_t count = rest_.copy(reinterpret_cast<char*>(into.data()), into.size());
    rest_.remove_prefix(count);
    return count;
  }

  size_t size_;
  std::string_view rest_;
};

}  // namespace

std::unique_ptr<ByteSource> bytes_in_memory(std::string_view bytes) { return std::make_unique<MemorySource>(bytes); }

void ByteSource::read(std::span<std::byte> into, std::string_view what) {
  const size_t count = into.empty() ? 0 : read_some(into);
  position_ += count;
  if (count < into.size()) fail("it ends at byte {}, in {}, so it is cut short; copy it again", position_, what);
}

std::string ByteSource::read_text(size_t bytes, std::string_view what) {
  require_room(bytes, what);
  std::string text(bytes, '\0');
  read(std::as_writable_bytes(std::span(text)), what);
  return text;
}

void ByteSource::require_room(uint64_t bytes, std::string_view what) const {
  const uint64_t left = size_bound() - std::min(position_, size_bound());
  if (bytes > left) {
    fail("{} should take {} bytes, but at most {} are left, so it is cut short or damaged; copy it again", what, bytes,
         left);
  }
  require_memory(bytes, what);
}

void ByteSource::require_end() {
  std::array<std::byte, 1> extra{};
  if (read_some(extra) > 0) fail("it goes on after byte {}, where its header says that it ends", position_);
}

std::unique_ptr<ByteSource> open_bytes(const std::filesystem::path& path) { return std::make_unique<FileSource>(path); }

}  // namespace fulltilt

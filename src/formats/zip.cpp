#include "formats/zip.h"

#include <zip.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "core/check.h"
#include "core/files.h"

namespace fulltilt {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

class EntrySource final : public ByteSource {
 public:
  EntrySource(zip_t* archive, const std::string& name, uint64_t archive_size)
      : file_(zip_fopen(archive, name.c_str(), 0), &zip_fclose) {
    zip_stat_t status;
    if (zip_stat(archive, name.c_str(), 0, &status) != 0) fail("it is missing from the archive");
    if (!file_) fail("it cannot be unpacked: {}", zip_strerror(archive));
    size_ = std::min(status.size, archive_size * (status.comp_method == ZIP_CM_STORE ? 1 : largest_deflate_ratio));
  }

  uint64_t size_bound() const override { return size_; }

 private:
  size_t read_some(std::span<std::byte> into) override {
    size_t total = 0;
    for (zip_int64_t count = 1; count > 0 && total < into.size(); total += count) {
      count = zip_fread(file_.get(), into.data() + total, into.size() - total);
      if (count < 0) fail("it is damaged ({}); copy the file again", zip_file_strerror(file_.get()));
    }
    return total;
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
  uint64_t size_;
};

Archive open_archive(const std::filesystem::path& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), &zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOZIP) fail("the index at the end of the zip file is missing, so it is cut short; copy it again");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("the zip file is damaged or cut short ({}); copy it again", reason);
}

/// Removes the file at the end of its life.
struct EntryFile {
  explicit EntryFile(std::filesystem::path own) : path(std::move(own)) {}
  EntryFile(const EntryFile&) = delete;
  EntryFile& operator=(const EntryFile&) = delete;
  ~EntryFile() {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& path)
    : archive_(open_archive(path)), file_size_(std::filesystem::file_size(path)) {
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, 0)) names_.emplace_back(name);
  }
}

std::unique_ptr<ByteSource> ZipReader::open(const std::string& name) const {
  return std::make_unique<EntrySource>(archive_.get(), name, file_size_);
}

std::string ZipReader::read(const std::string& name, uint64_t limit) const {
  return in_context(name, [&] {
    const std::unique_ptr<ByteSource> source = open(name);
    if (source->size_bound() > limit) fail("it has {} bytes, and the limit is {}", source->size_bound(), limit);
    std::string contents = source->read_text(source->size_bound(), "its content");
    source->require_end();
    return contents;
  });
}

void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries) {
  constexpr time_t fixed_time = 347'155'200;  // 1981, which is after zip's epoch in every time zone
  make_file(path, [&](const std::filesystem::path& partial) {
    std::list<EntryFile> files;
    Archive archive(zip_open(partial.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), &zip_discard);
    const auto check = [&](bool succeeded) {
      if (succeeded) return;
      const int cause = archive ? zip_error_code_system(zip_get_error(archive.get())) : errno;
      fail("cannot write {}: {}", path.string(), archive && cause == 0 ? zip_strerror(archive.get()) : strerror(cause));
    };
    check(archive != nullptr);
    for (const auto& [name, contents] : entries) {
      zip_source_t* source = nullptr;
      if (const auto* bytes = std::get_if<std::string_view>(&contents)) {
        source = zip_source_buffer(archive.get(), bytes->data(), bytes->size(), 0);
      } else {
        const std::filesystem::path& file =
            files.emplace_back(fmt::format("{}.{}", partial.string(), files.size())).path;
        const auto& write = std::get<ZipEntryWriter>(contents);
        in_context("cannot write " + path.string(), [&] { write(file); });
        // A length of -1 is the whole file.
        source = zip_source_file(archive.get(), file.c_str(), 0, -1);
      }
      const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
      if (index < 0) zip_source_free(source);
      check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_mtime(archive.get(), index, fixed_time, 0) == 0);
    }
    check(zip_close(archive.get()) == 0);
    // zip_close has freed the archive.
    std::ignore = archive.release();
  });
}

}  // namespace fulltilt

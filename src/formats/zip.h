// Reading and writing zip archives, such as `.npz` and `.keras` files.
#pragma once

#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "formats/byte_source.h"

struct zip;

namespace fulltilt {

inline constexpr std::string_view zip_magic = "PK";

class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path);

  const std::vector<std::string>& names() const { return names_; }
  /// The source must not outlive the reader.
  std::unique_ptr<ByteSource> open(const std::string& name) const;
  std::string read(const std::string& name, uint64_t limit = UINT64_MAX) const;

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  uint64_t file_size_;
  std::vector<std::string> names_;
};

/// Writes an entry that is too large for memory to the temporary path that it is given, which is beside the archive.
using ZipEntryWriter = std::function<void(const std::filesystem::path&)>;
using ZipEntry = std::pair<std::string, std::variant<std::string_view, ZipEntryWriter>>;

/// An archive of the given names and contents, uncompressed. The same entries give the same bytes.
void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries);

}  // namespace fulltilt

// Bytes that are read from front to back: a file, a gzipped one, or an entry of a zip file.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace fulltilt {

/// Deflate cannot shrink data by more than this.
inline constexpr uint64_t largest_deflate_ratio = 1032;

class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// No more than this can be read in all, whatever a header claims.
  virtual uint64_t size_bound() const = 0;

  /// Throws if the source ends first. `what` names the part that is being read.
  void read(std::span<std::byte> into, std::string_view what);
  std::string read_text(size_t bytes, std::string_view what);
  /// Throws unless `bytes` more could be there, and would fit in memory. Call it before allocating them.
  void require_room(uint64_t bytes, std::string_view what) const;
  /// Throws if anything is left. It also has any checksum verified.
  void require_end();

 private:
  /// Fewer than were asked for only at the end.
  virtual size_t read_some(std::span<std::byte> into) = 0;

  uint64_t position_ = 0;
};

/// Decompresses the file if its content is gzip's.
std::unique_ptr<ByteSource> open_bytes(const std::filesystem::path& path);
/// The bytes must outlast it.
std::unique_ptr<ByteSource> bytes_in_memory(std::string_view bytes);

}  // namespace fulltilt

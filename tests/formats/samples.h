// Files made by hand, for the tests of the formats and for the fuzzers' seeds.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace fulltilt::test {

/// A file that has a path, but is only in memory.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  std::filesystem::path path() const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::string gzip_bytes(std::string_view bytes);
std::string zlib_bytes(std::string_view bytes);
/// Of ASCII.
std::string utf16_bytes(std::string_view text, bool big_endian);

struct Bmp {
  int32_t width;
  /// Negative if the top row is first.
  int32_t height;
  int bits;
  std::string pixels;
  int compression = 0;
  /// The palette as 0xRRGGBB, or the masks.
  std::vector<uint32_t> table{};
  size_t header_bytes = 40;
};

std::string bmp_bytes(const Bmp& bmp);

struct Png {
  uint32_t width;
  uint32_t height;
  char bit_depth;
  char colour_type;
  /// Each starts with its filter.
  std::string rows;
  bool interlaced = false;
  /// Chunks before the pixels, and after them.
  std::string before{};
  std::string after{};
};

std::string png_chunk(std::string_view type, std::string_view bytes);
std::string png_file_bytes(const Png& png);

/// In TIFF's layout.
std::string exif_bytes(char orientation);

}  // namespace fulltilt::test

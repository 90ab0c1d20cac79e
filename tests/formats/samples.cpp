#include "formats/samples.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>

#include "core/check.h"
#include "formats/byte_order.h"

namespace fulltilt::test {
namespace {

using namespace std::string_literals;

std::string big_endian_word(uint32_t value) {
  std::string bytes = little_endian_bytes(value, 4);
  std::ranges::reverse(bytes);
  return bytes;
}

uint32_t crc_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace

MemoryFile::MemoryFile(std::string_view bytes) : file_(fdopen(memfd_create("sample", MFD_CLOEXEC), "w"), &std::fclose) {
  ensure(file_ && write(fileno(file_.get()), bytes.data(), bytes.size()) == std::ssize(bytes),
         "a file in memory could not be made");
}

std::filesystem::path MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", fileno(file_.get())); }

std::string zlib_bytes(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

std::string gzip_bytes(std::string_view bytes) {
  const std::string zlib = zlib_bytes(bytes);
  return "\x1f\x8b\x08\0\0\0\0\0\0\x03"s + zlib.substr(2, zlib.size() - 6) + little_endian_bytes(crc_of(bytes), 4) +
         little_endian_bytes(bytes.size(), 4);
}

std::string utf16_bytes(std::string_view text, bool big_endian) {
  std::string bytes;
  for (const char c : text) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

std::string bmp_bytes(const Bmp& bmp) {
  const bool is_oldest = bmp.header_bytes == 12;
  std::string header = little_endian_bytes(bmp.header_bytes, 4) + little_endian_bytes(bmp.width, is_oldest ? 2 : 4) +
                       little_endian_bytes(bmp.height, is_oldest ? 2 : 4) + "\x01\0"s +
                       little_endian_bytes(bmp.bits, 2);
  if (!is_oldest) header += little_endian_bytes(bmp.compression, 4) + std::string(20, '\0');
  for (const uint32_t entry : bmp.table) header += little_endian_bytes(entry, is_oldest ? 3 : 4);
  header.resize(std::max(header.size(), bmp.header_bytes));
  const size_t start = 14 + header.size();
  return "BM" + little_endian_bytes(start + bmp.pixels.size(), 8) + little_endian_bytes(start, 4) + header + bmp.pixels;
}

std::string png_chunk(std::string_view type, std::string_view bytes) {
  const std::string body = std::string(type) + std::string(bytes);
  return big_endian_word(bytes.size()) + body + big_endian_word(crc_of(body));
}

std::string png_file_bytes(const Png& png) {
  const std::string header = big_endian_word(png.width) + big_endian_word(png.height) +
                             std::string{png.bit_depth, png.colour_type, '\0', '\0', png.interlaced ? '\1' : '\0'};
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + png.before + png_chunk("IDAT", zlib_bytes(png.rows)) +
         png.after + png_chunk("IEND", "");
}

std::string exif_bytes(char orientation) {
  return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + std::string(6, '\0');
}

}  // namespace fulltilt::test

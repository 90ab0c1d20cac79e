#include "formats/utf8.h"

#include <cstdint>
#include <cstring>

namespace fulltilt {
namespace {

/// Of a character beyond ASCII, or 0. Surrogates and needlessly long forms are not characters.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = (code << 6) | (byte & 0x3f);
  }
  const uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0x80;
  return code < least || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

}  // namespace

size_t ascii_prefix(std::string_view bytes) {
  size_t count = 0;
  for (uint64_t word = 0; count + sizeof word <= bytes.size(); count += sizeof word) {
    std::memcpy(&word, &bytes[count], sizeof word);
    if ((word & 0x8080'8080'8080'8080) != 0) break;
  }
  while (count < bytes.size() && (bytes[count] & 0x80) == 0) ++count;
  return count;
}

size_t utf8_prefix(std::string_view bytes) {
  size_t count = 0;
  while (count < bytes.size()) {
    const std::string_view rest = bytes.substr(count);
    const size_t length = (rest[0] & 0x80) == 0 ? ascii_prefix(rest) : character_length(rest);
    if (length == 0) break;
    count += length;
  }
  return count;
}

}  // namespace fulltilt

#include "formats/tokenizers/characters.h"

#include <utf8proc.h>

#include <array>

namespace fulltilt {

int32_t take_character(std::string_view& text) {
  int32_t character = static_cast<uint8_t>(text[0]);
  const auto bytes =
      character < 0x80 ? 1
                       : utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &character);
  text.remove_prefix(bytes < 1 ? 1 : bytes);
  return bytes < 1 ? replacement_character : character;
}

void append_character(int32_t character, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  text.append(reinterpret_cast<const char*>(bytes.data()), utf8proc_encode_char(character, bytes.data()));
}

bool is_space(int32_t character) {
  if (character < 0xA0) return character == ' ' || (character >= '\t' && character <= '\r') || character == 0x85;
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

}  // namespace fulltilt

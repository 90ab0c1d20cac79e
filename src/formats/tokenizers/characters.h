// Walking through UTF-8.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fulltilt {

inline constexpr int32_t replacement_character = 0xFFFD;

/// Takes one off the front, which must not be empty.
int32_t take_character(std::string_view& text);
void append_character(int32_t character, std::string& text);
/// By Unicode's White_Space.
bool is_space(int32_t character);

constexpr bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

}  // namespace fulltilt

// Telling UTF-8 from other bytes.
#pragma once

#include <cstddef>
#include <string_view>

namespace fulltilt {

inline constexpr size_t longest_utf8_character = 4;

/// How many bytes at the start are ASCII.
size_t ascii_prefix(std::string_view bytes);
/// How many bytes at the start are whole, well-formed characters.
size_t utf8_prefix(std::string_view bytes);

}  // namespace fulltilt

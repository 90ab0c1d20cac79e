// Users' text and a run's figures, made fit to show.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fulltilt {

/// With U+FFFD for each byte that is not part of a character.
std::string valid_utf8(std::string_view bytes);

/// For an element or a quoted attribute of HTML. Of a longer text, only the two ends are kept.
std::string escaped(std::string_view bytes, size_t most_characters = 2000);
inline std::string escaped_name(std::string_view bytes) { return escaped(bytes, 100); }

// Each of these gives a dash for a number that is not finite.

/// "0.2410", "1.500e-07".
std::string figure_text(double value);
/// "60,000".
std::string count_text(double count);
/// "412 µs", "3.20 s", "2.5 h".
std::string seconds_text(double seconds);
/// "0.2%", "47%".
std::string share_text(double share);
/// "81.3 GFLOP/s".
std::string flops_text(double flops_per_second);

}  // namespace fulltilt

// Lengths of time, as people write them.
#include <array>
#include <charconv>
#include <regex>

#include "core/check.h"
#include "fulltilt/trainer.h"

namespace fulltilt {

double parse_duration(const std::string& text) {
  static const std::regex with_units(
      R"( *(?:(\d+(?:\.\d+)?) *d *)?(?:(\d+(?:\.\d+)?) *h *)?(?:(\d+(?:\.\d+)?) *m(?:in)? *)?(?:(\d+(?:\.\d+)?) *s *)?)",
      std::regex::icase);
  // Slurm's form. Its "8:30" is minutes and seconds, and so is left out as a trap.
  static const std::regex with_colons(R"((?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d))");
  constexpr std::array unit_seconds{86400.0, 3600.0, 60.0, 1.0};
  constexpr size_t most_characters = 64;
  std::smatch parts;
  double seconds = 0;
  if (text.size() <= most_characters &&
      (std::regex_match(text, parts, with_units) || std::regex_match(text, parts, with_colons))) {
    for (size_t i = 0; i < unit_seconds.size(); ++i) {
      const std::string digits = parts[i + 1];
      double number = 0;
      std::from_chars(digits.data(), digits.data() + digits.size(), number);
      seconds += number * unit_seconds.at(i);
    }
  }
  if (seconds <= 0)
    fail("'{}' is not a length of time above 0 with its units, such as 8h30m, 45m, 90s or 8:30:00", text);
  return seconds;
}

}  // namespace fulltilt

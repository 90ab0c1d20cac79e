#include "plan/chips.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/check.h"

namespace fulltilt {
namespace {

// From the makers' documentation. The memory is what a program can use where that is published, and else all there is.
constexpr std::array chips{
    Chip{"tpu-v2", {"TPU v2", "TPU v2"}, 7.48, 46 / 2.0, 716 / 2.0},
    Chip{"tpu-v3", {"TPU v3", "TPU v3"}, 16, 123 / 2.0, 900 / 2.0},
    Chip{"tpu-v4", {"TPU v4", "TPU v4"}, 30.75, 275, 1200, 128, 2},
    Chip{"tpu-v5e", {"TPU v5 lite", "TPU v5e"}, 16, 197, 819},
    Chip{"tpu-v5p", {"TPU v5", "TPU v5p"}, 95, 459, 2765, 128, 2},
    Chip{"tpu-v6e", {"TPU v6 lite", "TPU v6e"}, 32, 918, 1638, 256},
    Chip{"tpu-7x", {"TPU7x", "TPU 7x"}, 96, 2307 / 2.0, 7400 / 2.0, 256},
    Chip{"h100", {"H100", "H100"}, 79, 989, 3350, 0},
};

/// "v5e-8" of "TPU-v5e-8", and "7x" of "tpu7x" or "tpu-v7x".
std::string bare(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view prefix : {"tpu", "gpu", "-"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name.starts_with("v5litepod")) name.replace(2, 7, "e");
  return name.starts_with("v7x") ? name.substr(1) : name;
}

}  // namespace

const Chip* chip_of_kind(std::string_view kind) {
  for (const Chip& chip : chips) {
    if (std::ranges::any_of(chip.kinds, [&](std::string_view own) { return kind.find(own) != std::string_view::npos; }))
      return &chip;
  }
  return nullptr;
}

Board board_named(const std::string& name) {
  constexpr int64_t most_devices = 8;
  const std::string text = bare(name);
  const size_t dash = std::min(text.find('-'), text.size());
  for (const Chip& chip : chips) {
    if (bare(std::string(chip.name)) != text.substr(0, dash)) continue;
    if (dash == text.size()) return {chip, 1};
    int64_t count = 0;
    if (std::from_chars(&text[dash + 1], &text[text.size()], count).ptr != &text[text.size()] || count < 1 ||
        count % chip.cores != 0)
      break;
    if (count / chip.cores > most_devices)
      fail("the target '{}' spans several hosts, and Fulltilt runs on one, of up to {} devices", name, most_devices);
    return {chip, count / chip.cores};
  }
  fail("there is no target '{}'; choose {}, or a board of them such as tpu-v5e-8", name,
       fmt::join(chips | std::views::transform(&Chip::name), ", "));
}

}  // namespace fulltilt

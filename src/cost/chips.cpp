#include "cost/chips.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/check.h"

namespace fulltilt {
namespace {

/// A TPU makes an exact float32 product of six passes in bfloat16, and has no units for float16.
constexpr Teraflops tpu_rates(double bfloat16) { return {bfloat16 / 6, bfloat16, bfloat16, bfloat16}; }

// The makers' published specifications. The memory is the usable amount where that is known, and else the total.
// The P100 is the PCIe card of Kaggle, the A100 the SXM one of Colab with 40 GB, and the H100 the SXM one.
constexpr std::array chips{
    Chip{"tpu-v2", {"TPU v2", "TPU v2"}, 7.48, tpu_rates(46 / 2.0), 716 / 2.0},
    Chip{"tpu-v3", {"TPU v3", "TPU v3"}, 16, tpu_rates(123 / 2.0), 900 / 2.0},
    Chip{"tpu-v4", {"TPU v4", "TPU v4"}, 30.75, tpu_rates(275), 1200, 128, 2},
    Chip{"tpu-v5e", {"TPU v5 lite", "TPU v5e"}, 16, tpu_rates(197), 819},
    Chip{"tpu-v5p", {"TPU v5", "TPU v5p"}, 95, tpu_rates(459), 2765, 128, 2},
    Chip{"tpu-v6e", {"TPU v6 lite", "TPU v6e"}, 32, tpu_rates(918), 1638, 256},
    Chip{"tpu-7x", {"TPU7x", "TPU 7x"}, 96, tpu_rates(2307 / 2.0), 7400 / 2.0, 256},
    Chip{"p100",
         {"P100", "Tesla P100"},
         15.89,
         {9.3, 9.3, 18.7, 9.3},
         732,
         0,
         1,
         GpuSpec{60, 56, 1.33, 4, 64, 2048, 64, 48}},
    Chip{"t4", {"T4", "Tesla T4"}, 14.56, {8.1, 8.1, 65, 8.1}, 320, 0, 1, GpuSpec{75, 40, 1.59, 4, 64, 1024, 64, 64}},
    Chip{"l4",
         {"L4", "NVIDIA L4"},
         21.99,
         {30.3, 60, 121, 121},
         300,
         0,
         1,
         GpuSpec{89, 58, 2.04, 48, 128, 1536, 100, 99}},
    Chip{"a100",
         {"A100", "NVIDIA A100"},
         39.39,
         {19.5, 156, 312, 312},
         1555,
         0,
         1,
         GpuSpec{80, 108, 1.41, 40, 64, 2048, 164, 163}},
    Chip{"h100",
         {"H100", "NVIDIA H100"},
         79.1,
         {67, 495, 989, 989},
         3352,
         0,
         1,
         GpuSpec{90, 132, 1.98, 50, 128, 2048, 228, 227}},
};

/// Whether `kind` contains `name` with no digit after it, so that an L40 is not taken for an L4.
bool names_chip(std::string_view kind, std::string_view name) {
  const size_t start = kind.find(name);
  if (start == std::string_view::npos) return false;
  const std::string_view rest = kind.substr(start + name.size());
  return rest.empty() || rest[0] < '0' || rest[0] > '9';
}

/// Normalises a board's name: "TPU-v5e-8" becomes "v5e-8", and both "tpu7x" and "tpu-v7x" become "7x".
std::string bare(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view prefix : {"tpu", "gpu", "-"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name.starts_with("v5litepod")) name.replace(2, 7, "e");
  return name.starts_with("v7x") ? name.substr(1) : name;
}

/// 0 unless the text is a positive number.
int64_t count_in(std::string_view text) {
  int32_t count = 0;
  const bool is_whole = std::from_chars(text.data(), text.data() + text.size(), count).ptr == text.data() + text.size();
  return is_whole ? std::max(count, 0) : 0;
}

}  // namespace

const Chip* chip_of_kind(std::string_view kind) {
  for (const Chip& chip : chips) {
    if (std::ranges::any_of(chip.kinds, [&](std::string_view own) { return names_chip(kind, own); })) return &chip;
  }
  return nullptr;
}

Board board_named(const std::string& name) {
  constexpr int64_t usual_host = 8;
  constexpr int64_t most_devices = 1024;
  const std::string text = bare(name);
  const size_t dash = std::min(text.find('-'), text.size());
  for (const Chip& chip : chips) {
    if (bare(std::string(chip.name)) != text.substr(0, dash)) continue;
    if (dash == text.size()) return {chip, 1};
    const std::string_view size = std::string_view(text).substr(dash + 1);
    const size_t cross = chip.gpu ? size.find('x') : std::string_view::npos;
    const bool has_hosts = cross != std::string_view::npos;
    const int64_t hosts = has_hosts ? count_in(size.substr(0, cross)) : 1;
    const int64_t count = count_in(has_hosts ? size.substr(cross + 1) : size);
    if (hosts == 0 || count == 0 || count % chip.cores != 0) break;
    const int64_t devices = hosts * count / chip.cores;
    if (devices > most_devices) fail("the target '{}' has over {} devices", name, most_devices);
    return {chip, devices, has_hosts || devices % usual_host != 0 ? hosts : devices / usual_host};
  }
  fail("there is no target '{}'; choose {}, or a board of them such as tpu-v5e-8", name,
       fmt::join(chips | std::views::transform(&Chip::name), ", "));
}

}  // namespace fulltilt

#include "models/hub/timm_framing.h"

#include <algorithm>
#include <cmath>

#include "core/names.h"

namespace fulltilt::hub {
namespace {

const NameTable<ResizeMode> crop_modes{
    {"center", ResizeMode::crop}, {"border", ResizeMode::pad}, {"squash", ResizeMode::stretch}};

}  // namespace

Framing timm_framing(const Json& pretrained_cfg) {
  const std::string interpolation = pretrained_cfg.value("interpolation", "bicubic");
  Framing framing{pretrained_cfg.value("crop_pct", 0.875), interpolation == "bicubic",
                  named(crop_modes, pretrained_cfg.value("crop_mode", "center"), "crop_mode")};
  if (framing.kept_share < 0.1 || framing.kept_share > 1 || (!framing.is_bicubic && interpolation != "bilinear"))
    fail("its pretrained_cfg must have a crop_pct of 0.1 to 1, and bicubic or bilinear interpolation");
  if (pretrained_cfg.contains("mean")) {
    std::ranges::transform(pretrained_cfg["mean"].get<std::array<double, 3>>(), framing.fill.begin(), [](double mean) {
      return static_cast<uint8_t>(std::nearbyint(255 * std::clamp(mean, 0.0, 1.0)));
    });
  }
  return framing;
}

void set_timm_framing(Json& pretrained_cfg, const Framing& framing) {
  pretrained_cfg["crop_mode"] = name_in(crop_modes, framing.mode);
  pretrained_cfg["crop_pct"] = framing.kept_share;
  pretrained_cfg["interpolation"] = framing.is_bicubic ? "bicubic" : "bilinear";
}

}  // namespace fulltilt::hub

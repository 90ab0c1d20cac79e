#include "plan_text.h"

#include <fmt/format.h>

#include <ranges>

namespace fulltilt::cli {
namespace {

std::string flops_text(double rate) {
  constexpr std::array units{"MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s"};
  size_t unit = 0;
  rate /= 1e6;
  for (; rate >= 999.5 && unit + 1 < units.size(); ++unit) rate /= 1e3;
  return fmt::format("{:.3g} {}", rate, units.at(unit));
}

void announce_layers(const Profile& profile) {
  constexpr size_t most_layers = 12;
  double total = 0;
  size_t width = std::string_view("layer").size();
  for (const LayerTime& layer : profile.layers) total += layer.seconds();
  const auto shown = profile.layers | std::views::take(most_layers);
  for (const LayerTime& layer : shown) width = std::max(width, layer.layer.size());
  announce("profile", fmt::format("{:<{}}  share   forward  backward    update  (ms a step{})", "layer", width,
                                  profile.layers_are_estimated ? ", shared out by the roofline" : ""));
  for (const LayerTime& layer : shown) {
    announce("",
             fmt::format("{:<{}} {:5.1f}% {:9.3f} {:9.3f} {:9.3f}", layer.layer, width, 100 * layer.seconds() / total,
                         1e3 * layer.forward_seconds, 1e3 * layer.backward_seconds, 1e3 * layer.update_seconds));
  }
  if (profile.layers.size() > most_layers)
    announce("", fmt::format("and {} more", profile.layers.size() - most_layers));
}

}  // namespace

std::string describe_batch(const Plan& plan) {
  const int64_t size = plan.batch_size;
  if (plan.replicas == 1) return fmt::format("batch {}", size);
  return fmt::format("batch {} ({}{} on each of {} replicas)", size, size % plan.replicas == 0 ? "" : "up to ",
                     (size + plan.replicas - 1) / plan.replicas, plan.replicas);
}

std::string describe_memory(const Plan& plan) {
  return fmt::format("{}{} planned{}", plan.is_estimate ? "about " : "", size_text(plan.peak_bytes),
                     plan.limit_bytes ? " of " + size_text(*plan.limit_bytes) : "");
}

void announce_choices(const Plan& plan) {
  if (!plan.batch_reason.empty()) announce("batch", fmt::format("{}: {}", plan.batch_size, plan.batch_reason));
  for (const std::string& remedy : plan.remedies) announce("remedy", remedy);
}

void announce_profile(const Profile& profile) {
  if (profile.flops_per_second > 0) {
    const std::optional<double> peak = profile.peak_flops_per_second;
    announce("speed",
             flops_text(profile.flops_per_second) +
                 (peak ? fmt::format(", {:.{}f}% of the device's peak of {}", 100 * profile.flops_per_second / *peak,
                                     profile.flops_per_second < 0.095 * *peak ? 1 : 0, flops_text(*peak))
                       : "; the device's peak is not known"));
  }
  if (!profile.layers.empty()) announce_layers(profile);
  for (const Advice& item : profile.advice) announce("advice", fmt::format("{}: {}", item.code, item.message));
}

Json json_of(const std::vector<Advice>& advice) {
  Json json = Json::array();
  for (const auto& [code, message, gain] : advice)
    json.push_back({{"code", code}, {"message", message}, {"gain", gain}});
  return json;
}

}  // namespace fulltilt::cli

#include "profile/advisor.h"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <map>
#include <ranges>

#include "core/shares.h"
#include "cost/precision.h"

namespace fulltilt {
namespace {

/// The least speedup for which to advise a change of settings, and the least for a change to the model or its results.
constexpr double least_gain = 1.1;
constexpr double least_gain_for_tradeoff = 1.2;

using Finding = std::optional<Advice>;

Advice item(const char* code, const std::string& evidence, const std::string& change, double gain) {
  return {code, fmt::format("{}. {}: about {:.{}f}× as fast.", evidence, change, gain, gain < 1.5 ? 2 : 1), gain};
}

std::string percent(double share) { return fmt::format("{:.{}f}%", 100 * share, share < 0.095 ? 1 : 0); }

/// Advice that follows from the measured times of the training loop.
class TimingAdvisor {
 public:
  explicit TimingAdvisor(const Timing& timing) : t_(timing) {}

  Finding input_bound() const {
    const bool has_spare_cores = t_.input_kind == InputKind::files && t_.input_threads < t_.cores;
    // More threads are assumed to shrink the wait for input in proportion.
    const double left = has_spare_cores ? static_cast<double>(t_.input_threads) / static_cast<double>(t_.cores) : 0;
    const double gain = gain_without(t_.input * (1 - left));
    if (t_.input_kind == InputKind::arrays || gain < least_gain_for_tradeoff) return std::nullopt;
    const std::string evidence = fmt::format("The device waited for input for {} of the time", share(t_.input));
    const auto advised = [&](const std::string& change, double likely) {
      return item("input-bound", evidence, change, likely);
    };
    if (has_spare_cores) return advised(fmt::format("Read with --input-threads {}", t_.cores), gain);
    if (t_.input_kind == InputKind::stream)
      return advised("Pass arrays, or make the stream's batches ahead and in parallel", gain);
    const double shrunk = gain_without(t_.input * (1 - t_.share_of_stored_pixels));
    if (shrunk >= least_gain_for_tradeoff)
      return advised("Store the images at the size that is trained on, as 'fulltilt prepare --image-size' does",
                     shrunk);
    // A cache saves nothing in the first epoch.
    const double cached = gain_without(t_.input * (1 - (1 / static_cast<double>(t_.epochs))));
    if (t_.caching == Caching::partial && cached >= least_gain)
      return advised("Raise --memory-limit, or free some memory, so that all the examples are cached", cached);
    return Advice{
        "input-bound",
        fmt::format("{}. Only more cores would read the examples faster{}.", evidence,
                    t_.caching == Caching::whole ? ", but they are cached, so only the first epoch waits" : "")};
  }

  Finding dispatch_bound() const {
    const double gain = gain_without(t_.dispatch());
    if (t_.steps_per_execution == automatic || is_cut_short() || !has_short_executions() || gain < least_gain ||
        2 * t_.steps < t_.executions * t_.steps_per_execution)
      return std::nullopt;
    return item("dispatch-bound",
                fmt::format("With {} step{} an execution, {} of the time went to launching them",
                            t_.steps_per_execution, t_.steps_per_execution == 1 ? "" : "s", share(t_.dispatch())),
                "Use --steps-per-execution auto, which never changes the result", gain);
  }

  Finding callback_bound() const {
    // Each epoch ends with a checkpoint whatever the interval, so only the checkpoints that the interval adds can be
    // saved.
    const auto epochs = static_cast<double>(t_.epochs);
    const double due =
        std::floor(static_cast<double>(t_.steps) / static_cast<double>(t_.checkpoint_interval.value_or(INT64_MAX)));
    const double saving = t_.checkpoints * due / (due + epochs);
    // Without an interval, a little time in callbacks is ignored: each epoch prints its progress, and the checkpoint
    // writer may take a callback's core for a few of the scheduler's slices.
    const double calling = t_.callback_interval || t_.callbacks > 0.02 + (1e-3 * epochs) ? t_.callbacks : 0;
    const double lost = calling + saving + (is_cut_short() ? t_.dispatch() : 0);
    const double gain = gain_without(0.9 * lost);
    if (gain < least_gain) return std::nullopt;
    const bool is_saving = t_.checkpoint_interval && due > 0 && (saving > calling || !t_.callback_interval);
    const std::string change = is_saving ? fmt::format("Use --checkpoint-every {}", 10 * *t_.checkpoint_interval)
                               : t_.callback_interval ? fmt::format("Give them an interval of {} steps, not {}",
                                                                    10 * *t_.callback_interval, *t_.callback_interval)
                                                      : "Run them after every tenth epoch, or make them cheaper";
    return item("callback-bound",
                fmt::format("The device stood still for {} for {} of the time", is_saving ? "checkpoints" : "callbacks",
                            share(lost)),
                change, gain);
  }

  Finding already_busy() const {
    constexpr double most_idle = 0.03;
    const double idle = t_.seconds() - t_.execution;
    if (idle > most_idle * t_.seconds()) return std::nullopt;
    return Advice{"already-busy",
                  fmt::format("The device was idle for only {} of the time, so more steps per execution will not help.",
                              share(idle))};
  }

 private:
  std::string share(double seconds) const { return percent(seconds / t_.seconds()); }
  double gain_without(double seconds) const { return t_.seconds() / (t_.seconds() - seconds); }
  bool has_short_executions() const { return t_.execution < 0.025 * static_cast<double>(t_.executions); }

  /// Whether executions end early because a callback or a checkpoint is due.
  bool is_cut_short() const {
    const int64_t interval =
        std::min(t_.callback_interval.value_or(INT64_MAX), t_.checkpoint_interval.value_or(INT64_MAX));
    return (t_.steps_per_execution == automatic || interval < t_.steps_per_execution) &&
           interval <= 2 * t_.steps / t_.executions && interval < t_.steps / t_.epochs;
  }

  const Timing& t_;
};

/// Advice that follows from the roofline model of a step.
class RooflineAdvisor {
 public:
  RooflineAdvisor(const RunContext& context, const Roofline& roofline, const Plan& plan, double busy_share)
      : context_(context),
        roofline_(roofline),
        plan_(plan),
        busy_share_(busy_share),
        seconds_(roofline.seconds(context.work)) {}

  Finding small_batch() const {
    constexpr int64_t full_share = 128;
    const int64_t size = std::min(full_share * plan_.replicas, context_.largest_batch);
    const double growth = static_cast<double>(size) / static_cast<double>(plan_.batch_size);
    if (growth < 2) return std::nullopt;
    const double seconds = seconds_if([&](Work& work) { work.weight_bytes /= growth; });
    if (gain(seconds) < least_gain_for_tradeoff) return std::nullopt;
    const double unavoidable = seconds_if([](Work& work) { work.weight_bytes = 0; });
    return item("small-batch",
                fmt::format("With {} examples a replica, about {} of a step goes to reading and updating the weights",
                            share_size(plan_.batch_size, plan_.replicas), percent(1 - (unavoidable / seconds_))),
                fmt::format("Use --batch-size {}, perhaps with a higher learning rate", size), gain(seconds));
  }

  Finding padding() const {
    if (!is_tpu()) return std::nullopt;
    const int64_t unit = roofline_.matrix_unit;
    std::map<std::string, int64_t> widths;
    std::string last;
    for (const Work& work : context_.work) {
      if (work.phase == Phase::forward && work.has_weights) widths.emplace(last = work.layer, work.width);
    }
    // The task decides the last layer's size.
    widths.erase(last);
    Finding worst;
    double most_wasted = 0.03 * seconds_;
    for (const auto& entry : widths) {
      const std::string& layer = entry.first;
      const int64_t width = entry.second;
      const int64_t padded = round_up(width, unit);
      const double waste = 1 - (static_cast<double>(width) / static_cast<double>(padded));
      const double wasted = waste * (seconds_ - seconds_if([&](Work& work) {
                                       if (work.layer == layer && is_product(work.op)) work = {};
                                     }));
      if (waste < 0.2 || wasted <= most_wasted) continue;
      most_wasted = wasted;
      worst = resized(layer, width,
                      fmt::format("'{}' has {} units, which the TPU pads to {}, so {} of its arithmetic is wasted",
                                  layer, width, padded, percent(waste)));
    }
    return worst;
  }

  Finding max_pool() const {
    if (!is_tpu()) return std::nullopt;
    // Max pooling's gradient rereads the images to find each maximum, and then scatters. Average pooling's only writes.
    std::vector<std::string> layers;
    const double seconds = seconds_if([&](Work& work) {
      if (work.op != Op::MaxPoolGrad) return;
      layers.push_back(work.layer);
      work.batch_bytes /= 2;
    });
    if (gain(seconds) < 1.02) return std::nullopt;
    return item("max-pool",
                fmt::format("The gradient of max pooling, in '{}', takes at least {} of a step on a TPU",
                            fmt::join(layers | std::views::reverse | std::views::take(3), "', '"),
                            percent(2 * (1 - (seconds / seconds_)))),
                "Use average pooling or a strided convolution, if the model allows", gain(seconds));
  }

  Finding precision() const {
    const bool is_cpu = context_.device.name == "cpu";
    if (context_.device.precision != Precision::float32) return is_cpu ? needless_bfloat16() : std::nullopt;
    const Precision half = half_precision_for(context_.device);
    // What another compiler makes of half precision on a CPU is not known.
    const double likely = context_.chip != nullptr ? gain(seconds_in(half, *context_.chip))
                          : is_cpu                 ? gain(seconds_ / speedup_in_bfloat16_on_cpu())
                                                   : 1;
    const std::optional<uint64_t> saving = context_.half_precision_saving;
    const std::string change = fmt::format("Use --precision {}, which keeps the weights in float32", to_string(half));
    if (has_instructions_for(context_.device, half) && likely >= least_gain_for_tradeoff) {
      const double beside_products = seconds_if([](Work& work) {
        if (work.flops > 0) work = {};
      });
      return item("precision",
                  fmt::format("About {} of a step is products in float32", percent(1 - (beside_products / seconds_))),
                  saving ? fmt::format("{} and saves {}", change, size_text(*saving)) : change, likely);
    }
    if (!saving) return std::nullopt;
    return Advice{"precision", fmt::format("Memory is short. {}: it saves {}.", change, size_text(*saving))};
  }

 private:
  bool is_tpu() const { return context_.chip != nullptr && context_.chip->is_tpu(); }

  double seconds_in(Precision half, const Chip& chip) const {
    const double speedup = roofline_of(chip, half).flops_per_second / roofline_.flops_per_second;
    return seconds_if([&](Work& work) {
      work.flops /= speedup;
      work.batch_bytes /= 2;
    });
  }

  /// Of a whole step over float32, whichever of the two this run is in. The traffic that bfloat16 saves is taken to pay
  /// for the rounding.
  double speedup_in_bfloat16_on_cpu() const {
    const double measured = context_.bfloat16_speedup;
    const double to_float32 = context_.device.precision == Precision::float32 ? 1 : measured;
    const auto seconds = [&](bool in_bfloat16) {
      return seconds_if([&](Work& work) {
        if (gains_from_bfloat16_on_cpu(work)) {
          // Winograd's method works in float32, and a real product falls a little short of the measured one.
          constexpr double by_winograd = 2;
          work.flops /= std::max(work.is_3x3 ? by_winograd : 1, in_bfloat16 ? 0.9 * measured : 1);
        } else if (in_bfloat16) {
          work.flops /= context_.small_bfloat16_speedup;
        }
        work.flops *= to_float32;
      });
    };
    return seconds(false) / seconds(true);
  }

  /// A device without the instructions has been warned of before the run.
  Finding needless_bfloat16() const {
    const double speedup = speedup_in_bfloat16_on_cpu();
    const bool gains =
        speedup >= least_gain || (speedup >= 1 && context_.small_bfloat16_speedup >= least_gain_for_tradeoff);
    if (!context_.device.has_bfloat16 || gains) return std::nullopt;
    return Advice{"precision",
                  "On this processor, bfloat16 does little for this model's products, and rounding takes time. "
                  "--precision float32 may be faster."};
  }

  double seconds_if(const std::function<void(Work&)>& change) const {
    std::vector<Work> step = context_.work;
    std::ranges::for_each(step, change);
    return roofline_.seconds(step);
  }

  /// The run's speedup if a step took `seconds`. Only the time in which the device is busy shrinks.
  double gain(double seconds) const { return 1 / (1 - (busy_share_ * (1 - (seconds / seconds_)))); }

  Advice resized(const std::string& layer, int64_t width, const std::string& evidence) const {
    const int64_t unit = roofline_.matrix_unit;
    const int64_t nearest = std::max((width + (unit / 2)) / unit * unit, unit);
    if (nearest > width)
      return {"padding",
              fmt::format("{}. The nearest good size is {}, which takes no more arithmetic.", evidence, nearest)};
    const double ratio = static_cast<double>(nearest) / static_cast<double>(width);
    const double seconds = seconds_if([&](Work& work) {
      if (work.layer != layer) return;
      if (work.width == width || work.depth == width) (work.width == width ? work.width : work.depth) = nearest;
      for (double* amount : {&work.flops, &work.batch_bytes, &work.weight_bytes}) *amount *= ratio;
    });
    return item("padding", evidence, fmt::format("Use the nearest good size, {}", nearest), gain(seconds));
  }

  const RunContext& context_;
  const Roofline& roofline_;
  const Plan& plan_;
  double busy_share_;
  double seconds_;
};

Finding idle_accelerator(const RunContext& context, double busy_share) {
  const auto gain = [&](double speedup) { return 1 / (1 - busy_share + (busy_share / speedup)); };
  if (const std::optional<std::string>& kind = context.unused_accelerator) {
    // The accelerator's model cannot be known without opening it, so this assumes the slowest known TPU.
    constexpr double least_step_seconds = 20e-6;
    const double there = roofline_of(board_named("tpu-v2").chip, context.device.precision).seconds(context.work);
    const double here = context.roofline ? context.roofline->seconds(context.work) : 10 * there;
    const double likely = gain(here / (there + least_step_seconds));
    const std::string evidence =
        fmt::format("This machine has a {}, and the run is on '{}'", *kind, context.device.name);
    const std::string change =
        fmt::format("Use --device {}, or see 'fulltilt devices' for what keeps it from working", *kind);
    if (likely >= least_gain) return item("idle-accelerator", evidence, change, likely);
    return Advice{"idle-accelerator", fmt::format("{}. {}; this model is too small to gain much.", evidence, change)};
  }
  if (context.spare_devices == 0) return std::nullopt;
  const int64_t used = context.device.replicas;
  const int64_t all = used + context.spare_devices;
  return item("idle-accelerator", fmt::format("The run uses {} of the accelerator's {} devices", used, all),
              fmt::format("Use --replicas {}, with as many examples on each as now", all),
              gain(static_cast<double>(all) / static_cast<double>(used)));
}

}  // namespace

bool gains_from_bfloat16_on_cpu(const Work& work) {
  constexpr double fewest_flops = 1 << 27;
  return work.flops > fewest_flops && std::min(work.depth, work.width) > 32;
}

std::vector<Advice> advise(const RunContext& context, const Plan& plan, const std::optional<Timing>& timing) {
  // A shorter run is dominated by its start-up, so its times mean little.
  constexpr double least_seconds = 0.05;
  const bool is_timed = timing && timing->executions > 0 && timing->seconds() >= least_seconds;
  const double busy_share = is_timed ? timing->execution / timing->seconds() : 1;
  std::vector<Finding> findings{idle_accelerator(context, busy_share)};
  if (is_timed) {
    const TimingAdvisor clock(*timing);
    findings =
        join(findings, {clock.input_bound(), clock.dispatch_bound(), clock.callback_bound(), clock.already_busy()});
  }
  if (context.roofline && (is_timed || !timing)) {
    const RooflineAdvisor roof(context, *context.roofline, plan, busy_share);
    findings = join(findings, {roof.small_batch(), roof.padding(), roof.max_pool(), roof.precision()});
  }
  std::vector<Advice> advice;
  for (const Finding& finding : findings) {
    if (finding) advice.push_back(*finding);
  }
  std::ranges::stable_sort(advice, std::greater(), &Advice::gain);
  return advice;
}

}  // namespace fulltilt

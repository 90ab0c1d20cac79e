#include "train/profiler.h"

#include "data/records/records.h"

namespace fulltilt {

Profiler::Profiler(TrainerParts& parts, const Dataset& data, const FitOptions& options)
    : parts_(parts), data_(data), options_(options) {
  parts.timeline().start(options.run.has_value());
}

Profiler::~Profiler() {
  time_layers(false);
  parts_.timeline().stop();
}

void Profiler::time_layers(bool is_on) {
  parts_.backend().time_layers(is_on && options_.profile ? &layer_times_ : nullptr);
}

Timing Profiler::timing(const Progress& start, const Progress& end) const {
  const double execution = end.busy_seconds - start.busy_seconds;
  const double idle = std::max(end.seconds - start.seconds - execution, 0.0);
  // What the host does while the device executes costs nothing, so its times are shrunk to fit the idle time.
  double host = 0;
  for (const Activity activity : {Activity::input, Activity::transfer, Activity::callbacks, Activity::checkpoint})
    host += timeline().seconds(activity);
  const double scale = host > idle ? idle / host : 1;
  Timing found{.execution = execution,
               .input = scale * timeline().seconds(Activity::input),
               .transfer = scale * timeline().seconds(Activity::transfer),
               .launch = std::max(idle - host, 0.0),
               .callbacks = scale * timeline().seconds(Activity::callbacks),
               .checkpoints = scale * timeline().seconds(Activity::checkpoint),
               .steps = end.steps - start.steps,
               .executions = end.executions - start.executions,
               .epochs = std::max<int64_t>(end.epoch - start.epoch, 1),
               .steps_per_execution = parts_.config().steps_per_execution(),
               .checkpoint_interval = options_.run ? options_.run->checkpoint_every : std::nullopt,
               .cores = usable_cores()};
  for (const Callback& callback : options_.callbacks) {
    if (callback.on_step || callback.before_step)
      found.callback_interval = std::min(callback.interval, found.callback_interval.value_or(INT64_MAX));
  }
  if (data_.is_stream()) found.input_kind = InputKind::stream;
  if (data_.selection() && data_.selection()->records) {
    found.input_kind = InputKind::files;
    found.input_threads = data_.selection()->budget.threads;
    found.share_of_stored_pixels = share_of_stored_pixels(*data_.selection());
    for (const auto& source : data_.selection()->inputs) {
      if (source->wanted_cache_bytes() > 0) found.caching = source->is_cache_full() ? Caching::partial : Caching::whole;
    }
  }
  return found;
}

void Profiler::add_layers(const RunContext& context, const Timing& timing, Profile& profile) const {
  LayerTimes times = layer_times_;
  profile.layers_are_estimated = times.empty();
  if (times.empty()) {
    // Only the ratio of the roofline's two rates matters.
    const Roofline roofline = context.roofline.value_or(roofline_of_host(1));
    const double scale = timing.execution / roofline.seconds(context.work);
    for (const Work& work : context.work) times[{work.layer, work.phase}] += scale * roofline.seconds(work);
  }
  for (const auto& [key, seconds] : times) {
    if (profile.layers.empty() || profile.layers.back().layer != key.first) profile.layers.push_back({key.first});
    LayerTime& layer = profile.layers.back();
    (key.second == Phase::forward    ? layer.forward_seconds
     : key.second == Phase::backward ? layer.backward_seconds
                                     : layer.update_seconds) = seconds / static_cast<double>(timing.steps);
  }
  std::ranges::stable_sort(profile.layers, std::greater(), &LayerTime::seconds);
}

Profile Profiler::profile(const PlannedRun& planned, const Progress& start, const Progress& end) const {
  const Timing times = timing(start, end);
  Profile found{{{"compile", timeline().seconds(Activity::compile)},
                 {"input", times.input},
                 {"transfer", times.transfer},
                 {"execution", times.execution},
                 {"callbacks", times.callbacks},
                 {"checkpoint", times.checkpoints},
                 {"validation", timeline().seconds(Activity::validation)},
                 {"launch", times.launch}}};
  if (times.steps == 0) return found;
  const Plan& plan = planned.plan;
  const double batches = static_cast<double>(end.examples - start.examples) / static_cast<double>(plan.batch_size);
  found.flops_per_second = plan.flops_per_step * batches / times.seconds();
  if (const std::optional<Roofline>& roofline = planned.context.roofline)
    found.peak_flops_per_second = roofline->flops_per_second * static_cast<double>(plan.replicas);
  if (options_.profile) add_layers(planned.context, times, found);
  found.advice = advise(planned.context, plan, times);
  return found;
}

}  // namespace fulltilt

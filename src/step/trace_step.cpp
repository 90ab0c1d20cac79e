#include "step/trace_step.h"

#include "core/check.h"
#include "data/pixel_range.h"
#include "graph/primitives.h"
#include "nn/operations/rearranging.h"
#include "step/import_step.h"
#include "step/step_tracer.h"

namespace fulltilt {
namespace {

TracedStep as_prediction(StepTracer& step, const Batch& batch, const std::vector<Tensor>& outputs) {
  for (const Tensor& output : outputs) {
    if (output.rank() == 0 || output.extent(0) != batch.x.extent(0)) {
      fail("for {} examples the model gives {}, which is not a row for each", batch.x.extent(0),
           to_string(output.type()));
    }
  }
  return {step.finish(), outputs};
}

/// The step's one output is then a row of all that it has logged, which `logs` comes to describe.
TracedStep with_logs(const TrainerConfig& trainer, StepTracer& step, std::vector<LogColumn>& logs) {
  if (!step.logs().contains("loss")) fail("a step must log its loss, with step.log(\"loss\", ...)");
  const std::map<std::string, Statistic>& statistics = trainer.statistics();
  std::vector<Tensor> values;
  int64_t width = 0;
  for (const auto& [name, value] : step.logs()) {
    using enum LogColumn::Kind;
    const bool keeps_rows = statistics.contains(name) && statistics.at(name).keeps_rows;
    logs.push_back({name, std::exchange(width, width + value.size()), value.size(),
                    value.rank() == 0 ? mean
                    : keeps_rows      ? rows
                                      : tally});
    values.push_back(reshape(value, {-1}));
  }
  return {step.finish(), {concatenate(values, 0)}};
}

Tensor scale_pixels(const Tensor& bytes, const PixelRange& range) {
  const OriginScope scope({.layer = "pixels", .keep_float32 = true});
  Tensor pixels = cast(bytes, DType::float32);
  if (!range.needs_colour()) return (pixels * range.scales[0]) + range.offsets[0];
  if (range.is_reversed) {
    const auto channel = [&](int64_t i) { return slice_along(pixels, pixels.rank() - 1, i, 1); };
    pixels = concatenate({channel(2), channel(1), channel(0)}, pixels.rank() - 1);
  }
  const auto row = [](const std::array<float, 3>& values) {
    return constant(Array({3}, std::vector(values.begin(), values.end())));
  };
  return (pixels * row(range.scales)) + row(range.offsets);
}

}  // namespace

StepVariant step_variant(Task task, const ExecutionConfig& config, int64_t replicas) {
  const Remedies& remedies = config.remedies;
  const bool trains = task == Task::train;
  return {remedies.microbatches > 1 ? microbatch_size(config, replicas) : INT64_MAX,
          trains ? remedies.rematerialization_fraction : 0, remedies.shards_optimizer, config.precision,
          remedies.shards_weights};
}

TracedStep trace_step(const TrainerConfig& trainer, const ProgramRequest& request, Batch batch,
                      const Tensor& example_offsets, std::vector<LogColumn>& logs) {
  const bool trains = request.task == Task::train;
  StepTracer step(trainer.model().contents(), trainer.settings(), trains ? Mode::training : Mode::inference,
                  trainer.run_constants().learning_rate_scale);
  // The layers of a Hugging Face model are named by their positions already.
  if (trainer.run_constants().draws_by_names || trainer.model().contents().hub) step.draw_by_names();
  if (trains && request.variant.precision == Precision::float16 && !trainer.is_exported()) step.scale_loss();
  if (softens_targets(request.augmentation))
    require_layers(trainer.model(), "give its loss the soft targets of mixup, cutmix or label_smoothing");
  if (request.augmentation != Augmentation{}) {
    batch = trains ? step.augmented(trainer.model(), batch, request.augmentation)
                   : step.viewed(trainer.model(), batch, request.augmentation, example_offsets);
  }
  if (!request.chunk.pixel_range.empty())
    batch.x = batch.inputs[0] = scale_pixels(batch.inputs[0], pixel_range_named(request.chunk.pixel_range));
  if (request.chunk.target_scaling) require_layers(trainer.model(), "train it on standardised targets");
  if (trainer.is_built()) {
    const std::vector<Tensor> outputs = build_step(trainer, request.task, step, batch);
    return request.task == Task::predict ? as_prediction(step, batch, outputs) : with_logs(trainer, step, logs);
  }
  if (trainer.is_exported()) {
    const std::vector<Tensor> outputs = import_step(trainer, request.task, step, batch, example_offsets, logs);
    return request.task == Task::predict ? as_prediction(step, batch, outputs) : TracedStep{step.finish(), outputs};
  }
  if (request.task == Task::predict) return as_prediction(step, batch, step.forward(batch.inputs, Mode::inference));
  if (request.chunk.target_scaling) step.measure_in_original_units(request.chunk.target_scaling->type());
  const StepFunction& own = trains ? trainer.options().train_step : trainer.options().test_step;
  (own ? own : trains ? default_train_step : default_test_step)(step, batch);
  return with_logs(trainer, step, logs);
}

}  // namespace fulltilt

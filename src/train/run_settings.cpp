#include "train/run_settings.h"

#include <fmt/format.h>

#include "data/values.h"
#include "formats/json.h"
#include "models/keras/compile_configs.h"
#include "models/keras/model_configs.h"

namespace fulltilt {
namespace {

std::string describe(const Dataset& data) {
  if (data.is_stream()) return "a stream";
  const std::vector<Array> arrays = all_arrays(data.examples());
  std::string text;
  for (const Array& array : arrays) text += to_string(array.type()) + " ";
  return fmt::format("{}with checksum {}", text, checksum(arrays));
}

std::string describe(const Model& model) {
  const std::string structure = json_text(keras::write_model_config(model).at("config").at("layers"));
  return fmt::format("{} layers and {} parameters with checksum {}", model.contents().architecture.layers.size(),
                     model.parameter_count(), checksum({}, structure));
}

template <class Range, class Describe>
std::string list(const Range& items, const Describe& describe_item) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ",").append(describe_item(item));
  return text.empty() ? "none" : text;
}

/// A trainer that resumes its own run has moved on from where that started, so it remembers.
const Engine::RunStart& start_of_run(Engine& engine, const RunOptions& run) {
  if (run.existing != ExistingRun::resume || engine.run_start.folder != run.folder) {
    std::vector<Array> weights;
    for (const WeightInfo& weight : engine.model().weights()) weights.push_back(engine.model().weight(weight.name));
    engine.run_start = {run.folder, "checksum " + checksum(weights), engine.learning_rate()};
  }
  return engine.run_start;
}

}  // namespace

RunSettings settings_of_run(Engine& engine, const Dataset& data, const FitOptions& options) {
  const Engine::RunStart& start = start_of_run(engine, options.run.value());
  Optimizer optimizer = engine.optimizer();
  if (static_cast<float>(optimizer.learning_rate) != start.learning_rate) optimizer.learning_rate = start.learning_rate;
  const CompileSettings& settings = engine.settings();
  std::vector<Callback> described = options.callbacks;
  std::erase_if(described, [](const Callback& callback) { return callback.description.empty(); });
  return {
      {"model", describe(engine.model())},
      {"initial_weights", start.weights},
      {"data", describe(data)},
      {"validation", options.validation ? describe(*options.validation) : "none"},
      {"optimizer", to_string(optimizer)},
      {"schedule", optimizer.schedule ? to_string(*optimizer.schedule) : "none"},
      {"loss", keras::describe_score(settings.loss)},
      {"metrics", list(settings.metrics,
                       [](const Metric& metric) { return metric.name + ":" + keras::describe_score(metric.score); })},
      {"callbacks", list(described, [](const Callback& callback) { return callback.description; })},
      {"step", engine.options().train_step ? "custom" : "default"},
      {"class_weight",
       list(options.class_weight, [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); })},
      {"batch_size",
       data.is_stream() ? "the stream's" : std::to_string(options.batch_size.value_or(default_batch_size))},
      {"shuffle", fmt::format("{}", options.shuffle && !data.is_stream())},
      {"seed", std::to_string(engine.options().seed)},
  };
}

}  // namespace fulltilt

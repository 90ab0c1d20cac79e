#include "train/run_settings.h"

#include <fmt/format.h>

#include "data/values.h"
#include "formats/json.h"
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
  std::string structure = json_text(keras::write_model_config(model).at("config").at("layers"));
  return fmt::format("{} layers and {} parameters with checksum {}", model.contents().architecture.layers.size(),
                     model.parameter_count(), checksum({}, structure));
}

template <class Range, class Describe>
std::string list(const Range& items, const Describe& describe_item) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ",").append(describe_item(item));
  return text.empty() ? "none" : text;
}

}  // namespace

RunSettings settings_of_run(const Engine& engine, const Dataset& data, const FitOptions& options) {
  Optimizer optimizer = engine.optimizer();
  const double rate = engine.learning_rate();
  if (static_cast<float>(optimizer.learning_rate) != rate) optimizer.learning_rate = rate;
  const CompileSettings& settings = engine.settings();
  return {
      {"model", describe(engine.model())},
      {"data", describe(data)},
      {"validation", options.validation ? describe(*options.validation) : "none"},
      {"optimizer", to_string(optimizer)},
      {"schedule", optimizer.schedule ? to_string(*optimizer.schedule) : "none"},
      {"loss", name_of(settings.loss)},
      {"metrics", list(settings.metrics, [](const Metric& metric) { return metric.name; })},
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

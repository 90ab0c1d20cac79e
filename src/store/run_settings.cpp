#include "store/run_settings.h"

#include <fmt/format.h>

#include "core/check.h"
#include "core/integers.h"
#include "data/selection.h"
#include "formats/json.h"
#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/hub/library.h"
#include "models/keras/model_writer.h"
#include "models/keras/score_configs.h"
#include "store/checkpoint.h"

namespace fulltilt {
namespace {

template <class Range, class Describe>
std::string list(const Range& items, const Describe& describe_item) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ",").append(describe_item(item));
  return text.empty() ? "none" : text;
}

std::string_view name_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::mean: return "mean";
    case Reduction::sum: return "sum";
    case Reduction::mean_with_sample_weight: return "mean_with_sample_weight";
  }
  fault("unknown reduction");
}

std::string describe(const LossTerm& term) {
  const bool is_plain = term.output == 0 && term.weight == 1 && term.reduction == Reduction::mean;
  std::string score = keras::describe_score(term.score);
  if (is_plain) return score;
  return fmt::format("{} output={} weight={} reduction={}", score, term.output, term.weight, name_of(term.reduction));
}

std::string describe(const Metric& metric) {
  return fmt::format("{}:{}{}{}", metric.name,
                     metric.statistic ? metric.statistic->keras_class + " " + metric.statistic->keras_options
                                      : keras::describe_score(metric.score),
                     metric.output == 0 ? "" : fmt::format(" output={}", metric.output),
                     metric.weighted ? " weighted" : "");
}

}  // namespace

std::string describe_model(const Model& model) {
  const std::string structure =
      json_text(model.contents().hub ? hub::without_places(model.contents().hub->config)
                                     : keras::write_model_config(model).at("config").at("layers"));
  // Runs compare this text, and in format 1 a model of text had no layer to take the token types out of its ids.
  const size_t layers = model.contents().architecture.layers.size() - (takes_text(model) ? 1 : 0);
  return fmt::format("{} layers and {} parameters with checksum {}", layers, model.parameter_count(),
                     checksum({}, structure));
}

std::string describe_weights(const Model& model) {
  std::vector<Array> weights;
  for (const WeightInfo& weight : model.weights()) weights.push_back(model.weight(weight.name));
  return "checksum " + checksum(weights);
}

std::string describe_data(const Dataset& data) {
  if (data.is_stream()) return "a stream";
  const SelectionPtr selection = selection_of(data);
  std::string text;
  for (const RowSourcePtr& input : selection->inputs) text += to_string(input->type(data.count())) + " ";
  for (const Array& array : join(selection->targets, selection->sample_weights)) text += to_string(array.type()) + " ";
  return fmt::format("{}with checksum {:016x}", text, fingerprint(*selection));
}

std::map<std::string, std::string> score_settings(const TrainerConfig& trainer) {
  const CompileSettings& settings = trainer.settings();
  return {{"loss", list(loss_terms(settings, trainer.model().contents().architecture.outputs.size()),
                        [](const LossTerm& term) { return describe(term); })},
          {"metrics", list(settings.metrics, [](const Metric& metric) { return describe(metric); })}};
}

Monitor best_epoch_monitor(const FitOptions& options) {
  const Monitor usual{options.validation ? "val_loss" : "loss"};
  return options.run ? options.run->best.value_or(usual) : usual;
}

std::map<std::string, std::string> training_settings(const TrainerConfig& trainer, const Dataset& data,
                                                     const FitOptions& options, std::optional<int64_t> batch_size,
                                                     double learning_rate) {
  // An exported model's optimizers are part of its step, and only its `ModelIdentity` describes them.
  Optimizer optimizer = trainer.requested_optimizer().value_or(Optimizer{});
  if (static_cast<float>(optimizer.learning_rate) != learning_rate) optimizer.learning_rate = learning_rate;
  std::vector<Callback> described = options.callbacks;
  std::erase_if(described, [](const Callback& callback) { return callback.description.empty(); });
  std::map<std::string, std::string> texts{
      {"optimizer", to_string(optimizer)},
      {"schedule", optimizer.schedule ? to_string(*optimizer.schedule) : "none"},
      {"scale_lr", fmt::format("{}", trainer.options().hardware.scale_lr)},
      {"precision", to_string(trainer.device().precision)},
      {"undecayed", list(optimizer.exclude_from_weight_decay, std::identity())},
      {"callbacks", list(described, [](const Callback& callback) { return callback.description; })},
      {"step", trainer.is_built()                            ? "built"
               : trainer.model().contents().is_python_code() ? "exported"
               : trainer.options().train_step                ? "custom"
                                                             : "default"},
      {"class_weight",
       list(options.class_weight, [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); })},
      {"batch_size",
       data.is_stream() ? "the stream's" : std::to_string(trainer.batch_size(batch_size).value_or(default_batch_size))},
      {"accumulate", std::to_string(options.accumulate.value_or(1))},
      {"shuffle", fmt::format("{}", options.shuffle && !data.is_stream())},
      {"steps_per_epoch", options.steps_per_epoch ? std::to_string(*options.steps_per_epoch) : "all"},
      {"initial_epoch", std::to_string(options.initial_epoch)},
      {"seed", std::to_string(trainer.options().seed)},
      {"augment", to_string(options.augmentation)},
  };
  if (optimizer.averaging > 0) texts["averaging"] = fmt::format("{}", optimizer.averaging);
  if (!optimizer.rate_factors.empty()) {
    const auto describe_factor = [](const auto& entry) { return fmt::format("{}={:g}", entry.first, entry.second); };
    texts["rate_factors"] = "checksum " + checksum({}, list(optimizer.rate_factors, describe_factor));
  }
  // Where the default keeps every digit, it is no setting of the run.
  if (const MatmulPrecision asked = trainer.options().hardware.matmul_precision;
      asked == trainer.device().matmul_precision)
    texts["matmul_precision"] = to_string(asked);
  if (trainer.device().precision == Precision::float16) {
    const auto [initial_scale, growth_steps] = optimizer.loss_scaling.value_or(LossScaling{});
    texts["loss_scaling"] = fmt::format("initial_scale={},dynamic_growth_steps={}", initial_scale, growth_steps);
  }
  texts.merge(score_settings(trainer));
  return texts;
}

RunSettings settings_of_run(const TrainerConfig& trainer, const Dataset& data, const FitOptions& options,
                            std::optional<int64_t> batch_size, const RunOrigin& origin) {
  std::map<std::string, std::string> texts =
      training_settings(trainer, data, options, batch_size, origin.learning_rate);
  texts.insert({{"data", describe_data(data)},
                {"validation", options.validation ? describe_data(*options.validation) : "none"},
                {"monitor", best_epoch_monitor(options).name}});
  RunSettings settings{texts, preprocessing_of(data), std::nullopt,
                       data.selection() && data.selection()->is_of_format_1};
  if (!options.run.value().identify) {
    settings.texts.insert({{"model", describe_model(trainer.model())}, {"initial_weights", origin.weights}});
    return settings;
  }
  ModelIdentity identity = options.run.value().identify();
  for (const char* name : {"optimizer", "schedule", "undecayed", "loss_scaling"}) settings.texts.erase(name);
  for (const auto& [name, text] : identity.settings) settings.texts[name] = text;
  settings.names = ModelNames{std::move(identity.variables), std::move(identity.logged)};
  return settings;
}

}  // namespace fulltilt

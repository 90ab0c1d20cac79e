#include "models/keras/compile_configs.h"

#include <fmt/format.h>

#include <cmath>

#include "core/integers.h"
#include "models/keras/options.h"
#include "nn/optimizer_rules.h"
#include "nn/optimizer_settings.h"
#include "nn/scores.h"

namespace fulltilt::keras {
namespace {

const NameTable<std::string_view> optimizer_classes{
    {"SGD", "sgd"}, {"Adam", "adam"}, {"AdamW", "adamw"}, {"RMSprop", "rmsprop"}};

template <class T>
void read_option(Options& options, const std::string& key, T& value) {
  if (const Json& json = options.take(key); !json.is_null()) json.get_to(value);
}
void read_option(Options& options, const std::string& key, std::optional<double>& value) {
  if (const Json& json = options.take(key); !json.is_null()) value = json.get<double>();
}

template <class T>
Json json_of(const T& value) {
  return value;
}
Json json_of(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

void read_schedule(const Json& entry, Optimizer& optimizer, Problems& problems) {
  const std::string kind = entry.at("class_name");
  if ((kind != "CosineDecay" && kind != "ExponentialDecay") || !is_from_keras(entry, "optimizers")) {
    problems.push_back(fmt::format("the schedule {} is unknown", kind));
    optimizer.learning_rate = entry.at("config").value("initial_learning_rate", optimizer.learning_rate);
    return;
  }
  Options options(entry.at("config"), "the schedule " + kind, problems);
  options.take("name");
  Schedule& schedule = optimizer.schedule.emplace(Schedule{kind == "CosineDecay" ? Decay::cosine : Decay::exponential});
  const auto read_steps = [&](const std::string& key, double fewest) -> int64_t {
    const double steps = options.take(key);
    if (steps >= fewest && steps <= INT32_MAX && steps == std::floor(steps)) return std::llround(steps);
    options.refuse(key);
    return 1;
  };
  read_option(options, "initial_learning_rate", optimizer.learning_rate);
  read_option(options, kind == "CosineDecay" ? "alpha" : "decay_rate", schedule.decay_to);
  read_option(options, "staircase", schedule.staircase);
  schedule.decay_steps = read_steps("decay_steps", 1);
  options.take("warmup_steps");
  if (const Json& target = options.take("warmup_target"); !target.is_null()) {
    schedule.warmup_steps = read_steps("warmup_steps", 0);
    schedule.warmup_from = optimizer.learning_rate / target.get<double>();
    optimizer.learning_rate = target;
  }
  options.refuse_the_rest();
}

Optimizer read_optimizer(const Json& entry, Problems& problems, Problems& schedule_problems) {
  const std::string kind = entry.at("class_name");
  const std::string_view* name = find_named(optimizer_classes, kind);
  if (name == nullptr || !is_from_keras(entry, "optimizers")) {
    problems.push_back(fmt::format("the optimizer {} is unknown", kind));
    return {};
  }
  Optimizer optimizer = named(optimizer_names(), *name, "optimizer");
  Options options(entry.at("config"), "the optimizer " + kind, problems);
  for (const char* key : {"name", "ema_momentum", "ema_overwrite_frequency"}) options.take(key);
  for (const auto& [key, setting] : settings_of(optimizer)) {
    std::visit([&, text = std::string(key)](auto* value) { read_option(options, text, *value); }, setting);
  }
  if (const Json& rate = options.take("learning_rate"); rate.is_number()) {
    optimizer.learning_rate = rate;
  } else {
    read_schedule(rate, optimizer, schedule_problems);
  }
  options.refuse_the_rest();
  validate(optimizer);
  return optimizer;
}

/// Calls `field(key, value)` for each option of a score.
template <class Field>
void for_each_field(Score& score, const Field& field) {
  const auto of_crossentropy = [&](auto* loss) {
    if (loss == nullptr) return;
    field("from_logits", loss->from_logits);
    if constexpr (requires { loss->label_smoothing; }) field("label_smoothing", loss->label_smoothing);
  };
  of_crossentropy(score.target<SparseCategoricalCrossentropy>());
  of_crossentropy(score.target<CategoricalCrossentropy>());
  of_crossentropy(score.target<BinaryCrossentropy>());
  if (auto* accuracy = score.target<BinaryAccuracy>()) field("threshold", accuracy->threshold);
}

/// From a name, one of Keras's functions, or an object.
Metric read_score(const Json& entry, const NameTable<Score>& known, std::string_view role, Problems& problems) {
  const bool is_function = member(entry, "class_name") == "function";
  const std::string name = entry.is_string() ? entry : entry.at(is_function ? "config" : "class_name");
  const Score* found = find_named(known, snake_case(name));
  // The class Accuracy tests outputs for equality, which is not what the string means.
  if (found == nullptr || name == "Accuracy") {
    problems.push_back(fmt::format("the {} {} is unknown", role, name));
    return {};
  }
  // Older versions of Keras file their own functions under "builtins".
  if (entry.is_object() && !is_from_keras(entry, "") && member(entry, "module") != "builtins") {
    problems.push_back(fmt::format("the {} {} is Python code, which a model file never runs", role, name));
    return {};
  }
  Metric metric{name, *found};
  if (entry.is_string() || is_function) return metric;
  Options options(entry.at("config"), fmt::format("the {} {}", role, name), problems);
  read_option(options, "name", metric.name);
  options.take("dtype");
  options.expect("axis", -1);
  if (takes_class_numbers(metric.score)) options.expect("label_smoothing", 0);
  if (options.take("reduction") != "mean") options.expect("reduction", "sum_over_batch_size");
  for_each_field(metric.score, [&](const char* key, auto& value) { read_option(options, key, value); });
  options.refuse_the_rest();
  return metric;
}

/// With one output, Keras takes a list or a dictionary of one as the thing itself.
const Json& for_only_output(const Json& json) {
  const bool is_wrapped = json.is_structured() && json.size() == 1 && !json.contains("class_name");
  return is_wrapped ? json.front() : json;
}

Score read_loss(const Json& config, Problems& problems) {
  if (const Json& weights = for_only_output(member(config, "loss_weights")); !weights.is_null() && weights != 1) {
    problems.emplace_back("loss_weights are not supported");
  }
  const Json& loss = for_only_output(member(config, "loss"));
  if (loss.is_null()) return {};
  if (loss.is_string() || loss.contains("class_name")) return read_score(loss, loss_names(), "loss", problems).score;
  problems.emplace_back("a loss for each of several outputs is not supported");
  return {};
}

std::vector<Metric> read_metrics(const Json& config, Problems& problems) {
  if (!member(config, "weighted_metrics").empty()) problems.emplace_back("weighted_metrics are not supported");
  const Json& given = for_only_output(member(config, "metrics"));
  std::vector<Metric> metrics;
  for (const Json& entry : given.is_array() || given.is_null() ? given : Json::array({given})) {
    metrics.push_back(read_score(entry, join(accuracy_names(), loss_names()), "metric", problems));
  }
  return metrics;
}

/// Keeps the result only if reading it met no problem.
template <class T, class Read>
void read_setting(T& setting, std::string& unsupported, const Read& read) {
  Problems problems;
  try {
    T value = reading_json([&] { return read(problems); });
    if (problems.empty()) setting = std::move(value);
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  unsupported = fmt::format("{}", fmt::join(problems, "; "));
}

/// Keras's exponential has no warm-up, so it is started where it will follow the schedule after its own.
double exponential_start(const Optimizer& optimizer) {
  const Schedule& schedule = optimizer.schedule.value();
  const double periods = static_cast<double>(schedule.warmup_steps) / static_cast<double>(schedule.decay_steps);
  return optimizer.learning_rate * std::pow(final_factor(schedule), -periods);
}

Json write_learning_rate(const Optimizer& optimizer) {
  const double rate = optimizer.learning_rate;
  if (has_rate_variable(optimizer)) return rate;
  const Schedule& schedule = optimizer.schedule.value();
  const int64_t steps = std::max<int64_t>(schedule.decay_steps, 1);
  const double last = schedule.decay == Decay::constant ? 1 : final_factor(schedule);
  constexpr std::string_view module = "keras.optimizers.schedules";
  if (schedule.decay == Decay::exponential) {
    return keras_object(module, "ExponentialDecay",
                        {{"initial_learning_rate", exponential_start(optimizer)},
                         {"decay_steps", steps},
                         {"decay_rate", last},
                         {"staircase", schedule.staircase}});
  }
  const bool warms = schedule.warmup_steps > 0;
  return keras_object(module, "CosineDecay",
                      {{"initial_learning_rate", warms ? rate * schedule.warmup_from : rate},
                       {"decay_steps", steps},
                       {"alpha", last},
                       {"warmup_target", warms ? Json(rate) : Json()},
                       {"warmup_steps", schedule.warmup_steps}});
}

Json write_optimizer(Optimizer optimizer) {
  Json config{{"learning_rate", write_learning_rate(optimizer)}};
  for (const auto& [key, setting] : settings_of(optimizer)) {
    config[std::string(key)] = std::visit([](auto* value) { return json_of(*value); }, setting);
  }
  if (optimizer.weight_decay == 0) config["weight_decay"] = nullptr;
  return keras_object("keras.optimizers", name_in(optimizer_classes, name_of(optimizer)), config);
}

Json write_score(std::string_view module, Metric metric) {
  const std::string name = name_of(metric.score);
  if (name == "custom") return nullptr;
  if (name == "accuracy") return metric.name == "acc" ? metric.name : name;
  std::string kind;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_') kind += i == 0 || name[i - 1] == '_' ? static_cast<char>(name[i] - 'a' + 'A') : name[i];
  }
  Json config{{"name", metric.name}};
  for_each_field(metric.score, [&](const char* key, const auto& value) { config[key] = value; });
  return keras_object(module, kind, config);
}

}  // namespace

void read_compile_config(const Json& config, ModelContents& model) {
  CompileSettings& settings = model.settings;
  if (const Json& optimizer = member(config, "optimizer"); !optimizer.is_null()) {
    // The rest of an optimizer whose schedule is unknown is kept, so that only the schedule need be replaced.
    Problems of_schedule;
    read_setting(settings.optimizer, model.unsupported.optimizer,
                 [&](Problems& found) { return read_optimizer(optimizer, found, of_schedule); });
    if (settings.optimizer && !of_schedule.empty()) model.unsupported.optimizer = of_schedule[0];
  }
  read_setting(settings.loss, model.unsupported.loss, [&](Problems& found) { return read_loss(config, found); });
  read_setting(settings.metrics, model.unsupported.metrics,
               [&](Problems& found) { return read_metrics(config, found); });
  // Keras's default of 1 is no choice of the user's.
  if (const Json& steps = member(config, "steps_per_execution"); steps.is_number_integer() && steps > 1) {
    settings.steps_per_execution = steps;
  }
}

Json write_compile_config(const CompileSettings& settings, const Optimizer& optimizer) {
  Json metrics;
  for (const Metric& metric : settings.metrics) {
    if (const Json entry = write_score("keras.metrics", metric); !entry.is_null()) metrics.push_back(entry);
  }
  return {{"optimizer", write_optimizer(optimizer)},
          {"loss", write_score("keras.losses", {name_of(settings.loss), settings.loss})},
          {"loss_weights", nullptr},
          {"metrics", metrics},
          {"weighted_metrics", nullptr},
          {"steps_per_execution", std::max<int64_t>(settings.steps_per_execution, 1)}};
}

std::string describe_score(const Score& score) {
  std::string text = name_of(score);
  Score copy = score;
  for_each_field(copy, [&](const char* key, const auto& value) {
    if (value != 0) text += fmt::format(" {}={}", key, value);
  });
  return text;
}

bool has_rate_variable(const Optimizer& optimizer) {
  if (!optimizer.schedule) return true;
  // A decay that is to last as long as a run has no length until there has been one.
  const Schedule& schedule = *optimizer.schedule;
  if (schedule.decay == Decay::constant) return schedule.warmup_steps == 0;
  if (schedule.decay_steps == automatic) return true;
  return schedule.decay == Decay::exponential && !std::isfinite(static_cast<float>(exponential_start(optimizer)));
}

}  // namespace fulltilt::keras

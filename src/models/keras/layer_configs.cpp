#include "models/keras/layer_configs.h"

#include "core/integers.h"
#include "models/keras/layer_fields.h"
#include "models/keras/weight_rule_configs.h"
#include "models/keras/wrapper_configs.h"
#include "nn/activations.h"
#include "nn/augmentation/settings.h"
#include "nn/layers/kinds.h"

namespace fulltilt::keras {
namespace {

const NameTable<Padding> padding_names{{"valid", Padding::valid}, {"same", Padding::same}, {"causal", Padding::causal}};

const NameTable<Interpolation> interpolation_names{
    {"nearest", Interpolation::nearest}, {"bilinear", Interpolation::bilinear}, {"bicubic", Interpolation::bicubic}};

const NameTable<FlipMode> flip_mode_names{{"horizontal", FlipMode::horizontal},
                                          {"vertical", FlipMode::vertical},
                                          {"horizontal_and_vertical", FlipMode::horizontal_and_vertical}};

const NameTable<Initializer> initializer_names{{"zeros", Initializer::zeros},
                                               {"ones", Initializer::ones},
                                               {"glorot_uniform", Initializer::glorot_uniform},
                                               {"glorot_normal", Initializer::glorot_normal},
                                               {"he_uniform", Initializer::he_uniform},
                                               {"he_normal", Initializer::he_normal},
                                               {"lecun_normal", Initializer::lecun_normal},
                                               {"random_uniform", Initializer::random_uniform},
                                               {"orthogonal", Initializer::orthogonal}};

const NameTable<ScoreMode> score_mode_names{{"dot", ScoreMode::dot}, {"concat", ScoreMode::concat}};

const NameTable<Policy> policies{
    {"float32", Policy::float32}, {"mixed_bfloat16", Policy::mixed_bfloat16}, {"mixed_float16", Policy::mixed_float16}};
const NameTable<DType> input_types{{"float32", DType::float32}, {"float64", DType::float32}, {"int32", DType::int32},
                                   {"int64", DType::int32},     {"int16", DType::int32},     {"uint8", DType::uint8},
                                   {"uint32", DType::uint32},   {"bool", DType::boolean}};

// Each `read` throws if it cannot take the value.
template <class T>
void read(const Json& json, T& value) {
  json.get_to(value);
}
void read(const Json& json, int64_t& value) {
  const Json& number = json.is_array() && json.size() == 1 ? json[0] : json;
  if (!number.is_number_integer()) fail("not a whole number");
  number.get_to(value);
}
void read(const Json& json, Activation& value) {
  value = named(activation_names(), json.get<std::string>(), "activation");
}
void read(const Json& json, Padding& value) { value = named(padding_names, json.get<std::string>(), "padding"); }
void read(const Json& json, Interpolation& value) {
  value = named(interpolation_names, json.get<std::string>(), "interpolation");
}
void read(const Json& json, FillMode& value) { value = named(fill_mode_names(), json.get<std::string>(), "fill mode"); }
void read(const Json& json, FlipMode& value) { value = named(flip_mode_names, json.get<std::string>(), "mode"); }
void read(const Json& json, ScoreMode& value) {
  value = named(score_mode_names, json.get<std::string>(), "score mode");
}
void read(const Json& json, ValueRange& value) {
  if (json.size() != 2) fail("not two numbers");
  json.get_to(value);
}
void read(const Json& json, Factor& value) {
  if (json.is_array() && json.size() != 2) fail("not one number or two");
  value = json.is_array() ? Factor(json[0].get<double>(), json[1].get<double>()) : Factor(json.get<double>());
}
// Initializers are ignored, because the file holds the weights.
void read(const Json& /*json*/, Initializer& /*value*/) {}
void read(const Json& json, Shape& value) { value = read_shape(json.is_array() ? json : Json::array({json})); }
void read(const Json& json, Size2& value) {
  if (json.size() > 2) fail("not a height and a width");
  read(json.is_array() ? json.at(0) : json, value.height);
  read(json.is_array() ? json.at(1) : json, value.width);
}
void read(const Json& json, Size3& value) {
  if (json.size() > 3) fail("not a depth, a height and a width");
  read(json.is_array() ? json.at(0) : json, value.depth);
  read(json.is_array() ? json.at(1) : json, value.height);
  read(json.is_array() ? json.at(2) : json, value.width);
}
void flatten(const Json& json, std::vector<double>& values) {
  if (json.is_object()) {
    flatten(json.at("config").at("value"), values);
  } else if (json.is_array()) {
    for (const Json& part : json) flatten(part, values);
  } else {
    values.push_back(json);
  }
}
void read(const Json& json, std::vector<double>& values) {
  values.clear();
  flatten(json, values);
}
void read(const Json& json, Margins<1>& value) {
  Size2 sides = 0;
  read(json, sides);
  value = {sides.height, sides.width};
}
/// The margins of two or three axes.
template <size_t count>
void read(const Json& json, std::array<int64_t, count>& value) {
  if (json.size() > count / 2) fail("not a pair for each axis");
  for (size_t axis = 0; axis < count / 2; ++axis) {
    Margins<1> sides{};
    read(json.is_array() ? json.at(axis) : json, sides);
    std::ranges::copy(sides, value.begin() + (2 * axis));
  }
}
template <class T>
void read(const Json& json, std::optional<T>& value) {
  read(json, value.emplace(0));
}

template <class T>
Json write(const T& value) {
  return value;
}
Json write(Activation value) { return name_in(activation_names(), value); }
Json write(Padding value) { return name_in(padding_names, value); }
Json write(Initializer value) { return name_in(initializer_names, value); }
Json write(Size2 value) { return {value.height, value.width}; }
Json write(Size3 value) { return {value.depth, value.height, value.width}; }
Json write(ScoreMode value) { return name_in(score_mode_names, value); }
Json write(Interpolation value) { return name_in(interpolation_names, value); }
Json write(FillMode value) { return name_in(fill_mode_names(), value); }
Json write(FlipMode value) { return name_in(flip_mode_names, value); }
Json write(const Factor& value) { return value.second ? Json::array({value.first, *value.second}) : Json(value.first); }
Json write(const Margins<2>& value) { return Json::array({{value[0], value[1]}, {value[2], value[3]}}); }
Json write(const Margins<3>& value) {
  return Json::array({{value[0], value[1]}, {value[2], value[3]}, {value[4], value[5]}});
}
Json write(const std::vector<double>& values) {
  return values.empty() ? Json() : values.size() == 1 ? Json(values[0]) : Json(values);
}
template <class T>
Json write(const std::optional<T>& value) {
  return value ? write(*value) : Json();
}
Json write(const std::optional<Shape>& shape) { return shape ? write_shape(*shape) : Json(); }

bool is_along_last_axis(const Json& values) {
  if (values.is_object()) return is_along_last_axis(member(member(values, "config"), "value"));
  if (!values.is_array() || values.empty() || !values[0].is_array()) return true;
  return values.size() == 1 && is_along_last_axis(values[0]);
}

std::optional<Policy> read_policy(Options& options) {
  const Json& policy = options.take("dtype");
  if (policy.is_null()) return std::nullopt;
  const Json& name = policy.is_object() ? member(member(policy, "config"), "name") : policy;
  const Policy* known = name.is_string() ? find_named(policies, name.get<std::string>()) : nullptr;
  if (known == nullptr) options.refuse("dtype");
  return known == nullptr ? Policy::float32 : *known;
}

LayerOptions read_layer_options(const Json& entry, const LayerConfig& layer, const std::string& name,
                                Options& options) {
  return {.name = name,
          .trainable = entry.at("config").value("trainable", true),
          .regularizers = read_regularizers(layer, options),
          .policy = read_policy(options),
          .constraints = read_constraints(layer, options),
          .supports_masking = entry.value(masking_key, true)};
}

void check_common_options(const Json& config, Options& options) {
  // None of these changes what is computed. Batch statistics are always those of the whole batch.
  for (const char* key : {"name", "trainable", "renorm_momentum", "synchronized", "batch_input_shape", "input_shape"})
    options.take(key);
  for (const auto& [key, value] : config.items()) {
    if (key.ends_with("_initializer")) options.take(key);
  }
  options.expect("data_format", "channels_last");
  options.refuse_the_rest();
}

}  // namespace

std::optional<Layer> read_layer(const Json& entry, const std::string& name, Problems& problems) {
  const Json& config = entry.at("config");
  const std::string kind = entry.at("class_name");
  const std::string owner = fmt::format("layer '{}' ({})", name, kind);
  const bool is_code =
      (!is_from_keras(entry, "") && member(entry, "module") != "keras") || kind == "Lambda" || kind == "Imported";
  const LayerConfig* prototype = find_named(layer_kinds(), kind);
  if (is_code || prototype == nullptr) {
    problems.push_back(owner + (is_code ? " is Python code; build it from Keras's own layers and keras.ops"
                                        : " is an unknown kind of layer"));
    return std::nullopt;
  }
  Options options(config, owner, problems);
  const auto read_field = [&](const char* key, auto& value) {
    try {
      if (const Json& json = options.take(key); !json.is_null()) reading_json([&] { read(json, value); });
    } catch (const Error&) {
      options.refuse(key);
    }
  };
  LayerConfig layer = *prototype;
  std::visit([&](auto& own) { for_each_field(own, read_field); }, layer);
  if (config.contains("axis") && config["axis"].is_null()) options.refuse("axis");
  for (const char* key : {"scale", "offset"}) {
    if (kind == "Rescaling" && !is_along_last_axis(member(config, key))) options.refuse(key);
  }
  if (kind == "Resizing") options.expect("fill_mode", "constant");
  if (kind != "Resizing" && member(config, "interpolation") == "bicubic") options.refuse("interpolation");
  if (is_recurrent(layer)) {
    // These only choose how Keras runs the loop.
    for (const char* key : {"unroll", "use_cudnn", "implementation"}) options.take(key);
  }
  LayerOptions own = read_layer_options(entry, layer, name, options);
  auto* both = std::get_if<Bidirectional>(&layer);
  if (both != nullptr && !read_directions(options, *both, own, problems)) return std::nullopt;
  check_common_options(config, options);
  return Layer(layer, own);
}

Layer read_imported_layer(const Json& entry, const std::string& name, const std::vector<Imported>& layers,
                          Problems& problems) {
  Options options(entry.at("config"), fmt::format("layer '{}'", name), problems);
  const size_t index = options.take("index");
  if (index >= layers.size()) fail("its layer '{}' is Python code, which a file does not hold", name);
  return {layers[index], {.name = name, .policy = read_policy(options)}};
}

Layer read_wrapper_output(const Json& entry, const std::string& name, Problems& problems) {
  const Json& config = entry.at("config");
  Options options(config, fmt::format("layer '{}' (TimeDistributed)", name), problems);
  if (!member(member(options.take("layer"), "config"), "activity_regularizer").is_null()) {
    problems.push_back(
        fmt::format("layer '{}' (TimeDistributed) wraps a layer with an activity_regularizer, which Keras ignores; "
                    "give it to the wrapper",
                    name));
  }
  const LayerOptions own = read_layer_options(entry, Identity{}, name + ":output", options);
  check_common_options(config, options);
  return {Identity{}, own};
}

Symbol read_input(const Json& entry, Problems& problems) {
  const Json& config = entry.at("config");
  const std::string name = config.value("name", "");
  Options options(config, fmt::format("input '{}'", name), problems);
  options.take("name");
  // A sparse input gets each batch as a dense one.
  options.take("sparse");
  const DType* dtype = find_named(input_types, options.take("dtype").get<std::string>());
  if (dtype == nullptr) options.refuse("dtype");
  const Shape shape = read_shape(options.take(config.contains("batch_shape") ? "batch_shape" : "batch_input_shape"));
  if (shape.empty()) fail("the input '{}' has no batch axis", name);
  options.refuse_the_rest();
  return input({shape.begin() + 1, shape.end()}, dtype != nullptr ? *dtype : DType::float32, name);
}

Json write_layer(const Layer& layer, const std::string& name) {
  Json config{{"name", name},
              {"trainable", layer.options().trainable},
              {"dtype", name_in(policies, layer.options().policy.value_or(Policy::float32))}};
  LayerConfig copy = layer.config();
  std::visit(
      [&](auto& own) { for_each_field(own, [&](const char* key, const auto& value) { config[key] = write(value); }); },
      copy);
  if (class_name(copy).starts_with("SpatialDropout")) config.erase("trainable");
  if (member(config, "axes").size() == 1) config["axes"] = Json(config["axes"][0]);
  const LayerOptions& own = layer.options();
  const auto* both = std::get_if<Bidirectional>(&copy);
  if (both != nullptr) write_directions(*both, own, config);
  for (const auto& [role, regularizer] : own.regularizers) {
    if (both == nullptr || role == "activity") config[role + "_regularizer"] = write_regularizer(regularizer);
  }
  for (const auto& [role, constraint] : own.constraints) {
    if (both == nullptr) config[role + "_constraint"] = write_constraint(constraint);
  }
  Json entry = keras_object("keras.layers", class_name(copy), config);
  if (own.time_distributed) entry = time_distributed_entry(entry);
  if (own.time_distributed || is_recurrent(copy) || !own.supports_masking) entry[masking_key] = own.supports_masking;
  return entry;
}

Json write_input(const TensorType& example, const std::string& name) {
  return keras_object("keras.layers", "InputLayer",
                      {{"name", name},
                       {"dtype", to_string(example.dtype)},
                       {"batch_shape", write_shape(join({any_extent}, example.shape))}});
}

Shape read_shape(const Json& extents) {
  Shape shape;
  for (const Json& extent : extents.get_ref<const Json::array_t&>()) {
    shape.push_back(any_extent);
    if (!extent.is_null()) read(extent, shape.back());
  }
  return shape;
}

Json write_shape(const Shape& shape) {
  Json extents = Json::array();
  for (const int64_t extent : shape) extents.push_back(extent == any_extent ? Json() : Json(extent));
  return extents;
}

}  // namespace fulltilt::keras

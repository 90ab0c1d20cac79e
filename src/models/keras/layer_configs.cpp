#include "models/keras/layer_configs.h"

#include "core/integers.h"
#include "nn/activations.h"
#include "nn/layer_calls.h"

namespace fulltilt::keras {
namespace {

const NameTable<Padding> padding_names{{"valid", Padding::valid}, {"same", Padding::same}};

const NameTable<Initializer> initializer_names{{"zeros", Initializer::zeros},
                                               {"ones", Initializer::ones},
                                               {"glorot_uniform", Initializer::glorot_uniform},
                                               {"glorot_normal", Initializer::glorot_normal},
                                               {"he_uniform", Initializer::he_uniform},
                                               {"he_normal", Initializer::he_normal},
                                               {"lecun_normal", Initializer::lecun_normal}};

const NameTable<DType> input_types{{"float32", DType::float32}, {"float64", DType::float32}, {"int32", DType::int32},
                                   {"int64", DType::int32},     {"int16", DType::int32},     {"uint8", DType::uint8},
                                   {"uint32", DType::uint32},   {"bool", DType::boolean}};

const std::vector<LayerConfig> prototypes{Activation::linear,
                                          Dense{1},
                                          Conv2D{1, 1},
                                          MaxPooling2D{},
                                          AveragePooling2D{},
                                          GlobalMaxPooling2D{},
                                          GlobalAveragePooling2D{},
                                          BatchNormalization{},
                                          Dropout{0},
                                          ReLU{},
                                          LeakyReLU{},
                                          ELU{},
                                          Softmax{},
                                          Rescaling{{1}},
                                          Flatten{},
                                          Reshape{},
                                          Add{},
                                          Concatenate{}};

/// Calls `field(key, value)` for each option of a layer. Reading and writing both go through this one list.
template <class Config, class Field>
void for_each_field(Config& layer, const Field& field) {
  if constexpr (std::is_same_v<Config, Activation>) field("activation", layer);
// The members have Keras's names, so one list serves all the layers.
#define FULLTILT_FIELD(name) \
  if constexpr (requires { layer.name; }) field(#name, layer.name)
  FULLTILT_FIELD(activation);
  FULLTILT_FIELD(alpha);
  FULLTILT_FIELD(axis);
  FULLTILT_FIELD(center);
  FULLTILT_FIELD(dilation_rate);
  FULLTILT_FIELD(epsilon);
  FULLTILT_FIELD(filters);
  FULLTILT_FIELD(groups);
  FULLTILT_FIELD(keepdims);
  FULLTILT_FIELD(kernel_initializer);
  FULLTILT_FIELD(kernel_size);
  FULLTILT_FIELD(max_value);
  FULLTILT_FIELD(momentum);
  FULLTILT_FIELD(negative_slope);
  FULLTILT_FIELD(noise_shape);
  FULLTILT_FIELD(offset);
  FULLTILT_FIELD(padding);
  FULLTILT_FIELD(pool_size);
  FULLTILT_FIELD(rate);
  FULLTILT_FIELD(scale);
  FULLTILT_FIELD(seed);
  FULLTILT_FIELD(strides);
  FULLTILT_FIELD(target_shape);
  FULLTILT_FIELD(threshold);
  FULLTILT_FIELD(units);
  FULLTILT_FIELD(use_bias);
#undef FULLTILT_FIELD
}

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
// The file's weights stand in for whatever first made them.
void read(const Json& /*json*/, Initializer& /*value*/) {}
void read(const Json& json, Shape& value) { value = read_shape(json); }
void read(const Json& json, Size2& value) {
  if (json.size() > 2) fail("not a height and a width");
  read(json.is_array() ? json.at(0) : json, value.height);
  read(json.is_array() ? json.at(1) : json, value.width);
}
void read(const Json& json, std::vector<double>& values) {
  (json.is_array() ? json : Json::array({json})).get_to(values);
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
Json write(const std::vector<double>& values) { return values.size() == 1 ? Json(values[0]) : Json(values); }
template <class T>
Json write(const std::optional<T>& value) {
  return value ? write(*value) : Json();
}
Json write(const std::optional<Shape>& noise_shape) { return noise_shape ? write_shape(*noise_shape) : Json(); }

void check_common_options(Options& options) {
  // None of these changes what is computed. Batch statistics are always those of the whole batch.
  for (const char* key :
       {"name", "trainable", "bias_initializer", "beta_initializer", "gamma_initializer", "moving_mean_initializer",
        "moving_variance_initializer", "renorm_momentum", "synchronized", "batch_input_shape", "input_shape"}) {
    options.take(key);
  }
  options.expect("data_format", "channels_last");
  const Json& policy = options.take("dtype");
  const Json& name = policy.is_object() ? member(member(policy, "config"), "name") : policy;
  if (!policy.is_null() && name != "float32") options.refuse("dtype");
  options.refuse_the_rest();
}

}  // namespace

std::optional<Layer> read_layer(const Json& entry, Problems& problems) {
  const Json& config = entry.at("config");
  const std::string kind = entry.at("class_name");
  const std::string name = config.value("name", "");
  const std::string owner = fmt::format("layer '{}' ({})", name, kind);
  const auto prototype = std::ranges::find(prototypes, kind, class_name);
  if (prototype == prototypes.end() || !is_from_keras(entry, "layers")) {
    const bool is_custom = !is_from_keras(entry, "") && member(entry, "module") != "keras";
    problems.push_back(owner + (is_from_keras(entry, "ops")     ? " is an operation, not a layer"
                                : is_custom || kind == "Lambda" ? " is Python code, which a model file never runs"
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
  check_common_options(options);
  return Layer(layer, {name, config.value("trainable", true)});
}

Symbol read_input(const Json& entry, Problems& problems) {
  const Json& config = entry.at("config");
  const std::string name = config.value("name", "");
  Options options(config, fmt::format("input '{}'", name), problems);
  options.take("name");
  const DType* dtype = find_named(input_types, options.take("dtype").get<std::string>());
  if (dtype == nullptr) options.refuse("dtype");
  const Shape shape = read_shape(options.take(config.contains("batch_shape") ? "batch_shape" : "batch_input_shape"));
  if (shape.empty()) fail("the input '{}' has no batch axis", name);
  options.refuse_the_rest();
  return input({shape.begin() + 1, shape.end()}, dtype != nullptr ? *dtype : DType::float32, name);
}

Json write_layer(const Layer& layer, const std::string& name) {
  Json config{{"name", name}, {"trainable", layer.options().trainable}, {"dtype", "float32"}};
  LayerConfig copy = layer.config();
  std::visit(
      [&](auto& own) { for_each_field(own, [&](const char* key, const auto& value) { config[key] = write(value); }); },
      copy);
  return keras_object("keras.layers", class_name(copy), config);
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

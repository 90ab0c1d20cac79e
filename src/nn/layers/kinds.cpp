#include "nn/layers/kinds.h"

#include <algorithm>
#include <cctype>

#include "nn/layers/recurrent.h"

namespace fulltilt {

const NameTable<LayerConfig>& layer_kinds() {
  static const NameTable<LayerConfig> kinds{
      {"Activation", Activation::linear},
      {"Dense", Dense{1}},
      {"Conv1D", Conv1D{1, 1}},
      {"Conv2D", Conv2D{1, 1}},
      {"DepthwiseConv1D", DepthwiseConv1D{1}},
      {"DepthwiseConv2D", DepthwiseConv2D{1}},
      {"SeparableConv1D", SeparableConv1D{1, 1}},
      {"SeparableConv2D", SeparableConv2D{1, 1}},
      {"Conv1DTranspose", Conv1DTranspose{1, 1}},
      {"Conv2DTranspose", Conv2DTranspose{1, 1}},
      {"MaxPooling1D", MaxPooling1D{}},
      {"MaxPooling2D", MaxPooling2D{}},
      {"AveragePooling1D", AveragePooling1D{}},
      {"AveragePooling2D", AveragePooling2D{}},
      {"GlobalMaxPooling1D", GlobalMaxPooling1D{}},
      {"GlobalMaxPooling2D", GlobalMaxPooling2D{}},
      {"GlobalAveragePooling1D", GlobalAveragePooling1D{}},
      {"GlobalAveragePooling2D", GlobalAveragePooling2D{}},
      {"UpSampling1D", UpSampling1D{}},
      {"UpSampling2D", UpSampling2D{}},
      {"ZeroPadding1D", ZeroPadding1D{}},
      {"ZeroPadding2D", ZeroPadding2D{}},
      {"Cropping1D", Cropping1D{}},
      {"Cropping2D", Cropping2D{}},
      {"Embedding", Embedding{1, 1}},
      {"MultiHeadAttention", MultiHeadAttention{1, 1}},
      {"BatchNormalization", BatchNormalization{}},
      {"LayerNormalization", LayerNormalization{}},
      {"GroupNormalization", GroupNormalization{}},
      {"UnitNormalization", UnitNormalization{}},
      {"Normalization", Normalization{}},
      {"Dropout", Dropout{0}},
      {"SpatialDropout1D", SpatialDropout1D{0}},
      {"SpatialDropout2D", SpatialDropout2D{0}},
      {"GaussianNoise", GaussianNoise{0}},
      {"ReLU", ReLU{}},
      {"LeakyReLU", LeakyReLU{}},
      {"PReLU", PReLU{}},
      {"ELU", ELU{}},
      {"Softmax", Softmax{}},
      {"Rescaling", Rescaling{{1}}},
      {"Resizing", Resizing{1, 1}},
      {"CenterCrop", CenterCrop{1, 1}},
      {"RandomFlip", RandomFlip{}},
      {"RandomRotation", RandomRotation{0}},
      {"RandomZoom", RandomZoom{0}},
      {"RandomTranslation", RandomTranslation{0, 0}},
      {"RandomShear", RandomShear{}},
      {"RandomCrop", RandomCrop{1, 1}},
      {"RandomBrightness", RandomBrightness{0}},
      {"RandomContrast", RandomContrast{0}},
      {"RandomSaturation", RandomSaturation{0}},
      {"RandomHue", RandomHue{0}},
      {"RandomGrayscale", RandomGrayscale{}},
      {"RandomInvert", RandomInvert{}},
      {"RandomErasing", RandomErasing{}},
      {"Flatten", Flatten{}},
      {"Reshape", Reshape{}},
      {"Permute", Permute{}},
      {"RepeatVector", RepeatVector{1}},
      {"Identity", Identity{}},
      {"Add", Add{}},
      {"Subtract", Subtract{}},
      {"Multiply", Multiply{}},
      {"Average", Average{}},
      {"Maximum", Maximum{}},
      {"Minimum", Minimum{}},
      {"Concatenate", Concatenate{}},
      {"Dot", Dot{}},
      {"Lambda", Lambda{}},
      {"Conv3D", Conv3D{1, 1}},
      {"Conv3DTranspose", Conv3DTranspose{1, 1}},
      {"MaxPooling3D", MaxPooling3D{}},
      {"AveragePooling3D", AveragePooling3D{}},
      {"GlobalMaxPooling3D", GlobalMaxPooling3D{}},
      {"GlobalAveragePooling3D", GlobalAveragePooling3D{}},
      {"UpSampling3D", UpSampling3D{}},
      {"ZeroPadding3D", ZeroPadding3D{}},
      {"Cropping3D", Cropping3D{}},
      {"SpatialDropout3D", SpatialDropout3D{0}},
      {"Masking", Masking{}},
      {"SimpleRNN", SimpleRNN{1}},
      {"GRU", GRU{1}},
      {"LSTM", LSTM{1}},
      {"Bidirectional", Bidirectional{SimpleRNN{1}}},
      {"Attention", Attention{}},
      {"AdditiveAttention", AdditiveAttention{}},
      {"Imported", Imported{}},
  };
  return kinds;
}

std::string_view class_name(const LayerConfig& config) {
  const auto kind =
      std::ranges::find(layer_kinds(), config.index(), [](const auto& entry) { return entry.second.index(); });
  ensure(kind != layer_kinds().end(), "a kind of layer has no name");
  return kind->first;
}

bool is_merge(const LayerConfig& config) {
  return config.index() >= LayerConfig(Add{}).index() && config.index() <= LayerConfig(Dot{}).index();
}

bool is_plain_attention(const LayerConfig& config) {
  return std::holds_alternative<Attention>(config) || std::holds_alternative<AdditiveAttention>(config);
}

bool is_recurrent(const LayerConfig& config) {
  return config.index() >= LayerConfig(SimpleRNN{1}).index() &&
         config.index() <= LayerConfig(Bidirectional{SimpleRNN{1}}).index();
}

size_t result_count(const LayerConfig& config) {
  if (const auto* both = std::get_if<Bidirectional>(&config)) {
    const auto [forward, backward] = directions_of(*both);
    return result_count(as_layer(forward)) + result_count(as_layer(backward)) -
           (both->merge_mode == MergeMode::none ? 0 : 1);
  }
  if (const auto* imported = std::get_if<Imported>(&config)) return imported->results;
  const auto count = [](const auto& layer) -> size_t {
    if constexpr (requires { layer.return_state; }) return layer.return_state ? 1 + state_count(layer) : 1;
    return 1;
  };
  return std::visit(count, config);
}

std::vector<std::string> regularizer_roles(const LayerConfig& config) {
  const std::string_view name = class_name(config);
  if (name.starts_with("Depthwise")) return {"activity", "depthwise", "bias"};
  if (name.starts_with("Separable")) return {"activity", "depthwise", "pointwise", "bias"};
  if (name == "Dense" || name.starts_with("Conv")) return {"activity", "kernel", "bias"};
  // Keras would also penalise the activity of each projection inside.
  if (name == "MultiHeadAttention") return {"kernel", "bias"};
  if (name == "Bidirectional") {
    return {"activity",          "forward_activity", "forward_kernel",     "forward_recurrent", "forward_bias",
            "backward_activity", "backward_kernel",  "backward_recurrent", "backward_bias"};
  }
  if (is_recurrent(config)) return {"activity", "kernel", "recurrent", "bias"};
  if (name == "Embedding") return {"activity", "embeddings"};
  if (name == "PReLU") return {"activity", "alpha"};
  if (std::visit([](const auto& layer) { return requires { layer.center; }; }, config))
    return {"activity", "gamma", "beta"};
  return {"activity"};
}

std::vector<std::string> constraint_roles(const LayerConfig& config) {
  std::vector<std::string> roles = regularizer_roles(config);
  std::erase_if(roles, [](const std::string& role) { return role.ends_with("activity"); });
  return roles;
}

std::string snake_case(std::string_view class_name) {
  const auto is_lower = [&](size_t i) { return i < class_name.size() && class_name[i] >= 'a' && class_name[i] <= 'z'; };
  std::string name;
  for (size_t i = 0; i < class_name.size(); ++i) {
    const bool is_upper = class_name[i] >= 'A' && class_name[i] <= 'Z';
    if (is_upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) name += '_';
    name += static_cast<char>(std::tolower(static_cast<unsigned char>(class_name[i])));
  }
  return name;
}

}  // namespace fulltilt

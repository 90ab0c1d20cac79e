// Layers, and the symbols that wire them into a model. Names, options and defaults are Keras's.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fulltilt/layers/activations.h"
#include "fulltilt/layers/attention.h"
#include "fulltilt/layers/core.h"
#include "fulltilt/layers/images.h"
#include "fulltilt/layers/imported.h"
#include "fulltilt/layers/normalization.h"
#include "fulltilt/layers/recurrent.h"
#include "fulltilt/layers/reshaping.h"
#include "fulltilt/layers/spatial.h"
#include "fulltilt/layers/weights.h"

namespace fulltilt {

// Private to the library, and so declared outside the exported region.
struct SymbolDefinition;

#pragma GCC visibility push(default)

using LayerConfig = std::variant<
    Activation, Dense, Conv1D, Conv2D, DepthwiseConv1D, DepthwiseConv2D, SeparableConv1D, SeparableConv2D,
    Conv1DTranspose, Conv2DTranspose, MaxPooling1D, MaxPooling2D, AveragePooling1D, AveragePooling2D,
    GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalAveragePooling1D, GlobalAveragePooling2D, UpSampling1D, UpSampling2D,
    ZeroPadding1D, ZeroPadding2D, Cropping1D, Cropping2D, Embedding, MultiHeadAttention, BatchNormalization,
    LayerNormalization, GroupNormalization, UnitNormalization, Normalization, Dropout, SpatialDropout1D,
    SpatialDropout2D, GaussianNoise, ReLU, LeakyReLU, PReLU, ELU, Softmax, Rescaling, Resizing, CenterCrop, RandomFlip,
    RandomRotation, RandomZoom, RandomTranslation, RandomShear, RandomCrop, RandomBrightness, RandomContrast,
    RandomSaturation, RandomHue, RandomGrayscale, RandomInvert, RandomErasing, Flatten, Reshape, Permute, RepeatVector,
    Identity, Add, Subtract, Multiply, Average, Maximum, Minimum, Concatenate, Dot, Lambda, Conv3D, Conv3DTranspose,
    MaxPooling3D, AveragePooling3D, GlobalMaxPooling3D, GlobalAveragePooling3D, UpSampling3D, ZeroPadding3D, Cropping3D,
    SpatialDropout3D, Masking, SimpleRNN, GRU, LSTM, Bidirectional, Attention, AdditiveAttention, Imported>;

/// Keras's dtype policies. One mixed layer makes its model train in 16 bits, except the layers that say float32.
enum class Policy : uint8_t { float32, mixed_bfloat16, mixed_float16 };

struct LayerOptions {
  /// By default the model numbers its layers: dense, dense_1, and so on.
  std::string name{};
  bool trainable = true;
  /// Keyed by what Keras puts before "_regularizer": "kernel", "bias", "gamma", "embeddings", "activity" and so on.
  std::map<std::string, Regularizer> regularizers{};
  std::optional<Policy> policy{};
  /// Keyed by what Keras puts before "_constraint": "kernel", "recurrent", "bias" and so on.
  std::map<std::string, Constraint> constraints{};
  /// Applies the layer to each step of a sequence by itself, as Keras's TimeDistributed does.
  bool time_distributed = false;
  /// If false, the output has no mask, whatever the layer would otherwise hand on.
  bool supports_masking = true;
};

/// Stands for a model's input, or for the output of a layer.
class Symbol {
 public:
  explicit Symbol(std::shared_ptr<const SymbolDefinition> definition) : definition_(std::move(definition)) {}

  /// Private to the library.
  const SymbolDefinition& definition() const { return *definition_; }

 private:
  std::shared_ptr<const SymbolDefinition> definition_;
};

/// `example` is the shape without the batch axis. Data of another element type is converted to `dtype`.
Symbol input(Shape example, DType dtype = DType::float32, std::string name = {});

/// Options for one call of a layer.
struct CallOptions {
  /// Forces training or inference mode, whatever the step's mode is.
  std::optional<bool> training{};
  /// "mask", which takes the place of the first input's own; for attention also "value_mask", "key_mask" and
  /// "attention_mask". Each is true where a position counts.
  std::map<std::string, Symbol> masks{};
  /// Options of attention layers. With `attention_scores`, the layer returns its scores in place of its output.
  bool use_causal_mask = false;
  bool attention_scores = false;
  /// Private to the library: how many TimeDistributed wrappers the call is inside.
  int64_t time_axes = 0;
};

/// Copies of a layer are the same layer: wherever a model uses it, it has the same weights.
class Layer {
 public:
  template <class Config>
    requires std::is_constructible_v<LayerConfig, Config>
  Layer(Config config, LayerOptions options = {})  // NOLINT(google-explicit-constructor)
      : definition_(std::make_shared<const Definition>(Definition{std::move(config), std::move(options)})) {}

  Symbol operator()(const Symbol& x) const { return (*this)(std::vector{x}); }
  Symbol operator()(std::vector<Symbol> inputs, CallOptions options = {}) const;
  /// Every result of one call, such as a recurrent layer's output and its state. `operator()` gives the first.
  std::vector<Symbol> results(std::vector<Symbol> inputs, CallOptions options = {}) const;

  const LayerConfig& config() const { return definition_->config; }
  const LayerOptions& options() const { return definition_->options; }

 private:
  struct Definition {
    LayerConfig config;
    LayerOptions options;
  };

  std::shared_ptr<const Definition> definition_;
};

#pragma GCC visibility pop

}  // namespace fulltilt

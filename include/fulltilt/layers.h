// Layers, and the symbols that wire them into a model. Names, options and defaults are Keras's.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fulltilt/ops.h"

namespace fulltilt {

/// An option of Dense and Conv2D, and a layer by itself.
enum class Activation : uint8_t {
  linear,
  relu,
  relu6,
  leaky_relu,
  elu,
  selu,
  gelu,
  silu,
  mish,
  sigmoid,
  hard_sigmoid,
  hard_silu,
  tanh,
  softplus,
  softsign,
  exponential,
  softmax,
  log_softmax,
};

Tensor activate(const Tensor& x, Activation activation);

enum class Initializer : uint8_t { zeros, ones, glorot_uniform, glorot_normal, he_uniform, he_normal, lecun_normal };

/// In a shape, an extent that is known only once there is data.
inline constexpr int64_t any_extent = -1;

struct Dense {
  int64_t units;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};

struct Conv2D {
  int64_t filters;
  Size2 kernel_size;
  Size2 strides = 1;
  Padding padding = Padding::valid;
  Size2 dilation_rate = 1;
  int64_t groups = 1;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};

struct MaxPooling2D {
  Size2 pool_size = 2;
  /// By default, the pool's size.
  std::optional<Size2> strides{};
  Padding padding = Padding::valid;
};

struct AveragePooling2D {
  Size2 pool_size = 2;
  /// By default, the pool's size.
  std::optional<Size2> strides{};
  Padding padding = Padding::valid;
};

struct GlobalMaxPooling2D {
  bool keepdims = false;
};

struct GlobalAveragePooling2D {
  bool keepdims = false;
};

struct BatchNormalization {
  int64_t axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
};

struct Dropout {
  double rate;
  /// The mask's shape, the batch axis included: 1 where it is shared, `any_extent` for the input's extent.
  std::optional<Shape> noise_shape{};
  /// Mixed with the trainer's seed.
  std::optional<int64_t> seed{};
};

struct ReLU {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
};

struct LeakyReLU {
  double negative_slope = 0.3;
};

struct ELU {
  double alpha = 1;
};

struct Softmax {
  int64_t axis = -1;
};

/// x * scale + offset. Each is one number, or one for each position of the last axis.
struct Rescaling {
  std::vector<double> scale;
  std::vector<double> offset{0};
};

struct Flatten {};

struct Reshape {
  /// Without the batch axis. One extent may be -1, for whatever is left.
  Shape target_shape;
};

struct Add {};

struct Concatenate {
  int64_t axis = -1;
};

using LayerConfig = std::variant<Activation, Dense, Conv2D, MaxPooling2D, AveragePooling2D, GlobalMaxPooling2D,
                                 GlobalAveragePooling2D, BatchNormalization, Dropout, ReLU, LeakyReLU, ELU, Softmax,
                                 Rescaling, Flatten, Reshape, Add, Concatenate>;

struct LayerOptions {
  /// By default the model numbers its layers: dense, dense_1, and so on.
  std::string name{};
  bool trainable = true;
};

struct SymbolDefinition;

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

/// Copies of a layer are the same layer: wherever a model uses it, it has the same weights.
class Layer {
 public:
  template <class Config>
    requires std::is_constructible_v<LayerConfig, Config>
  Layer(Config config, LayerOptions options = {})  // NOLINT(google-explicit-constructor)
      : definition_(std::make_shared<const Definition>(Definition{std::move(config), std::move(options)})) {}

  Symbol operator()(const Symbol& x) const { return (*this)(std::vector{x}); }
  Symbol operator()(std::vector<Symbol> inputs) const;

  const LayerConfig& config() const { return definition_->config; }
  const LayerOptions& options() const { return definition_->options; }

 private:
  struct Definition {
    LayerConfig config;
    LayerOptions options;
  };

  std::shared_ptr<const Definition> definition_;
};

}  // namespace fulltilt

#include "nn/layer_calls.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/activations.h"

namespace fulltilt {
namespace {

void require_positive(std::string_view option, int64_t value) {
  if (value < 1) fail("{} must be at least 1, not {}", option, value);
}

class LayerCall {
 public:
  LayerCall(const Layer& layer, const std::string& name, const std::vector<Tensor>& inputs, Mode mode,
            Environment& environment)
      : name_(name), trainable_(layer.options().trainable), mode_(mode), environment_(environment) {
    for (const Tensor& input : inputs) inputs_.push_back(cast(input, DType::float32));
  }

  Tensor operator()(Activation activation) const { return activate(input(), activation); }

  Tensor operator()(const Dense& dense) const {
    require_positive("units", dense.units);
    const Tensor kernel = weight("kernel", {features().extent(-1), dense.units}, dense.kernel_initializer);
    return activate(with_bias(matmul(input(), kernel), dense.use_bias), dense.activation);
  }

  Tensor operator()(const Conv2D& layer) const {
    require_positive("filters", layer.filters);
    require_positive("groups", layer.groups);
    const int64_t channels = images().extent(3);
    if (channels % layer.groups != 0 || layer.filters % layer.groups != 0) {
      fail("{} groups must divide both the {} channels and the {} filters", layer.groups, channels, layer.filters);
    }
    const Shape shape{layer.kernel_size.height, layer.kernel_size.width, channels / layer.groups, layer.filters};
    const Tensor output = conv(input(), weight("kernel", shape, layer.kernel_initializer),
                               {layer.strides, layer.padding, layer.dilation_rate, layer.groups});
    return activate(with_bias(output, layer.use_bias), layer.activation);
  }

  Tensor operator()(const MaxPooling2D& pool) const {
    return max_pool(images(), pool.pool_size, pool.strides.value_or(pool.pool_size), pool.padding);
  }
  Tensor operator()(const AveragePooling2D& pool) const {
    return average_pool(images(), pool.pool_size, pool.strides.value_or(pool.pool_size), pool.padding);
  }
  Tensor operator()(const GlobalMaxPooling2D& pool) const { return max(images(), {1, 2}, pool.keepdims); }
  Tensor operator()(const GlobalAveragePooling2D& pool) const { return mean(images(), {1, 2}, pool.keepdims); }

  Tensor operator()(const BatchNormalization& layer) const {
    const Tensor& x = features();
    const int64_t axis = example_axis(layer.axis);
    const Shape shape{x.extent(axis)};
    const auto wide = [&](const Tensor& by_channel) { return broadcast_in(by_channel, x.shape(), {axis}); };
    const Tensor gamma = layer.scale ? weight("gamma", shape, Initializer::ones) : full(shape, 1);
    const Tensor beta = layer.center ? weight("beta", shape, Initializer::zeros) : full(shape, 0);
    const Tensor moving_mean = weight("moving_mean", shape, Initializer::zeros, false);
    const Tensor moving_variance = weight("moving_variance", shape, Initializer::ones, false);
    if (mode_ == Mode::inference || !trainable_) {
      return ((x - wide(moving_mean)) * wide(rsqrt(moving_variance + layer.epsilon) * gamma)) + wide(beta);
    }
    const Normalized batch = normalize(x, other_axes(x.rank(), {axis}), layer.epsilon);
    const auto moved = [&](const Tensor& moving, const Tensor& now) {
      return (moving * layer.momentum) + (stop_gradient(now) * (1 - layer.momentum));
    };
    environment_.update(name_ + "/moving_mean", moved(moving_mean, batch.mean));
    environment_.update(name_ + "/moving_variance", moved(moving_variance, batch.variance));
    return (batch.value * wide(gamma)) + wide(beta);
  }

  Tensor operator()(const Dropout& dropout) const {
    const Tensor& x = input();
    if (std::isnan(dropout.rate) || dropout.rate < 0 || dropout.rate >= 1)
      fail("the rate must be at least 0 and below 1, not {}", dropout.rate);
    Shape shape = dropout.noise_shape.value_or(x.shape());
    if (std::ssize(shape) > x.rank()) fail("noise_shape has more axes than the input, {}", to_string(x.shape()));
    for (int64_t back = 1; back <= std::ssize(shape); ++back) {
      if (int64_t& extent = shape[shape.size() - back]; extent == any_extent) extent = x.extent(-back);
    }
    if (mode_ == Mode::inference || dropout.rate == 0) return x;
    const std::string path = dropout.seed ? fmt::format("{}/{}", name_, *dropout.seed) : name_;
    const Tensor kept = greater_equal(environment_.uniform(path, shape), dropout.rate);
    return where(broadcast_to(kept, x.shape()), x * (1 / (1 - dropout.rate)), 0);
  }

  Tensor operator()(const ReLU& layer) const {
    const Tensor& x = input();
    Tensor y = layer.threshold == 0 ? relu(x) : where(less_equal(x, layer.threshold), 0, x);
    if (layer.max_value) y = where(greater_equal(y, *layer.max_value), *layer.max_value, y);
    return layer.negative_slope == 0 ? y : y - (layer.negative_slope * relu(layer.threshold - x));
  }
  Tensor operator()(const LeakyReLU& layer) const { return leaky_relu(input(), layer.negative_slope); }
  Tensor operator()(const ELU& layer) const { return elu(input(), layer.alpha); }
  Tensor operator()(const Softmax& layer) const { return softmax(input(), example_axis(layer.axis)); }

  Tensor operator()(const Rescaling& layer) const {
    const auto by_channel = [&](const std::vector<double>& values) {
      if (values.size() != 1 && std::ssize(values) != features().extent(-1)) {
        fail("it has {} factors, but the input's last axis has {} positions", values.size(), input().extent(-1));
      }
      return constant(Array({std::ssize(values)}, std::vector<float>(values.begin(), values.end())));
    };
    return (input() * by_channel(layer.scale)) + by_channel(layer.offset);
  }

  Tensor operator()(const Flatten& /*layer*/) const { return reshape(input(), {input().extent(0), -1}); }
  Tensor operator()(const Reshape& layer) const {
    return reshape(input(), join({input().extent(0)}, layer.target_shape));
  }

  Tensor operator()(const Add& /*layer*/) const {
    const int64_t rank = std::ranges::max(inputs_, {}, &Tensor::rank).rank();
    Tensor total;
    for (Tensor term : inputs_) {
      // As in Keras, missing axes go after the batch axis.
      while (term.rank() < rank) term = expand_dims(term, 1);
      total = total.defined() ? total + term : term;
    }
    return total;
  }
  Tensor operator()(const Concatenate& layer) const { return concatenate(inputs_, example_axis(layer.axis)); }

 private:
  const Tensor& input() const {
    if (inputs_.size() != 1) fail("it takes one input, not {}", inputs_.size());
    return inputs_[0];
  }
  const Tensor& features() const {
    if (input().rank() < 2) fail("each example must have an axis of features, but is a single number");
    return input();
  }
  const Tensor& images() const {
    if (const Shape& shape = input().shape(); shape.size() != 4) {
      fail("each example must be [height, width, channels], but is {}",
           to_string(Shape(shape.begin() + 1, shape.end())));
    }
    return input();
  }
  int64_t example_axis(int64_t axis) const {
    const int64_t resolved = resolve_axis(axis, inputs_[0].rank());
    if (resolved == 0) fail("its axis, {}, is the batch axis", axis);
    return resolved;
  }

  Tensor weight(const std::string& name, const Shape& shape, Initializer initializer, bool learned = true) const {
    return environment_.weight({name_ + "/" + name, shape, initializer, learned && trainable_});
  }
  Tensor with_bias(const Tensor& x, bool use_bias) const {
    return use_bias ? x + weight("bias", {x.extent(-1)}, Initializer::zeros) : x;
  }

  const std::string& name_;
  bool trainable_;
  Mode mode_;
  Environment& environment_;
  std::vector<Tensor> inputs_;
};

}  // namespace

Tensor call_layer(const Layer& layer, const std::string& name, const std::vector<Tensor>& inputs, Mode mode,
                  Environment& environment) {
  const OriginScope scope({.layer = name});
  return in_context(fmt::format("layer '{}' ({})", name, class_name(layer.config())),
                    [&] { return std::visit(LayerCall(layer, name, inputs, mode, environment), layer.config()); });
}

std::string_view class_name(const LayerConfig& config) {
  constexpr auto names = std::to_array<std::string_view>(
      {"Activation", "Dense", "Conv2D", "MaxPooling2D", "AveragePooling2D", "GlobalMaxPooling2D",
       "GlobalAveragePooling2D", "BatchNormalization", "Dropout", "ReLU", "LeakyReLU", "ELU", "Softmax", "Rescaling",
       "Flatten", "Reshape", "Add", "Concatenate"});
  static_assert(names.size() == std::variant_size_v<LayerConfig>, "list the names in the order of LayerConfig");
  return names.at(config.index());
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

// What each layer computes. A layer declares its weights by asking for them, the trainable ones first.
#pragma once

#include "fulltilt/layers.h"
#include "fulltilt/step.h"

namespace fulltilt {

struct WeightRequest {
  std::string name;
  Shape shape;
  Initializer initializer;
  bool trainable;
};

/// Where layers get their weights and their random numbers from.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Tensor weight(const WeightRequest& request) = 0;
  virtual void update(const std::string& weight, const Tensor& value) = 0;
  /// Each call with one path gives other values.
  virtual Tensor uniform(const std::string& path, const Shape& shape) = 0;
};

Tensor call_layer(const Layer& layer, const std::string& name, const std::vector<Tensor>& inputs, Mode mode,
                  Environment& environment);

/// Keras's name for the class, such as "Conv2D".
std::string_view class_name(const LayerConfig& config);
/// "max_pooling2d" from "MaxPooling2D", by Keras's rule.
std::string snake_case(std::string_view class_name);

}  // namespace fulltilt

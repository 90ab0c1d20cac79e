// One use of a layer in a trace: its inputs, and where it gets its weights and its random numbers from.
#pragma once

#include "core/check.h"
#include "fulltilt/layers.h"
#include "fulltilt/step.h"
#include "graph/random.h"

namespace fulltilt {

struct WeightRequest {
  std::string layer;
  /// The weight's full name, such as "dense/kernel".
  std::string name;
  Shape shape;
  Initializer initializer;
  bool trainable;
  std::optional<Regularizer> regularizer;
  /// See `WeightInfo` for these three.
  bool updated_by_layer = false;
  DType dtype = DType::float32;
  std::optional<Constraint> constraint{};
  /// For an LSTM's bias: whether its second quarter, which is the forget gate's, starts at 1.
  bool has_unit_forget_bias = false;
};

class Environment {
 public:
  virtual ~Environment() = default;

  virtual Tensor weight(const WeightRequest& request) = 0;
  virtual void update(const std::string& weight, const Tensor& value) = 0;
  /// A key that depends on `path`, and on how many keys this `caller` has already asked for.
  virtual WordPair random_key(const std::string& caller, const std::string& path) = 0;
  /// Adds a scalar to the loss.
  virtual void penalize(const Tensor& penalty) = 0;
  virtual ImportedResults build(const Imported& layer, const ImportedCall& call) = 0;
};

/// A tensor with its Keras mask. The mask is bool, has the tensor's leading axes, and is false at padding. It is
/// undefined if nothing is padding.
struct Masked {
  Masked(Tensor value = {}, Tensor own_mask = {})  // NOLINT(google-explicit-constructor)
      : tensor(std::move(value)), mask(std::move(own_mask)) {}

  Tensor tensor;
  Tensor mask;
};

/// A layer declares its weights by asking for them, in Keras's order.
struct LayerCall {
  const std::string& name;
  const LayerOptions& layer_options;
  const CallOptions& options;
  /// The inputs as they were given, of any element type.
  std::vector<Masked> inputs;
  std::map<std::string, Tensor> named_masks;
  Mode mode;
  Environment& environment;
  /// Whether the layer computes in float32 even in a run of mixed precision.
  bool keeps_float32 = false;
  /// Inside TimeDistributed, the first axis has this many consecutive rows for each example.
  int64_t time_steps = 1;

  /// The layer's only input. `raw_input` gives it unchanged, and `input` casts it to float32.
  const Tensor& raw_input() const;
  Tensor input() const { return cast(raw_input(), DType::float32); }
  const Tensor& mask() const { return inputs[0].mask; }
  /// The input, which must have an axis besides the batch's.
  Tensor features() const;
  /// The input, which must have `rank` axes between the batch's and the channels'.
  Tensor spatial(int64_t rank) const;
  /// Resolves an axis of the first input, which may count from the end. Throws for the batch axis.
  int64_t example_axis(int64_t axis) const;
  /// Resolves several axes like `example_axis`, and sorts them.
  Axes example_axes(Axes axes) const;

  /// A weight that is trainable unless the layer is frozen. `role` selects its regularizer and its constraint, and
  /// defaults to its name.
  Tensor weight(const std::string& weight_name, const Shape& shape, Initializer initializer,
                std::string role = {}) const;
  /// The request that `weight` makes.
  WeightRequest request_for(const std::string& weight_name, const Shape& shape, Initializer initializer,
                            std::string role = {}) const;
  Tensor statistic(const std::string& weight_name, const Shape& shape, Initializer initializer) const;
  /// A weight that the layer itself sets in training, through `Environment::update`.
  Tensor moving_statistic(const std::string& weight_name, const Shape& shape, Initializer initializer) const;
  Tensor with_bias(const Tensor& x, bool use_bias) const;
  WordPair random_key(std::optional<int64_t> seed) const;
  Tensor uniform(const Shape& shape, std::optional<int64_t> seed) const {
    return random_uniform(random_key(seed), shape);
  }
  /// Adds the penalty on `output` to the loss, if the layer has a regularizer of that role.
  void penalize_activity(const Tensor& output, const std::string& role = "activity") const;
};

/// Gives as many results as `result_count` says.
std::vector<Masked> call_layer(const LayerConfig& layer, const LayerCall& call);

Tensor penalty(const Regularizer& regularizer, const Tensor& x);
/// Broadcasts `mask`, which has the leading axes of `x`, to the shape of `x`.
Tensor spread(const Tensor& mask, const Tensor& x);
void require_positive(std::string_view option, int64_t value);

}  // namespace fulltilt

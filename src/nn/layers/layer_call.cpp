#include "nn/layers/layer_call.h"

#include <algorithm>

#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/constraints.h"
#include "nn/layers/computations.h"
#include "nn/layers/kinds.h"
#include "nn/layers/time_distributed.h"

namespace fulltilt {
namespace {

std::vector<Masked> as_results(const Masked& only) { return {only}; }
std::vector<Masked> as_results(std::vector<Masked> all) { return all; }

}  // namespace

const Tensor& LayerCall::raw_input() const {
  if (inputs.size() != 1) fail("it takes one input, not {}", inputs.size());
  return inputs[0].tensor;
}

Tensor LayerCall::features() const {
  if (raw_input().rank() < 2) fail("each example must have an axis of features, but is a single number");
  return input();
}

Tensor LayerCall::spatial(int64_t rank) const {
  if (const Shape& shape = raw_input().shape(); std::ssize(shape) != rank + 2) {
    fail("each example must be [{}, channels], but is {}",
         std::array{"steps", "height, width", "depth, height, width"}.at(rank - 1),
         to_string(Shape(shape.begin() + (shape.empty() ? 0 : 1), shape.end())));
  }
  return input();
}

int64_t LayerCall::example_axis(int64_t axis) const {
  const int64_t resolved = resolve_axis(axis, inputs[0].tensor.rank());
  if (resolved == 0) fail("its axis, {}, is the batch axis", axis);
  return resolved;
}

Axes LayerCall::example_axes(Axes axes) const {
  for (int64_t& axis : axes) axis = example_axis(axis);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) fail("it has an axis twice, in {}", to_string(axes));
  return axes;
}

Tensor LayerCall::weight(const std::string& weight_name, const Shape& shape, Initializer initializer,
                         std::string role) const {
  return environment.weight(request_for(weight_name, shape, initializer, std::move(role)));
}

WeightRequest LayerCall::request_for(const std::string& weight_name, const Shape& shape, Initializer initializer,
                                     std::string role) const {
  if (role.empty()) role = weight_name;
  WeightRequest request{name, name + "/" + weight_name, shape, initializer, layer_options.trainable, {}};
  if (layer_options.regularizers.contains(role)) request.regularizer = layer_options.regularizers.at(role);
  if (const auto found = layer_options.constraints.find(role); found != layer_options.constraints.end()) {
    // Trying it here reports a wrong axis when the model is made, and not at its first update.
    in_context(role + "_constraint", [&] { constrained(parameter({DType::float32, shape}), found->second); });
    request.constraint = found->second;
  }
  return request;
}

Tensor LayerCall::statistic(const std::string& weight_name, const Shape& shape, Initializer initializer) const {
  return environment.weight({name, name + "/" + weight_name, shape, initializer, false, {}});
}

Tensor LayerCall::moving_statistic(const std::string& weight_name, const Shape& shape, Initializer initializer) const {
  return environment.weight({name, name + "/" + weight_name, shape, initializer, false, {}, true});
}

Tensor LayerCall::with_bias(const Tensor& x, bool use_bias) const {
  return use_bias ? x + weight("bias", {x.extent(-1)}, Initializer::zeros) : x;
}

WordPair LayerCall::random_key(std::optional<int64_t> seed) const {
  return environment.random_key(name, seed ? fmt::format("{}/{}", name, *seed) : name);
}

void LayerCall::penalize_activity(const Tensor& output, const std::string& role) const {
  if (layer_options.regularizers.contains(role))
    environment.penalize(penalty(layer_options.regularizers.at(role), output) / (output.extent(0) / time_steps));
}

std::vector<Masked> call_layer(const LayerConfig& layer, const LayerCall& call) {
  const OriginScope scope({.layer = call.name, .keep_float32 = call.keeps_float32});
  const std::string_view kind = class_name(layer);
  // A Lambda's class is left out, because the errors of an operation already name the operation.
  const bool is_code = kind == "Lambda" || kind == "Imported";
  return in_context(fmt::format("layer '{}'{}", call.name, is_code ? "" : fmt::format(" ({})", kind)), [&] {
    const auto compute_all = [&](const LayerCall& own) {
      return std::visit([&](const auto& config) { return as_results(compute(config, own)); }, layer);
    };
    std::vector<Masked> results =
        call.options.time_axes > 0 ? distribute_over_time(layer, call, compute_all) : compute_all(call);
    for (Masked& result : results) {
      call.penalize_activity(result.tensor);
      if (!call.layer_options.supports_masking) result.mask = {};
    }
    return results;
  });
}

Tensor penalty(const Regularizer& regularizer, const Tensor& x) {
  Tensor total = scalar(0);
  if (regularizer.l1 != 0) total = total + (regularizer.l1 * sum(abs(x)));
  if (regularizer.l2 != 0) total = total + (regularizer.l2 * sum(square(x)));
  return total;
}

Tensor spread(const Tensor& mask, const Tensor& x) {
  if (mask.rank() > x.rank()) fail("a mask of {} does not suit {}", to_string(mask.shape()), to_string(x.shape()));
  return broadcast_to(reshape(mask, join(mask.shape(), Shape(x.rank() - mask.rank(), 1))), x.shape());
}

void require_positive(std::string_view option, int64_t value) {
  if (value < 1 || value > INT32_MAX) fail("{} must be from 1 to 2^31 - 1, not {}", option, value);
}

}  // namespace fulltilt

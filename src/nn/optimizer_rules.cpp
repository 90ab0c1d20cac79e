#include "nn/optimizer_rules.h"

#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/constraints.h"
#include "nn/optimizer_slots.h"
#include "nn/schedules.h"

namespace fulltilt {
namespace {

void write_if(const Tensor& condition, TracedState& state, const std::string& name, const Tensor& value) {
  state.write(name, condition.defined() ? where(condition, value, state.read(name, value.type())) : value);
}

Tensor nadam_momentum(const Nadam& rule, const Tensor& update) {
  return rule.beta_1 * (1 - (0.5 * power(0.96, update)));
}

Tensor root_mean_square(const Tensor& x) { return sqrt(mean(square(x))); }

/// What the updates of all weights share.
struct UpdateContext {
  TracedState& state;
  Tensor rate;
  /// The number of this update, counted from 1, as a float32.
  Tensor number;
  Tensor condition;
  /// For Nadam: the product of the momentum coefficients, this update's included.
  Tensor momentum_product{};
};

/// Computes one weight's new value by a rule. The operations are in Keras's order, so they round alike.
class Descent {
 public:
  Descent(const std::string& weight, Tensor value, Tensor gradient, const UpdateContext& context)
      : weight_(weight),
        w_(std::move(value)),
        g_(std::move(gradient)),
        rate_(context.rate),
        t_(context.number),
        context_(context) {}

  Tensor operator()(const Sgd& rule) const {
    if (rule.momentum == 0) return w_ - (g_ * rate_);
    const Tensor m = set("momentum", (slot("momentum") * rule.momentum) - (g_ * rate_));
    const Tensor step = -(rule.nesterov ? (m * rule.momentum) - (g_ * rate_) : m);
    return w_ - step;
  }

  Tensor operator()(const Adam& rule) const {
    const Tensor alpha = rate_ * sqrt(1 - power(rule.beta_2, t_)) / (1 - power(rule.beta_1, t_));
    const Tensor m = moved_towards("momentum", g_, rule.beta_1);
    Tensor v = moved_towards("velocity", square(g_), rule.beta_2);
    if (rule.amsgrad) v = set("largest_velocity", maximum(slot("largest_velocity"), v));
    return w_ - (m * alpha / (sqrt(v) + rule.epsilon));
  }

  Tensor operator()(const RmsProp& rule) const {
    Tensor variance = averaged("velocity", square(g_), rule.rho);
    if (rule.centered) variance = variance - square(averaged("average_gradient", g_, rule.rho));
    const Tensor increment = rate_ * g_ / sqrt(variance + rule.epsilon);
    return w_ - (rule.momentum > 0 ? set("momentum", (rule.momentum * slot("momentum")) + increment) : increment);
  }

  Tensor operator()(const Adagrad& rule) const {
    const Tensor accumulator = set("accumulator", slot("accumulator") + square(g_));
    return w_ - (rate_ * g_ / sqrt(accumulator + rule.epsilon));
  }

  Tensor operator()(const Adadelta& rule) const {
    const Tensor squares = averaged("squared_gradient", square(g_), rule.rho);
    const Tensor step = sqrt(slot("squared_step") + rule.epsilon) * g_ / sqrt(squares + rule.epsilon);
    averaged("squared_step", square(step), rule.rho);
    return w_ - (rate_ * step);
  }

  Tensor operator()(const Adamax& rule) const {
    const Tensor m = moved_towards("momentum", g_, rule.beta_1);
    const Tensor norm = set("norm", maximum(rule.beta_2 * slot("norm"), abs(g_)));
    return w_ - (rate_ * m / ((1 - power(rule.beta_1, t_)) * (norm + rule.epsilon)));
  }

  Tensor operator()(const Nadam& rule) const {
    const Tensor now = nadam_momentum(rule, t_);
    const Tensor next = nadam_momentum(rule, t_ + 1);
    const Tensor& product = context_.momentum_product;
    // Here Keras rounds each beta to float32 before it subtracts it from 1.
    const Tensor m = moved_towards("momentum", g_, static_cast<float>(rule.beta_1));
    const Tensor v = moved_towards("velocity", square(g_), static_cast<float>(rule.beta_2));
    const Tensor ahead = (next * m / (1 - (product * next))) + ((1 - now) * g_ / (1 - product));
    return w_ - (ahead * rate_ / (sqrt(v / (1 - power(rule.beta_2, t_))) + rule.epsilon));
  }

  Tensor operator()(const Lion& rule) const {
    const Tensor direction = sign((slot("momentum") * rule.beta_1) + (g_ * (1 - rule.beta_1)));
    averaged("momentum", g_, rule.beta_2);
    return w_ - (rate_ * direction);
  }

  Tensor operator()(const Lamb& rule) const {
    const Tensor m = moved_towards("momentum", g_, rule.beta_1) / (1 - power(rule.beta_1, t_));
    const Tensor v = moved_towards("velocity", square(g_), rule.beta_2) / (1 - power(rule.beta_2, t_));
    const Tensor step = m / (sqrt(v) + rule.epsilon);
    const Tensor weight_norm = sqrt(sum(square(w_)));
    const Tensor step_norm = sqrt(sum(square(step)));
    const Tensor trust_ratio = where(greater(weight_norm, 0) & greater(step_norm, 0), weight_norm / step_norm, 1);
    return w_ - (trust_ratio * rate_ * step);
  }

  Tensor operator()(const Ftrl& rule) const {
    const auto raised = [&](const Tensor& x) {
      return rule.learning_rate_power == -0.5 ? sqrt(x) : power(x, -rule.learning_rate_power);
    };
    const Tensor before = raised(slot("accumulator"));
    const Tensor after = raised(set("accumulator", slot("accumulator") + square(g_)));
    const Tensor shrunk = g_ + (2 * rule.l2_shrinkage_regularization_strength * w_);
    const Tensor linear = set("linear", slot("linear") + (shrunk - ((after - before) / rate_ * w_)));
    const Tensor quadratic = (after / rate_) + (2 * (rule.l2_regularization_strength + (rule.beta / (2 * rate_))));
    return (clip(linear, -rule.l1_regularization_strength, rule.l1_regularization_strength) - linear) / quadratic;
  }

  Tensor operator()(const Adafactor& rule) const {
    const Tensor beta = 1 - power(t_, rule.beta_2_decay);
    const auto decayed = [&](const std::string& name, const Tensor& x) {
      return set(name, (beta * context_.state.read(slot_name(name, weight_), x.type())) + ((1 - beta) * x));
    };
    const Tensor squares = square(g_) + rule.epsilon_1;
    Tensor v;
    if (g_.rank() < 2) {
      v = decayed("velocity", squares);
    } else {
      const Tensor rows = decayed("row_velocity", mean(squares, {-1}));
      const Tensor columns = decayed("column_velocity", mean(squares, {-2}));
      v = set("velocity", expand_dims(rows / mean(rows, {-1}, true), -1) * expand_dims(columns, -2));
    }
    const Tensor step = g_ / sqrt(v);
    const Tensor alpha = maximum(rule.epsilon_2, root_mean_square(w_)) * minimum(rate_, 1 / sqrt(t_));
    return w_ - (alpha * (step / maximum(1, root_mean_square(step) / rule.clip_threshold)));
  }

 private:
  Tensor slot(const std::string& name) const { return context_.state.read(slot_name(name, weight_), g_.type()); }
  Tensor set(const std::string& name, const Tensor& value) const {
    write_if(context_.condition, context_.state, slot_name(name, weight_), value);
    return value;
  }

  /// Keras has these two forms of a slot's exponential moving average, which round differently.
  Tensor moved_towards(const std::string& name, const Tensor& x, double decay) const {
    return set(name, slot(name) + ((x - slot(name)) * (1 - decay)));
  }
  Tensor averaged(const std::string& name, const Tensor& x, double decay) const {
    return set(name, (decay * slot(name)) + ((1 - decay) * x));
  }

  const std::string& weight_;
  Tensor w_;
  Tensor g_;
  Tensor rate_;
  Tensor t_;
  const UpdateContext& context_;
};

void clip_gradients(const Optimizer& optimizer, std::vector<Tensor>& gradients) {
  const auto shrinking = [](const Tensor& squares, double bound) { return bound / maximum(sqrt(squares), bound); };
  Tensor all_squares = scalar(0);
  for (const Tensor& g : gradients) all_squares = all_squares + sum(square(g));
  for (Tensor& g : gradients) {
    if (optimizer.clipnorm) g = g * shrinking(sum(square(g)), *optimizer.clipnorm);
    if (optimizer.global_clipnorm) g = g * shrinking(all_squares, *optimizer.global_clipnorm);
    if (optimizer.clipvalue) g = clip(g, -*optimizer.clipvalue, *optimizer.clipvalue);
  }
}

/// With averaging, this slot has the iterate less the mean. So it starts at 0, and the mean is the weight itself.
std::string lead_name(const std::string& weight) { return slot_name("lead", weight); }

/// Returns the new mean. Iterates are weighted by a power of their number, as in Shamir and Zhang (2013), which needs
/// no horizon.
Tensor averaged_with(const Tensor& iterate, const std::string& weight, double share, const UpdateContext& context) {
  const Tensor before = context.state.read(weights_prefix + weight, iterate.type());
  const Tensor pull = 1 / (1 + (share * (context.number - 1)));
  const Tensor gap = iterate - before;
  write_if(context.condition, context.state, lead_name(weight), gap * (1 - pull));
  return before + (gap * pull);
}

}  // namespace

Tensor iterate_of(const Optimizer& optimizer, const std::string& weight, const TensorType& type, TracedState& state) {
  const Tensor value = state.read(weights_prefix + weight, type);
  return optimizer.averaging > 0 ? value + state.read(lead_name(weight), type) : value;
}

void apply_gradients(const Optimizer& optimizer, const std::vector<WeightInfo>& weights, std::vector<Tensor> gradients,
                     TracedState& state, double rate_factor, const Tensor& condition) {
  const OriginScope scope({.layer = "optimizer", .phase = Phase::update, .keep_float32 = true});
  const Tensor iterations = state.read(iterations_name, {DType::int32, {}});
  Tensor rate = state.read(learning_rate_name, {}) * rate_factor;
  if (optimizer.schedule)
    rate =
        rate * schedule_factor(*optimizer.schedule, iterations, state.read(schedule_length_name, schedule_length_type));
  clip_gradients(optimizer, gradients);
  UpdateContext context{state, rate, cast(iterations + 1, DType::float32), condition};
  if (const auto* nadam = std::get_if<Nadam>(&optimizer.rule)) {
    context.momentum_product = state.read(momentum_product_name, {}) * nadam_momentum(*nadam, context.number);
    write_if(condition, state, momentum_product_name, context.momentum_product);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string& name = weights[i].name;
    const OriginScope of_layer({name.substr(0, name.rfind('/')), Phase::update, true});
    const auto factor = optimizer.rate_factors.find(name);
    context.rate = factor == optimizer.rate_factors.end() ? rate : rate * factor->second;
    Tensor value = iterate_of(optimizer, name, gradients[i].type(), state);
    if (optimizer.weight_decay != 0 && !contains(optimizer.exclude_from_weight_decay, name))
      value = value - (value * optimizer.weight_decay * context.rate);
    value = std::visit(Descent(name, value, gradients[i], context), optimizer.rule);
    if (const std::optional<Constraint>& constraint = weights[i].constraint) value = constrained(value, *constraint);
    if (optimizer.averaging > 0) value = averaged_with(value, name, optimizer.averaging, context);
    write_if(condition, state, weights_prefix + name, value);
  }
  write_if(condition, state, iterations_name, iterations + 1);
}

}  // namespace fulltilt

// Optimizers and learning-rate schedules. Their arithmetic and their defaults are Keras's.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fulltilt/device.h"
#include "fulltilt/tensor.h"

namespace fulltilt {

#pragma GCC visibility push(default)

enum class Decay : uint8_t {
  constant,
  cosine,
  exponential,
  polynomial,
  inverse_time,
  cosine_restarts,
  piecewise,
  custom
};

/// A factor on the learning rate: a straight rise to 1 over the warm-up, and then the decay.
struct Schedule {
  Decay decay = Decay::constant;
  /// The length of the decay, counted from the end of the warm-up. By default it lasts until the end of the run.
  int64_t decay_steps = automatic;
  /// The factor after `decay_steps`. A cosine and a polynomial stay there, by default at 0. An exponential and an
  /// inverse time go on, by default from 0.01.
  std::optional<double> decay_to{};
  /// Makes an exponential or an inverse time fall only once every `decay_steps`.
  bool staircase = false;
  int64_t warmup_steps = 0;
  double warmup_from = 0;
  /// The exponent of a polynomial decay. With `cycle`, the factor rises again at the end, to fall over one more period.
  double power = 1;
  bool cycle = false;
  /// Each restart of a cosine is `t_mul` times as long as the one before, and `m_mul` times as high.
  double t_mul = 2;
  double m_mul = 1;
  /// For a piecewise decay: the factor up to and including each boundary, and one more for the steps after the last.
  std::vector<int64_t> boundaries{};
  std::vector<double> factors{};
  /// For a custom decay: the factor, from the int32 number of updates so far.
  std::function<Tensor(const Tensor&)> function{};
  /// The warm-up as a fraction of the run, below 1. It replaces `warmup_steps` in a schedule that lasts the whole run.
  double warmup_share = 0;
};

struct Sgd {
  double momentum = 0;
  bool nesterov = false;
};

struct Adam {
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
  bool amsgrad = false;
};

struct RmsProp {
  double rho = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  bool centered = false;
};

struct Adagrad {
  double initial_accumulator_value = 0.1;
  double epsilon = 1e-7;
};

struct Adadelta {
  double rho = 0.95;
  double epsilon = 1e-7;
};

struct Adamax {
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
};

struct Nadam {
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
};

struct Lion {
  double beta_1 = 0.9;
  double beta_2 = 0.99;
};

struct Lamb {
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-7;
};

struct Ftrl {
  double learning_rate_power = -0.5;
  double initial_accumulator_value = 0.1;
  double l1_regularization_strength = 0;
  double l2_regularization_strength = 0;
  double l2_shrinkage_regularization_strength = 0;
  double beta = 0;
};

struct Adafactor {
  double beta_2_decay = -0.8;
  double epsilon_1 = 1e-30;
  double epsilon_2 = 1e-3;
  double clip_threshold = 1;
  /// As in Keras, the rate of update t is at most 1 / sqrt(t) whether or not this is set.
  bool relative_step = true;
};

/// How the loss is scaled in float16, as by Keras's LossScaleOptimizer. An update whose gradients overflow is skipped,
/// and halves the scale.
struct LossScaling {
  double initial_scale = 32768;
  /// The scale doubles after this many updates in a row without an overflow.
  int64_t dynamic_growth_steps = 2000;
};

/// An update clips the gradients, decays the weights, follows the rule, and then applies the weights' constraints.
struct Optimizer {
  std::variant<Sgd, Adam, RmsProp, Adagrad, Adadelta, Adamax, Nadam, Lion, Lamb, Ftrl, Adafactor> rule = Adam{};
  double learning_rate = 1e-3;
  std::optional<Schedule> schedule{};
  /// Decoupled: each update takes `learning_rate * weight_decay` of every trainable weight away.
  double weight_decay = 0;
  /// Set at most one way to clip. `clipnorm` bounds each gradient's norm, and `global_clipnorm` their joint norm.
  std::optional<double> clipnorm{};
  std::optional<double> global_clipnorm{};
  std::optional<double> clipvalue{};
  /// The names of weights that do not decay.
  std::vector<std::string> exclude_from_weight_decay{};
  /// Only float16 training scales the loss, by default as `LossScaling{}` says. If this is set, a saved model's
  /// optimizer is a LossScaleOptimizer.
  std::optional<LossScaling> loss_scaling{};

  // Keras's optimizers lack the settings below, so a saved model's optimizer does too.

  /// Factors on the learning rate, by the name of a weight. Any other weight has 1.
  std::map<std::string, double> rate_factors{};
  /// Above 0, the model's weights are a running mean of the optimizer's iterates, over about this share of the updates
  /// so far. Training steps compute with the iterates, and all else sees the mean. It smooths the noise of a steady
  /// learning rate, as a decay would, for the memory of one more copy of the weights.
  double averaging = 0;
};

inline Optimizer sgd(double learning_rate = 0.01, Sgd rule = {}) { return {rule, learning_rate}; }
inline Optimizer adam(double learning_rate = 1e-3, Adam rule = {}) { return {rule, learning_rate}; }
inline Optimizer adamw(double learning_rate = 1e-3, double weight_decay = 0.004, Adam rule = {}) {
  return {rule, learning_rate, std::nullopt, weight_decay};
}
inline Optimizer rmsprop(double learning_rate = 1e-3, RmsProp rule = {}) { return {rule, learning_rate}; }

/// Parses text such as "adam" or "sgd,momentum=0.9,nesterov,clipnorm=1". Settings are named as the structs' fields are.
Optimizer parse_optimizer(std::string_view text);
/// Parses text such as "cosine" or "exponential,decay_steps=1000,decay_to=0.5,warmup_steps=100".
Schedule parse_schedule(std::string_view text);
/// The text that `parse_optimizer` or `parse_schedule` reads: the name, and the settings that differ from its defaults.
/// An optimizer's text leaves out its schedule.
std::string to_string(const Optimizer& optimizer);
std::string to_string(const Schedule& schedule);

#pragma GCC visibility pop

}  // namespace fulltilt

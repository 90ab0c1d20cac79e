// Optimizers and learning-rate schedules. Their arithmetic and their defaults are Keras's.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "fulltilt/device.h"

namespace fulltilt {

enum class Decay : uint8_t { constant, cosine, exponential };

/// A factor on the learning rate: a straight rise to 1 over the warm-up, and then the decay.
struct Schedule {
  Decay decay = Decay::constant;
  /// Counted from the end of the warm-up. By default, until the end of the run.
  int64_t decay_steps = automatic;
  /// The factor after `decay_steps`. A cosine stays there, and an exponential goes on. By default 0 and 0.01.
  std::optional<double> decay_to{};
  /// Makes an exponential fall only once every `decay_steps`.
  bool staircase = false;
  int64_t warmup_steps = 0;
  double warmup_from = 0;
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

/// An update clips the gradients, then decays the weights, then follows the rule.
struct Optimizer {
  std::variant<Sgd, Adam, RmsProp> rule = Adam{};
  double learning_rate = 1e-3;
  std::optional<Schedule> schedule{};
  /// Decoupled: each update takes `learning_rate * weight_decay` of every trainable weight away.
  double weight_decay = 0;
  /// At most one of these three. `clipnorm` bounds each gradient's norm, and `global_clipnorm` that of them all.
  std::optional<double> clipnorm{};
  std::optional<double> global_clipnorm{};
  std::optional<double> clipvalue{};
};

inline Optimizer sgd(double learning_rate = 0.01, Sgd rule = {}) { return {rule, learning_rate}; }
inline Optimizer adam(double learning_rate = 1e-3, Adam rule = {}) { return {rule, learning_rate}; }
inline Optimizer adamw(double learning_rate = 1e-3, double weight_decay = 0.004, Adam rule = {}) {
  return {rule, learning_rate, std::nullopt, weight_decay};
}
inline Optimizer rmsprop(double learning_rate = 1e-3, RmsProp rule = {}) { return {rule, learning_rate}; }

/// From text such as "adam" or "sgd,momentum=0.9,nesterov,clipnorm=1". The settings are named as above.
Optimizer parse_optimizer(std::string_view text);
/// From text such as "cosine" or "exponential,decay_steps=1000,decay_to=0.5,warmup_steps=100".
Schedule parse_schedule(std::string_view text);
/// What the two parsers read: the name, and the settings that differ from its defaults. The optimizer's schedule is
/// left out.
std::string to_string(const Optimizer& optimizer);
std::string to_string(const Schedule& schedule);

}  // namespace fulltilt

// The ranges of an optimizer's settings.
#include <cmath>

#include "core/check.h"
#include "nn/loss_scaling.h"
#include "nn/optimizer_rules.h"
#include "nn/schedules.h"

namespace fulltilt {
namespace {

void require_within(std::string_view setting, double value, double low, double high) {
  if (std::isnan(value) || value < low || value > high)
    fail("{} must be from {} to {}, not {}", setting, low, high, value);
}

void require_size(std::string_view setting, double value) {
  if (value < 0 || !std::isfinite(static_cast<float>(value))) fail("{} must be 0 or more, not {}", setting, value);
}

void validate(const Sgd& rule) { require_within("momentum", rule.momentum, 0, 1); }

/// Adam and its relatives divide by one minus a power of each beta.
template <class Rule>
  requires requires(Rule rule) { rule.beta_1 + rule.beta_2 + rule.epsilon; }
void validate(const Rule& rule) {
  if (rule.beta_1 == 1 || rule.beta_2 == 1) fail("beta_1 and beta_2 must be below 1");
  require_within("beta_1", rule.beta_1, 0, 1);
  require_within("beta_2", rule.beta_2, 0, 1);
  require_size("epsilon", rule.epsilon);
}

void validate(const RmsProp& rule) {
  require_within("rho", rule.rho, 0, 1);
  require_within("momentum", rule.momentum, 0, 1);
  require_size("epsilon", rule.epsilon);
}

void validate(const Adagrad& rule) {
  require_size("initial_accumulator_value", rule.initial_accumulator_value);
  require_size("epsilon", rule.epsilon);
}

void validate(const Adadelta& rule) {
  require_within("rho", rule.rho, 0, 1);
  require_size("epsilon", rule.epsilon);
}

void validate(const Lion& rule) {
  if (rule.beta_1 == 0) fail("beta_1 must be above 0");
  require_within("beta_1", rule.beta_1, 0, 1);
  require_within("beta_2", rule.beta_2, 0, 1);
}

void require_exponent_of_decay(std::string_view setting, double value) {
  if (value > 0 || !std::isfinite(static_cast<float>(value))) fail("{} must be 0 or less, not {}", setting, value);
}

void validate(const Ftrl& rule) {
  require_exponent_of_decay("learning_rate_power", rule.learning_rate_power);
  require_size("initial_accumulator_value", rule.initial_accumulator_value);
  require_size("l1_regularization_strength", rule.l1_regularization_strength);
  require_size("l2_regularization_strength", rule.l2_regularization_strength);
  require_size("l2_shrinkage_regularization_strength", rule.l2_shrinkage_regularization_strength);
  require_size("beta", rule.beta);
}

void validate(const Adafactor& rule) {
  require_exponent_of_decay("beta_2_decay", rule.beta_2_decay);
  require_size("epsilon_1", rule.epsilon_1);
  require_size("epsilon_2", rule.epsilon_2);
  if (rule.clip_threshold == 0) fail("clip_threshold must be above 0");
  require_size("clip_threshold", rule.clip_threshold);
}

}  // namespace

void validate_learning_rate(double rate) { require_size("the learning rate", rate); }

void validate(const Optimizer& optimizer) {
  std::visit([](const auto& rule) { validate(rule); }, optimizer.rule);
  validate_learning_rate(optimizer.learning_rate);
  require_size("weight_decay", optimizer.weight_decay);
  require_within("averaging", optimizer.averaging, 0, 1);
  for (const auto& [weight, factor] : optimizer.rate_factors) require_size("the rate factor of " + weight, factor);
  if (optimizer.schedule) validate(*optimizer.schedule);
  if (optimizer.loss_scaling) validate(*optimizer.loss_scaling);
  int bounds = 0;
  for (const auto& bound : {optimizer.clipnorm, optimizer.global_clipnorm, optimizer.clipvalue}) {
    if (bound && (*bound <= 0 || !std::isfinite(*bound)))
      fail("a bound on the gradients must be above 0, not {}", *bound);
    if (bound && ++bounds > 1) fail("give only one of clipnorm, global_clipnorm and clipvalue");
  }
}

}  // namespace fulltilt

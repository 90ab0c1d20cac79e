#include "state/training_state.h"

#include "nn/loss_scaling.h"
#include "nn/optimizer_slots.h"
#include "step/draws.h"

namespace fulltilt {
namespace {

/// The learning rate is one of a model's settings, and the seed is the trainer's alone.
bool is_optimizer_state(const std::string& name) {
  return (name.starts_with(optimizer_prefix) && name != learning_rate_name) || name == step_count_name;
}

/// An optimizer that is given to the trainer starts afresh. The model's own carries on, while it is of the same kind.
bool shares_optimizer(const TrainerConfig& trainer, const ModelContents& model) {
  const std::optional<Optimizer>& ours = trainer.requested_optimizer();
  const std::optional<Optimizer>& theirs = model.settings.optimizer;
  return !trainer.options().optimizer && ours && theirs && ours->rule.index() == theirs->rule.index();
}

}  // namespace

TrainingState::TrainingState(const TrainerConfig& trainer, Backend& backend)
    : trainer_(trainer), model_(trainer.model().contents()), variables_(backend) {
  initialize_counters();
}

TrainingState::~TrainingState() {
  if (owns_model()) model_.set_owner(nullptr);
}

void TrainingState::initialize_counters() {
  initialize(seed_name, seed_array(trainer_.options().seed));
  const std::optional<Optimizer>& optimizer = trainer_.requested_optimizer();
  if (!optimizer) return;
  initialize(iterations_name, Array::scalar<int32_t>(0));
  // A variable that is never set starts at zero.
  for (const Slot& slot : slots_of(*optimizer, model_.weights)) {
    if (slot.initial_value != 0) initialize(slot.name, slot.value_in({}));
  }
  if (trainer_.device().precision != Precision::float16) return;
  for (const auto& [name, value] : loss_scale_state(optimizer->loss_scaling.value_or(LossScaling{}).initial_scale))
    initialize(name, value);
}

void TrainingState::load(StateCopy copy) {
  load_model_changes();
  variables_.set_all(std::move(copy));
  has_news_ = true;
  take_ownership();
}

void TrainingState::load(const std::string& name, const Array& value) {
  load_model_changes();
  variables_.set(name, value);
  take_ownership();
}

void TrainingState::change(const std::string& name, const Array& value) {
  if (variables_.get(name) != value) variables_.set(name, value);
}

void TrainingState::load_model_changes() {
  if (owns_model()) return;
  // Another trainer of the same model may be its owner.
  model_.reclaim();
  if (model_version_ == model_.version()) return;
  has_news_ = true;
  const auto set = [&](const std::string& name, const Array& value) {
    if (name.starts_with(weights_prefix) && !variables_.was_given(name, value)) ++weight_changes_;
    variables_.set(name, value);
  };
  for (const WeightInfo& weight : model_.weights) set(weights_prefix + weight.name, model_.value(weight.name));
  for (const auto& [name, value] : model_.exported_variables()) {
    if (!model_.is_built() || !variables_.was_given(name, value)) set(name, value);
  }
  model_version_ = model_.version();
  if (!shares_optimizer(trainer_, model_)) return;
  for (const auto& [name, value] : model_.optimizer_state()) variables_.set(name, value);
  // A file has no count of steps. Starting it from the iterations keeps dropout from repeating its masks.
  if (!model_.optimizer_state().contains(step_count_name))
    variables_.set(step_count_name, Array::scalar(static_cast<uint32_t>(variables_.get(iterations_name).at(0))));
}

bool TrainingState::take_news() {
  load_model_changes();
  return std::exchange(has_news_, false);
}

void TrainingState::write_back() {
  if (owns_model()) model_.reclaim();
}

void TrainingState::write_back_what_survives() {
  try {
    variables_.get_all();
  } catch (const Error&) {
    roll_back();
  }
  write_back();
}

void TrainingState::return_to_model() {
  const VariableValues& values = variables_.commit();
  if (model_.exported) {
    VariableValues own = values;
    std::erase_if(own, [&](const auto& entry) { return !model_.exported_variables().contains(entry.first); });
    model_.replace_exported_variables(std::move(own));
    model_version_ = model_.version();
    return;
  }
  model_.settings = trainer_.settings();
  model_.unsupported = {};
  VariableValues optimizer_state;
  for (const auto& [name, value] : values) {
    if (name.starts_with(weights_prefix)) model_.set_value(name.substr(weights_prefix.size()), value);
    if (is_optimizer_state(name)) optimizer_state.emplace(name, value);
  }
  model_.set_optimizer_state(std::move(optimizer_state));
  model_version_ = model_.version();
  // The variable is a float32, so a rate that has not changed keeps the digits that it was given with.
  double& rate = model_.settings.optimizer.value().learning_rate;
  if (const double now = values.at(learning_rate_name).at(0); static_cast<float>(rate) != now) rate = now;
}

Array TrainingState::value(const std::string& name) {
  load_model_changes();
  return variables_.get(name);
}

const VariableValues& TrainingState::values() {
  load_model_changes();
  return variables_.get_all();
}

std::optional<std::string> TrainingState::non_finite_variable() {
  VariableValues checked = values();
  // A mask, or a metric's least value so far, may well be infinite.
  std::erase_if(checked, [](const auto& entry) { return entry.first.starts_with(other_state_prefix); });
  return variables_.non_finite_among(checked, trainer_.options().hardware.threads);
}

BufferPtr TrainingState::buffer(const StateArgument& argument) {
  load_model_changes();
  return variables_.buffer(argument);
}

void TrainingState::take_results(Task task, std::span<const StateArgument> donated, std::span<BufferPtr> results) {
  for (size_t i = 0; i < donated.size(); ++i) variables_.replace(donated[i], std::move(results[i]));
  // In the other tasks, native layers change only their count of random draws, which the model does not keep.
  if (task == Task::train || model_.exported) take_ownership();
}

void TrainingState::reset() {
  model_.set_optimizer_state({});
  variables_.set_all({});
  model_version_.reset();
  initialize_counters();
}

}  // namespace fulltilt

#include "train/step_tracer.h"

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/random.h"
#include "nn/optimizer_rules.h"

namespace fulltilt {
namespace {

const TensorType step_count_type{DType::uint32, {}};

const Tensor& only_target(const Batch& batch) {
  if (batch.targets.size() > 1)
    fail("the data has {} targets; for several, write a step of your own", batch.targets.size());
  if (!batch.y.defined()) fail("the data has no targets to compare the model's outputs with");
  return batch.y;
}

Tensor only_output(const std::vector<Tensor>& outputs) {
  if (outputs.size() != 1) fail("the model has {} outputs; for several, write a step of your own", outputs.size());
  return outputs[0];
}

Tensor forward_and_log(Step& step, const Batch& batch) {
  const Tensor outputs = only_output(step.forward(batch.inputs, step.mode()));
  Tensor loss = step.loss(batch, outputs);
  step.log("loss", loss);
  step.log_metrics(batch, outputs);
  return loss;
}

}  // namespace

Tensor Step::forward(const Tensor& x, Mode mode) { return only_output(forward(std::vector{x}, mode)); }

StepTracer::StepTracer(const ModelContents& model, const CompileSettings& settings, Mode mode)
    : model_(model), settings_(settings), mode_(mode), trainable_(model.weights) {
  std::erase_if(trainable_, [](const WeightInfo& weight) { return !weight.trainable; });
}

std::vector<Tensor> StepTracer::forward(const std::vector<Tensor>& inputs, Mode mode) {
  if (mode == Mode::training) require_training("run the model in training mode");
  return pick(trace_values(model_.architecture, inputs, mode, *this), model_.architecture.outputs);
}

Tensor StepTracer::loss(const Batch& batch, const Tensor& outputs) const {
  if (!settings_.loss) fail("there is no loss: the model was saved without one, and none was given");
  const OriginScope scope({.layer = "loss", .keep_float32 = true});
  const Tensor values = settings_.loss(only_target(batch), outputs);
  if (!batch.sample_weight.defined()) return mean(values);
  if (values.rank() == 0 || values.extent(0) != batch.sample_weight.size()) {
    fail("with sample or class weights the loss must give a value for each example, but gives {}",
         to_string(values.type()));
  }
  return mean(values * broadcast_in(batch.sample_weight, values.shape(), {0}));
}

std::vector<Tensor> StepTracer::parameters() const {
  std::vector<Tensor> values;
  values.reserve(trainable_.size());
  for (const WeightInfo& weight : trainable_)
    values.push_back(state_.read(weights_prefix + weight.name, {DType::float32, weight.shape}));
  return values;
}

void StepTracer::apply(const std::vector<Tensor>& gradients) {
  require_training("apply gradients");
  if (gradients.size() != trainable_.size()) {
    fail("the step applied {} gradients, but there are {} parameters", gradients.size(), trainable_.size());
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (const TensorType type{DType::float32, trainable_[i].shape}; gradients[i].type() != type) {
      fail("the gradient for '{}' is {}, not {}", trainable_[i].name, to_string(gradients[i].type()), to_string(type));
    }
  }
  apply_gradients(settings_.optimizer.value(), trainable_, gradients, state_);
}

void StepTracer::log(const std::string& name, const Tensor& value) {
  if (name.empty() || name == "epoch" || name == "learning_rate" || name.starts_with("val_")) {
    fail("a step cannot log '{}': the name is empty, or is one that the trainer uses", name);
  }
  if (!logs_.emplace(name, mean(value)).second) fail("the step logs '{}' twice", name);
}

void StepTracer::log_metrics(const Batch& batch, const Tensor& outputs) {
  const OriginScope scope({.layer = "metrics", .keep_float32 = true});
  for (const Metric& metric : settings_.metrics) {
    log(metric.name, in_context("metric " + metric.name, [&] { return metric.score(only_target(batch), outputs); }));
  }
}

const TracedState& StepTracer::finish() {
  if (mode_ == Mode::training) state_.write(step_count_name, state_.read(step_count_name, step_count_type) + 1);
  return state_;
}

Tensor StepTracer::weight(const WeightRequest& request) {
  const auto known = std::ranges::find(model_.weights, request.name, &WeightInfo::name);
  if (known->shape != request.shape) {
    fail("this input needs a weight of {}, but it has {}", to_string(request.shape), to_string(known->shape));
  }
  return state_.read(weights_prefix + request.name, {DType::float32, request.shape});
}

void StepTracer::update(const std::string& weight, const Tensor& value) {
  state_.write(weights_prefix + weight, value);
}

Tensor StepTracer::uniform(const std::string& path, const Shape& shape) {
  // Only training counts its steps, so elsewhere every batch would get the same numbers.
  require_training("draw random numbers");
  const Tensor seed = state_.read(seed_name, {DType::uint32, {2}});
  const auto word = [&](int64_t i) { return reshape(slice(seed, {i}, {1}), {}); };
  const Tensor step = state_.read(step_count_name, step_count_type);
  return fulltilt::random_uniform(derive_key({word(0), word(1)}, step, fmt::format("{}/{}", path, draws_[path]++)),
                                  shape);
}

void StepTracer::require_training(std::string_view action) const {
  if (mode_ != Mode::training) fail("only a training step can {}", action);
}

void default_train_step(Step& step, const Batch& batch) {
  const Tensor loss = forward_and_log(step, batch);
  step.apply(grad(loss, step.parameters()));
}

void default_test_step(Step& step, const Batch& batch) { forward_and_log(step, batch); }

}  // namespace fulltilt

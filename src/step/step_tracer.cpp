#include "step/step_tracer.h"

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/layers/kinds.h"
#include "nn/loss_scaling.h"
#include "nn/optimizer_rules.h"
#include "step/augmented_batch.h"
#include "step/draws.h"
#include "step/scoring.h"
#include "step/tracing_builder.h"

namespace fulltilt {
namespace {

const TensorType step_count_type{DType::uint32, {}};

Tensor only_output(const std::vector<Tensor>& outputs) {
  if (outputs.size() != 1)
    fail("the model has {} outputs; pass `forward` a list of inputs to get them all", outputs.size());
  return outputs[0];
}

Tensor forward_and_log(Step& step, const Batch& batch) {
  const std::vector<Tensor> outputs = step.forward(batch.inputs, step.mode());
  Tensor loss = step.loss(batch, outputs);
  step.log("loss", loss);
  step.log_metrics(batch, outputs);
  return loss;
}

}  // namespace

Tensor Step::forward(const Tensor& x, Mode mode) { return only_output(forward(std::vector{x}, mode)); }

StepTracer::StepTracer(const ModelContents& model, const CompileSettings& settings, Mode mode,
                       double learning_rate_scale)
    : model_(model),
      settings_(settings),
      mode_(mode),
      learning_rate_scale_(learning_rate_scale),
      trainable_(model.weights),
      terms_(loss_terms(settings, model.architecture.outputs.size())) {
  std::erase_if(trainable_, [](const WeightInfo& weight) { return !weight.trainable; });
  std::map<std::string, int> counts;
  for (const auto& [name, layer] : model.architecture.layers) {
    const std::string stem = snake_case(class_name(layer.config()));
    const int number = counts[stem]++;
    positional_names_[name] = number == 0 ? stem : fmt::format("{}_{}", stem, number);
  }
}

std::vector<Tensor> StepTracer::forward(const std::vector<Tensor>& inputs, Mode mode) {
  if (mode == Mode::training) require_training("run the model in training mode");
  activity_penalties_.clear();
  std::vector<Tensor> outputs;
  for (const Masked& output :
       pick(trace_values(model_.architecture, inputs, mode, *this), model_.architecture.outputs)) {
    outputs.push_back(output.tensor);
    if (output.mask.defined()) masks_[output.tensor] = output.mask;
  }
  return outputs;
}

std::vector<Masked> StepTracer::with_masks(const std::vector<Tensor>& outputs) const {
  if (outputs.size() != model_.architecture.outputs.size()) {
    fail("the model has {} output(s), but the step passed on {}", model_.architecture.outputs.size(), outputs.size());
  }
  std::vector<Masked> masked(outputs.begin(), outputs.end());
  for (Masked& output : masked) {
    if (masks_.contains(output.tensor)) output.mask = masks_.at(output.tensor);
  }
  return masked;
}

Tensor StepTracer::loss(const Batch& batch, const std::vector<Tensor>& outputs) const {
  if (terms_.empty()) fail("there is no loss: the model was not compiled with one, and none was given");
  const OriginScope scope({.layer = "loss", .keep_float32 = true});
  Tensor total;
  const auto add = [&](const Tensor& part) { total = total.defined() ? total + part : part; };
  for (const LossTerm& term : terms_) {
    const Comparison comparison = compare(batch, term.output, with_masks(outputs), terms_);
    const std::string owner = outputs.size() > 1
                                  ? fmt::format("the loss of '{}'", model_.architecture.output_names[term.output])
                                  : "the loss";
    const Tensor value = in_context(owner, [&] { return loss_of(term, comparison, target_scaling_); });
    add(term.weight == 1 ? value : value * term.weight);
  }
  std::ranges::for_each(activity_penalties_, add);
  for (const WeightRequest& weight : model_.outline.weights) {
    if (weight.trainable && weight.regularizer)
      add(penalty(*weight.regularizer, value_of(weight.name, {weight.dtype, weight.shape})));
  }
  return total;
}

std::vector<Tensor> StepTracer::parameters() const {
  std::vector<Tensor> values;
  values.reserve(trainable_.size());
  for (const WeightInfo& weight : trainable_) values.push_back(value_of(weight.name, {weight.dtype, weight.shape}));
  parameters_.insert(values.begin(), values.end());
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
  const Optimizer& optimizer = settings_.optimizer.value();
  Tensor is_in_range;
  if (gradient_scale_) {
    std::vector<UnscaledGradient> unscaled;
    unscaled.reserve(gradients.size());
    for (size_t i = 0; i < gradients.size(); ++i)
      unscaled.push_back({gradients[i], autocast_.contains(trainable_[i].name)});
    is_in_range = adjust_loss_scale(optimizer.loss_scaling.value_or(LossScaling{}), unscaled, state_);
  }
  apply_gradients(optimizer, trainable_, gradients, state_, learning_rate_scale_, is_in_range);
}

void StepTracer::scale_loss() {
  gradient_scale_.emplace([this](const std::vector<Tensor>& sources) { return loss_scale_for(sources); });
}

Tensor StepTracer::loss_scale_for(const std::vector<Tensor>& sources) {
  // A gradient for anything else, such as an adversarial input, feeds the forward pass, which must never overflow.
  const bool is_for_weights = std::ranges::any_of(sources, [&](const Tensor& x) { return parameters_.contains(x); });
  return is_for_weights ? state_.read(loss_scale_name, {}) : Tensor{};
}

void StepTracer::log(const std::string& name, const Tensor& value) { record(name, mean(value)); }

void StepTracer::record(const std::string& name, const Tensor& value) {
  if (name.empty() || name == "epoch" || name == "learning_rate" || name.starts_with("val_")) {
    fail("a step cannot log '{}': the name is empty, or is one that the trainer uses", name);
  }
  if (!logs_.emplace(name, value).second) fail("the step logs '{}' twice", name);
}

void StepTracer::log_metrics(const Batch& batch, const std::vector<Tensor>& outputs) {
  const OriginScope scope({.layer = "metrics", .keep_float32 = true});
  const std::vector<std::string>& output_names = model_.architecture.output_names;
  const std::vector<std::string> names = metric_log_names(settings_.metrics, output_names);
  for (size_t i = 0; i < names.size(); ++i) {
    const Metric& metric = settings_.metrics[i];
    const auto [value, is_tally] = in_context("metric " + names[i], [&] {
      Comparison comparison = compare(batch, metric.output, with_masks(outputs), terms_);
      for (Tensor* part : {&comparison.targets, &comparison.weights}) {
        if (part->defined() && unmixed_.contains(*part)) *part = unmixed_.at(*part);
      }
      return measure(metric, comparison, comparison.is_of_first_target ? target_scaling_ : Tensor{});
    });
    record(names[i], is_tally ? value : mean(value));
  }
  if (terms_.size() < 2) return;
  // Where the outputs of one nested model share its name, Keras reports the last.
  std::map<std::string, Tensor> losses;
  for (const LossTerm& term : terms_) {
    const Comparison comparison = compare(batch, term.output, with_masks(outputs), terms_);
    losses[output_names[term.output] + "_loss"] = loss_of(term, comparison, target_scaling_);
  }
  for (const auto& [name, value] : losses) record(name, value);
}

Batch StepTracer::augmented(const Model& model, const Batch& batch, const Augmentation& augmentation) {
  const Draw draw = training_draws(state_.read(seed_name, seed_type), state_.read(counter(), step_count_type));
  AugmentedBatch result = augment_batch(augmentation, model, batch, terms_, draw);
  terms_ = std::move(result.terms);
  unmixed_ = std::move(result.unmixed);
  return result.batch;
}

Batch StepTracer::viewed(const Model& model, const Batch& batch, const Augmentation& augmentation,
                         const Tensor& example_offsets) {
  const Tensor view = state_.read(view_name, {DType::uint32, {2}});
  const Tensor positions = slice(view, {1}, {1}) + cast(example_offsets, DType::uint32);
  const Draw draw =
      view_draws(augmentation, state_.read(seed_name, seed_type), reshape(slice(view, {0}, {1}), {}), positions);
  return augment_batch(augmentation, model, batch, {}, draw).batch;
}

void StepTracer::measure_in_original_units(const TensorType& scaling) {
  target_scaling_ = state_.read(target_scaling_name, scaling);
}

const std::string& StepTracer::counter() const {
  return mode_ == Mode::training ? step_count_name : inference_count_name;
}

const TracedState& StepTracer::finish() {
  if (mode_ == Mode::training || !draws_.empty()) state_.write(counter(), state_.read(counter(), step_count_type) + 1);
  return state_;
}

Tensor StepTracer::weight(const WeightRequest& request) {
  const auto known = std::ranges::find(model_.weights, request.name, &WeightInfo::name);
  if (known->shape != request.shape) {
    fail("this input needs a weight of {}, but it has {}", to_string(request.shape), to_string(known->shape));
  }
  if (!OriginScope::current().keep_float32 && is_autocast(request.name)) autocast_.insert(request.name);
  return value_of(request.name, {request.dtype, request.shape});
}

Tensor StepTracer::value_of(const std::string& weight, const TensorType& type) const {
  Tensor stored = state_.read(weights_prefix + weight, type);
  if (mode_ != Mode::training || !settings_.optimizer || settings_.optimizer->averaging == 0 ||
      std::ranges::count(trainable_, weight, &WeightInfo::name) == 0)
    return stored;
  // Gradients are taken for the very tensor that the model used.
  if (!iterates_.contains(stored)) {
    const OriginScope scope({.layer = weight.substr(0, weight.rfind('/')), .keep_float32 = true});
    iterates_[stored] = iterate_of(*settings_.optimizer, weight, type, state_);
  }
  return iterates_.at(stored);
}

void StepTracer::update(const std::string& weight, const Tensor& value) {
  if (mode_ != Mode::training) return;
  const std::string name = weights_prefix + weight;
  // A batch that overflows float16 must not spoil the moving statistics permanently.
  state_.write(name,
               gradient_scale_ ? where(less(abs(value), INFINITY), value, state_.read(name, value.type())) : value);
}

ImportedResults StepTracer::build(const Imported& layer, const ImportedCall& call) {
  TracingBuilder builder(model_, *this);
  return layer.build(builder, call);
}

WordPair StepTracer::random_key(const std::string& caller, const std::string& path) {
  const Tensor seed = state_.read(seed_name, seed_type);
  const Tensor step = state_.read(counter(), step_count_type);
  std::string own = path;
  // After a layer's name comes its seed, if it has one.
  if (positional_names_.contains(caller) && path.starts_with(caller))
    own = path == caller ? positional_names_.at(caller) : "/seed" + path.substr(caller.size());
  return step_key(seed, step, fmt::format("{}/{}", own, draws_[caller]++));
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

#include <utility>

#include "core/check.h"
#include "core/offload.h"
#include "models/model_contents.h"
#include "nn/initializers.h"
#include "nn/traced_state.h"

namespace fulltilt {
namespace {

std::vector<WeightInfo> weights_in(const Outline& outline) {
  std::vector<WeightInfo> weights;
  weights.reserve(outline.weights.size());
  for (const WeightRequest& request : outline.weights)
    weights.push_back(
        {request.name, request.shape, request.trainable, request.updated_by_layer, request.dtype, request.constraint});
  return weights;
}

}  // namespace

std::vector<LossTerm> loss_terms(const CompileSettings& settings, size_t outputs) {
  if (!settings.loss_terms.empty() || !settings.loss) return settings.loss_terms;
  std::vector<LossTerm> terms(outputs, {settings.loss});
  for (size_t i = 0; i < outputs; ++i) terms[i].output = i;
  return terms;
}

ModelContents::ModelContents(Architecture wiring, ModelOptions model_options)
    : architecture(std::move(wiring)),
      options(std::move(model_options)),
      outline(fulltilt::outline(architecture)),
      weights(weights_in(outline)),
      values_(weights.size()) {
  for (const WeightInfo& weight : weights) positions_.emplace(weight.name, positions_.size());
}

size_t ModelContents::position(std::string_view name) const {
  const auto found = positions_.find(name);
  if (found == positions_.end()) fail("the model has no weight '{}'; Model::weights lists those that it has", name);
  return found->second;
}

const Array& ModelContents::value(std::string_view name) {
  reclaim();
  const size_t i = position(name);
  std::optional<Array>& value = values_[i];
  if (!value) value = offloaded(initial_value(outline.weights[i], Random(options.seed, name)));
  return *value;
}

void ModelContents::set_value(std::string_view name, const Array& value) {
  reclaim();
  const size_t i = position(name);
  if (const TensorType type{weights[i].dtype, weights[i].shape}; value.type() != type) {
    fail("the weight '{}' is {}, and cannot be set to {}", name, to_string(type), to_string(value.type()));
  }
  if (values_[i] == value) return;
  values_[i] = offloaded(value);
  ++version_;
}

const std::map<std::string, Array>& ModelContents::optimizer_state() {
  reclaim();
  return optimizer_state_;
}

void ModelContents::set_optimizer_state(std::map<std::string, Array> state) {
  reclaim();
  optimizer_state_ = std::move(state);
  ++version_;
}

const std::map<std::string, Array>& ModelContents::exported_variables() {
  reclaim();
  return exported_variables_;
}

std::map<std::string, Array> ModelContents::take_exported_variables() {
  reclaim();
  ++version_;
  return std::exchange(exported_variables_, {});
}

void ModelContents::replace_exported_variables(std::map<std::string, Array> values) {
  values.merge(exported_variables_);
  exported_variables_ = std::move(values);
  ++version_;
}

void ModelContents::set_exported_variables(const std::map<std::string, Array>& values) {
  for (const auto& [name, value] : values) {
    // A step that is built in Python gets its rates as variables, which change far more often than any weight is read.
    if (!is_built() || !exported_variables_.contains(name)) reclaim();
    const auto [known, is_new] = exported_variables_.try_emplace(name, value);
    if (known->second.type() != value.type())
      fail("the variable '{}' is {}, and cannot be set to {}", name, to_string(known->second.type()),
           to_string(value.type()));
    if (owner_ != nullptr) {
      owner_->change(name, value);
    } else if (is_new || known->second != value) {
      known->second = value;
      ++version_;
    }
  }
}

const TensorType& ModelContents::exported_type(const std::string& name) const {
  const auto found = exported_variables_.find(name);
  if (found == exported_variables_.end())
    fail("an exported step uses the variable '{}', but has not given its value", name);
  return found->second.type();
}

uint64_t ModelContents::exported_weight_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [name, value] : exported_variables_)
    bytes += name.starts_with(optimizer_prefix) ? 0 : byte_size(value.type());
  return bytes;
}

void ModelContents::reclaim() {
  if (owner_ != nullptr) std::exchange(owner_, nullptr)->return_to_model();
}

Model::Model(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs, const ModelOptions& options)
    : contents_(std::make_shared<ModelContents>(connect(inputs, outputs), options)) {
  for (const auto& [name, layer] : contents_->architecture.layers) {
    if (name.find('/') != std::string::npos) fail("a layer's name cannot hold a '/', as '{}' does", name);
  }
}

const std::string& Model::name() const { return contents_->options.name; }

const std::vector<WeightInfo>& Model::weights() const { return contents_->weights; }

std::vector<Shape> Model::input_shapes() const {
  std::vector<Shape> shapes;
  for (const Architecture::Input& own : contents_->architecture.inputs) shapes.push_back(own.example.shape);
  return shapes;
}

int64_t Model::parameter_count() const {
  int64_t count = 0;
  for (const WeightInfo& weight : weights()) count += weight.trainable ? element_count(weight.shape) : 0;
  return count;
}

Array Model::weight(std::string_view name) const { return contents_->value(name); }

void Model::set_weight(std::string_view name, const Array& value) { contents_->set_value(name, value); }

const CompileSettings& Model::settings() const {
  contents_->reclaim();
  return contents_->settings;
}

Model sequential(const Shape& example, const std::vector<Layer>& layers, const ModelOptions& options) {
  const Symbol first = input(example);
  Symbol last = first;
  for (const Layer& layer : layers) last = layer(last);
  Model model({first}, {last}, options);
  // Keras's Sequential takes each layer once, and none that has several results.
  const Architecture& architecture = model.contents().architecture;
  model.contents().is_sequential =
      !layers.empty() && architecture.layers.size() == layers.size() && architecture.calls.size() == layers.size();
  return model;
}

}  // namespace fulltilt

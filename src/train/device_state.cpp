#include "train/device_state.h"

#include "nn/traced_state.h"

namespace fulltilt {

DeviceState::~DeviceState() {
  if (leads_) model_.fetch_newer = nullptr;
}

BufferPtr& DeviceState::buffer(const std::string& name, const TensorType& type) {
  downloaded_.clear();
  BufferPtr& buffer = buffers_[name];
  if (!buffer) buffer = backend_.upload(Array(type));
  return buffer;
}

void DeviceState::set(const std::string& name, const Array& value) {
  downloaded_.clear();
  buffers_[name] = backend_.upload(value);
  on_host_[name] = value;
}

const std::map<std::string, Array>& DeviceState::get_all() {
  if (!downloaded_.empty()) return downloaded_;
  std::vector<BufferPtr> buffers;
  for (const auto& entry : buffers_) buffers.push_back(entry.second);
  auto entry = buffers_.begin();
  for (const Array& array : backend_.download_all(buffers)) downloaded_.emplace((entry++)->first, array);
  return downloaded_;
}

void DeviceState::set_all(const std::map<std::string, Array>& state) {
  follow_model();
  buffers_.clear();
  on_host_.clear();
  for (const auto& [name, value] : state) set(name, value);
}

void DeviceState::follow_model() {
  if (leads_) return;
  model_.catch_up();
  if (model_version_ == model_.version()) return;
  for (const WeightInfo& weight : model_.weights) set(weights_prefix + weight.name, model_.value(weight.name));
  model_version_ = model_.version();
  const std::optional<Optimizer>& theirs = model_.settings.optimizer;
  if (!shared_optimizer_ || !theirs || theirs->rule.index() != shared_optimizer_->rule.index()) return;
  for (const auto& [name, value] : model_.optimizer_state) set(name, value);
  // A file has no count of steps. Starting it from the iterations keeps dropout from repeating its masks.
  if (!model_.optimizer_state.contains(step_count_name)) {
    set(step_count_name, Array::scalar(static_cast<uint32_t>(get(iterations_name).at(0))));
  }
}

void DeviceState::lead_model(const CompileSettings& settings) {
  leads_ = true;
  model_.fetch_newer = [this, &settings] { write_to_model(settings); };
}

void DeviceState::roll_back() {
  downloaded_.clear();
  buffers_.clear();
  for (const auto& [name, value] : on_host_) buffers_[name] = backend_.upload(value);
}

void DeviceState::write_to_model(const CompileSettings& settings) {
  leads_ = false;
  model_.settings = settings;
  model_.unsupported = {};
  model_.optimizer_state.clear();
  on_host_ = get_all();
  for (const auto& [name, value] : on_host_) {
    if (name.starts_with(weights_prefix)) model_.set_value(name.substr(weights_prefix.size()), value);
    if ((name.starts_with(optimizer_prefix) && name != learning_rate_name) || name == step_count_name)
      model_.optimizer_state.emplace(name, value);
  }
  model_version_ = model_.version();
  double& rate = model_.settings.optimizer.value().learning_rate;
  if (const double now = on_host_.at(learning_rate_name).at(0); static_cast<float>(rate) != now) rate = now;
}

}  // namespace fulltilt

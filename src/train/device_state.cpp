#include "train/device_state.h"

#include "nn/traced_state.h"

namespace fulltilt {

DeviceState::~DeviceState() {
  if (leads_) model_.fetch_newer = nullptr;
}

BufferPtr& DeviceState::buffer(const std::string& name, const TensorType& type) {
  BufferPtr& buffer = buffers_[name];
  if (!buffer) buffer = backend_.upload(Array(type));
  return buffer;
}

std::map<std::string, Array> DeviceState::get_all() const {
  std::map<std::string, Array> state;
  for (const auto& entry : buffers_) state.emplace(entry.first, get(entry.first));
  return state;
}

void DeviceState::set_all(const std::map<std::string, Array>& state) {
  follow_model();
  buffers_.clear();
  for (const auto& [name, value] : state) set(name, value);
}

void DeviceState::follow_model() {
  if (leads_) return;
  model_.catch_up();
  if (model_version_ == model_.version()) return;
  for (const WeightInfo& weight : model_.weights) set(weights_prefix + weight.name, model_.value(weight.name));
  model_version_ = model_.version();
}

void DeviceState::lead_model(const CompileSettings& settings) {
  leads_ = true;
  model_.fetch_newer = [this, &settings] { write_to_model(settings); };
}

void DeviceState::return_to_model() {
  if (!leads_) return;
  leads_ = false;
  model_.fetch_newer = nullptr;
  model_version_.reset();
  std::erase_if(buffers_, [](const auto& entry) {
    return entry.first.starts_with(optimizer_prefix) && entry.first != iterations_name &&
           entry.first != learning_rate_name;
  });
}

void DeviceState::write_to_model(const CompileSettings& settings) {
  leads_ = false;
  model_.settings = settings;
  model_.unsupported = {};
  model_.optimizer_state.clear();
  for (const auto& [name, value] : get_all()) {
    if (name.starts_with(weights_prefix)) model_.set_value(name.substr(weights_prefix.size()), value);
    if (name.starts_with(optimizer_prefix) && name != learning_rate_name) model_.optimizer_state.emplace(name, value);
  }
  model_version_ = model_.version();
  double& rate = model_.settings.optimizer.value().learning_rate;
  if (const double now = get(learning_rate_name).at(0); static_cast<float>(rate) != now) rate = now;
}

}  // namespace fulltilt

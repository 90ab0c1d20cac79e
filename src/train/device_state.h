// A model's state on a device, and keeping the model's own copy in step with it.
#pragma once

#include "backend/backend.h"
#include "models/model_contents.h"

namespace fulltilt {

/// Copies go either way only when they are needed: to the model when it is looked at, and here before an execution.
class DeviceState {
 public:
  DeviceState(Backend& backend, ModelContents& model) : backend_(backend), model_(model) {}
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  /// Zeros, if it was never set.
  BufferPtr& buffer(const std::string& name, const TensorType& type);
  Array get(const std::string& name) const { return backend_.download(*buffers_.at(name)); }
  void set(const std::string& name, const Array& value) { buffers_[name] = backend_.upload(value); }
  std::map<std::string, Array> get_all() const;
  /// Drops everything else, so the weights must be among `state`.
  void set_all(const std::map<std::string, Array>& state);

  /// Takes the model's weights, if they were changed by anyone else.
  void follow_model();
  /// Notes that the state here is now the newest, and was reached with `settings`, which must stay alive.
  void lead_model(const CompileSettings& settings);
  /// Gives up all that the model has not fetched yet. The optimizer's slots start again from zero.
  void return_to_model();

 private:
  void write_to_model(const CompileSettings& settings);

  Backend& backend_;
  ModelContents& model_;
  std::map<std::string, BufferPtr> buffers_;
  std::optional<uint64_t> model_version_;
  bool leads_ = false;
};

}  // namespace fulltilt

// Named arrays of any type, each kept on a device from when a program first needs it.
#pragma once

#include "backend/backend.h"
#include "step/loop_program.h"

namespace fulltilt {

using VariableValues = std::map<std::string, Array>;

/// A variable on the device. The buffer is opaque, so it may be one that another runtime has allocated.
struct DeviceValue {
  BufferPtr buffer;
  /// If each replica has only a shard of the variable, the type of the whole.
  std::optional<TensorType> whole{};
  /// Whether the host has the same value, as it does of a frozen weight.
  bool is_unchanged = false;
};

/// Every variable at one moment. A value on the device takes the place of a value of the same name on the host.
struct StateCopy {
  VariableValues on_host;
  std::map<std::string, DeviceValue> on_device{};
};

/// It knows nothing of models or optimizers: a variable's name is only its key.
class DeviceVariables {
 public:
  explicit DeviceVariables(Backend& backend) : backend_(backend), shares_buffers_(backend.traits().shares_buffers) {}

  /// Uploads the variable if need be. One that was never set is zeros.
  const BufferPtr& buffer(const StateArgument& argument);
  /// Takes a program's result as the variable's new value.
  void replace(const StateArgument& argument, BufferPtr result);
  const DeviceValue& on_device(const std::string& name) const { return current_.on_device.at(name); }

  /// If the back end shares its buffers, this and `get_all` give deferred arrays, and download only scalars.
  Array get(const std::string& name) const;
  /// Downloads every variable, unless none has changed since the last call.
  const VariableValues& get_all();
  /// Makes `get_all` give copies on the disk, until a variable changes.
  void download_to_disk();
  /// Of the variables that programs have written.
  uint64_t changed_bytes() const;
  void set(const std::string& name, const Array& value);
  /// Whether the last `set` or `commit` left this very array as the variable's value.
  bool was_given(const std::string& name, const Array& value) const;
  void set_all(StateCopy copy);
  /// The name of one that is NaN or infinite. Of a value that is spread over hosts, it sees only this host's part.
  std::optional<std::string> non_finite_among(const VariableValues& values, int64_t threads) const;
  /// If the back end shares its buffers, a deferred array that the model's owner and the device can both use with no
  /// copy. Until then it takes none of the device's memory, and of a sharded value this host keeps only its shards.
  Array held_for_device(const Array& value, bool is_sharded) const;

  /// Makes the current values those that `roll_back` returns to.
  const VariableValues& commit() { return current_.on_host = get_all(); }
  /// Drops the device's buffers, and with them all that programs have done since the last `commit` or `set`.
  void roll_back();

 private:
  BufferPtr upload(const Array& value, bool is_sharded) const;
  bool stays_on_device(const DeviceValue& held) const;

  Backend& backend_;
  bool shares_buffers_;
  /// Its arrays share their memory with the model's.
  StateCopy current_;
  /// The last result of `get_all`, until any variable may have changed.
  VariableValues downloaded_;
};

}  // namespace fulltilt

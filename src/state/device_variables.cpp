#include "state/device_variables.h"

#include "core/offload.h"
#include "data/values.h"

namespace fulltilt {

const BufferPtr& DeviceVariables::buffer(const StateArgument& argument) {
  downloaded_.clear();
  const auto& [name, type, is_sharded] = argument;
  const auto held = current_.on_device.find(name);
  if (held != current_.on_device.end() && held->second.whole.has_value() == is_sharded) return held->second.buffer;
  const bool is_from_host =
      held != current_.on_device.end() ? held->second.is_unchanged : current_.on_host.contains(name);
  const Array value = held != current_.on_device.end() || is_from_host ? get(name) : Array(type);
  current_.on_device.erase(name);
  const DeviceValue fresh{upload(value, is_sharded), is_sharded ? std::optional(type) : std::nullopt, is_from_host};
  return current_.on_device.emplace(name, fresh).first->second.buffer;
}

void DeviceVariables::replace(const StateArgument& argument, BufferPtr result) {
  downloaded_.clear();
  current_.on_device[argument.name] = {std::move(result),
                                       argument.is_sharded ? std::optional(argument.type) : std::nullopt};
}

BufferPtr DeviceVariables::upload(const Array& value, bool is_sharded) const {
  if (BufferPtr placed = value.source() ? backend_.place(value, is_sharded) : nullptr) return placed;
  const Array whole = value.fetched();
  if (!is_sharded) return backend_.upload(whole);
  const Replicas replicas = backend_.replicas();
  std::vector<Array> shards;
  for (const int64_t replica : axis_range(replicas.local, replicas.first)) {
    const std::span<std::byte> shard = shards.emplace_back(shard_type(whole.type(), replicas.count)).mutable_bytes();
    const std::span<const std::byte> rest =
        whole.bytes().subspan(std::min(replica * shard.size(), whole.bytes().size()));
    std::ranges::copy(rest.first(std::min(shard.size(), rest.size())), shard.begin());
  }
  return backend_.upload_each(shards);
}

Array DeviceVariables::held_for_device(const Array& value, bool is_sharded) const {
  if (!shares_buffers_ || value.dtype() != DType::float32 || value.size() <= 1) return value;
  const BufferPtr buffer = upload(value, is_sharded);
  const Array shared = backend_.share(buffer, value.type(), is_sharded);
  backend_.move_to_host(buffer);
  return shared;
}

/// The host reads scalars, such as counters, anyway.
bool DeviceVariables::stays_on_device(const DeviceValue& held) const {
  return shares_buffers_ && !held.buffer->type().shape.empty();
}

Array DeviceVariables::get(const std::string& name) const {
  if (!current_.on_device.contains(name) || current_.on_device.at(name).is_unchanged) return current_.on_host.at(name);
  const DeviceValue& held = current_.on_device.at(name);
  if (stays_on_device(held))
    return backend_.share(held.buffer, held.whole.value_or(held.buffer->type()), held.whole.has_value());
  if (!held.whole) return backend_.download(*held.buffer);
  Array whole(*held.whole);
  std::span<std::byte> left = whole.mutable_bytes();
  for (const Array& shard : backend_.download_each(*held.buffer)) {
    const size_t size = std::min(shard.bytes().size(), left.size());
    std::ranges::copy(shard.bytes().first(size), left.begin());
    left = left.subspan(size);
  }
  return whole;
}

void DeviceVariables::set(const std::string& name, const Array& value) {
  downloaded_.clear();
  current_.on_device.erase(name);
  current_.on_host[name] = value;
}

const VariableValues& DeviceVariables::get_all() {
  if (!downloaded_.empty()) return downloaded_;
  VariableValues all;
  std::vector<std::string> names;
  std::vector<BufferPtr> buffers;
  for (const auto& [name, held] : current_.on_device) {
    if (held.is_unchanged || held.whole || stays_on_device(held)) {
      all.emplace(name, get(name));
      continue;
    }
    names.push_back(name);
    buffers.push_back(held.buffer);
  }
  auto name = names.begin();
  for (const Array& array : backend_.download_all(buffers)) all.emplace(*name++, array);
  downloaded_ = std::move(all);
  downloaded_.insert(current_.on_host.begin(), current_.on_host.end());
  return downloaded_;
}

void DeviceVariables::download_to_disk() {
  get_all();
  for (const auto& [name, held] : current_.on_device) {
    if (!held.is_unchanged) downloaded_.at(name) = on_disk(downloaded_.at(name));
  }
}

uint64_t DeviceVariables::changed_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [name, held] : current_.on_device) bytes += held.is_unchanged ? 0 : byte_size(held.buffer->type());
  return bytes;
}

std::optional<std::string> DeviceVariables::non_finite_among(const VariableValues& values, int64_t threads) const {
  VariableValues on_host;
  std::vector<std::string> names;
  std::vector<Array> deferred;
  for (const auto& [name, value] : values) {
    if (!value.source()) {
      on_host.emplace(name, value);
    } else if (value.dtype() == DType::float32) {
      names.push_back(name);
      deferred.push_back(value);
    }
  }
  if (std::optional<std::string> name = fulltilt::non_finite_among(on_host, threads); name || deferred.empty())
    return name;
  const std::vector<std::optional<bool>> are_finite = backend_.are_finite(deferred);
  for (size_t i = 0; i < names.size(); ++i) {
    if (are_finite[i] == false ||
        (!are_finite[i] && fulltilt::non_finite_among({{names[i], deferred[i].fetched()}}, 1)))
      return names[i];
  }
  return std::nullopt;
}

bool DeviceVariables::was_given(const std::string& name, const Array& value) const {
  const auto held = current_.on_host.find(name);
  if (held == current_.on_host.end() || held->second.source() != value.source()) return false;
  return value.source() || held->second.bytes().data() == value.bytes().data();
}

void DeviceVariables::set_all(StateCopy copy) {
  downloaded_.clear();
  current_ = std::move(copy);
}

void DeviceVariables::roll_back() {
  downloaded_.clear();
  current_.on_device.clear();
}

}  // namespace fulltilt

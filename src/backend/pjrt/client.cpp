#include "backend/pjrt/client.h"

#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>

#include "backend/gpu_spec.h"
#include "core/check.h"
#include "core/integers.h"

namespace fulltilt::pjrt {
namespace {

PJRT_Buffer_Type buffer_type(DType dtype) {
  switch (dtype) {
    case DType::boolean: return PJRT_Buffer_Type_PRED;
    case DType::uint8: return PJRT_Buffer_Type_U8;
    case DType::int32: return PJRT_Buffer_Type_S32;
    case DType::uint32: return PJRT_Buffer_Type_U32;
    case DType::float32: return PJRT_Buffer_Type_F32;
    case DType::bfloat16: return PJRT_Buffer_Type_BF16;
    case DType::float16: return PJRT_Buffer_Type_F16;
  }
  fault("unknown element type");
}

std::shared_ptr<PJRT_Client> create(const Plugin& plugin, const Settings& settings) {
  const std::vector<PJRT_NamedValue> options = named_values(settings);
  // The promise is destroyed before the watcher is joined, which releases the watcher however this function ends.
  std::jthread watcher;
  std::promise<void> finished;
  watcher = std::jthread([end = finished.get_future()] {
    if (end.wait_for(std::chrono::seconds(30)) == std::future_status::ready) return;
    warn("the device has not opened after 30 s. One host of a TPU pod slice waits for the others forever: {}",
         several_hosts_advice);
  });
  PJRT_Client* client =
      FULLTILT_PJRT(plugin, Client_Create, .create_options = options.data(), .num_options = options.size()).client;
  return FULLTILT_PJRT_OWN(plugin, Client, client, client);
}

int64_t compute_capability_of(const Plugin& plugin, PJRT_DeviceDescription* about) {
  const auto found = FULLTILT_PJRT(plugin, DeviceDescription_Attributes, .device_description = about);
  for (const PJRT_NamedValue& value : std::span(found.attributes, found.num_attributes)) {
    if (std::string_view(value.name, value.name_size) != "compute_capability" || value.type != PJRT_NamedValue_kString)
      continue;
    // Such as "7.5" or "9.0a".
    const std::string text(value.string_value, value.value_size);
    char* point = nullptr;
    const int64_t major = std::strtol(text.c_str(), &point, 10);
    return (10 * major) + (*point == '.' ? std::strtol(point + 1, nullptr, 10) : 0);
  }
  return 0;
}

}  // namespace

std::shared_ptr<Client> Client::of(const PluginOptions& options) {
  static std::mutex mutex;
  static std::map<std::pair<const Plugin*, Settings>, std::weak_ptr<Client>> clients;
  static auto& kept_open = *new std::vector<std::shared_ptr<Client>>();
  const std::scoped_lock lock(mutex);
  for (const auto& [name, value] : options.environment) setenv(name.c_str(), value.c_str(), 1);
  const Plugin& plugin = Plugin::load(options.path, options.libraries);
  if (std::shared_ptr<Client> open = clients[{&plugin, options.client}].lock()) {
    if (open->pool_limit_ < options.memory_limit.value_or(UINT64_MAX)) {
      warn(
          "the GPU's memory was reserved for an earlier trainer's limit of {} MiB, which holds for this one too; "
          "delete "
          "that trainer or its model first to get more",
          open->pool_limit_ >> 20);
    }
    return open;
  }
  Settings settings = options.client;
  if (options.allocator) settings.merge(options.allocator(options));
  auto client = std::make_shared<Client>(plugin, settings);
  if (options.allocator) client->pool_limit_ = options.memory_limit.value_or(UINT64_MAX);
  clients[{&plugin, options.client}] = client;
  if (options.stays_open) kept_open.push_back(client);
  return client;
}

Client::Client(const Plugin& plugin, const Settings& settings) : plugin_(plugin), handle_(create(plugin, settings)) {
  const auto platform = FULLTILT_PJRT(plugin, Client_PlatformName, .client = handle());
  platform_ = platform_named({platform.platform_name, platform.platform_name_size});
  const auto devices = FULLTILT_PJRT(plugin, Client_AddressableDevices, .client = handle());
  if (devices.num_addressable_devices == 0) fail("the plugin finds no device");
  devices_.assign(devices.addressable_devices, devices.addressable_devices + devices.num_addressable_devices);
  if (FULLTILT_PJRT(plugin, Client_Devices, .client = handle()).num_devices > devices_.size())
    fail("{}", several_hosts_advice);
  PJRT_DeviceDescription* about = nullptr;
  for (PJRT_Device* device : devices_) {
    about = FULLTILT_PJRT(plugin, Device_GetDescription, .device = device).device_description;
    device_ids_.push_back(FULLTILT_PJRT(plugin, DeviceDescription_Id, .device_description = about).id);
  }
  const auto kind = FULLTILT_PJRT(plugin, DeviceDescription_Kind, .device_description = about);
  kind_.assign(kind.device_kind, kind.device_kind_size);
  if (platform_ == Platform::cuda) compute_capability_ = compute_capability_of(plugin, about);
}

std::optional<uint64_t> Client::memory_bytes() const try {
  uint64_t least = UINT64_MAX;
  for (PJRT_Device* device : devices_) {
    const auto memory = FULLTILT_PJRT(plugin_, Device_MemoryStats, .device = device);
    if (!memory.bytes_limit_is_set || memory.bytes_limit <= 0) return std::nullopt;
    least = std::min<uint64_t>(least, memory.bytes_limit);
  }
  return platform_ == Platform::cuda ? plannable_gpu_bytes(least) : least;
} catch (const Error&) {
  return std::nullopt;
}

std::string Client::description(size_t used) const {
  const std::string some = used < devices_.size() ? fmt::format("{} of ", used) : "";
  return fmt::format("{}{} (PJRT {})", kind_,
                     devices_.size() > 1 ? fmt::format(", {}{} devices", some, devices_.size()) : "",
                     plugin_.api_version());
}

std::shared_ptr<PJRT_Buffer> Client::upload(const Array& array, size_t device) const {
  const auto transfer = FULLTILT_PJRT(
      plugin_, Client_BufferFromHostBuffer, .client = handle(), .data = array.bytes().data(),
      .type = buffer_type(array.dtype()), .dims = array.shape().data(), .num_dims = array.shape().size(),
      .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes, .device = devices_[device]);
  std::shared_ptr<PJRT_Buffer> buffer = own(transfer.buffer);
  when_done(own(transfer.done_with_host_buffer).get(), [array](const std::exception_ptr& /*error*/) {});
  return buffer;
}

std::function<Array()> Client::download(PJRT_Buffer* buffer, const TensorType& type) const {
  // A TPU's own layout is tiled, and may have any axis innermost.
  Axes minor_to_major = axis_range(std::ssize(type.shape));
  std::ranges::reverse(minor_to_major);
  Padded<PJRT_Buffer_MemoryLayout> row_major;
  row_major.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  row_major.tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                     .minor_to_major = minor_to_major.data(),
                     .minor_to_major_size = minor_to_major.size()};
  Array array(type);
  const std::span<std::byte> bytes = array.mutable_bytes();
  const auto done = own(FULLTILT_PJRT(plugin_, Buffer_ToHostBuffer, .src = buffer, .host_layout = &row_major,
                                      .dst = bytes.data(), .dst_size = bytes.size())
                            .event);
  // The copy goes on even if nobody waits for it, so this callback keeps the array alive.
  when_done(done.get(), [array](const std::exception_ptr& /*error*/) {});
  return [this, done, array] {
    FULLTILT_PJRT(plugin_, Event_Await, .event = done.get());
    return array;
  };
}

void Client::when_done(PJRT_Event* event, Action action) const {
  struct Pending {
    const Plugin& plugin;
    Action action;
  };
  const auto callback = [](PJRT_Error* error, void* argument) {
    const std::unique_ptr<Pending> pending(static_cast<Pending*>(argument));
    std::exception_ptr failure;
    try {
      pending->plugin.check(error);
    } catch (...) {
      failure = std::current_exception();
    }
    pending->action(failure);
  };
  auto pending = std::make_unique<Pending>(Pending{plugin_, std::move(action)});
  FULLTILT_PJRT(plugin_, Event_OnReady, .event = event, .callback = callback, .user_arg = pending.get());
  std::ignore = pending.release();
}

}  // namespace fulltilt::pjrt

#include "backend/pjrt/borrowed_backend.h"

#include <fmt/ranges.h>

#include <atomic>

#include "backend/gpu_spec.h"
#include "backend/pjrt/execution_watcher.h"
#include "backend/pjrt/program_cache.h"
#include "backend/pjrt/xla_backend.h"
#include "core/check.h"

namespace fulltilt::pjrt {
namespace {

using Handle = Runtime::Handle;

struct BorrowedBuffer final : Buffer {
  BorrowedBuffer(Handle own, TensorType of_type) : handle(std::move(own)), tensor_type(std::move(of_type)) {}
  const TensorType& type() const override { return tensor_type; }

  Handle handle;
  TensorType tensor_type;
  /// The source of a deferred array that may use the same memory.
  Runtime::Source shared_with;
  std::shared_future<Clock::time_point> execution_end;
};

BorrowedBuffer& as_borrowed(const BufferPtr& buffer) { return dynamic_cast<BorrowedBuffer&>(*buffer); }
const BorrowedBuffer& as_borrowed(const Buffer& buffer) { return dynamic_cast<const BorrowedBuffer&>(buffer); }

std::vector<Handle> handles_of(std::span<const BufferPtr> buffers) {
  std::vector<Handle> handles(buffers.size());
  std::ranges::transform(buffers, handles.begin(), [](const BufferPtr& buffer) { return as_borrowed(buffer).handle; });
  return handles;
}

/// A runtime tells that memory has run out only by the name of XLA's status in its message.
template <class Call>
auto minding_memory(const Call& call) try {
  return call();
} catch (const Error& error) {
  if (std::string_view(error.what()).find("RESOURCE_EXHAUSTED") == std::string_view::npos) throw;
  throw OutOfDeviceMemory(
      fmt::format("the device is out of memory; lower the batch size, or use less data. {}", error.what()));
}

/// What a back end and its executables know of shared values. Executions run on a thread of their own.
struct Sharing {
  /// Until a plan says more, only the little state that evaluation changes is ever donated.
  std::atomic<uint64_t> spare_bytes = UINT64_MAX;
  std::atomic<double> parking_seconds = 0;
};

class BorrowedExecutable final : public Executable {
 public:
  BorrowedExecutable(const Program& program, Runtime& runtime, Handle handle, std::vector<TensorType> result_types,
                     Sharing& sharing)
      : Executable(program),
        runtime_(runtime),
        handle_(std::move(handle)),
        result_types_(std::move(result_types)),
        donated_(program.donated),
        sharing_(sharing) {}

  std::optional<uint64_t> device_bytes() const override { return runtime_.device_bytes(handle_); }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    const std::vector<Handle> handles = minding_memory([&] {
      unshare(arguments.first(donated_));
      return runtime_.execute(handle_, handles_of(arguments));
    });
    std::vector<BufferPtr> results;
    results.reserve(handles.size());
    for (const Handle& handle : handles)
      results.push_back(std::make_shared<BorrowedBuffer>(handle, result_types_.at(results.size())));
    return results;
  }

  void unshare(std::span<const BufferPtr> donated) {
    std::vector<BufferPtr> shared;
    std::vector<Runtime::Source> sources;
    uint64_t bytes = 0;
    for (const BufferPtr& buffer : donated) {
      if (!as_borrowed(buffer).shared_with) continue;
      shared.push_back(buffer);
      sources.push_back(as_borrowed(buffer).shared_with);
      bytes += byte_size(buffer->type());
    }
    if (shared.empty()) return;
    // The model's owner may hold one earlier state, and a run that may have to go back another.
    const bool may_copy = bytes <= sharing_.spare_bytes / 2;
    const Stopwatch stopwatch;
    const std::vector<Handle> own = runtime_.unshare(handles_of(shared), sources, may_copy);
    if (!may_copy) sharing_.parking_seconds += stopwatch.seconds();
    for (size_t i = 0; i < shared.size(); ++i) {
      as_borrowed(shared[i]).handle = own.at(i);
      as_borrowed(shared[i]).shared_with = nullptr;
    }
  }

  Runtime& runtime_;
  Handle handle_;
  std::vector<TensorType> result_types_;
  size_t donated_;
  Sharing& sharing_;
};

/// Gives the results the time at which a run ends, which may be after many segments.
class WatchedExecutable final : public Executable {
 public:
  WatchedExecutable(const Program& program, std::unique_ptr<Executable> inner, ExecutionWatcher& watcher)
      : Executable(program), inner_(std::move(inner)), watcher_(watcher) {}

  std::optional<uint64_t> device_bytes() const override { return inner_->device_bytes(); }
  int64_t preferred_trips() const override { return inner_->preferred_trips(); }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    return watched(inner_->run(arguments));
  }
  std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& trips) override {
    return watched(inner_->run(arguments, trips));
  }

  std::vector<BufferPtr> watched(std::vector<BufferPtr> results) {
    const std::shared_future<Clock::time_point> end = watcher_.watch(as_borrowed(results.back()).handle);
    for (const BufferPtr& result : results) as_borrowed(result).execution_end = end;
    return results;
  }

  std::unique_ptr<Executable> inner_;
  ExecutionWatcher& watcher_;
};

class BorrowedBackend final : public XlaBackend {
 public:
  BorrowedBackend(std::shared_ptr<Runtime> runtime, const RuntimeDevices& devices, const Target& target)
      : XlaBackend(target, devices.cache_key + machine_key(target.platform)),
        runtime_(std::move(runtime)),
        devices_(devices),
        watcher_(*runtime_) {}

  DeviceInfo device() const override { return device_named("jax", devices_.description); }
  Replicas replicas() const override { return {devices_.replicas, devices_.first, devices_.local}; }
  DeviceTraits traits() const override {
    const Platform platform = target().platform;
    std::optional<uint64_t> memory = devices_.memory_bytes;
    if (memory && platform == Platform::cuda) memory = plannable_gpu_bytes(*memory);
    return {.is_host = false,
            .kind = devices_.kind,
            .memory_bytes = memory,
            .spare_devices = platform == Platform::cpu ? 0 : devices_.spare,
            .shares_buffers = true};
  }

  BufferPtr upload(const Array& array) override { return upload_each({&array, 1}); }
  BufferPtr upload_each(std::span<const Array> arrays) override {
    return std::make_shared<BorrowedBuffer>(minding_memory([&] { return runtime_->upload(arrays); }), arrays[0].type());
  }
  Array download(const Buffer& buffer) override { return runtime_->download({&as_borrowed(buffer).handle, 1}).at(0); }
  std::vector<Array> download_all(std::span<const BufferPtr> buffers) override {
    return runtime_->download(handles_of(buffers));
  }
  std::vector<Array> download_each(const Buffer& buffer) override {
    return runtime_->download_each(as_borrowed(buffer).handle);
  }

  Array share(const BufferPtr& buffer, const TensorType& whole, bool is_sharded) override {
    BorrowedBuffer& own = as_borrowed(buffer);
    if (!own.shared_with) own.shared_with = runtime_->share(own.handle, whole, is_sharded);
    return Array::deferred(whole, own.shared_with);
  }
  void move_to_host(const BufferPtr& buffer) override {
    BorrowedBuffer& own = as_borrowed(buffer);
    runtime_->unshare({&own.handle, 1}, {&own.shared_with, 1}, false);
    own.shared_with = nullptr;
  }
  BufferPtr place(const Array& deferred, bool is_sharded) override {
    Handle handle = minding_memory([&] { return runtime_->place(*deferred.source(), is_sharded); });
    if (!handle) return nullptr;
    const auto buffer = std::make_shared<BorrowedBuffer>(
        std::move(handle), is_sharded ? shard_type(deferred.type(), devices_.replicas) : deferred.type());
    buffer->shared_with = deferred.source();
    return buffer;
  }
  std::vector<std::optional<bool>> are_finite(std::span<const Array> deferred) override {
    std::vector<Runtime::Source> sources(deferred.size());
    std::ranges::transform(deferred, sources.begin(), &Array::source);
    return runtime_->are_finite(sources);
  }
  void set_spare_bytes(uint64_t bytes) override { sharing_.spare_bytes = bytes; }
  double parking_seconds() const override { return sharing_.parking_seconds; }

  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<WatchedExecutable>(program, XlaBackend::compile(program), watcher_);
  }
  std::optional<Clock::time_point> wait_for(const Buffer& result) override {
    const std::shared_future<Clock::time_point>& end = as_borrowed(result).execution_end;
    if (end.wait_for(std::chrono::seconds(0)) != std::future_status::ready) while_blocked([&] { end.wait(); });
    return minding_memory([&] { return end.get(); });
  }
  void while_blocked(const std::function<void()>& wait) override { runtime_->while_blocked(wait); }

 private:
  std::unique_ptr<Executable> load(const Program& program, const Module& module, bool is_on_one_device) override {
    RuntimeProgram wanted{module.text, module.xla_flags, {}, takes_tuple(module, target().platform), is_on_one_device};
    for (const Tensor& result : program.graph.results) wanted.results.push_back(result.type());
    // Otherwise the hosts would have to compile together, and the first tries out plans alone.
    if (target().platform == Platform::cuda && replicas().spans_processes())
      wanted.xla_flags.emplace("xla_gpu_shard_autotuning", false);
    Handle handle = minding_memory([&] { return may_be_cached(module) ? cached(wanted) : runtime_->compile(wanted); });
    return std::make_unique<BorrowedExecutable>(program, *runtime_, std::move(handle), wanted.results, sharing_);
  }

  Handle cached(const RuntimeProgram& program) {
    std::string key =
        fmt::format("{}{}{}\n", devices_.cache_key, machine_key(target().platform), program.is_on_one_device);
    for (const auto& [name, value] : program.xla_flags)
      std::visit([&, &flag = name](const auto& setting) { key += fmt::format("{}={}\n", flag, setting); }, value);
    key += program.stablehlo;
    if (Handle known = deserialized(program, key)) return known;
    Handle executable = runtime_->compile(program);
    keep(executable, key);
    return executable;
  }

  /// Null if the cache has no entry, or if the runtime refuses to load it.
  Handle deserialized(const RuntimeProgram& program, const std::string& key) try {
    const std::optional<std::string> bytes = program_cache.get(key);
    return bytes ? runtime_->deserialize(program, *bytes) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }

  /// Not every runtime can serialise every program.
  void keep(const Handle& executable, const std::string& key) try {
    program_cache.put(key, runtime_->serialize(executable));
  } catch (const Error&) {
    return;
  }

  std::shared_ptr<Runtime> runtime_;
  RuntimeDevices devices_;
  Sharing sharing_;
  ExecutionWatcher watcher_;
};

}  // namespace

std::unique_ptr<Backend> make_borrowed_backend(std::shared_ptr<Runtime> runtime, const HardwareOptions& options,
                                               std::optional<int> cuda_driver_version) {
  const RuntimeDevices devices = runtime->devices();
  Target target = Target::of(platform_named(devices.platform), devices.compute_capability, options.matmul_precision);
  if (!devices.has_graph_loops || !has_graph_loops(cuda_driver_version)) target.fast_paths.graph_loops = false;
  if (!devices.has_concurrent_kernels) target.fast_paths.concurrent_kernels = false;
  target.memory_bytes = memory_for_run(devices.memory_bytes, options.memory_limit);
  return std::make_unique<BorrowedBackend>(std::move(runtime), devices, target);
}

}  // namespace fulltilt::pjrt

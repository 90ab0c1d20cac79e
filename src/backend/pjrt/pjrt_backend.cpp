#include "backend/pjrt/pjrt_backend.h"

#include <future>
#include <mutex>

#include "backend/pjrt/client.h"
#include "backend/pjrt/compiler.h"
#include "backend/pjrt/xla_backend.h"
#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt::pjrt {
namespace {

/// A PJRT buffer for each replica.
using Handles = std::vector<std::shared_ptr<PJRT_Buffer>>;

struct PjrtBuffer final : Buffer {
  PjrtBuffer(std::shared_ptr<Client> owner, Handles buffers, TensorType of_type,
             std::shared_future<Clock::time_point> end = {})
      : client(std::move(owner)),
        handles(std::move(buffers)),
        tensor_type(std::move(of_type)),
        execution_end(std::move(end)) {}
  const TensorType& type() const override { return tensor_type; }

  /// Declared before the handles, which must be destroyed before their client.
  std::shared_ptr<Client> client;
  Handles handles;
  TensorType tensor_type;
  std::shared_future<Clock::time_point> execution_end;
};

const PjrtBuffer& as_pjrt(const Buffer& buffer) { return dynamic_cast<const PjrtBuffer&>(buffer); }

/// Resolves to the time at which an execution has ended on all its devices, or to the first error.
class Completion {
 public:
  explicit Completion(size_t devices) : running_(devices) {}

  std::shared_future<Clock::time_point> future() { return promise_.get_future().share(); }

  void finish_device(const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex_);
    // The first error completes the execution, because the other devices may wait forever for the one that failed.
    if (running_ == 0) return;
    running_ = error ? 0 : running_ - 1;
    if (running_ == 0) error ? promise_.set_exception(error) : promise_.set_value(Clock::now());
  }

 private:
  std::mutex mutex_;
  size_t running_;
  std::promise<Clock::time_point> promise_;
};

class PjrtExecutable final : public Executable {
 public:
  PjrtExecutable(const Program& program, const Module& module, std::shared_ptr<Client> client, int64_t replicas,
                 const Settings& xla_flags)
      : Executable(program),
        client_(std::move(client)),
        replicas_(replicas),
        handle_(compile_and_load(*client_, module, replicas, xla_flags)) {
    for (const Tensor& result : program.graph.results) result_types_.push_back(result.type());
  }
  PjrtExecutable(const PjrtExecutable&) = delete;
  PjrtExecutable& operator=(const PjrtExecutable&) = delete;
  ~PjrtExecutable() override {
    if (last_end_.valid()) last_end_.wait();
  }

  std::optional<uint64_t> device_bytes() const override try {
    const Plugin& plugin = client_->plugin();
    const auto found = FULLTILT_PJRT(plugin, LoadedExecutable_GetExecutable, .loaded_executable = handle_.get());
    const int64_t bytes =
        bytes_for_run(plugin, FULLTILT_PJRT_OWN(plugin, Executable, executable, found.executable).get());
    return bytes > 0 ? std::optional<uint64_t>(bytes) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    using List = std::vector<PJRT_Buffer*>;
    std::vector<List> inputs(replicas_);
    std::vector<List> outputs(replicas_, List(result_types_.size()));
    std::vector<PJRT_Buffer* const*> input_lists;
    std::vector<PJRT_Buffer**> output_lists;
    for (size_t replica = 0; replica < replicas_; ++replica) {
      for (const BufferPtr& argument : arguments) inputs[replica].push_back(as_pjrt(*argument).handles[replica].get());
      input_lists.push_back(inputs[replica].data());
      output_lists.push_back(outputs[replica].data());
    }
    std::vector<PJRT_Event*> events(replicas_);
    Padded<PJRT_ExecuteOptions> options;
    FULLTILT_PJRT(client_->plugin(), LoadedExecutable_Execute, .executable = handle_.get(), .options = &options,
                  .argument_lists = input_lists.data(), .num_devices = replicas_, .num_args = arguments.size(),
                  .output_lists = output_lists.data(), .device_complete_events = events.data());
    const auto completion = std::make_shared<Completion>(replicas_);
    last_end_ = completion->future();
    std::vector<BufferPtr> results;
    results.reserve(result_types_.size());
    for (size_t i = 0; i < result_types_.size(); ++i) {
      Handles handles;
      for (const List& own : outputs) handles.push_back(client_->own(own[i]));
      results.push_back(std::make_shared<PjrtBuffer>(client_, std::move(handles), result_types_[i], last_end_));
    }
    for (PJRT_Event* event : events)
      client_->when_done(client_->own(event).get(),
                         [completion](const std::exception_ptr& error) { completion->finish_device(error); });
    return results;
  }

  std::shared_ptr<Client> client_;
  size_t replicas_;
  std::shared_ptr<PJRT_LoadedExecutable> handle_;
  std::vector<TensorType> result_types_;
  /// The destructor waits for this, because the client must not be destroyed while the device is still at work.
  std::shared_future<Clock::time_point> last_end_;
};

/// The client's target, less the fast paths whose failure no trial could detect.
Target target_of(const Client& client, const PluginOptions& options) {
  // The API version of JAX 0.10.2's plugin. Some earlier plugins end the process when they run a CUDA graph with a loop
  // a second time.
  constexpr int first_api_with_graph_loops = 112;
  // That of JAX 0.11.2's, the first with which this has been run. A trial could miss a race between kernels.
  constexpr int first_api_with_concurrent_kernels = 115;
  Target target = Target::of(client.platform(), client.compute_capability(), options.matmul_precision);
  const std::optional<int> driver = options.cuda_driver_version ? options.cuda_driver_version() : std::nullopt;
  if (client.plugin().minor_version() < first_api_with_graph_loops || !has_graph_loops(driver))
    target.fast_paths.graph_loops = false;
  if (client.plugin().minor_version() < first_api_with_concurrent_kernels) target.fast_paths.concurrent_kernels = false;
  target.memory_bytes = memory_for_run(client.memory_bytes(), options.memory_limit);
  return target;
}

class PjrtBackend final : public XlaBackend {
 public:
  PjrtBackend(PluginOptions options, std::shared_ptr<Client> client)
      : XlaBackend(target_of(*client, options), device_key(*client)),
        options_(std::move(options)),
        client_(std::move(client)) {
    const int64_t devices = std::ssize(client_->device_ids());
    if (options_.replicas > devices)
      fail("{} replicas were asked for, and it has {} device(s)", options_.replicas, devices);
    if (options_.replicas == automatic) options_.replicas = devices;
  }

  DeviceInfo device() const override { return device_named(options_.name, client_->description(options_.replicas)); }
  Replicas replicas() const override { return {options_.replicas, 0, options_.replicas}; }
  BufferPtr upload(const Array& array) override { return upload_each(std::vector(options_.replicas, array)); }
  BufferPtr upload_each(std::span<const Array> arrays) override {
    Handles handles;
    for (const Array& array : arrays) handles.push_back(client_->upload(array, handles.size()));
    return std::make_shared<PjrtBuffer>(client_, std::move(handles), arrays[0].type());
  }
  Array download(const Buffer& buffer) override { return start_download(buffer)(); }
  std::vector<Array> download_all(std::span<const BufferPtr> buffers) override {
    std::vector<std::function<Array()>> transfers(buffers.size());
    std::ranges::transform(buffers, transfers.begin(),
                           [&](const BufferPtr& buffer) { return start_download(*buffer); });
    std::vector<Array> arrays(buffers.size());
    std::ranges::transform(transfers, arrays.begin(), [](const auto& wait) { return wait(); });
    return arrays;
  }
  std::vector<Array> download_each(const Buffer& buffer) override {
    std::vector<Array> arrays;
    for (const auto& handle : as_pjrt(buffer).handles)
      arrays.push_back(client_->download(handle.get(), buffer.type())());
    return arrays;
  }
  DeviceTraits traits() const override {
    const int64_t spare =
        target().platform == Platform::cpu ? 0 : std::ssize(client_->device_ids()) - options_.replicas;
    return {false, client_->kind(), client_->memory_bytes(), spare};
  }
  std::optional<Clock::time_point> wait_for(const Buffer& result) override {
    return as_pjrt(result).execution_end.get();
  }

 private:
  std::unique_ptr<Executable> load(const Program& program, const Module& module, bool is_on_one_device) override {
    return std::make_unique<PjrtExecutable>(program, module, client_, is_on_one_device ? 1 : options_.replicas,
                                            options_.xla_flags);
  }

  std::function<Array()> start_download(const Buffer& buffer) const {
    return client_->download(as_pjrt(buffer).handles[0].get(), buffer.type());
  }

  PluginOptions options_;
  std::shared_ptr<Client> client_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const PluginOptions& options) {
  auto backend = std::make_unique<PjrtBackend>(options, Client::of(options));
  if (options.needs_trial) {
    const Tensor x = parameter({DType::float32, {8, 8}});
    const BufferPtr zeros = backend->upload(Array(x.type()));
    backend->download(*backend->compile({{{x}, {exp(matmul(x, x))}}})->run({&zeros, 1})[0]);
  }
  return backend;
}

}  // namespace fulltilt::pjrt

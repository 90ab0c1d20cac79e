#include "backend/pjrt/pjrt_backend.h"

#include <future>

#include "backend/pjrt/client.h"
#include "backend/pjrt/compile_request.h"
#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt::pjrt {
namespace {

struct PjrtBuffer final : Buffer {
  PjrtBuffer(std::shared_ptr<Client> owner, std::shared_ptr<PJRT_Buffer> buffer, TensorType of_type,
             std::shared_future<Clock::time_point> end = {})
      : client(std::move(owner)),
        handle(std::move(buffer)),
        tensor_type(std::move(of_type)),
        execution_end(std::move(end)) {}
  const TensorType& type() const override { return tensor_type; }

  /// Before the handle, which must go first.
  std::shared_ptr<Client> client;
  std::shared_ptr<PJRT_Buffer> handle;
  TensorType tensor_type;
  std::shared_future<Clock::time_point> execution_end;
};

const PjrtBuffer& own_kind(const Buffer& buffer) { return dynamic_cast<const PjrtBuffer&>(buffer); }

/// Whether no operation has enough work to repay handing it to other threads.
bool is_small(const Graph& graph) {
  constexpr int64_t most_elements = int64_t{1} << 16;
  constexpr int64_t most_multiply_adds = int64_t{1} << 20;
  return std::ranges::all_of(graph.nodes(), [](const Node* node) {
    if (node->op == Op::Loop) return is_small(*node->get<LoopSpec>().body);
    if (node->op == Op::Parameter || node->op == Op::UpdateRow) return true;
    const int64_t elements = node->result().size();
    const int64_t depth =
        node->op == Op::Dot ? element_count(pick(node->operands[0].shape(), node->get<DotSpec>().lhs_contracting)) : 1;
    return !is_convolution(node->op) && elements <= most_elements && elements * depth <= most_multiply_adds;
  });
}

class PjrtExecutable final : public Executable {
 public:
  PjrtExecutable(const Program& program, std::shared_ptr<Client> client, const Settings& xla_flags)
      : Executable(program), client_(std::move(client)) {
    const CompileRequest request(program, client_->device_id(), xla_flags);
    const auto compiled =
        FULLTILT_PJRT(client_->plugin(), Client_Compile, .client = client_->handle(), .program = request.program(),
                      .compile_options = request.options().data(), .compile_options_size = request.options().size());
    handle_ = FULLTILT_PJRT_OWN(client_->plugin(), LoadedExecutable, executable, compiled.executable);
    for (const Tensor& result : program.graph.results) result_types_.push_back(result.type());
  }
  PjrtExecutable(const PjrtExecutable&) = delete;
  PjrtExecutable& operator=(const PjrtExecutable&) = delete;
  ~PjrtExecutable() override {
    if (last_end_.valid()) last_end_.wait();
  }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    std::vector<PJRT_Buffer*> inputs;
    inputs.reserve(arguments.size());
    for (const BufferPtr& argument : arguments) inputs.push_back(own_kind(*argument).handle.get());
    std::vector<PJRT_Buffer*> outputs(result_types_.size());
    PJRT_Buffer* const* const input_list = inputs.data();
    PJRT_Buffer** const output_list = outputs.data();
    PJRT_Event* event = nullptr;
    Roomy<PJRT_ExecuteOptions> options;
    FULLTILT_PJRT(client_->plugin(), LoadedExecutable_Execute, .executable = handle_.get(), .options = &options,
                  .argument_lists = &input_list, .num_devices = 1, .num_args = inputs.size(),
                  .output_lists = &output_list, .device_complete_events = &event);
    const auto done = client_->own(event);
    const auto end = std::make_shared<std::promise<Clock::time_point>>();
    last_end_ = end->get_future().share();
    std::vector<BufferPtr> results;
    results.reserve(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.push_back(std::make_shared<PjrtBuffer>(client_, client_->own(outputs[i]), result_types_[i], last_end_));
    }
    client_->when_done(done.get(), [end](const std::exception_ptr& error) {
      error ? end->set_exception(error) : end->set_value(Clock::now());
    });
    return results;
  }

  std::shared_ptr<Client> client_;
  std::shared_ptr<PJRT_LoadedExecutable> handle_;
  std::vector<TensorType> result_types_;
  /// The client must not go while the device is still at work.
  std::shared_future<Clock::time_point> last_end_;
};

class PjrtBackend final : public Backend {
 public:
  explicit PjrtBackend(PluginOptions options) : options_(std::move(options)), client_(Client::of(options_)) {}

  DeviceInfo device() const override { return {options_.name, true, client_->description()}; }
  BufferPtr upload(const Array& array) override {
    return std::make_shared<PjrtBuffer>(client_, client_->upload(array), array.type());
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
  std::unique_ptr<Executable> compile(const Program& program) override {
    Settings flags = options_.xla_flags;
    if (client_->platform() == "cpu") flags.insert({"xla_cpu_prefer_vector_width", 512});
    // XLA's CPU compiler takes a gather of a few rows for a pass over the whole data set, and spreads it over threads.
    if (client_->platform() == "cpu" && is_small(program.graph)) {
      flags.insert({{"xla_disable_hlo_passes", "cpu-parallel-task-assigner"}, {"xla_cpu_multi_thread_eigen", false}});
    }
    return std::make_unique<PjrtExecutable>(program, client_, flags);
  }
  bool is_asynchronous() const override { return true; }
  std::optional<Clock::time_point> wait_for(const Buffer& result) override {
    return own_kind(result).execution_end.get();
  }

 private:
  std::function<Array()> start_download(const Buffer& buffer) const {
    return client_->download(own_kind(buffer).handle.get(), buffer.type());
  }

  PluginOptions options_;
  std::shared_ptr<Client> client_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const PluginOptions& options) {
  auto backend = std::make_unique<PjrtBackend>(options);
  if (options.needs_trial) {
    const Tensor x = parameter({DType::float32, {8, 8}});
    const BufferPtr zeros = backend->upload(Array(x.type()));
    backend->download(*backend->compile({{{x}, {exp(matmul(x, x))}}})->run({&zeros, 1})[0]);
  }
  return backend;
}

int64_t compile_ahead_of_time(const std::filesystem::path& plugin, const std::string& topology,
                              const Program& program) {
  const Plugin& compiler = Plugin::load(plugin);
  const auto described = FULLTILT_PJRT(compiler, TopologyDescription_Create, .topology_name = topology.data(),
                                       .topology_name_size = topology.size());
  const auto chips = FULLTILT_PJRT_OWN(compiler, TopologyDescription, topology, described.topology);
  const CompileRequest request(program, 0, {});
  const auto compiled =
      FULLTILT_PJRT(compiler, Compile, .topology = chips.get(), .program = request.program(),
                    .compile_options = request.options().data(), .compile_options_size = request.options().size());
  const auto executable = FULLTILT_PJRT_OWN(compiler, Executable, executable, compiled.executable);
  const auto memory = FULLTILT_PJRT(compiler, Executable_GetCompiledMemoryStats, .executable = executable.get());
  return memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes +
         memory.temp_size_in_bytes;
}

}  // namespace fulltilt::pjrt

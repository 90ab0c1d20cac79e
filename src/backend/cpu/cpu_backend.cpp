#include "backend/cpu/cpu_backend.h"

#include <omp.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "backend/cpu/codegen/kernel_library.h"
#include "backend/cpu/lowering/passes.h"
#include "backend/cpu/runtime/arena.h"
#include "backend/cpu/runtime/bfloat16_trials.h"
#include "backend/cpu/runtime/peak_rate.h"
#include "backend/cpu/runtime/span_meter.h"
#include "backend/cpu/runtime/threads.h"
#include "backend/cpu/runtime/thunk_sequence.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace fulltilt::cpu {
namespace {

uint64_t new_stamp() {
  static std::atomic<uint64_t> stamps = 0;
  return ++stamps;
}

/// Shares its storage with the host's arrays, copy-on-write.
struct CpuBuffer final : Buffer {
  explicit CpuBuffer(Array contents) : array(std::move(contents)) {}
  const TensorType& type() const override { return array.type(); }

  /// Copies the array first if the host shares it.
  std::byte* writable() {
    stamp = new_stamp();
    if (array.is_shared()) {
      Array shared = array;
      if (spare && !spare->is_shared()) {
        std::memcpy(spare->mutable_bytes().data(), shared.bytes().data(), shared.bytes().size());
        array = std::move(*spare);
      }
      spare = std::exchange(has_been_copied, true) ? std::optional(std::move(shared)) : std::nullopt;
    }
    return array.mutable_bytes().data();
  }

  Array array;
  /// No other buffer has this number, and this one gets another when it is written to.
  uint64_t stamp = new_stamp();
  /// The value at the last copy. If the host takes the state again and again, it has mostly let go of that value by the
  /// next copy, which then needs no fresh pages. In a virtual machine, those cost many times what the copy does.
  std::optional<Array> spare;
  bool has_been_copied = false;
};

ThunkSequence sequence_of(const Program& program, const RuntimeContext& context) {
  const Graph graph = lower(program.graph);
  return {graph, program.donated, context, Invariants(graph, program.steady)};
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Program& program, const RuntimeContext& context, Arena& arena)
      : Executable(program),
        donated_(program.donated),
        steady_(program.steady),
        threads_(context.threads),
        arena_(arena),
        thunks_(sequence_of(program, context)) {
    for (const Tensor& result : program.graph.results) result_types_.push_back(result.type());
    thunks_.prepare();
    context.library.compile_requested(context.threads);
    // Padding aside, one copy of the weights is enough. Branches that each pack them in another way must not take many.
    size_t steady_bytes = 0;
    for (const size_t number : steady_) steady_bytes += byte_size(program.graph.parameters[number].type());
    constexpr size_t negligible_bytes = size_t{1} << 20;
    hoist_into(nullptr, std::max(2 * steady_bytes, negligible_bytes));
    hoistable_bytes_ = kept_.bytes();
    hoist_into(nullptr, 0);
  }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override {
    return execute_trips(arguments, {1});
  }

  std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& trips) override {
    std::vector<BufferPtr> results(arguments.begin(), arguments.begin() + static_cast<int64_t>(donated_));
    for (size_t i = donated_; i < result_types_.size(); ++i) {
      results.push_back(std::make_shared<CpuBuffer>(Array(result_types_[i])));
    }
    // The host shares the state after a checkpoint or a read of the weights. All of it is then copied here, so threads
    // are worth using.
    uint64_t shared_bytes = 0;
    for (const BufferPtr& result : results)
      shared_bytes += array_of(result).is_shared() ? array_of(result).bytes().size() : 0;
    std::vector<std::byte*> outputs(results.size());
    parallel_for(std::ssize(results), threads_for_bytes(shared_bytes, threads_),
                 [&](int64_t i) { outputs[i] = dynamic_cast<CpuBuffer&>(*results[i]).writable(); });
    std::vector<std::byte*> inputs;
    for (const BufferPtr& argument : arguments)
      inputs.push_back(const_cast<std::byte*>(array_of(argument).bytes().data()));

    std::byte* scratch = arena_.reserve(thunks_.arena_bytes());
    update_hoisting(arguments, trips.count);
    thunks_.bind(inputs, outputs, scratch);
    // Opening a parallel region waits for all its threads, which is slow on a busy machine. So one worker team lasts
    // the whole execution, unless a thunk opens regions of its own.
    const bool has_one_team = !thunks_.opens_parallel_region();
    const SpanMeter meter;
    with_worker_team(has_one_team ? thunks_.team_size() : 1, [&] {
      const FlushDenormals flush(has_one_team ? 1 : thunks_.team_size());
      thunks_.run();
    });
    return results;
  }

  void hoist_into(std::byte* memory, size_t bytes) {
    kept_ = {memory, bytes};
    thunks_.hoist(kept_);
  }

  void update_hoisting(std::span<const BufferPtr> arguments, int64_t steps) {
    std::vector<uint64_t> stamps;
    for (const size_t number : steady_) {
      const auto& buffer = dynamic_cast<const CpuBuffer&>(*arguments[number]);
      stamps.push_back(buffer.stamp);
      if (buffer.array.is_borrowed()) stamps.push_back(arena_.calls());
    }
    if (std::exchange(stamps_, stamps) != stamps) keeper_ = new_stamp();
    const bool is_repeated = arena_.takes_turn(keeper_);
    if (hoistable_bytes_ == 0 || arena_.keeps_for(keeper_)) return;
    // Filling the memory takes longer than a plain step. A lone step, such as that of a pass's short last batch, would
    // not repay it, and would evict the values of the full batches.
    if (is_repeated || steps > 1) {
      const std::span<std::byte> memory = arena_.keep(keeper_, hoistable_bytes_);
      hoist_into(memory.data(), memory.size());
    } else if (kept_.bytes() > 0) {
      hoist_into(nullptr, 0);
    }
  }

  static Array& array_of(const BufferPtr& buffer) { return dynamic_cast<CpuBuffer&>(*buffer).array; }

  size_t donated_;
  std::vector<size_t> steady_;
  int threads_;
  Arena& arena_;
  ThunkSequence thunks_;
  std::vector<TensorType> result_types_;
  size_t hoistable_bytes_ = 0;
  KeptValues kept_{nullptr, 0};
  /// Those of the steady arguments at the latest execution, which `keeper_` stands for.
  std::vector<uint64_t> stamps_;
  Arena::Keeper keeper_ = new_stamp();
};

std::atomic<bool> has_amx_failed = false;

/// AMX is tried once in a process, and not until bfloat16 is wanted.
Target tried_for_bfloat16(Target target) {
  if (target.amx != Amx::native) return target;
  static std::once_flag tried;
  std::call_once(tried, [&] {
    const std::string obstacle = obstacle_to_amx(target);
    has_amx_failed = !obstacle.empty();
    if (has_amx_failed) warn("this processor's AMX is not used, because {}", obstacle);
  });
  if (has_amx_failed) target.amx = Amx::none;
  return target;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(Target target, int threads, ExchangePtr exchange)
      : threads_(threads > 0 ? threads : available_cores()),
        exchange_(std::move(exchange)),
        library_(std::move(target)),
        arena_(exchange_->replicas().count) {}

  DeviceInfo device() const override {
    const Target& target = library_.target();
    const bool has_amx = target.amx == Amx::native && !has_amx_failed;
    return {.name = "cpu",
            .description =
                fmt::format("{} thread{}{} ({}{})", threads_, threads_ == 1 ? "" : "s",
                            replicas().count > 1 ? " a replica" : "", target.instruction_set, has_amx ? ", AMX" : ""),
            .replicas = replicas().count,
            .has_bfloat16 = target.has_fast_bfloat16 || has_amx};
  }
  DeviceTraits traits() const override {
    return {.takes_float16 = false, .recomputes_activations = true, .compiles_quickly = true};
  }
  Replicas replicas() const override { return exchange_->replicas(); }
  BufferPtr upload(const Array& array) override { return std::make_shared<CpuBuffer>(array); }
  Array download(const Buffer& buffer) override { return dynamic_cast<const CpuBuffer&>(buffer).array; }
  std::unique_ptr<Executable> compile(const Program& program) override {
    try_instructions_for(program);
    return std::make_unique<CpuExecutable>(program, RuntimeContext{library_, threads_, *exchange_, times_}, arena_);
  }
  void begin_call(uint64_t most_kept_bytes) override { arena_.begin_call(most_kept_bytes); }
  std::optional<Footprint> footprint(const Program& program) override {
    try_instructions_for(program);
    KernelLibrary never_compiled(library_.target());
    const ThunkSequence sequence = sequence_of(program, {never_compiled, threads_, *exchange_, times_});
    return Footprint{sequence.arena_bytes(), sequence.live_buffers()};
  }
  std::optional<double> peak_flops_per_second() override {
    if (!peak_) peak_ = measure_peak_rate(library_.target(), threads_);
    return peak_;
  }
  std::optional<double> bfloat16_speedup(ProductSize size) const override {
    if (!speedups_.contains(size))
      speedups_[size] = measure_bfloat16_speedup(tried_for_bfloat16(library_.target()), size);
    return speedups_[size];
  }
  void time_layers(LayerTimes* times) override { times_ = times; }

 private:
  void try_instructions_for(const Program& program) {
    const auto takes_bfloat16 = [](const Node* node) {
      return !node->operands.empty() && node->operands[0].dtype() == DType::bfloat16;
    };
    if (library_.target().amx == Amx::native && std::ranges::any_of(program.graph.nested_nodes(), takes_bfloat16) &&
        tried_for_bfloat16(library_.target()).amx == Amx::none)
      library_.disable_amx();
  }

  int threads_;
  ExchangePtr exchange_;
  KernelLibrary library_;
  Arena arena_;
  LayerTimes* times_ = nullptr;
  std::optional<double> peak_;
  mutable std::map<ProductSize, double> speedups_;
};

}  // namespace

int available_cores() { return static_cast<int>(within_quota(omp_get_max_threads())); }

std::unique_ptr<Backend> make_backend(int threads, ExchangePtr exchange) {
  return make_backend(host_target(), threads, std::move(exchange));
}

std::unique_ptr<Backend> make_backend(const Target& target, int threads, ExchangePtr exchange) {
  end_team_before_forks();
  return std::make_unique<CpuBackend>(target, threads, std::move(exchange));
}

}  // namespace fulltilt::cpu

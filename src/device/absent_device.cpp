#include "device/absent_device.h"

#include <fmt/ranges.h>

#include "backend/pjrt/ahead_of_time.h"
#include "backend/pjrt/lowering.h"
#include "core/check.h"
#include "core/dump.h"
#include "cost/chips.h"
#include "device/accelerators.h"

namespace fulltilt {
namespace {

[[noreturn]] void refuse_absent() { fault("a plan has used a device that is not here"); }

/// The flags in the syntax of XLA_FLAGS, one to a line.
std::string flags_text(const pjrt::Settings& flags) {
  std::string text;
  for (const auto& [name, setting] : flags)
    text += "--" + name + std::visit([](const auto& value) { return fmt::format("={}\n", value); }, setting);
  return text;
}

class AbsentExecutable final : public Executable {
 public:
  AbsentExecutable(const Program& program, const std::optional<pjrt::CompilerStats>& analysis)
      : Executable(program), analysis_(analysis) {}

  std::optional<uint64_t> device_bytes() const override {
    return analysis_ ? std::optional<uint64_t>(analysis_->bytes) : std::nullopt;
  }
  std::optional<CompiledStep> compiled_step() const override { return analysis_ ? analysis_->step : std::nullopt; }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> /*arguments*/) override { refuse_absent(); }

  std::optional<pjrt::CompilerStats> analysis_;
};

class AbsentBackend final : public Backend {
 public:
  AbsentBackend(std::string name, const Board& board, const HardwareOptions& options,
                std::vector<pjrt::PluginOptions> plugins)
      : name_(std::move(name)),
        board_(board),
        replicas_(options.replicas == automatic ? board.devices : options.replicas),
        target_(pjrt::Target::of(board.chip.gpu ? pjrt::Platform::cuda : pjrt::Platform::tpu,
                                 board.chip.gpu ? board.chip.gpu->compute_capability : 0, options.matmul_precision)),
        plugins_(std::move(plugins)) {
    if (replicas_ < 0 || replicas_ > board.devices) {
      fail("{} has {} device{}, so it cannot run {} replicas", name_, board.devices, board.devices == 1 ? "" : "s",
           replicas_);
    }
  }

  DeviceInfo device() const override {
    return {.name = name_,
            .present = false,
            .replicas = replicas_,
            .has_bfloat16 = target_.has_bfloat16(),
            .has_float16 = target_.has_float16(),
            .matmul_precision = target_.effective_matmul_precision()};
  }
  Replicas replicas() const override { return {replicas_, 0, replicas_}; }
  DeviceTraits traits() const override {
    constexpr uint64_t cuda_context_bytes = uint64_t{512} << 20;
    uint64_t bytes = board_.chip.memory_bytes();
    if (board_.chip.gpu) bytes = plannable_gpu_bytes(gpu_pool_bytes(bytes - cuda_context_bytes, replicas_));
    return {false, std::string(board_.chip.kinds[1]), bytes, board_.devices - replicas_};
  }
  Program lowered(const Program& program) override {
    return {pjrt::lower_for_estimate(program.graph, target_), program.donated};
  }
  BufferPtr upload(const Array& /*array*/) override { refuse_absent(); }
  Array download(const Buffer& /*buffer*/) override { refuse_absent(); }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<AbsentExecutable>(program,
                                              plugins_.empty() && !is_dumping() ? std::nullopt : analysis_of(program));
  }

 private:
  /// Compiles with the first plugin that works, and returns its analysis. A plugin that fails is not asked again.
  std::optional<pjrt::CompilerStats> analysis_of(const Program& program) {
    const pjrt::Module module = module_for(program, target_);
    std::string reasons;
    for (; !plugins_.empty(); plugins_.erase(plugins_.begin())) {
      try {
        return ask(plugins_[0], program, module);
      } catch (const OutOfDeviceMemory&) {
        throw;
      } catch (const Error& error) {
        const std::string_view reason = error.what();
        reasons += fmt::format("; {}: {}", plugins_[0].path.string(), reason.substr(0, reason.find('\n')));
      }
    }
    constexpr int64_t oldest_in_cuda_13 = 75;
    if (!reasons.empty() && target_.compute_capability < oldest_in_cuda_13) reasons += "; this card needs jax[cuda12]";
    if (!reasons.empty()) warn("the plan is an estimate, as no plugin here compiles for {}{}", name_, reasons);
    return std::nullopt;
  }

  pjrt::CompilerStats ask(const pjrt::PluginOptions& plugin, const Program& program, const pjrt::Module& module) {
    const Chip& chip = board_.chip;
    const pjrt::Topology topology =
        pjrt::gpu_topology(chip.kinds[1], chip.gpu.value(), chip.memory_bytes(), 1e9 * chip.gigabytes_per_second,
                           replicas_, replicas_ == board_.devices ? board_.hosts : 1);
    try {
      return pjrt::compile_ahead_of_time(plugin, topology, module, replicas_);
    } catch (const Error&) {
      if (!target_.fast_paths.fused_attention) throw;
      pjrt::Target plain = target_;
      plain.fast_paths.fused_attention = false;
      const pjrt::Module unfused = module_for(program, plain);
      if (unfused.text == module.text) throw;
      const pjrt::CompilerStats analysis = pjrt::compile_ahead_of_time(plugin, topology, unfused, replicas_);
      target_ = plain;
      warn("cuDNN's fused attention does not compile without a GPU, so the plan is for plain attention");
      return analysis;
    }
  }

  static pjrt::Module module_for(const Program& program, const pjrt::Target& target) {
    pjrt::Module module = pjrt::to_stablehlo(program, target);
    dump("xla_flags.txt", [&] { return flags_text(module.xla_flags); });
    return module;
  }

  std::string name_;
  Board board_;
  int64_t replicas_;
  pjrt::Target target_;
  std::vector<pjrt::PluginOptions> plugins_;
};

}  // namespace

AbsentDevice open_absent_device(const std::string& target, const HardwareOptions& options, Host host) {
  const Board board = board_named(target);
  host.add_package_folders(options.package_folders);
  // libtpu is never asked: without a TPU, it would call a metadata server.
  std::vector<pjrt::PluginOptions> plugins;
  if (board.chip.gpu) plugins = cuda_plugins(host);
  const bool has_compiler = !plugins.empty();
  return {std::make_unique<AbsentBackend>(target, board, options, std::move(plugins)), has_compiler};
}

}  // namespace fulltilt

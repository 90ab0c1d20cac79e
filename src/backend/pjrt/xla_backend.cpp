#include "backend/pjrt/xla_backend.h"

#include "backend/pjrt/lowering.h"
#include "backend/pjrt/segmented_loop.h"
#include "core/check.h"

namespace fulltilt::pjrt {

XlaBackend::XlaBackend(const Target& target, std::string device_key)
    : target_(target), trials_(target_, std::move(device_key), std::bind_front(&XlaBackend::run_on_one_device, this)) {}

DeviceInfo XlaBackend::device_named(std::string name, std::string description) const {
  return {.name = std::move(name),
          .description = std::move(description),
          .replicas = replicas().count,
          .has_bfloat16 = target_.has_bfloat16(),
          .has_float16 = target_.has_float16(),
          .matmul_precision = target_.effective_matmul_precision()};
}

Program XlaBackend::lowered(const Program& program) {
  return {lower_for_estimate(program.graph, trials_.target_for(program)), program.donated};
}

std::unique_ptr<Executable> XlaBackend::compile(const Program& program) {
  Target target = trials_.target_for(program);
  try {
    return compile_for(program, target, false);
  } catch (const OutOfDeviceMemory&) {
    throw;
  } catch (const Error& error) {
    // The trial of fused attention cannot cover every shape, so a failed compilation is tried again without it.
    if (!std::exchange(target.fast_paths.fused_attention, false)) throw;
    std::unique_ptr<Executable> plain = compile_for(program, target, false);
    const std::string_view reason = error.what();
    warn("cuDNN's fused attention does not take this model, so plain attention is used: {}",
         reason.substr(0, reason.find('\n')));
    return plain;
  }
}

std::unique_ptr<Executable> XlaBackend::compile_for(const Program& program, const Target& target,
                                                    bool is_on_one_device) {
  const auto whole = [&](const Program& own) { return load(own, to_stablehlo(own, target), is_on_one_device); };
  const std::optional<SegmentedLoop> loop = in_segments(program, target);
  return loop ? compile_segments(program, *loop, whole) : whole(program);
}

std::vector<Array> XlaBackend::run_on_one_device(const Program& program, const Target& target,
                                                 const std::optional<Trips>& trips) {
  const std::unique_ptr<Executable> executable = compile_for(program, target, true);
  // A CUDA graph is recorded in the first run and updated in later runs. Holding the earlier results changes the
  // addresses, which tests the update.
  std::array<std::vector<BufferPtr>, 3> results;
  for (std::vector<BufferPtr>& own : results) own = executable->run({}, trips);
  return download_all(results.back());
}

}  // namespace fulltilt::pjrt

#include "backend/pjrt/trials.h"

#include <cmath>

#include "backend/pjrt/attention_ops.h"
#include "backend/pjrt/segmented_loop.h"
#include "core/check.h"
#include "core/disk_cache.h"
#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt::pjrt {
namespace {

constinit const DiskCache trial_cache("trials", uint64_t{4} << 20);

constexpr int64_t trial_trips = 5;

/// A loop like a training loop: a length that the compiler cannot see, a case, products, and a table of records.
Program loop_trial() {
  const TensorType matrix{DType::float32, {64, 64}};
  const TensorType table{DType::float32, {8}};
  const TensorType number{DType::int32, {}};
  const auto step = [&](double factor) {
    const std::vector x{parameter(matrix), parameter(table), parameter(number)};
    const Tensor moved = x[0] + (cast(positions(matrix.shape, 0) - positions(matrix.shape, 1), DType::float32) / 64);
    const Tensor next = tanh(matmul(moved, moved) * (factor / 64));
    return Graph{x, {next, update_row(x[1], x[2], mean(abs(next)))}};
  };
  const std::vector x{parameter(matrix), parameter(table), parameter(number)};
  const Graph body{x, switch_case({step(1), step(-0.5)}, join(x, {x[2] & 1}))};
  const Tensor trips = barrier({scalar(trial_trips, DType::int32)})[0];
  return {{{}, counted_loop(body, {full(matrix.shape, 0.25), full(table.shape, 0), trips})}};
}

/// Several chains of convolutions and products, which can run side by side, and which all feed one result.
Program concurrency_trial() {
  // The barrier keeps the compiler from constant-folding the whole trial.
  const Tensor seed = barrier({scalar(1, DType::uint32)})[0];
  const Tensor images = random_uniform({seed, seed}, {8, 16, 16, 8}) - 0.5;
  const Tensor kernel = random_uniform({seed, seed + 1}, {3, 3, 8, 8}) - 0.5;
  Tensor total = full({64, 64}, 0);
  for (const double factor : {0.25, 0.5, 1.0}) {
    const Tensor rows = reshape(tanh(conv(images * factor, kernel)), {-1, 64});
    total = total + dot(rows, rows, {{0}, {0}});
  }
  return {{{}, {total}}};
}

bool agree(const Array& got, const Array& expected, double tolerance) {
  double largest = 0;
  for (const float value : expected.values<float>()) largest = std::max<double>(largest, std::abs(value));
  return std::ranges::equal(got.values<float>(), expected.values<float>(),
                            [&](double a, double b) { return std::abs(a - b) <= tolerance * largest; });
}

}  // namespace

Target Trials::target_for(const Program& program) {
  Target target = nominal_;
  target.fast_paths.graph_loops =
      is_dynamic_loop(program) && fits_one_cuda_graph(program.graph, nominal_) &&
      passes({"a loop in one CUDA graph", "its steps are launched a few at a time", &FastPaths::graph_loops, loop_trial,
              Trips{trial_trips, {0, 1, 0, 1, 0}}, 0.01});
  const std::optional<DType> half = fused_attention_type(program.graph, nominal_);
  target.fast_paths.fused_attention =
      half &&
      passes({"cuDNN's fused attention in " + to_string(*half), "plain attention is used", &FastPaths::fused_attention,
              [&] { return Program{attention_trial(*half)}; }, std::nullopt, attention_trial_tolerance});
  // Collectives stay outside the graphs, and have not been tried beside concurrent kernels.
  target.fast_paths.concurrent_kernels =
      nominal_.fast_paths.concurrent_kernels && is_dynamic_loop(program) &&
      std::ranges::none_of(program.graph.nested_nodes(), is_collective, &Node::op) &&
      passes({"a CUDA graph of concurrent kernels", "they run one after the other", &FastPaths::concurrent_kernels,
              concurrency_trial, std::nullopt, 0.01});
  return target;
}

bool Trials::passes(const Trial& trial) {
  if (const auto known = outcomes_.find(trial.name); known != outcomes_.end()) return known->second;
  const std::string reason = cached_failure(trial);
  if (!reason.empty()) warn("{} does not work on this device, so {}: {}", trial.name, trial.fallback, reason);
  return outcomes_[trial.name] = reason.empty();
}

// A cache entry is "=" followed by the outcome, or else one "!" for each attempt that never ended.
std::string Trials::cached_failure(const Trial& trial) const {
  const std::string key = fmt::format("{} {}\n{}", FULLTILT_VERSION, trial.name, device_);
  const std::string before = trial_cache.get(key).value_or("");
  if (before.starts_with('=')) return before.substr(1);
  // A single unfinished attempt may have been killed from outside, so it takes two to give up.
  if (before.size() >= 2) return "twice, the process ended while trying it";
  trial_cache.put(key, before + "!");
  try {
    std::string reason = failure(trial);
    trial_cache.put(key, "=" + reason);
    return reason;
  } catch (const Error& error) {
    // Memory is short, or even the plain path fails. Neither says anything of the fast path, so no outcome is cached.
    trial_cache.put(key, before);
    return error.what();
  }
}

std::string Trials::failure(const Trial& trial) const {
  const Program program = trial.program();
  Target target = nominal_;
  target.fast_paths = {};
  const std::vector<Array> expected = run_(program, target, trial.trips);
  target.fast_paths.*trial.path = true;
  try {
    const auto agrees = [&](const Array& a, const Array& b) { return agree(a, b, trial.tolerance); };
    return std::ranges::equal(run_(program, target, trial.trips), expected, agrees) ? "" : "its results are wrong";
  } catch (const OutOfDeviceMemory&) {
    throw;
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    return std::string(reason.substr(0, reason.find('\n')));
  }
}

}  // namespace fulltilt::pjrt

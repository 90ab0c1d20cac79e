// Times the public trainer as time_peer.py times a rival: the median of some calls of `fit`, after one to warm up.
#include <fmt/core.h>
#include <fulltilt/fulltilt.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>

namespace ft = fulltilt;

int main(int argc, char** argv) try {
  std::string model;
  std::string data;
  int64_t batch_size = ft::default_batch_size;
  size_t repeats = 3;
  ft::HardwareOptions hardware;
  int64_t steps_per_execution = ft::automatic;
  CLI::App app("Prints the time that Fulltilt takes for an optimizer step, as one line of JSON.");
  app.add_option("model", model, "A compiled .keras file")->required();
  app.add_option("data", data, "A .npz file")->required();
  app.add_option("--batch-size", batch_size);
  app.add_option("--repeats", repeats)->check(CLI::PositiveNumber);
  app.add_option("--device", hardware.device);
  app.add_option("--threads", hardware.threads);
  app.add_option_function<std::string>(
      "--precision", [&](const std::string& name) { hardware.precision = ft::precision_named(name); });
  app.add_option("--steps-per-execution", steps_per_execution, "0 for auto");
  CLI11_PARSE(app, argc, argv);
  hardware.steps_per_execution = steps_per_execution;

  ft::Trainer trainer(ft::load_model(model), {.hardware = hardware});
  const ft::Dataset examples = ft::open_data(data).train.value();
  const ft::History first = trainer.fit(examples, {.batch_size = batch_size});
  std::vector<std::pair<double, double>> times_and_idle_shares;
  while (times_and_idle_shares.size() < repeats) {
    const auto start = std::chrono::steady_clock::now();
    const ft::Progress progress = trainer.fit(examples, {.batch_size = batch_size}).progress;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    times_and_idle_shares.emplace_back(seconds / static_cast<double>(progress.steps),
                                       1 - (progress.busy_seconds / seconds));
  }
  std::ranges::sort(times_and_idle_shares);
  const auto [step_seconds, idle_share] = times_and_idle_shares[repeats / 2];
  if (ft::join_ranks().number != 0) return 0;
  fmt::print(R"({{"us_per_step": {:.2f}, "idle_fraction": {:.4f}, "compile_seconds": {:.3f}, "exchanged_bytes": {}, )"
             R"("flops_per_step": {}, "peak_flops_per_second": {}}}{})",
             1e6 * step_seconds, idle_share, first.compile_seconds, first.exchanged_bytes_per_step,
             first.plan.flops_per_step, first.profile.peak_flops_per_second.value_or(0), "\n");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// Trains a model from random weights, and compares the planned peak with the growth of the process after compilation.
#include <fmt/core.h>
#include <fulltilt/fulltilt.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>

namespace ft = fulltilt;

namespace {

uint64_t status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != key;) {
  }
  uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

/// What the compiler has freed goes back to the system first, or training would grow into it unseen.
uint64_t start_measuring() {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";
  return status_bytes("VmRSS:");
}

}  // namespace

int main(int argc, char** argv) try {
  std::string model;
  std::string data;
  std::string out;
  ft::FitOptions fit;
  ft::HardwareOptions hardware{.device = "cpu"};
  CLI::App app("Prints the planned and the real memory of a run, and the time of a step, as one line of JSON.");
  app.add_option("model", model, "A compiled .keras file")->required();
  app.add_option("data", data)->required();
  app.add_option("--out", out, "The run's folder");
  app.add_option("--batch-size", fit.batch_size);
  app.add_option("--epochs", fit.epochs);
  app.add_option("--replicas", hardware.replicas);
  app.add_option("--memory-limit", hardware.memory_limit, "In bytes");
  app.add_option_function<std::string>(
      "--augment", [&](const std::string& text) { fit.augmentation = ft::parse_augmentation(text); });
  CLI11_PARSE(app, argc, argv);

  ft::Trainer trainer(ft::load_architecture(model), {.hardware = hardware});
  const ft::Splits splits = ft::open_data(data);
  fit.validation = splits.test;
  if (!out.empty()) fit.run = {out, ft::ExistingRun::overwrite};
  uint64_t before = 0;
  fit.on_plan = [&](const ft::Plan& /*plan*/) { before = start_measuring(); };
  std::vector<double> step_seconds;
  ft::Progress last;
  fit.callbacks.push_back({.on_execution_end = [&](const ft::Training& training) {
    const ft::Progress& now = training.progress();
    step_seconds.push_back((now.busy_seconds - last.busy_seconds) / static_cast<double>(now.steps - last.steps));
    last = now;
  }});
  const ft::Plan plan = trainer.fit(splits.train.value(), fit).plan;
  const uint64_t growth = status_bytes("VmHWM:") - before;
  std::ranges::sort(step_seconds);
  fmt::print(R"({{"planned": {}, "growth": {}, "activations": {}, "remedies": {}, "seconds_per_step": {}}}{})",
             plan.peak_bytes, growth, std::ranges::find(plan.parts, "activations", &ft::MemoryPart::name)->bytes,
             plan.remedies.size(), step_seconds[(step_seconds.size() - 1) / 2], "\n");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// Times the public trainer's `predict` or `evaluate` as peer_passes.py times a rival's.
#include <fmt/core.h>
#include <fulltilt/fulltilt.h>

#include <algorithm>
#include <chrono>

namespace ft = fulltilt;

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 5) throw std::runtime_error("usage: time_pass predict|evaluate MODEL DATA BATCH PRECISION");
  ft::Trainer trainer(ft::load_model(arguments[1]),
                      {.hardware = {.device = "cpu", .precision = ft::precision_named(arguments[4])}});
  const ft::Dataset examples = ft::open_data(arguments[2]).train.value();
  const ft::PassOptions options{.batch_size = std::stoll(arguments[3])};
  std::vector<double> seconds(6);
  for (double& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    if (arguments[0] == "predict") {
      trainer.predict(examples, options);
    } else {
      trainer.evaluate(examples, options);
    }
    taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  // The first pass compiles.
  seconds.erase(seconds.begin());
  std::ranges::sort(seconds);
  fmt::print("{{\"seconds\": {}}}\n", seconds[seconds.size() / 2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

// The extension fulltilt._native.
#include <fulltilt/fulltilt.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <random>

namespace ft = fulltilt;
namespace nb = nanobind;

namespace {

/// Noisy images, labelled by their brightness.
ft::Dataset images() {
  constexpr int64_t count = 512;
  constexpr int64_t side = 16;
  std::mt19937 engine(1);
  std::normal_distribution<float> noise;
  std::vector<float> pixels;
  std::vector<int32_t> labels;
  for (int32_t example = 0; example < count; ++example) {
    const int32_t label = labels.emplace_back(example % 3);
    for (int64_t pixel = 0; pixel < side * side; ++pixel) pixels.push_back(static_cast<float>(label) + noise(engine));
  }
  return {ft::Array({count, side, side, 1}, pixels), ft::Array({count}, labels)};
}

std::vector<float> train_builtin(const std::string& name, const std::string& path) {
  const ft::Dataset data = images();
  const ft::Model model = ft::builtin_model(name, data);
  ft::Trainer trainer(model, {.hardware = {.device = "cpu", .threads = 2}});
  const ft::History history = trainer.fit(data, {.epochs = 3, .batch_size = 64});
  model.save(path);
  ft::load_model(path);
  return history.step_losses;
}

}  // namespace

NB_MODULE(_native, module) {
  module.attr("version") = FULLTILT_VERSION;
  module.def("train_builtin", &train_builtin, nb::call_guard<nb::gil_scoped_release>());
}

// Opening a model by any of its paths: a file, a run's folder, or one of its checkpoints.
#include "core/check.h"
#include "models/keras/keras_file.h"
#include "nn/traced_state.h"
#include "train/run_folder.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

bool is_checkpoint(const fs::path& path) {
  return path.extension() == ".safetensors" && holds_run(run_folder_of(path));
}

fs::path keras_file_of(const fs::path& path) {
  if (is_checkpoint(path)) return trained_model_file(run_folder_of(path));
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? trained_model_file(path) : path;
}

}  // namespace

Preprocessing load_preprocessing(const fs::path& model) {
  const fs::path folder = run_folder_of(model);
  return holds_run(folder) ? read_run_description(folder).settings.preprocessing : Preprocessing();
}

Model load_architecture(const fs::path& path) { return keras::read_keras_file(keras_file_of(path), false); }

Model load_model(const fs::path& path) {
  if (!is_checkpoint(path)) return keras::read_keras_file(keras_file_of(path));
  const Checkpoint checkpoint = read_checkpoint(path);
  Model model = keras::read_keras_file(keras_file_of(path));
  model.contents().set_optimizer_state({});
  for (const WeightInfo& weight : model.weights()) {
    const auto value = checkpoint.device.find(weights_prefix + weight.name);
    if (value == checkpoint.device.end()) fail("{} is of another model, with no '{}'", path.string(), weight.name);
    model.set_weight(weight.name, value->second);
  }
  return model;
}

}  // namespace fulltilt

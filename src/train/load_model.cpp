// Opening a model by any of its names: a file, a Hugging Face folder or name, a run's folder, or one of its
// checkpoints.
#include "core/check.h"
#include "core/files.h"
#include "data/records/encoding.h"
#include "models/hub/hub_folder.h"
#include "models/keras/keras_file.h"
#include "models/model_contents.h"
#include "nn/traced_state.h"
#include "train/run_folder.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

bool is_checkpoint(const fs::path& path) {
  return path.extension() == ".safetensors" && holds_run(run_folder_of(path));
}

/// A Keras file or a Hugging Face folder.
fs::path stored_model(const fs::path& path) {
  if (is_checkpoint(path)) return trained_model_file(run_folder_of(path));
  std::error_code ignored;
  if (!is_there(path)) return find_pretrained(path.string()).value_or(path);
  if (!is_directory(path, ignored) || (hub::holds_model(path) && !holds_run(path))) return path;
  return trained_model_file(path);
}

std::optional<Preprocessing> saved_preprocessing(const fs::path& model) {
  const fs::path folder = run_folder_of(model);
  return holds_run(folder) ? std::optional(read_run_description(folder).settings.preprocessing) : std::nullopt;
}

Model read_model(const fs::path& path, bool with_weights) {
  const fs::path stored = stored_model(path);
  return hub::holds_model(stored) ? hub::read_folder(stored, path.string(), with_weights, saved_preprocessing(path))
                                  : keras::read_keras_file(stored, with_weights);
}

}  // namespace

Preprocessing load_preprocessing(const fs::path& model) {
  const fs::path run = run_folder_of(model);
  if (!holds_run(run)) {
    const fs::path folder = is_there(model) ? model : find_pretrained(model.string()).value_or(model);
    return hub::holds_model(folder) ? hub::read_preprocessing(folder) : Preprocessing();
  }
  const RunDescription description = read_run_description(run);
  const Preprocessing& saved = description.settings.preprocessing;
  if (!saved || !saved.encoding()->input.text || !description.has_model) return saved;
  Encoding encoding = *saved.encoding();
  TextEncoding& text = encoding.input.text.value();
  text.tokenizer = read_tokenizer(trained_model_file(run));
  if (!text.tokenizer || text.tokenizer->checksum() != text.checksum) {
    fail(
        "the tokenizer's files in {} are not those that the run was trained with; restore them, or name that folder "
        "as the model",
        trained_model_file(run).string());
  }
  return Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
}

Model load_architecture(const fs::path& path) { return read_model(path, false); }

Model load_model(const fs::path& path) {
  if (!is_checkpoint(path)) return read_model(path, true);
  const Checkpoint checkpoint = read_checkpoint(path);
  Model model = read_model(path, true);
  model.contents().set_optimizer_state({});
  for (const WeightInfo& weight : model.weights()) {
    const auto value = checkpoint.device.find(weights_prefix + weight.name);
    if (value == checkpoint.device.end()) fail("{} is of another model, with no '{}'", path.string(), weight.name);
    model.set_weight(weight.name, value->second);
  }
  return model;
}

}  // namespace fulltilt

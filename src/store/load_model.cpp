// Opening a model by any of its names: a file, a Hugging Face folder or name, a run's folder, or one of its
// checkpoints.
#include "core/check.h"
#include "core/files.h"
#include "data/records/encoding.h"
#include "models/hub/hub_folder.h"
#include "models/hub/hub_model.h"
#include "models/hub/weight_files.h"
#include "models/keras/keras_file.h"
#include "models/model_contents.h"
#include "nn/traced_state.h"
#include "store/run_architecture.h"
#include "store/run_folder.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

bool is_checkpoint(const fs::path& path) {
  return path.extension() == ".safetensors" && holds_run(run_folder_of(path));
}

/// The Keras file or Hugging Face folder that `path` stands for. For a checkpoint, it may hold no weights.
fs::path stored_model(const fs::path& path) {
  require_native_run(run_folder_of(path));
  if (is_checkpoint(path)) {
    const fs::path run = run_folder_of(path);
    const std::optional<fs::path> architecture = architecture_in(run);
    return architecture ? *architecture : trained_model_file(run);
  }
  std::error_code ignored;
  if (!path_exists(path)) return find_pretrained(path.string()).value_or(path);
  if (!is_directory(path, ignored) || (hub::holds_model(path) && !holds_run(path))) return path;
  return trained_model_file(path);
}

std::optional<Preprocessing> saved_preprocessing(const fs::path& model) {
  const fs::path folder = run_folder_of(model);
  return holds_run(folder) ? std::optional(read_run_description(folder).settings.preprocessing) : std::nullopt;
}

Model with_pooling(Model model, const fs::path& folder) {
  if (has_head(model) || !takes_text(model)) return model;
  HubOrigin origin = *model.contents().hub;
  origin.pooling = hub::read_pooling(folder);
  model.contents().hub = std::make_shared<HubOrigin>(std::move(origin));
  return model;
}

Model read_model(const fs::path& path, bool with_weights, const std::optional<LoraOptions>& lora = {}) {
  const fs::path stored = stored_model(path);
  if (hub::holds_model(stored))
    return with_pooling(hub::read_folder(stored, path.string(), {with_weights, saved_preprocessing(path), lora}),
                        stored);
  if (lora) fail("--lora is for Hugging Face models, and {} is a Keras model", path.string());
  Model model = is_checkpoint(path) && stored.extension() == ".json" ? keras::read_without_weights(stored)
                                                                     : keras::read_keras_file(stored, with_weights);
  model.contents().is_from_file = true;
  return model;
}

}  // namespace

Preprocessing load_preprocessing(const fs::path& model) {
  const fs::path run = run_folder_of(model);
  if (!holds_run(run)) {
    const fs::path folder = path_exists(model) ? model : find_pretrained(model.string()).value_or(model);
    return hub::holds_model(folder) ? hub::read_preprocessing(folder) : Preprocessing();
  }
  const RunDescription description = read_run_description(run);
  const Preprocessing& saved = description.settings.preprocessing;
  if (!saved || !saved.encoding()->input.text || !(description.has_model || is_checkpoint(model))) return saved;
  const fs::path folder = stored_model(is_checkpoint(model) ? model : run);
  Encoding encoding = *saved.encoding();
  TextEncoding& text = encoding.input.text.value();
  text.tokenizer = hub::saved_tokenizer(folder);
  if (!text.tokenizer || text.tokenizer->checksum() != text.checksum) {
    fail("the tokenizer's files in {} are not those that the run was trained with; restore them{}", folder.string(),
         is_checkpoint(model) ? "" : ", or name that folder as the model");
  }
  return Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
}

std::optional<Format1Run> format_1_run(const fs::path& run) {
  const std::optional<RunDescription> description = readable_run_description(run);
  if (!description || !description->settings.is_of_format_1) return std::nullopt;
  // Each fold has its own statistics, but all read the columns alike.
  for (int64_t fold = 0; fold < std::max<int64_t>(description->folds, 1); ++fold) {
    const fs::path folder = description->folds == 0 ? run : folder_of_fold(run, fold);
    if (const std::vector<fs::path> checkpoints = checkpoints_in(folder); !checkpoints.empty())
      return Format1Run{load_preprocessing(checkpoints.back())};
  }
  return std::nullopt;
}

bool needs_model_library(const fs::path& model) try {
  const std::optional<RunDescription> run = readable_run_description(model);
  for (int64_t fold = 0; run && fold < run->folds; ++fold) {
    if (holds_run(folder_of_fold(model, fold))) return needs_model_library(folder_of_fold(model, fold));
  }
  const fs::path stored = stored_model(model);
  return hub::holds_model(stored) && hub::needs_library(stored);
} catch (const Error&) {
  // Opening the model will report it.
  return false;
}

Model load_with_lora(const fs::path& path, const LoraOptions& options) {
  if (is_checkpoint(path))
    fail("--lora starts from a model or a run folder, and not from the checkpoint {}", path.string());
  return read_model(path, options.with_weights, options);
}

Model load_architecture(const fs::path& path) { return read_model(path, false); }

Model load_model(const fs::path& path) {
  if (!is_checkpoint(path)) return read_model(path, true);
  const Checkpoint checkpoint = read_checkpoint(path);
  Model model = load_architecture(path);
  // The weights that adapters leave fixed are those of their base.
  if (is_hugging_face(model) && !model.contents().hub->layout.fixed.empty())
    hub::read_weights(stored_model(path), model);
  for (const WeightInfo& weight : model.weights()) {
    if (model.contents().is_fixed(weight)) continue;
    const auto value = checkpoint.variables.find(weights_prefix + weight.name);
    if (value == checkpoint.variables.end()) fail("{} is of another model, with no '{}'", path.string(), weight.name);
    model.set_weight(weight.name, value->second);
  }
  return model;
}

}  // namespace fulltilt

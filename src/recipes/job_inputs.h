// From the name of a model and the paths of data to the model and the data sets, as every job opens them.
#pragma once

#include "fulltilt/recipes.h"
#include "recipes/scoring_setup.h"

namespace fulltilt::recipes {

bool is_builtin(const std::string& name);
/// Throws, and lists the choices, unless `name` is a file, a folder, or a model in Hugging Face's cache.
void require_stored_model(const std::string& name);
Model open_model(const std::string& name);
/// Throws if the model has no trained head, and so must be fine-tuned before it can predict.
void require_head(const Model& model, const std::string& name);

/// What messages call the data: its first path, or the name of its table.
std::string source_name(const DataSource& source);
DataFiles find_data(const DataSource& source, DataOptions options, const ModelNeeds& needs);
/// Finds the data that a trained model is evaluated on or predicts for. `loss` replaces the model's own.
DataFiles find_held_out_data(const DataSource& source, const DataOptions& options, const Model& model,
                             const Score& loss);

/// Opens the training split, and announces what its columns were taken for. Throws if `preview` would overwrite data.
Dataset training_split(const DataFiles& files, const DataSource& source, const std::filesystem::path& preview,
                       const Preprocessing& like = {});
/// Opens the first of the test, validation and training splits that exists. Evaluation skips splits without targets.
Dataset held_out_split(const DataFiles& files, const DataSource& source, const Preprocessing& saved, Purpose purpose);

/// Draws augmented examples in the PNG file `path`, and announces the file.
void draw_preview(const Dataset& data, const Augmentation& augmentation, const std::filesystem::path& path,
                  uint64_t seed, const HardwareOptions& hardware);

}  // namespace fulltilt::recipes

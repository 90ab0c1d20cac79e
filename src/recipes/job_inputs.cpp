#include "recipes/job_inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "data/input_files.h"
#include "fulltilt/pretrained.h"
#include "recipes/run_log.h"

namespace fulltilt::recipes {

bool is_builtin(const std::string& name) { return std::ranges::count(builtin_model_names(), name) > 0; }

void require_stored_model(const std::string& name) {
  std::error_code ignored;
  if (std::filesystem::exists(name, ignored) || (!is_builtin(name) && find_pretrained(name))) return;
  if (is_builtin(name)) {
    fail("{} has random weights until it is trained; give the run folder of 'fulltilt train {} --out RUN'", name, name);
  }
  const auto is_meant = [&](const std::string& builtin) { return builtin.starts_with(name); };
  const std::string download = std::ranges::any_of(builtin_model_names(), is_meant) ? "" : download_command(name);
  fail("there is no model '{}': it is not a file, a run folder, or one of the built-in models ({}).{}", name,
       fmt::join(builtin_model_names(), ", "),
       download.empty()
           ? ""
           : "\n       If it is on Hugging Face, fetch it with (pip install huggingface_hub):\n       " + download);
}

Model open_model(const std::string& name) {
  require_stored_model(name);
  return load_model(name);
}

void require_head(const Model& model, const std::string& name) {
  if (has_head(model)) return;
  fail(
      "{} has no trained head, so it has no labels to give; use the run folder of 'fulltilt train {} "
      "--data DATA --out RUN'",
      name, name);
}

std::string source_name(const DataSource& source) {
  return source.csv ? source.csv->name : source.paths.at(0).string();
}

DataFiles find_data(const DataSource& source, DataOptions options, const ModelNeeds& needs) {
  if (source.csv && !source.paths.empty()) fail("give the data as paths or as a table in memory, not both");
  options.model = needs;
  return source.csv ? DataFiles::from_csv(*source.csv, std::move(options))
                    : DataFiles(source.paths, std::move(options));
}

DataFiles find_held_out_data(const DataSource& source, const DataOptions& options, const Model& model,
                             const Score& loss) {
  ModelNeeds needs = needs_of(model, loss);
  needs.is_trained = true;
  return find_data(source, options, needs);
}

Dataset training_split(const DataFiles& files, const DataSource& source, const std::filesystem::path& preview,
                       const Preprocessing& like) {
  if (!files.has(Split::train))
    fail("{} has no training split; name one train, or for arrays x and y, or x_train and y_train",
         source_name(source));
  if (!preview.empty()) require_apart(files, preview);
  Dataset data = files.open(Split::train, Purpose::training, like);
  for (const auto& [topic, text] : describe_columns(data)) announce(topic, text);
  return data;
}

Dataset held_out_split(const DataFiles& files, const DataSource& source, const Preprocessing& saved, Purpose purpose) {
  for (const Split split : {Split::test, Split::validation, Split::train}) {
    if (files.has(split) && (purpose == Purpose::prediction || files.has_targets(split, saved)))
      return files.open(split, purpose, saved);
  }
  fail(
      "{} has no targets to compare the model's outputs with; put images in a folder for each class, choose a "
      "table's column with --label, or name the array y or y_test. 'fulltilt predict' needs none",
      source_name(source));
}

void draw_preview(const Dataset& data, const Augmentation& augmentation, const std::filesystem::path& path,
                  uint64_t seed, const HardwareOptions& hardware) {
  save_preview(data, augmentation, path, seed, hardware);
  announce("preview", path.string() + " has the originals on the left");
}

}  // namespace fulltilt::recipes

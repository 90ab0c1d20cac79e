#include "store/run_layout.h"

#include <cstring>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "models/hub/hub_folder.h"
#include "models/keras/model_writer.h"
#include "models/model_contents.h"
#include "store/run_architecture.h"
#include "store/run_reports.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_in(const fs::path& folder, std::string_view prefix, std::string_view suffix) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(prefix) && name.ends_with(suffix)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void remove_checkpoints(const fs::path& run) {
  std::error_code ignored;
  for (const char* ending : {".safetensors", ".safetensors.unread", ".partial"}) {
    for (const fs::path& file : files_in(run / checkpoint_folder, "step-", ending)) fs::remove(file, ignored);
  }
}

/// Nothing unless the run is of an exported model.
std::optional<fs::path> exported_weights_in(const fs::path& run) {
  const std::string step = readable_run_description(run).value_or(RunDescription{}).settings.texts["step"];
  if (step != "exported" && step != "built") return std::nullopt;
  return run / (step == "built" ? state_dict_file : weights_file);
}

/// Beside any other run, a file of this name is the user's own.
void remove_weights(const fs::path& run) {
  std::error_code ignored;
  if (const std::optional<fs::path> weights = exported_weights_in(run)) fs::remove(*weights, ignored);
}

}  // namespace

const char* weights_file_for(const Model& model) {
  return model.contents().is_built() ? state_dict_file : weights_file;
}

std::string checkpoint_name(int64_t step) { return fmt::format("step-{:012}.safetensors", step); }

fs::path folder_of_fold(const fs::path& run, int64_t fold) { return run / fmt::format("fold-{}", fold); }

std::vector<int64_t> folds_of(const fs::path& run) {
  if (const std::optional<RunDescription> description = readable_run_description(run))
    return axis_range(description->folds);
  std::vector<int64_t> folds;
  for (const fs::path& folder : files_in(run, "fold-", "")) {
    const int64_t fold = std::strtoll(folder.filename().c_str() + std::strlen("fold-"), nullptr, 10);
    if (folder == folder_of_fold(run, fold) && readable_run_description(folder)) folds.push_back(fold);
  }
  return folds;
}

std::vector<fs::path> checkpoints_in(const fs::path& run) {
  return files_in(run / checkpoint_folder, "step-", ".safetensors");
}

fs::path run_folder_of(const fs::path& model) {
  if (model.extension() == ".safetensors") return fs::absolute(model).parent_path().parent_path();
  return model.filename() == model_file ? model.parent_path() : model;
}

void require_native_run(const fs::path& run) {
  const std::optional<fs::path> weights = exported_weights_in(run);
  if (!weights) return;
  fail(
      "the model of the run in {} is Python code, which a run folder does not hold; build the model in Python, and "
      "call its {} with {}",
      run.string(), weights->filename() == weights_file ? "load_weights" : "load_state_dict", weights->string());
}

fs::path trained_model_file(const fs::path& run) {
  if (!holds_run(run))
    fail("{} is a folder with no {} or config.json, so it is not a run or a Hugging Face model", run.string(),
         description_file);
  const RunDescription description = read_run_description(run);
  if (description.folds != 0) {
    fail("{} has a model for each fold, and only predict and evaluate take them all; name one, such as {}",
         run.string(), (run / "fold-0").string());
  }
  if (description.is_ruined) {
    // A resumed run that was killed has forgotten that it once ended, and --overwrite would remove that model.
    for (const fs::path& earlier : {run / model_file, run / model_folder}) {
      if (path_exists(earlier))
        fail("the run in {} diverged with no sound checkpoint; name {}, from where it last ended", run.string(),
             earlier.string());
    }
    fail(
        "the run in {} diverged before it had a sound checkpoint, so it has no model; train again with --overwrite, "
        "once the cause that its error named is put right",
        run.string());
  }
  if (!description.has_model) {
    const std::vector<fs::path> checkpoints = checkpoints_in(run);
    std::string other;
    if (!checkpoints.empty() && architecture_in(run)) {
      other = fmt::format(", or name its newest checkpoint, {}", checkpoints.back().string());
    } else if (path_exists(run / model_file)) {
      other = fmt::format(", or name {}, from where it last ended", (run / model_file).string());
    }
    fail(
        "the run in {} has not ended, so it has no trained model; if it was stopped, repeat its command with "
        "--resume{}",
        run.string(), other);
  }
  return run / (path_exists(run / model_file) || !path_exists(run / model_folder) ? model_file : model_folder);
}

std::optional<ExecutionConfig> check_run_folder(const RunOptions& options) {
  const fs::path& folder = options.folder;
  if (options.existing == ExistingRun::overwrite) return std::nullopt;
  if (holds_run(folder) && options.existing == ExistingRun::resume)
    return checkpoints_in(folder).empty() ? std::nullopt : read_run_description(folder).settings.config;
  if (holds_run(folder))
    fail("{} already holds a run; pass --resume to go on with it, or --overwrite to replace it", folder.string());
  for (const char* name :
       join<const char*>({model_file, history_file, steps_file, checkpoint_folder, architecture_folder},
                         {report_names.begin(), report_names.end()})) {
    if (path_exists(folder / name))
      fail("a run would replace {}; choose another folder, or pass --overwrite", (folder / name).string());
  }
  return std::nullopt;
}

void require_savable(const Model& model, const RunOptions& run) {
  for (const char* name : {checkpoint_folder, architecture_folder}) {
    if (std::error_code ignored; path_exists(run.folder / name) && !is_directory(run.folder / name, ignored))
      fail("{} is a file, where a run keeps a folder; move it, or choose another folder", (run.folder / name).string());
  }
  if (model.contents().is_python_code()) {
    if (!run.identify || !run.save_weights) fail("the run of an exported model needs `identify` and `save_weights`");
    const fs::path weights = run.folder / weights_file_for(model);
    if (run.existing != ExistingRun::overwrite && !holds_run(run.folder) && path_exists(weights))
      fail("a run would replace {}; choose another folder, or pass --overwrite", weights.string());
  } else if (is_hugging_face(model)) {
    hub::require_room(run.folder / model_folder, run.existing == ExistingRun::overwrite || holds_run(run.folder));
  } else {
    keras::require_savable(model);
  }
}

void remove_run(const fs::path& folder) {
  remove_weights(folder);
  remove_checkpoints(folder);
  std::error_code ignored;
  for (const char* name : {description_file, model_file, history_file, steps_file, checkpoint_folder})
    fs::remove(folder / name, ignored);
  hub::remove_folder(folder / model_folder);
  remove_architecture(folder);
  remove_reports(folder);
}

void remove_fold(const fs::path& run, int64_t fold) {
  const fs::path folder = folder_of_fold(run, fold);
  std::error_code ignored;
  for (const char* name : {fold_result_file, fold_predictions_file}) fs::remove(folder / name, ignored);
  remove_run(folder);
  fs::remove(folder, ignored);
}

void remove_results(const fs::path& run) {
  remove_weights(run);
  remove_checkpoints(run);
  remove_architecture(run);
  if (!holds_run(run)) return;
  std::error_code ignored;
  fs::remove(run / model_file, ignored);
  hub::remove_folder(run / model_folder);
  const std::vector<int64_t> folds = folds_of(run);
  if (folds.empty()) return;
  for (const int64_t fold : folds) remove_fold(run, fold);
  for (const char* name : {fold_scores_file, fold_answers_file, fold_predictions_file}) fs::remove(run / name, ignored);
}

void remove_partial_files(const fs::path& run) {
  std::error_code ignored;
  for (const char* name : join<const char*>({"checkpoints/step-", "model/model.", "architecture/", description_file,
                                             model_file, weights_file, state_dict_file, history_file, steps_file},
                                            {report_names.begin(), report_names.end()})) {
    const fs::path start = run / name;
    for (const fs::path& file : files_in(start.parent_path(), start.filename().string(), "")) {
      if (file.filename().string().find(".partial") != std::string::npos) fs::remove(file, ignored);
    }
  }
}

}  // namespace fulltilt

// Where the files of a run lie in its folder, and how they are found and removed.
#pragma once

#include "fulltilt/trainer.h"
#include "store/run_description.h"

namespace fulltilt {

inline constexpr const char* model_file = "model.keras";
/// In place of `model_file`, for a Hugging Face model.
inline constexpr const char* model_folder = "model";
/// In place of `model_file`, for an exported model. Its framework writes it.
inline constexpr const char* weights_file = "model.weights.h5";
inline constexpr const char* state_dict_file = "model.pt";
inline constexpr const char* steps_file = "steps.csv";
inline constexpr const char* history_file = "history.csv";
inline constexpr const char* checkpoint_folder = "checkpoints";

// The files of a run of folds, and of each of its folds.
inline constexpr const char* fold_result_file = "result.json";
inline constexpr const char* fold_predictions_file = "oof.npy";
inline constexpr const char* fold_answers_file = "oof.csv";
inline constexpr const char* fold_scores_file = "folds.csv";

std::filesystem::path folder_of_fold(const std::filesystem::path& run, int64_t fold);
/// The folds that run.json counts. If it cannot be read, the folds whose own folders hold a run.
std::vector<int64_t> folds_of(const std::filesystem::path& run);
std::string checkpoint_name(int64_t step);
/// The run's checkpoint files, oldest first.
std::vector<std::filesystem::path> checkpoints_in(const std::filesystem::path& run);
/// For a run's model.keras or checkpoint, the run's folder. Any other path is returned as it is.
std::filesystem::path run_folder_of(const std::filesystem::path& model);
/// Throws if the run is of an exported model, which only its own code can open.
void require_native_run(const std::filesystem::path& run);
/// The run's model.keras or Hugging Face folder. Throws, with the reason, if it has none.
std::filesystem::path trained_model_file(const std::filesystem::path& run);

/// Throws if the folder holds a run, or files of a run, that may not be replaced. If a run will be resumed, it returns
/// that run's execution config.
std::optional<ExecutionConfig> check_run_folder(const RunOptions& options);
/// Throws now if the model could not be saved in the folder when the run ends.
void require_savable(const Model& model, const RunOptions& run);

// These remove only files that a run writes.
void remove_run(const std::filesystem::path& folder);
void remove_fold(const std::filesystem::path& run, int64_t fold);
/// Removes what a replaced run has left that the new run would not write over at once.
void remove_results(const std::filesystem::path& run);
/// Removes the half-written files of a run that was killed.
void remove_partial_files(const std::filesystem::path& run);

/// The name of the file in which the framework of an exported model writes its weights.
const char* weights_file_for(const Model& model);

}  // namespace fulltilt

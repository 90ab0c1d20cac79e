// run.json, which says what a run was trained with and how far it has come.
#pragma once

#include <filesystem>

#include "cost/usage.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

inline constexpr const char* description_file = "run.json";

/// See `ModelIdentity`.
struct ModelNames {
  std::vector<std::string> variables;
  std::vector<std::string> logged;
};

struct RunSettings {
  /// Each setting as text, by name. A run can be resumed only with the same settings.
  std::map<std::string, std::string> texts;
  Preprocessing preprocessing{};
  /// The batch size and the remedies, which a resumed run starts its plan from.
  std::optional<ExecutionConfig> config{};
  /// Whether the run began in format 1, so that its data is still read and split by the rules of that format.
  bool is_of_format_1 = false;
  /// Only for a framework's model. In run.json, they are those of the run's first start.
  std::optional<ModelNames> names{};
};

/// What run.json holds.
struct RunDescription {
  RunSettings settings;
  bool has_model = false;
  /// If this is not 0, the folder holds no model itself, but a run folder for each of so many folds.
  int64_t folds = 0;
  /// The best epoch's checkpoint, relative to the folder. Empty until a run that has had a whole epoch ends.
  std::string best_checkpoint{};
  /// The row of history.csv whose weights were restored, or 0 for those before the first, as of a fitted head.
  std::optional<int64_t> kept_epoch{};
  /// Whether the run diverged with no sound checkpoint to go back to, and so has no model.
  bool is_ruined = false;
  /// Set if the run ended by diverging: the step of the checkpoint that it went back to, or 0 if there was none.
  std::optional<int64_t> last_sound_step{};
};

bool holds_run(const std::filesystem::path& folder);
RunDescription read_run_description(const std::filesystem::path& folder);
/// Empty if run.json cannot be read. A damaged one must not keep a run from being replaced.
std::optional<RunDescription> readable_run_description(const std::filesystem::path& folder);
void write_run_description(const std::filesystem::path& folder, const RunDescription& description);
/// Throws, with each difference, unless the folder's run has these settings.
void require_same_settings(const std::filesystem::path& folder, RunSettings now);

}  // namespace fulltilt

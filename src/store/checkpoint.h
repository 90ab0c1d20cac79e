// All that a run needs in order to go on exactly as it would have, and the file that holds it.
#pragma once

#include "fulltilt/trainer.h"
#include "step/log_sums.h"

namespace fulltilt {

/// The host's part of a run's state. The weights and the optimizer's state are the device's part.
struct RunState {
  Progress progress;
  /// The optimizer's iterations, and the trainer's epochs, before the run.
  int64_t first_iteration = 0;
  int64_t first_epoch = 0;
  LogSums epoch_sums;
  std::vector<Logs> epochs;
  /// How many epochs came before `epochs`. A checkpoint leaves them to history.csv, so as not to grow with the run.
  int64_t omitted_epochs = 0;
  std::optional<Evaluation> validation;
  std::map<std::string, CallbackState> callbacks;
  bool stopped = false;
  /// See `RunConstants` for these two. The scale is empty until the run has fixed it.
  std::optional<double> learning_rate_scale;
  bool draws_by_names = false;
};

/// A copy of `run` with only its latest epochs. `run` is left as it was, but lends its history so that none is copied.
RunState with_recent_epochs(RunState& run);

struct Checkpoint {
  RunState run;
  /// The variables of `TrainingState`, by name.
  std::map<std::string, Array> variables;
};

/// A safetensors file, with the host's part as JSON in its metadata.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);
std::string checkpoint_bytes(const Checkpoint& checkpoint);
// These three throw if the file is damaged in any way.
Checkpoint parse_checkpoint(std::string_view bytes);
Checkpoint read_checkpoint(const std::filesystem::path& path);
/// Its arrays are deferred, and must be fetched before the file can be removed.
Checkpoint defer_checkpoint(const std::filesystem::path& path);

/// A CRC-32 of the arrays' types and contents, in hexadecimal.
std::string checksum(const std::vector<Array>& arrays, const std::string& text = {});

}  // namespace fulltilt

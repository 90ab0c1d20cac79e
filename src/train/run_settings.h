// The settings that decide a run's result, which are therefore the ones that a resumed run must keep.
#pragma once

#include "train/run_folder.h"

namespace fulltilt {

/// Its types and a checksum.
std::string describe_data(const Dataset& data);

/// The device, the threads and the run's length are not among them. `batch_size` is the options' own, unless that is
/// automatic.
RunSettings settings_of_run(Engine& engine, const Dataset& data, const FitOptions& options,
                            std::optional<int64_t> batch_size);

/// Its size, and a checksum of its structure.
std::string describe_model(const Model& model);
std::string describe_weights(const Model& model);
/// "loss" and "metrics".
std::map<std::string, std::string> score_settings(const Engine& engine);

/// The run's settings but for the model and the data.
std::map<std::string, std::string> training_settings(const Engine& engine, const Dataset& data,
                                                     const FitOptions& options, std::optional<int64_t> batch_size,
                                                     double learning_rate);

Monitor best_epoch_monitor(const FitOptions& options);

}  // namespace fulltilt

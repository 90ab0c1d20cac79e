// From MODEL and DATA to a model and a data set.
#pragma once

#include "arguments.h"

namespace fulltilt::cli {

bool is_builtin(const std::string& name);
/// A `.keras` file or a run folder.
Model open_model(const std::string& name);

/// The trainer's options for this model. A cross-entropy from the command line takes logits if the model gives them.
TrainerOptions trainer_options(const Arguments& arguments, const Model& model);

/// The test split if there is one, else the validation split, else the rest. Those without targets can be passed over.
Dataset held_out_split(const std::string& path, bool needs_targets);

}  // namespace fulltilt::cli

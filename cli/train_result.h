// What `train` prints when it ends.
#pragma once

#include "arguments.h"

namespace fulltilt::cli {

/// A run without folds is one history and nothing else.
void report_training(const Arguments& arguments, const DeviceInfo& device, const CrossValidation& result);

}  // namespace fulltilt::cli

// The commands. Each returns its exit status, or throws.
#pragma once

#include "arguments.h"

namespace fulltilt::cli {

int train(const Arguments& arguments);
int evaluate(const Arguments& arguments);
int predict(const Arguments& arguments);
int plan(const Arguments& arguments);
int report(const Arguments& arguments);
int prepare(const Arguments& arguments);
int list_devices(const Arguments& arguments);

}  // namespace fulltilt::cli

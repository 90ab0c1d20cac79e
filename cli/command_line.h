// The whole command as a function, which Python calls too when JAX is to hold the devices.
#pragma once

#include <string>
#include <vector>

namespace fulltilt::cli {

/// Takes the words after the program's name, prints any error, and returns the exit status.
int run_command_line(const std::vector<std::string>& words);

}  // namespace fulltilt::cli

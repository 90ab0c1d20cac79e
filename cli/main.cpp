#include <algorithm>

#include "command_line.h"

int main(int argc, char** argv) { return fulltilt::cli::run_command_line({argv + std::min(argc, 1), argv + argc}); }

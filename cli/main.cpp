#include <cstdio>
#include <exception>
#include <new>

#include "commands.h"

namespace {

using fulltilt::cli::Command;

int run(const fulltilt::cli::Arguments& arguments) {
  switch (arguments.command) {
    case Command::train: return train(arguments);
    case Command::evaluate: return evaluate(arguments);
    case Command::predict: return predict(arguments);
    case Command::prepare: return prepare(arguments);
    case Command::devices: return list_devices(arguments);
  }
  return fulltilt::cli::exit_usage;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    fulltilt::cli::Arguments arguments;
    const std::optional<int> status = parse_arguments(argc, argv, arguments);
    return status ? *status : run(arguments);
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory; lower the batch size, or use less data\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return fulltilt::cli::exit_failure;
}

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <new>

#include "commands.h"

namespace {

using fulltilt::cli::Arguments;
using fulltilt::cli::Command;

int run(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::train: return train(arguments);
    case Command::evaluate: return evaluate(arguments);
    case Command::predict: return predict(arguments);
    case Command::plan: return plan(arguments);
    case Command::report: return report(arguments);
    case Command::prepare: return prepare(arguments);
    case Command::devices: return list_devices(arguments);
  }
  return fulltilt::cli::exit_usage;
}

/// While it lives, nothing is printed: every rank would say the same as rank 0.
class Silence {
 public:
  Silence() : error_(dup(STDERR_FILENO)) {
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere, stream);
    close(nowhere);
  }
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;
  ~Silence() {
    dup2(error_, STDERR_FILENO);
    close(error_);
  }

 private:
  int error_;
};

int run_as_rank(Arguments& arguments) {
  fulltilt::Rank& rank = arguments.rank;
  if (arguments.trainer.hardware.replicas != 1) rank = fulltilt::join_ranks();
  if (rank.count > 1 && arguments.command > Command::predict)
    throw fulltilt::Error("only train, evaluate and predict run under mpirun");

  std::optional<Silence> silence;
  if (rank.number != 0) silence.emplace();
  return run(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  std::string error;
  try {
    const std::optional<int> status = parse_arguments(argc, argv, arguments);
    return status ? *status : run_as_rank(arguments);
  } catch (const std::bad_alloc&) {
    error = "out of memory; lower the batch size, or use less data";
  } catch (const std::exception& thrown) {
    error = thrown.what();
  }
  if (arguments.rank.number == 0) {
    std::fprintf(stderr, "error: %s\n", error.c_str());
  } else if (!fulltilt::leave_ranks(true)) {
    std::fprintf(stderr, "error: on rank %d: %s\n", static_cast<int>(arguments.rank.number), error.c_str());
  }
  return fulltilt::cli::exit_failure;
}

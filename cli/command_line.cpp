#include "command_line.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <optional>

#include "commands.h"
#include "flags/error_message.h"

namespace fulltilt::cli {
namespace {

int run(const Arguments& arguments, const Rank& rank) {
  switch (arguments.command) {
    case Command::train: return train(arguments, rank);
    case Command::evaluate: return evaluate(arguments);
    case Command::predict: return predict(arguments);
    case Command::plan: return plan(arguments);
    case Command::report: return report(arguments);
    case Command::prepare: return prepare(arguments);
    case Command::devices: return list_devices(arguments);
    case Command::help: std::fputs(arguments.help.c_str(), stdout); return 0;
    case Command::none: std::fputs(arguments.help.c_str(), stderr); break;
  }
  return exit_usage;
}

/// While the object lives, the process prints nothing: every rank would say the same as rank 0.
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

/// Sets `rank` as soon as it is known, so that the caller can tell whose error to print.
int run_as_rank(const Arguments& arguments, Rank& rank) {
  const Command command = arguments.command;
  const bool does_work = command != Command::none && command != Command::help;
  if (does_work && arguments.options.trainer.hardware.replicas != 1) rank = join_ranks();
  if (rank.count > 1 && command != Command::train && command != Command::evaluate && command != Command::predict)
    throw Error("only train, evaluate and predict run under mpirun or on several hosts");

  std::optional<Silence> silence;
  if (rank.number != 0) silence.emplace();
  return run(arguments, rank);
}

}  // namespace

int run_command_line(const std::vector<std::string>& words) {
  Rank rank;
  std::string error;
  int status = exit_failure;
  try {
    return run_as_rank(parse_arguments(words), rank);
  } catch (const UsageError& mistake) {
    error = mistake.what();
    status = exit_usage;
  } catch (const std::exception& thrown) {
    error = message_of(thrown);
  }
  if (rank.number == 0) {
    std::fprintf(stderr, "error: %s\n", error.c_str());
  } else if (!leave_ranks(true)) {
    std::fprintf(stderr, "error: on rank %d: %s\n", static_cast<int>(rank.number), error.c_str());
  }
  return status;
}

}  // namespace fulltilt::cli

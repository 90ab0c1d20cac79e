// The command line, parsed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fulltilt/fulltilt.h"

namespace fulltilt::cli {

enum class Command : uint8_t { train, evaluate, predict, devices };

struct Arguments {
  Command command = Command::devices;
  std::string model;
  std::string data;
  std::string out;
  std::optional<int64_t> batch_size;
  bool json = false;
  /// Its optimizer has not had `schedule` applied.
  TrainerOptions trainer;

  std::string validation;
  std::optional<int64_t> epochs;
  std::optional<int64_t> steps;
  std::optional<double> learning_rate;
  std::optional<Schedule> schedule;
  bool balance_classes = false;
  std::map<int64_t, double> class_weight;
  std::optional<int64_t> early_stop;
  std::optional<int64_t> reduce_lr;
  std::string monitor;
  bool no_shuffle = false;
  std::optional<int64_t> checkpoint_every;
  bool resume = false;
  bool overwrite = false;

  bool probabilities = false;
  bool check = false;
};

inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_interrupted = 130;

/// If there is no command to run, prints the help or the mistake, and returns the exit status.
std::optional<int> parse_arguments(int argc, const char* const* argv, Arguments& arguments);

/// Nothing unless the whole text is a number.
std::optional<double> number_in(std::string_view text);

}  // namespace fulltilt::cli

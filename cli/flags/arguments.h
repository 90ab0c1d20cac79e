// The command line, parsed into the library's options.
#pragma once

#include <string>
#include <vector>

#include "fulltilt/error.h"
#include "fulltilt/recipes.h"

namespace fulltilt::cli {

/// `help` also stands for `--version`, and `none` for a command line that names no command.
enum class Command : uint8_t { none, help, train, evaluate, predict, plan, report, prepare, devices };

struct Arguments {
  Command command = Command::none;
  /// What to print for `Command::none` and `Command::help`.
  std::string help;
  bool json = false;

  /// The flags of `train` and `plan`. The other commands find here the flags that they share with `train`.
  TrainOptions options;

  /// The flag of `plan` alone.
  std::string target;
  /// The flags of `predict` alone.
  PredictionFileOptions prediction_file;
  int64_t views = 1;
  bool features = false;
  /// The flag of `prepare` alone.
  int64_t copies = 0;
  /// The flag of `devices` alone.
  bool check = false;
};

/// A mistake in the flags. The message ends with where to find help.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// `words` are the command line without the program's name.
Arguments parse_arguments(std::vector<std::string> words);

EvaluateOptions evaluate_options(const Arguments& arguments);
PredictOptions predict_options(const Arguments& arguments);

enum class FlagKind : uint8_t {
  /// Takes one text, in which commas separate the items of a list.
  value,
  /// Needs no value.
  on_or_off,
  /// May be repeated, with one path each time.
  paths,
  /// Takes a list of the data's own words, such as the names of columns, which may contain commas.
  names,
};

/// How a command's flag, such as "--label", takes its value. An unknown flag is a `value`, which parsing then refuses.
FlagKind kind_of_flag(const std::string& command, const std::string& flag);

}  // namespace fulltilt::cli

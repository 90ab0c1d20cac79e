// A command's flags as keyword arguments, which is how Python takes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags/arguments.h"

namespace fulltilt::cli {

struct Keyword {
  /// The flag's name with underscores, such as "batch_size".
  std::string name;
  /// The value as text, or the items of a list.
  std::vector<std::string> items;
  /// Set if the value is a boolean, which turns a flag such as `--resume` on or off.
  std::optional<bool> truth{};
};

/// Parses the keywords as the flags of `fulltilt COMMAND MODEL`. Throws a UsageError, as the command would.
Arguments parse_keywords(const std::string& command, const std::string& model, const std::vector<Keyword>& keywords);

}  // namespace fulltilt::cli

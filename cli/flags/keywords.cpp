#include "flags/keywords.h"

#include <fmt/format.h>

#include <algorithm>

#include "flags/option_values.h"

namespace fulltilt::cli {
namespace {

void append_flag(const std::string& command, const Keyword& keyword, std::vector<std::string>& words) {
  std::string flag = "--" + keyword.name;
  std::ranges::replace(flag, '_', '-');
  const FlagKind kind = kind_of_flag(command, flag);
  if (kind == FlagKind::on_or_off && keyword.truth) {
    if (*keyword.truth) words.push_back(flag);
  } else if (kind == FlagKind::paths) {
    for (const std::string& path : keyword.items) words.push_back(fmt::format("{}={}", flag, path));
  } else {
    std::vector<std::string> items = keyword.items;
    if (kind == FlagKind::names) std::ranges::transform(items, items.begin(), with_escaped_commas);
    words.push_back(fmt::format("{}={}", flag, fmt::join(items, ",")));
  }
}

}  // namespace

Arguments parse_keywords(const std::string& command, const std::string& model, const std::vector<Keyword>& keywords) {
  std::vector<std::string> words{command, model};
  for (const Keyword& keyword : keywords) append_flag(command, keyword, words);
  // The command must have a file for its predictions, but a caller gets them as a value.
  const bool lacks_out = command == "predict" && std::ranges::count(keywords, "out", &Keyword::name) == 0;
  if (lacks_out) words.emplace_back("--out=unused.npy");
  // A real command line cannot hold a zero byte, and a path would silently end at one.
  if (std::ranges::any_of(words, [](const std::string& word) { return word.find('\0') != std::string::npos; }))
    throw UsageError("embedded null byte");
  Arguments arguments = parse_arguments(std::move(words));
  if (arguments.command == Command::help) throw UsageError(arguments.help);
  if (lacks_out) arguments.options.out.clear();
  return arguments;
}

}  // namespace fulltilt::cli

// Prints the ids of each text of a JSON list, by the tokenizer in a folder: tokenize FOLDER TEXTS.json [MOST].
#include <fmt/format.h>

#include <iostream>

#include "core/files.h"
#include "formats/json.h"
#include "formats/tokenizer.h"

namespace ft = fulltilt;

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const ft::TokenizerPtr tokenizer = ft::read_tokenizer(arguments.at(1));
  if (!tokenizer) ft::fail("{} has no tokenizer", arguments[1]);
  const int64_t most = argc > 3 ? std::stoll(arguments[3]) : INT64_MAX;
  for (const ft::Json& text : ft::parse_json(ft::read_file(arguments.at(2))))
    std::cout << fmt::format("{}\n", fmt::join(tokenizer->encode(text.get<std::string>(), most), " "));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}

// Prints the ids of each text of a JSON list, by the tokenizer in a folder: tokenize FOLDER TEXTS.json [MOST].
// A list of two texts is a pair.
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
  for (const ft::Json& text : ft::parse_json(ft::read_file(arguments.at(2)))) {
    const std::vector<int32_t> ids =
        text.is_array() ? tokenizer->encode_pair(text.at(0).get<std::string>(), text.at(1).get<std::string>(), most)
                        : tokenizer->encode(text.get<std::string>(), most);
    std::cout << fmt::format("{}\n", fmt::join(ids, " "));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}

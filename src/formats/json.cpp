#include "formats/json.h"

namespace fulltilt {
namespace {

constexpr int deepest = 200;
constexpr std::string_view infinity = "Infinity";
constexpr std::string_view largest = "1.7976931348623157e+308";

/// Replaces `from` wherever it stands outside a string, and checks the depth on the way.
std::string replace_bare(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  bool quoted = false;
  int depth = 0;
  while (!text.empty()) {
    if (!quoted && text.starts_with(from)) {
      result += to;
      text.remove_prefix(from.size());
      continue;
    }
    const char c = text[0];
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '[' || c == '{') && ++depth > deepest) fail("its JSON is nested over {} levels deep", deepest);
    if (!quoted && (c == ']' || c == '}')) --depth;
    const std::string_view next = text.substr(0, quoted && c == '\\' ? 2 : 1);
    result += next;
    text.remove_prefix(next.size());
  }
  return result;
}

}  // namespace

Json parse_json(std::string_view text) {
  return reading_json([&] { return Json::parse(replace_bare(text, infinity, largest)); });
}

std::string json_text(const Json& value, int indent) {
  return replace_bare(value.dump(indent, ' ', false, Json::error_handler_t::replace), largest, infinity);
}

}  // namespace fulltilt

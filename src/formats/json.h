// JSON as Python writes it.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "core/check.h"

namespace fulltilt {

using Json = nlohmann::json;

/// Accepts Python's `Infinity`, as the largest double. Refuses nesting beyond 200 levels.
Json parse_json(std::string_view text);
/// The reverse. Compact, unless `indent` is given.
std::string json_text(const Json& value, int indent = -1);

/// Runs `body`, and turns a missing key or a value of the wrong type into an Error.
template <class Body>
decltype(auto) reading_json(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("its JSON is not as expected: {}", message.substr(message.find("] ") + 2));
  }
}

}  // namespace fulltilt

// What the name of an array, or of its file, says about it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fulltilt {

enum class Split : uint8_t { train, validation, test };
enum class Role : uint8_t { input, target, sample_weight };

struct ArrayPlace {
  Split split = Split::train;
  Role role = Role::input;
  /// Orders several inputs or targets, as in "x_0" and "x_1".
  int number = 0;

  friend auto operator<=>(const ArrayPlace&, const ArrayPlace&) = default;
};

/// In lower case, split at punctuation and where a capital follows a small letter.
std::vector<std::string> words_of(const std::string& name);

/// For names such as "x", "Y_test", "valImages" and "t10k-labels-idx1-ubyte". Nothing if the name gives no role.
std::optional<ArrayPlace> place_of(const std::string& name);

}  // namespace fulltilt

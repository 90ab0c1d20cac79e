// What a Preprocessing holds, and its form in a run's JSON.
#pragma once

#include <unordered_map>

#include "formats/image.h"
#include "formats/tokenizer.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

/// Finds a name among several. 2 and 2.0 are the same, and so are True and TRUE, as a spreadsheet may change them.
class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(std::vector<std::string> names);

  static std::string key_of(std::string_view name);

  const std::vector<std::string>& names() const { return names_; }
  int64_t size() const { return std::ssize(names_); }
  std::optional<int32_t> find(std::string_view name) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, int32_t> positions_;
};

struct Scaling {
  double mean = 0;
  double deviation = 1;
};

/// A number is standardised, and is 0 where it is missing. A category is one-hot, and is all 0 where it is unknown.
struct FeatureEncoding {
  std::string column;
  bool is_category = false;
  Scaling scaling{};
  Vocabulary categories{};
  /// Whether one more value follows, which is 1 where the cell is missing.
  bool flags_missing = false;

  int64_t width() const { return (is_category ? categories.size() : 1) + (flags_missing ? 1 : 0); }
};

/// What a model brings of its own.
struct Pretreatment {
  /// The most tokens that it has positions for; 0 unless it reads text.
  int64_t longest_text = 0;
  TokenizerPtr tokenizer{};
  /// Whether it is still to be built, with a tokenizer that is fitted to the data, and with any number of positions.
  bool is_from_scratch = false;
  std::optional<Framing> framing{};
};

struct TextEncoding {
  /// Empty if it is not known.
  std::string column;
  /// A run's JSON has only the checksum, and its model has the files.
  TokenizerPtr tokenizer;
  uint64_t checksum = 0;
};

struct InputEncoding {
  /// For a table, it may be wider than the features, and the rest is 0. For text, it is as long as any may be.
  TensorType example;
  bool is_image = false;
  /// Empty for images, lists and text.
  std::vector<FeatureEncoding> features{};
  std::optional<TextEncoding> text{};
  /// Without it, an image is stretched.
  std::optional<Framing> framing{};
};

struct TargetEncoding {
  TargetKind task = TargetKind::classes;
  /// Empty if there were no labels, or if the model was trained elsewhere.
  std::vector<std::string> columns{};
  /// For each of the model's outputs: a class, a label or a quantity.
  Vocabulary names{};
  bool one_hot = false;
  /// One for each output, if they are standardised.
  std::vector<Scaling> scalings{};
};

struct Encoding {
  InputEncoding input;
  TargetEncoding target;
  /// The name of the id's column.
  std::string id{};
  /// Whether the numbers that it was fitted to were written so.
  bool has_decimal_commas = false;
};

std::string to_string(TargetKind task);

/// As JSON.
std::string encoding_text(const Encoding& encoding);
Encoding parse_encoding(std::string_view text);

}  // namespace fulltilt

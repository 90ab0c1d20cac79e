// What a Preprocessing holds, and its form in a run's JSON.
#pragma once

#include "data/records/feature_encoding.h"
#include "formats/image.h"
#include "formats/tokenizer.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

/// The preprocessing that comes with a model: a tokenizer for text, or a resize and crop for images.
struct PreprocessorSpec {
  /// The most tokens that the model has positions for, or 0 if it does not read text.
  int64_t longest_text = 0;
  TokenizerPtr tokenizer{};
  /// Whether the model is yet to be built, so that its tokenizer is fitted to the data and any length of text will do.
  bool is_from_scratch = false;
  std::optional<Framing> framing{};
  /// Whether the model has an embedding for each text of a pair, as BERT has.
  bool has_token_types = false;
  /// Whether the model learns the texts themselves, or the answers to prompts, and no label.
  bool is_language = false;
  /// Whether no text of a language model's row attends to another, so that several may share the row.
  bool keeps_texts_apart = false;

  /// The default of --max-length. Many language models have positions for more tokens than would fit any device.
  int64_t usual_length() const { return is_language ? std::min<int64_t>(longest_text, 2048) : longest_text; }
};

struct TextEncoding {
  /// The name of the text's column, or empty if it is not known.
  std::string column;
  /// A run's JSON stores only the checksum. The tokenizer's files are stored with the run's model.
  TokenizerPtr tokenizer;
  uint64_t checksum = 0;
  /// Whether the tokenizer was just fitted to these texts, and so must be refitted when they are split.
  bool is_fitted = false;
  /// The name of the column of the second text, if the model was trained here on pairs.
  std::string pair_column{};
  /// Whether the model was trained elsewhere, so that only the data can tell if it takes pairs. It is not stored.
  bool may_take_pairs = false;
  /// See `PreprocessorSpec`. A pair is then a prompt and its answer.
  bool is_language = false;
};

struct InputEncoding {
  /// The type of one example. A table's may be wider than its features, and is padded with 0. A text's has the maximum
  /// length.
  TensorType example;
  bool is_image = false;
  /// Empty for images, lists and text.
  std::vector<FeatureEncoding> features{};
  std::optional<TextEncoding> text{};
  /// How images are resized. If unset, they are stretched to the example's shape.
  std::optional<Framing> framing{};
  /// See `DataOptions::pixel_range`. Empty if the model takes bytes as they are.
  std::string pixel_range{};
};

struct TargetEncoding {
  TargetKind task = TargetKind::classes;
  /// The label columns' names. Empty if there were no labels, or if the model was trained elsewhere.
  std::vector<std::string> columns{};
  /// The name of each of the model's outputs: a class, a label or a quantity.
  Vocabulary names{};
  bool one_hot = false;
  /// The scaling of each output, or empty if the targets are not standardised.
  std::vector<Scaling> scalings{};
  /// The unit of each column, for numeric targets. Runs stored in format 1 have none.
  std::vector<std::string> units{};
  /// Why this task was chosen, for the user. It is not stored.
  std::string reason{};
};

struct Encoding {
  InputEncoding input;
  TargetEncoding target;
  /// The name of the id's column.
  std::string id{};
  /// Whether the table that the encoding was fitted to wrote numbers with decimal commas.
  bool has_decimal_commas = false;
  /// The order of day, month and year in the table that the encoding was fitted to, if its dates showed one.
  std::optional<DateOrder> date_order{};
  /// The values of `DataOptions::missing`, and the name of the column of sample weights.
  std::optional<std::vector<std::string>> missing{};
  std::string weight{};
  /// The base names of the CSV files that the encoding was fitted to. `encoding_text` leaves them out.
  std::vector<std::string> tables{};
};

/// What stands for the label of a language model's text, which has none.
TargetEncoding language_target();

std::string to_string(TargetKind task);

std::string to_string(DateOrder order);

std::string to_string(ResizeMode mode);

/// The encoding as JSON. Runs compare this text, so a key that format 1 lacked is left out if it has its old default.
std::string encoding_text(const Encoding& encoding);
Encoding parse_encoding(std::string_view text);

}  // namespace fulltilt

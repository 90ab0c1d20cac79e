// Converting text to token ids, as Hugging Face's tokenizers do it: those of BERT and XLM-RoBERTa here, and any other
// in its own library.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fulltilt/model_library.h"

namespace fulltilt {

/// The contents of a tokenizer's files, by file name.
using TokenizerFiles = std::map<std::string, std::string>;

inline constexpr std::array tokenizer_file_names{
    "tokenizer.json", "tokenizer_config.json",  "special_tokens_map.json", "added_tokens.json",
    "vocab.txt",      "sentencepiece.bpe.model"};

/// The further files that a library's tokenizer may have.
inline constexpr std::array library_tokenizer_file_names{
    "vocab.json", "merges.txt", "bpe.codes", "spm.model", "spiece.model", "tokenizer.model", "chat_template.jinja"};

/// A model of text has one input, so the id of a token of type 1, which is in the second text of a pair, has this added
/// to it. Separators could not tell the types, because a text may hold the separator itself.
inline constexpr int32_t second_text_mark = 1 << 30;

class Segmenter;

/// Several threads may use one tokenizer at once.
class Tokenizer {
 public:
  explicit Tokenizer(TokenizerFiles files);
  Tokenizer(TokenizerFiles files, LibraryTokenizer lent);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  ~Tokenizer();

  /// The ids of `text`, between the start and end tokens. The text is truncated so that there are at most `most` ids,
  /// which must be at least 2. Bytes that are not UTF-8 count as the replacement character.
  std::vector<int32_t> encode(std::string_view text, int64_t most = INT64_MAX) const;
  /// The ids of a pair, with `second_text_mark` where the token type is 1. The longer text is truncated first. `most`
  /// must be at least `special_tokens_of_pair()`.
  std::vector<int32_t> encode_pair(std::string_view first, std::string_view second, int64_t most = INT64_MAX) const;
  int64_t special_tokens_of_pair() const { return lent_ ? lent_->special_tokens_of_pair : has_token_types_ ? 3 : 4; }
  /// BERT gives a pair's second text the token type 1. XLM-RoBERTa doubles the separator before it instead.
  bool has_token_types() const { return has_token_types_; }

  /// Throws if the files have a setting that this tokenizer ignores. A stored run skips the check, because it was
  /// trained with the setting ignored.
  void require_support() const;

  /// Null unless a library does the work.
  const LibraryTokenizer* lent() const { return lent_ ? &*lent_ : nullptr; }
  bool is_supported() const { return unsupported_.empty(); }

  int32_t separator_id() const { return end_; }
  int32_t padding_id() const { return padding_; }
  /// The vocabulary's size: one more than the largest id.
  int64_t size() const { return size_; }
  const TokenizerFiles& files() const { return files_; }
  uint64_t checksum() const { return checksum_; }

 private:
  /// Tokens that are found in the text before it is split into words.
  using Literals = std::map<std::string, int32_t, std::less<>>;

  std::vector<int32_t> ids_of(std::string_view text) const;

  TokenizerFiles files_;
  uint64_t checksum_ = 0;
  std::unique_ptr<const Segmenter> segmenter_;
  /// The literals that are matched in the raw text, and those that are matched after normalisation.
  std::array<Literals, 2> literals_;
  int32_t start_ = 0;
  int32_t end_ = 0;
  int32_t padding_ = 0;
  bool has_token_types_ = false;
  int64_t size_ = 0;
  std::string unsupported_;
  std::optional<LibraryTokenizer> lent_;
};

using TokenizerPtr = std::shared_ptr<const Tokenizer>;

/// Null if the folder has no vocabulary.
TokenizerPtr read_tokenizer(const std::filesystem::path& folder);
TokenizerPtr read_tokenizer(const std::filesystem::path& folder, const ModelLibrary& library);

/// Calls its argument with each text.
using TextSource = std::function<void(const std::function<void(std::string_view)>&)>;
/// Builds an uncased WordPiece tokenizer from the commonest characters, words and suffixes, with id 0 for padding. It
/// chooses up to `most_tokens` tokens, and then keeps the first `room`, for a model whose embedding is already sized.
TokenizerPtr fit_tokenizer(const TextSource& texts, int64_t most_tokens, int64_t room = INT64_MAX);

}  // namespace fulltilt

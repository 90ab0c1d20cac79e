// Parsing a tokenizer's files: tokenizer.json, or else vocab.txt or a SentencePiece model, and their settings.
#pragma once

#include "formats/tokenizer.h"
#include "formats/tokenizers/segmenter.h"

namespace fulltilt {

struct AddedToken {
  std::string text;
  int32_t id;
  bool is_normalized = false;
};

struct TokenizerParts {
  std::unique_ptr<Segmenter> segmenter;
  /// The added tokens, including the special tokens.
  std::vector<AddedToken> added{};
  int32_t start = 0;
  int32_t end = 0;
  int32_t padding = 0;
  bool has_token_types = false;
  /// Describes a setting that is not supported, or is empty if there is none.
  std::string unsupported;
};

bool has_vocabulary(const TokenizerFiles& files);
TokenizerParts parse_tokenizer_files(const TokenizerFiles& files);

}  // namespace fulltilt

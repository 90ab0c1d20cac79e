// Opening the Hugging Face models that Fulltilt has no layers for, with another library. The Python package lends
// transformers and timm in this way.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "fulltilt/layers/imported.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// Several threads may call its functions at once. A token of a pair's second text has 2^30 added to its id, if the
/// tokenizer gives it the type 1.
struct LibraryTokenizer {
  using Ids = std::vector<int32_t>;

  int64_t size = 0;
  int32_t padding_id = 0;
  int32_t separator_id = 0;
  bool has_token_types = false;
  int64_t special_tokens_of_pair = 0;
  /// For a classifier: at most so many ids of a text, or of a pair.
  std::function<Ids(std::string_view, std::optional<std::string_view>, int64_t)> encode{};
  /// For a language model: a whole text, or a prompt and its answer. Each token to be learnt has 2^30 added.
  std::function<Ids(std::string_view, std::optional<std::string_view>)> encode_example{};
};

/// A model without values. A weight's full name is its layer's, a slash, and its own.
struct LibraryModel {
  /// JSON; see src/models/hub/library.cpp.
  std::string description;
  /// All of the model but any last Dense layer.
  Imported body;
  std::function<void(const std::filesystem::path&, const std::function<void(const std::string&, const Array&)>&)>
      read_weights{};
  /// Writes the files of the weights, and of any adapter's configuration.
  std::function<void(const std::filesystem::path&, const std::function<Array(const std::string&)>&)> write_weights{};
};

struct ModelLibrary {
  /// Takes config.json's text, the number of the head's outputs or 0, and the tokenizer's padding id if there is one.
  std::function<LibraryModel(const std::string&, int64_t, std::optional<int32_t>)> open_model;
  std::function<LibraryTokenizer(const std::filesystem::path&)> open_tokenizer;
};

/// Without a library, such a model is an error. Set it before any model is opened.
void set_model_library(ModelLibrary library);

/// Whether opening this model, by any name that `load_model` takes or as a run of folds, would need the library.
bool needs_model_library(const std::filesystem::path& model);

#pragma GCC visibility pop

}  // namespace fulltilt

// Reading and writing Hugging Face's folders: config.json, the weights and the tokenizer's files. A folder that
// Fulltilt writes also has fulltilt.json, with the loss and the metrics in Keras's format, the maximum length of a
// text, the columns of a pair of texts, and what library.h lists.
#pragma once

#include "fulltilt/pretrained.h"

namespace fulltilt::hub {

bool holds_model(const std::filesystem::path& folder);
/// Removes the files that `save_pretrained` wrote, and then the folder if it is empty. Other folders are left alone.
void remove_folder(const std::filesystem::path& folder);

/// Throws if `folder` is a file, or if saving a model there would replace a file and `may_replace` is not set.
void require_room(const std::filesystem::path& folder, bool may_replace);

struct ReadOptions {
  bool with_weights = true;
  /// The preprocessing of the run through which the folder is opened, if any. The head is then rescaled to give
  /// standardised targets again, as it did before it was saved.
  std::optional<Preprocessing> of_run{};
  std::optional<LoraOptions> lora{};
};

Model read_folder(const std::filesystem::path& folder, const std::string& name, const ReadOptions& options);
/// Whether the folder's model is one that only the `ModelLibrary` opens.
bool needs_library(const std::filesystem::path& folder);
/// The tokenizer in a folder that Fulltilt wrote. Null if it has none.
TokenizerPtr saved_tokenizer(const std::filesystem::path& folder);
/// Writes all that `save_pretrained` does, except the weights.
void write_without_weights(const std::filesystem::path& folder, const Model& model, const CompileSettings& settings,
                           const Preprocessing& preprocessing);
/// The preprocessing that the folder implies. Of the data's input columns, it knows only those of a pair.
Preprocessing read_preprocessing(const std::filesystem::path& folder);

}  // namespace fulltilt::hub

// Hugging Face's folders: config.json, the weights and the tokenizer's files. Those that we write also have
// fulltilt.json, with the loss and the metrics as Keras would describe them, and the length that texts were cut to.
#pragma once

#include "fulltilt/pretrained.h"

namespace fulltilt::hub {

bool holds_model(const std::filesystem::path& folder);
/// The files that `save_pretrained` writes, if it wrote these, and then the folder if nothing else is in it.
void remove_folder(const std::filesystem::path& folder);

/// Throws if saving a model there would replace a file, unless `may_replace`; or if it cannot be a folder.
void require_room(const std::filesystem::path& folder, bool may_replace);

/// `of_run` is the preprocessing of the run that it is opened through. The head then gives standardised targets again,
/// as it did before it was saved.
Model read_folder(const std::filesystem::path& folder, const std::string& name, bool with_weights,
                  const std::optional<Preprocessing>& of_run = {});
/// All the other files of `save_pretrained`.
void write_without_weights(const std::filesystem::path& folder, const Model& model, const CompileSettings& settings,
                           const Preprocessing& preprocessing);
/// The columns are not known.
Preprocessing read_preprocessing(const std::filesystem::path& folder);

}  // namespace fulltilt::hub

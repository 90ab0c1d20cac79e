// Hugging Face's folders: config.json, the weights and the tokenizer's files. Those that we write also have
// fulltilt.json, with the loss and the metrics as Keras would describe them.
#pragma once

#include "fulltilt/pretrained.h"

namespace fulltilt::hub {

bool holds_model(const std::filesystem::path& folder);
bool was_written_here(const std::filesystem::path& folder);
/// The files that `save_pretrained` writes, if it wrote these, and then the folder if nothing else is in it.
void remove_folder(const std::filesystem::path& folder);

/// With `trained_on`, the head gives standardised targets again, as it did before it was saved.
Model read_folder(const std::filesystem::path& folder, const std::string& name, bool with_weights,
                  const Preprocessing& trained_on = {});
/// The columns are not known.
Preprocessing read_preprocessing(const std::filesystem::path& folder);

}  // namespace fulltilt::hub

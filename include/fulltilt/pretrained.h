// Fine-tuning: Hugging Face's folders, new heads and frozen blocks. `load_model` opens such a folder, or its name.
#pragma once

#include "fulltilt/data_files.h"
#include "fulltilt/model.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// The folder of a model such as "timm/resnet18.a1_in1k" in Hugging Face's cache. It downloads nothing.
std::optional<std::filesystem::path> find_pretrained(std::string_view name);
/// Glob patterns for the files that Fulltilt reads of a Hugging Face repository. The rest need not be downloaded.
std::vector<std::string> pretrained_file_patterns();
/// The shell command that downloads a model into Hugging Face's cache. Empty for an invalid name.
std::string download_command(std::string_view name);

/// Whether the model is stored as a Hugging Face folder, as the built-in `bert` is too.
bool is_hugging_face(const Model& model);
/// Whether the model reads text, or the ids of tokens.
bool takes_text(const Model& model);
/// False for a Hugging Face model that has been trained for no labels, whose outputs are features.
bool has_head(const Model& model);
/// Whether the model predicts each next token of a text. With `FineTuningOptions::new_head` it becomes a classifier.
bool is_language_model(const Model& model);

/// Low-rank adaptation: the weights stay fixed, and each linear layer gets two thin matrices that are trained.
struct LoraOptions {
  int64_t rank = 8;
  /// What the fixed matrices are held in: float32, bfloat16 or float16.
  DType fixed_type = DType::float32;
  /// Whether `save_pretrained` writes the whole model with the adapters added in, in place of the adapters alone.
  bool merges = false;
  /// Seeds the adapters.
  uint64_t seed = 0;
  /// Without weights, the result is enough for `plan_training`.
  bool with_weights = true;
};

/// Loads a Hugging Face model as `load_model` does, and gives it adapters. It needs a `ModelLibrary`.
Model load_with_lora(const std::filesystem::path& path, const LoraOptions& options);

/// Adapts `metric` to a model whose outputs are each the logit of a label, so that it scores their probabilities.
Metric of_binary_logits(Metric metric);

inline constexpr int64_t all_blocks = INT64_MAX;

struct FineTuningOptions {
  /// By default the loss is chosen from the targets.
  Score loss{};
  /// Forces a new head. Without it, a Keras model or a run keeps its head, and a Hugging Face model keeps a head that
  /// has the data's labels.
  bool new_head = false;
  /// The number of blocks to freeze, counted from the input. Any number, even 0, also freezes a Hugging Face model's
  /// embeddings or stem. The later blocks are trained, even if they were frozen before.
  std::optional<int64_t> frozen_blocks{};
  /// Seeds the new head's weights.
  uint64_t seed = 0;
};

/// What a model that will be fine-tuned asks of its data, for `DataOptions::model`.
ModelNeeds needs_of_backbone(const Model& backbone, const FineTuningOptions& options = {});

struct FineTuning {
  Model model;
  /// Sentences for the user on what was done to the head, and on what was frozen. Empty if nothing was.
  std::string head{};
  std::string frozen{};
};

/// Makes a new model with the backbone's weights. A head that is made for the data comes with a loss and metrics. The
/// optimizer is AdamW at a small rate that warms up and then decays, unless a Keras model keeps its head.
///
/// A new head is still random. `Trainer::fit` fits it to the frozen features of its own training data before the first
/// step, so each fold of `cross_validate` gets its own. A head whose kernel you have set is left as it is.
FineTuning fine_tuning(const Model& backbone, const Dataset& data, const FineTuningOptions& options = {});

/// A model, with a copy of the weights, whose output is a vector for each example: what the last layer sees. A backbone
/// without a head gives its pooled output, which for a text encoder is the embedding of sentence-transformers.
Model feature_model(const Model& model);

/// Writes a folder that transformers or timm loads, with the labels and in the units that `preprocessing` has.
void save_pretrained(const Model& model, const std::filesystem::path& folder, const Preprocessing& preprocessing = {});

#pragma GCC visibility pop

}  // namespace fulltilt

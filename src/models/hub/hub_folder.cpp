#include "models/hub/hub_folder.h"

#include "core/files.h"
#include "core/integers.h"
#include "fulltilt/predictions.h"
#include "models/heads.h"
#include "models/hub/adapters.h"
#include "models/hub/hub_model.h"
#include "models/hub/library.h"
#include "models/hub/timm_framing.h"
#include "models/hub/weight_files.h"
#include "models/keras/compile_configs.h"
#include "models/language_loss.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* config_file = "config.json";
constexpr const char* settings_file = "fulltilt.json";
constexpr const char* processor_file = "preprocessor_config.json";
constexpr std::array adapter_files{"adapter_config.json", "adapter_model.safetensors"};
constexpr int64_t most_outputs = 1'000'000;

bool was_written_here(const fs::path& folder) { return path_exists(folder / settings_file); }

std::vector<const char*> all_tokenizer_file_names() {
  return join<const char*>({tokenizer_file_names.begin(), tokenizer_file_names.end()},
                           {library_tokenizer_file_names.begin(), library_tokenizer_file_names.end()});
}

std::vector<const char*> saved_file_names() {
  return join<const char*>(all_tokenizer_file_names(), {config_file, weights_file, processor_file, adapter_files[0],
                                                        adapter_files[1], settings_file});
}

Json read_object(const fs::path& path) {
  const std::string text = read_file(path);
  const Json json = in_context(path.string(), [&] { return parse_json(text); });
  if (!json.is_object()) fail("{}: it holds no settings", path.string());
  return json;
}

bool has_class_named(const Json& config, std::string_view ending) {
  const Json classes = config.value("architectures", Json());
  return !classes.empty() && classes.at(0).get<std::string>().ends_with(ending);
}

bool is_of_language_model(const Json& config) {
  return has_class_named(config, "ForCausalLM") || has_class_named(config, "GPT2LMHeadModel") ||
         has_class_named(config, "GPTLMHeadModel");
}

int64_t outputs_in(const Json& config) {
  if (is_of_timm(config)) return config.value<int64_t>("num_classes", 1000);
  // A language model's one output is its loss.
  if (is_of_library(config) && is_of_language_model(config)) return 1;
  if (!has_class_named(config, "ForSequenceClassification") && !has_class_named(config, "ForImageClassification"))
    return 0;
  const Json names = config.value("id2label", Json());
  return names.is_null() ? config.value<int64_t>("num_labels", 2) : std::ssize(names);
}

TargetKind task_of(const HubOrigin& origin) {
  const Json kind = origin.config.value("problem_type", Json());
  if (kind == "multi_label_classification") return TargetKind::multi_label;
  return kind == "regression" || origin.outputs == 1 ? TargetKind::numeric : TargetKind::classes;
}

void read_settings(const fs::path& folder, Model& model) {
  ModelContents& contents = model.contents();
  const TargetKind task = task_of(*contents.hub);
  const Score loss = task == TargetKind::numeric       ? Score(MeanSquaredError{})
                     : task == TargetKind::multi_label ? Score(BinaryCrossentropy{.from_logits = true})
                                                       : SparseCategoricalCrossentropy{.from_logits = true};
  contents.settings = {{}, loss, metrics_for(loss)};
  if (is_language_model(model)) {
    contents.settings = {{}, loss_per_token};
  } else if (was_written_here(folder)) {
    const Json own = read_object(folder / settings_file);
    const keras::CompileConfig compiled = in_context((folder / settings_file).string(), [&] {
      return reading_json([&] { return keras::read_compile_config(own, contents.architecture.output_names, {}); });
    });
    if (compiled.settings.loss) contents.settings = compiled.settings;
    if (name_of(contents.settings.loss).starts_with("binary_")) {
      for (Metric& metric : contents.settings.metrics) metric = of_binary_logits(metric);
    }
  }
  contents.settings.optimizer = fine_tuning_optimizer(model, contents.hub->layout.learning_rate);
}

/// The last layer's weights, rescaled from standardised outputs to their original units if `to_original`, or else back.
std::map<std::string, Array> rescaled_head(const Model& model, const Preprocessing& preprocessing, bool to_original) {
  if (!preprocessing || preprocessing.encoding()->target.scalings.empty()) return {};
  const std::vector<Scaling>& scalings = preprocessing.encoding()->target.scalings;
  const HubOrigin& origin = *model.contents().hub;
  if (std::ssize(scalings) != origin.outputs)
    fail("the model gives {} values, but its preprocessing is for {}", origin.outputs, scalings.size());
  std::map<std::string, Array> weights;
  for (const std::string own : {"/kernel", "/bias"}) {
    const std::string name = origin.layout.last_layer + own;
    const std::span<float> values = weights.emplace(name, model.weight(name)).first->second.mutable_values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [mean, deviation] = scalings[i % scalings.size()];
      const double shift = own == "/bias" ? mean : 0;
      values[i] = static_cast<float>(to_original ? (values[i] * deviation) + shift : (values[i] - shift) / deviation);
    }
  }
  return weights;
}

std::string problem_type(const Score& loss) {
  const std::string name = loss ? name_of(loss) : "";
  if (name.starts_with("binary_")) return "multi_label_classification";
  return name.ends_with("crossentropy") || name == "custom" ? "single_label_classification" : "regression";
}

Json config_for(const Model& model, const Score& loss, const Preprocessing& preprocessing) {
  const HubOrigin& origin = *model.contents().hub;
  Json config = origin.config;
  // Weights that have been trained are saved in float32, and must not be rounded to their base's type when loaded.
  for (const char* key : {"_name_or_path", "torch_dtype", "dtype"}) config.erase(key);
  if (is_language_model(model)) return config;
  std::vector<std::string> names = preprocessing ? preprocessing.output_names() : label_names(origin);
  // A single logit for two classes belongs to the second class.
  if (origin.outputs == 1 && names.size() == 2) names.erase(names.begin());
  if (std::ssize(names) != origin.outputs)
    fail("the model has {} outputs, but its preprocessing names {}", origin.outputs, names.size());
  for (const char* key : {"_num_labels", "num_labels", "id2label", "label2id", "label_descriptions"}) config.erase(key);
  if (origin.layout.library && config.contains("model_args")) {
    config["model_args"].erase("num_classes");
  } else {
    config.erase("model_args");
  }
  const PreprocessorSpec& own = origin.layout.preprocessor;
  // A decoder finds the last token of each text by this.
  if (origin.layout.library && own.tokenizer) config["pad_token_id"] = own.tokenizer->padding_id();
  config["problem_type"] = problem_type(loss);
  if (!is_of_timm(config)) {
    const bool has_images = preprocessing && preprocessing.encoding()->input.is_image;
    if (has_images && preprocessing.encoding()->input.framing.value().mode != own.framing.value().mode)
      fail("this model keeps the preprocessing of its preprocessor_config.json; leave out --resize");
    config["architectures"] = {origin.layout.classifier};
    for (size_t i = 0; i < names.size(); ++i) {
      config["id2label"][std::to_string(i)] = names[i];
      config["label2id"][names[i]] = i;
    }
    return config;
  }
  config.update({{"num_classes", origin.outputs}, {"label_names", names}});
  Json& settings = config["pretrained_cfg"];
  settings["num_classes"] = origin.outputs;
  for (const char* key : {"test_input_size", "test_crop_pct", "label_names", "label_descriptions"}) settings.erase(key);
  if (preprocessing && preprocessing.encoding()->input.is_image) {
    const Shape& shape = preprocessing.encoding()->input.example.shape;
    settings["input_size"] = {shape[2], shape[0], shape[1]};
    if (const std::optional<Framing>& framing = preprocessing.encoding()->input.framing)
      set_timm_framing(settings, *framing);
  }
  return config;
}

/// The configuration comes last, as it marks the folder as a model's.
void write_folder(const fs::path& folder, const Model& model, CompileSettings settings,
                  const Preprocessing& preprocessing, bool with_weights) {
  Json config = config_for(model, settings.loss, preprocessing);
  settings.optimizer.emplace();
  Json compiled = is_language_model(model) ? Json::object() : keras::write_compile_config(settings, 1);
  compiled.erase("optimizer");
  const Json lora = lora_of(config);
  const bool keeps_adapters = !lora.is_null() && !(with_weights && lora.at("merges") == true);
  if (is_of_library(config)) {
    compiled[library_key] = config[library_key];
    config.erase(library_key);
    if (!keeps_adapters) compiled[library_key].erase("lora");
  }
  const TextEncoding* text =
      preprocessing && preprocessing.encoding()->input.text ? &*preprocessing.encoding()->input.text : nullptr;
  if (text != nullptr) compiled["max_length"] = preprocessing.encoding()->input.example.shape[0];
  if (text != nullptr && !text->pair_column.empty()) compiled["text_pair"] = {text->column, text->pair_column};
  create_folder(folder);
  write_file(folder / settings_file, json_text(compiled, 2) + "\n");
  if (with_weights) write_weights(folder, model, rescaled_head(model, preprocessing, true));
  // Each fold of a model that is trained from scratch has a vocabulary of its own.
  const TokenizerPtr& tokenizer =
      text != nullptr && text->tokenizer ? text->tokenizer : model.contents().hub->layout.preprocessor.tokenizer;
  std::map<std::string, std::string> files = tokenizer ? tokenizer->files() : TokenizerFiles{};
  if (const Json processor = compiled.value(library_key, Json::object()).value("image_processor", Json());
      !processor.is_null())
    files[processor_file] = json_text(processor, 2) + "\n";
  for (const auto& [name, contents] : files) write_file(folder / name, contents);
  // Any other such file was left by a model that was saved here before.
  std::vector<const char*> stale = join<const char*>(all_tokenizer_file_names(), {processor_file});
  if (with_weights && keeps_adapters) stale.push_back(weights_file);
  if (!keeps_adapters) stale.insert(stale.end(), adapter_files.begin(), adapter_files.end());
  for (const char* name : stale) {
    if (std::error_code ignored; !files.contains(name)) fs::remove(folder / name, ignored);
  }
  write_file(folder / config_file, json_text(config, 2) + "\n");
}

InputEncoding text_input_of(const fs::path& folder, const PreprocessorSpec& own) {
  TextEncoding text{"", own.tokenizer, own.tokenizer->checksum()};
  text.may_take_pairs = !was_written_here(folder);
  text.is_language = own.is_language;
  const Json settings = was_written_here(folder) ? read_object(folder / settings_file) : Json::object();
  if (settings.contains("text_pair")) {
    in_context((folder / settings_file).string(), [&] {
      reading_json([&] {
        settings["text_pair"].at(0).get_to(text.column);
        settings["text_pair"].at(1).get_to(text.pair_column);
      });
    });
  }
  const Json length = settings.value("max_length", Json());
  const bool has_length = length.is_number_integer() && length >= 2 && length <= own.longest_text;
  return {.example = {DType::int32, {has_length ? length.get<int64_t>() : own.usual_length()}}, .text = text};
}

/// Null unless Fulltilt wrote the folder, of a library's model.
Json saved_library_settings(const fs::path& folder) {
  return was_written_here(folder) ? read_object(folder / settings_file).value(library_key, Json()) : Json();
}

Json read_config(const fs::path& folder) {
  Json config = read_object(folder / config_file);
  if (!is_of_timm(config) && !config.contains("model_type")) {
    fail("{}: it has neither the model_type of transformers nor the architecture of timm",
         (folder / config_file).string());
  }
  config.erase(library_key);
  return config;
}

Model build_model(const fs::path& folder, const Json& config, const TokenizerPtr& tokenizer,
                  const ModelOptions& options) {
  return in_context((folder / config_file).string(), [&] {
    const int64_t outputs = reading_json([&] { return outputs_in(config); });
    if (outputs < 0 || outputs > most_outputs) fail("it cannot have {} labels", outputs);
    return make_model(config, tokenizer, outputs, options);
  });
}

Model native_model(const fs::path& folder, const Json& config, const std::string& name) {
  // The model is built before its tokenizer is read, so that an unsupported architecture is the error that is reported.
  const Model model = build_model(folder, config, nullptr, {name});
  return takes_text(model) ? build_model(folder, config, read_tokenizer(folder), {name}) : model;
}

/// Whether a native model reads texts otherwise than its folder says. A stored run was trained so, and stays as it is.
bool misreads_texts(const Model& native, const fs::path& folder) {
  const TokenizerPtr& tokenizer = native.contents().hub->layout.preprocessor.tokenizer;
  return tokenizer && !tokenizer->is_supported() && !was_written_here(folder);
}

Model library_model(const fs::path& folder, Json config, const std::string& name,
                    const std::optional<LoraOptions>& lora) {
  Json own = saved_library_settings(folder);
  if (!own.is_object()) own = Json::object();
  reading_json([&] {
    if (is_of_language_model(config)) own["language"] = true;
    if (lora) own["lora"] = lora_settings(folder, name, own.value("lora", Json()), *lora);
  });
  const TokenizerPtr tokenizer = is_of_timm(config) ? nullptr : read_tokenizer(folder, library());
  if (!is_of_timm(config) && path_exists(folder / processor_file))
    own["image_processor"] = read_object(folder / processor_file);
  config[library_key] = own;
  return build_model(folder, config, tokenizer, {name, lora ? lora->seed : 0});
}

/// In native layers if they can be had, and otherwise in the library's.
Model model_without_weights(const fs::path& folder, const std::string& name, const std::optional<LoraOptions>& lora) {
  const Json config = read_config(folder);
  std::string obstacle;
  if (!lora && saved_library_settings(folder).is_null()) {
    try {
      Model model = native_model(folder, config, name);
      if (!has_library() || !misreads_texts(model, folder)) return model;
    } catch (const Error& error) {
      if (was_written_here(folder)) throw;
      obstacle = error.what();
    }
  }
  try {
    return library_model(folder, config, name, lora);
  } catch (const Error& error) {
    if (obstacle.empty()) throw;
    fail("{}\n       Without PyTorch: {}", error.what(), obstacle);
  }
}

}  // namespace

bool holds_model(const fs::path& folder) { return path_exists(folder / config_file); }

void remove_folder(const fs::path& folder) {
  if (!was_written_here(folder)) return;
  std::error_code ignored;
  for (const char* name : saved_file_names()) fs::remove(folder / name, ignored);
  fs::remove(folder, ignored);
}

void require_room(const fs::path& folder, bool may_replace) {
  if (std::error_code ignored; path_exists(folder) && !is_directory(folder, ignored))
    fail("{} is a file, and the trained model needs a folder of that name; choose another --out", folder.string());
  for (const char* name : saved_file_names()) {
    if (!may_replace && path_exists(folder / name))
      fail("a run would replace {}; choose another folder, or pass --overwrite", (folder / name).string());
  }
}

bool needs_library(const fs::path& folder) {
  if (was_written_here(folder)) return !saved_library_settings(folder).is_null();
  const Json config = read_config(folder);
  try {
    return misreads_texts(native_model(folder, config, "model"), folder);
  } catch (const Error&) {
    return true;
  }
}

TokenizerPtr saved_tokenizer(const fs::path& folder) {
  return saved_library_settings(folder).is_null() ? read_tokenizer(folder) : read_tokenizer(folder, library());
}

Model read_folder(const fs::path& folder, const std::string& name, const ReadOptions& options) {
  const std::optional<Preprocessing>& of_run = options.of_run;
  Model model = model_without_weights(folder, name, options.lora);
  HubOrigin origin = *model.contents().hub;
  origin.is_of_run = of_run.has_value();
  model.contents().hub = std::make_shared<HubOrigin>(std::move(origin));
  if (has_head(model)) read_settings(folder, model);
  if (!options.with_weights) return model;
  read_weights(folder, model);
  for (const auto& [weight, value] : rescaled_head(model, of_run.value_or(Preprocessing()), false))
    model.set_weight(weight, value);
  return model;
}

Preprocessing read_preprocessing(const fs::path& folder) {
  const Model model = read_folder(folder, "model", {.with_weights = false});
  const HubOrigin& origin = *model.contents().hub;
  const PreprocessorSpec& own = origin.layout.preprocessor;
  const TokenizerPtr& tokenizer = own.tokenizer;
  if (takes_text(model) && !tokenizer) return {};
  if (tokenizer && !was_written_here(folder)) tokenizer->require_support();
  const auto [height, width] = origin.layout.image_size;
  Encoding encoding{{.example = {DType::uint8, {height, width, 3}}, .is_image = true, .framing = own.framing},
                    {.task = task_of(origin), .names = Vocabulary(label_names(origin))}};
  if (tokenizer) encoding.input = text_input_of(folder, own);
  TargetEncoding& target = encoding.target;
  if (own.is_language) target = language_target();
  if (target.task == TargetKind::classes && has_head(model)) target.one_hot = needs_of(model).one_hot;
  if (target.task != TargetKind::classes && origin.outputs > 1) target.columns = target.names.names();
  return Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
}

void write_without_weights(const fs::path& folder, const Model& model, const CompileSettings& settings,
                           const Preprocessing& preprocessing) {
  write_folder(folder, model, settings, preprocessing, false);
}

}  // namespace hub

void save_pretrained(const Model& model, const std::filesystem::path& folder, const Preprocessing& preprocessing) {
  if (!is_hugging_face(model) || !has_head(model))
    fail("only a Hugging Face model that has a head can be saved as a folder; see fine_tuning and Model::save");
  hub::write_folder(folder, model, model.settings(), preprocessing, true);
}

}  // namespace fulltilt

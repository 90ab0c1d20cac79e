#include "store/run_description.h"

#include <fmt/format.h>

#include <charconv>

#include "core/check.h"
#include "core/files.h"
#include "data/records/encoding.h"
#include "plan/config_json.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 2;

/// Shortens a learning rate in the text. It is kept as a float32, and so has digits that nobody typed.
std::string as_typed(std::string setting) {
  constexpr std::string_view key = "learning_rate=";
  const size_t at = setting.find(key);
  if (at == std::string::npos) return setting;
  const size_t first = at + key.size();
  float rate = 0;
  const char* end = std::from_chars(&setting[first], setting.data() + setting.size(), rate).ptr;
  return setting.replace(first, end - &setting[first], fmt::format("{}", rate));
}

/// A hint for the user, where a setting is only a checksum or can change though the command is the same.
std::string_view causes_of(std::string_view name) {
  if (name == "folds") return " (they follow from the labels, --group and --seed)";
  if (name == "data") return " (its files, and flags such as --label, --ignore, --image-size and --validation)";
  if (name == "precision")
    return " (set it with --precision; without, a mixed_float16 model's follows the device, as mixed does)";
  if (name == "matmul_precision") return " (set it with --matmul-precision)";
  return "";
}

}  // namespace

bool holds_run(const fs::path& folder) { return path_exists(folder / description_file); }

RunDescription read_run_description(const fs::path& folder) {
  const std::string text = read_file(folder / description_file);
  return in_context((folder / description_file).string(), [&] {
    const Json json = parse_json(text);
    return reading_json([&] {
      const int version = json.at("format_version");
      if (version < 1 || version > format_version) fail("it was written by a newer Fulltilt; upgrade to open it");
      RunDescription description{{json.at("settings")},
                                 json.at("has_model"),
                                 json.value<int64_t>("folds", 0),
                                 json.value("best_checkpoint", "")};
      if (json.contains("kept_epoch")) description.kept_epoch = json.at("kept_epoch").get<int64_t>();
      description.is_ruined = json.value("ruined", false);
      if (json.contains("last_sound_step")) description.last_sound_step = json.at("last_sound_step").get<int64_t>();
      if (json.contains("preprocessing")) {
        Encoding encoding = parse_encoding(json_text(json.at("preprocessing")));
        encoding.tables = json.value("tables", encoding.tables);
        description.settings.preprocessing = Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
      }
      if (json.contains("plan")) description.settings.config = read_config(json.at("plan"));
      if (json.contains("names"))
        description.settings.names = ModelNames{json.at("names").at("variables"), json.at("names").at("logged")};
      description.settings.is_of_format_1 = json.value("began_in_format", version) == 1;
      return description;
    });
  });
}

std::optional<RunDescription> readable_run_description(const fs::path& folder) {
  try {
    return read_run_description(folder);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_run_description(const fs::path& folder, const RunDescription& description) {
  Json json{{"format_version", format_version},
            {"fulltilt_version", FULLTILT_VERSION},
            {"settings", description.settings.texts},
            {"has_model", description.has_model}};
  if (description.settings.config) json["plan"] = config_json(*description.settings.config);
  if (description.settings.is_of_format_1) json["began_in_format"] = 1;
  if (const std::optional<ModelNames>& names = description.settings.names)
    json["names"] = {{"variables", names->variables}, {"logged", names->logged}};
  if (description.folds != 0) json["folds"] = description.folds;
  if (!description.best_checkpoint.empty()) json["best_checkpoint"] = description.best_checkpoint;
  if (description.kept_epoch) json["kept_epoch"] = *description.kept_epoch;
  if (description.is_ruined) json["ruined"] = true;
  if (description.last_sound_step) json["last_sound_step"] = *description.last_sound_step;
  if (const Preprocessing& own = description.settings.preprocessing) {
    json["preprocessing"] = parse_json(encoding_text(*own.encoding()));
    json["tables"] = own.encoding()->tables;
  }
  write_file(folder / description_file, json_text(json, 2) + "\n");
}

void require_same_settings(const fs::path& folder, RunSettings now) {
  std::vector<std::string> differences;
  const RunSettings stored = read_run_description(folder).settings;
  if (stored.names.has_value() != now.names.has_value()) {
    fail("the run in {} was {}begun by Python's fulltilt.fit; resume it in the way that it was begun", folder.string(),
         stored.names ? "" : "not ");
  }
  for (const auto& [name, before] : stored.texts) {
    // Only float16 has this one, and the change of precision is told already.
    if (name == "loss_scaling" && !now.texts.contains(name)) continue;
    // A run may move to a device that keeps every digit, or ask for that, but never loses digits unnoticed.
    if (name == "matmul_precision" && now.texts[name] != "default") continue;
    // Saying that the targets are fixed changes no weight.
    if (name == "augment" && now.texts[name] == before + ",fixed_targets") continue;
    if (now.texts[name] != before)
      differences.push_back(fmt::format("{} was {}, and is now {}{}", name, as_typed(before), as_typed(now.texts[name]),
                                        now.names ? "" : causes_of(name)));
  }
  if (differences.empty()) return;
  fail("the run in {} cannot be resumed with other settings:\n  {}", folder.string(), fmt::join(differences, "\n  "));
}

}  // namespace fulltilt

// Finding a model by its name in the cache that huggingface_hub fills.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "models/hub/hub_folder.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  const fs::path caches =
      path_from_environment("XDG_CACHE_HOME").value_or(path_from_environment("HOME").value_or("/") / ".cache");
  const fs::path usual = path_from_environment("HF_HOME").value_or(caches / "huggingface") / "hub";
  return path_from_environment("HF_HUB_CACHE").value_or(path_from_environment("HUGGINGFACE_HUB_CACHE").value_or(usual));
}

bool is_word(std::string_view text) {
  const auto is_letter = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  return !text.empty() && is_letter(text.front()) && is_letter(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || c == '-' || c == '.'; });
}

/// Whether `name` has the form "name" or "owner/name", and is not a model file's.
bool is_model_name(std::string_view name) {
  const size_t slash = name.find('/');
  return is_word(name.substr(0, slash)) && is_word(name.substr(slash + 1)) &&
         !contains(std::array{".keras", ".h5", ".hdf5", ".safetensors"}, fs::path(name).extension());
}

std::optional<fs::path> main_snapshot(const fs::path& repository) {
  if (std::error_code ignored; !is_regular_file(repository / "refs/main", ignored)) return std::nullopt;
  const std::string line = read_file(repository / "refs/main", 256);
  const std::string commit = line.substr(0, line.find_first_of(" \r\n"));
  const fs::path folder = repository / "snapshots" / commit;
  return is_word(commit) && hub::holds_model(folder) ? std::optional(folder) : std::nullopt;
}

}  // namespace

std::optional<fs::path> find_pretrained(std::string_view name) {
  if (!is_model_name(name)) return std::nullopt;
  std::string entry(name);
  if (const size_t slash = entry.find('/'); slash != std::string::npos) entry.replace(slash, 1, "--");
  if (auto folder = main_snapshot(cache_folder() / ("models--" + entry))) return folder;
  // The oldest models are known by their names alone, and were given these owners later.
  for (const char* owner : {"google-bert", "distilbert", "FacebookAI", "openai-community"}) {
    if (auto folder = main_snapshot(cache_folder() / fmt::format("models--{}--{}", owner, entry))) return folder;
  }
  return std::nullopt;
}

std::vector<std::string> pretrained_file_patterns() {
  return {"*.json", "model*.safetensors", "vocab.txt", "merges.txt", "bpe.codes", "*.model", "chat_template.jinja"};
}

std::string download_command(std::string_view name) {
  if (!is_model_name(name)) return {};
  std::vector<std::string> words = pretrained_file_patterns();
  for (std::string& word : words) {
    if (word.find('*') != std::string::npos) word = fmt::format("'{}'", word);
  }
  // Versions of huggingface_hub disagree on how one command takes several patterns.
  return fmt::format(R"(for files in {}; do hf download {} --include "$files"; done)", fmt::join(words, " "), name);
}

}  // namespace fulltilt

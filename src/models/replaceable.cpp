// Telling earlier predictions, which new ones may replace, from files that must not be lost.
#include <cstring>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/encoding.h"
#include "formats/csv_reader.h"
#include "models/replaceable.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

bool is_file_of_run(const fs::path& path) {
  return contains(std::array{"history.csv", "steps.csv", "folds.csv", "oof.csv", "oof.npy"},
                  path.filename().string()) &&
         path_exists(path.parent_path() / "run.json");
}

/// The file's column names, or nothing if it cannot be read as CSV. An empty file has no names.
std::optional<std::vector<std::string>> headings_of(const fs::path& path, const std::string& encoding) {
  struct Enough : std::exception {};
  std::vector<std::string> names;
  const auto on_header = [&](const CsvHeader& header) {
    names = header.names;
    throw Enough();
  };
  try {
    if (!read_file(path, 1).empty()) read_csv(path, {.encoding = encoding}, on_header, [](const CsvRow& /*row*/) {});
  } catch (const Enough&) {
    return names;
  } catch (const Error&) {
    return std::nullopt;
  }
  return names;
}

bool has_word_starting(const fs::path& path, std::initializer_list<const char*> starts) {
  return std::ranges::any_of(words_of(path.stem().string()), [&](const std::string& word) {
    return std::ranges::any_of(starts, [&](const char* start) { return word.starts_with(start); });
  });
}

/// A list of images and their labels has the same columns as a submission, so only its name tells them apart.
bool is_named_as_data(const fs::path& path, const Preprocessing& preprocessing) {
  if (preprocessing && contains(preprocessing.encoding()->tables, path.filename().string())) return true;
  if (has_word_starting(path, {"pred", "prob", "out", "oof", "logit", "score"})) return false;
  if (path.extension() == ".npy") return place_of(path.stem().string()).has_value();
  return has_word_starting(path, {"train", "solution", "annotation", "truth", "answer", "target", "gold"}) ||
         (has_word_starting(path, {"sample"}) && has_word_starting(path, {"submission"}));
}

/// Whether the file has only the columns that predictions have, on their own or in a submission.
bool has_only_answers(const fs::path& path, const Preprocessing& preprocessing, const PredictionFileOptions& options) {
  const std::optional<std::vector<std::string>> headings = headings_of(path, options.encoding);
  if (!headings) return false;
  std::vector<std::string> known = join({"id", "row", "row_id"}, preprocessing.output_names());
  if (preprocessing)
    known = join(join(known, {preprocessing.encoding()->id}), preprocessing.encoding()->target.columns);
  if (!options.like.empty()) known = join(known, headings_of(options.like, options.encoding).value_or(known));
  std::ranges::transform(known, known.begin(), lower_case);
  const std::set<std::string> names(known.begin(), known.end());
  const auto is_answer = [&](const std::string& heading) {
    // A sample may name a class as in "class_7".
    return names.contains(
               lower_case(heading.starts_with("class_") ? heading.substr(std::strlen("class_")) : heading)) ||
           names.contains(lower_case(heading)) ||
           contains(std::array{"label", "prediction", "probability"}, heading.substr(0, heading.find('_')));
  };
  const auto is_embedding = [](const std::string& heading) {
    return heading == "id" || heading.starts_with("embedding");
  };
  return std::ranges::all_of(*headings, is_answer) || std::ranges::all_of(*headings, is_embedding) ||
         (headings->size() == 2 && has_word_starting(path, {"sub", "pred"}));
}

}  // namespace

void require_replaceable(const fs::path& path, const Preprocessing& preprocessing,
                         const PredictionFileOptions& options) {
  std::error_code error;
  // Links are resolved, so that the checks apply to the file that would be written.
  const fs::path file = fs::weakly_canonical(path, error);
  if (is_file_of_run(file)) fail("{} belongs to the run in its folder; choose another name", path.string());
  if (!fs::is_regular_file(file, error)) return;
  if (equivalent(file, options.like, error))
    fail("{} is the sample, and would be written over; choose another name", path.string());
  if (is_named_as_data(file, preprocessing) ||
      (file.extension() == ".csv" && !has_only_answers(file, preprocessing, options)))
    fail("{} seems to hold data, and not earlier predictions; choose another name, or remove it first", path.string());
}

}  // namespace fulltilt

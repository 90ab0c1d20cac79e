// Writing predictions, on their own or in the form of a sample submission.
#include <fmt/format.h>

#include <cmath>
#include <ranges>
#include <unordered_set>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/encoding.h"
#include "data/values.h"
#include "formats/csv.h"
#include "formats/csv_reader.h"
#include "formats/image.h"
#include "models/answers.h"
#include "models/replaceable.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;
using Meaning = Predictions::Meaning;

struct Sample {
  std::vector<std::string> headings;
  /// The sample's fields, indexed by column and then by row.
  std::vector<std::vector<std::string>> fields;
};

Sample read_sample(const fs::path& path, const std::string& encoding) {
  Sample sample;
  require_readable_file(path);
  read_csv(
      path, {.encoding = encoding},
      [&](const CsvHeader& header) {
        sample = {header.names, std::vector<std::vector<std::string>>(header.names.size())};
      },
      [&](std::span<const std::string_view> fields, int64_t /*line*/) {
        for (size_t i = 0; i < fields.size(); ++i) sample.fields[i].emplace_back(fields[i]);
      });
  if (sample.headings.size() < 2 || sample.fields[0].empty())
    fail("{} should have a column of ids, a column for the answers, and a row for each example", path.string());
  return sample;
}

/// An image goes by its file's name, with or without its folder and extension.
std::string bare_name(const std::string& id) {
  return has_image_extension(id) ? fs::path(id).stem().string() : Vocabulary::key_of(id);
}

/// The position in `ids` of each of `wanted`, or -1 if it is absent.
std::vector<int64_t> match_ids(const std::vector<std::string>& wanted, const std::vector<std::string>& ids) {
  constexpr int64_t several = -2;
  std::unordered_map<std::string, int64_t> exact;
  std::unordered_map<std::string, int64_t> bare;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (const auto [entry, is_new] = exact.try_emplace(ids[i], i); !is_new) entry->second = several;
    if (const auto [entry, is_new] = bare.try_emplace(bare_name(ids[i]), i); !is_new) entry->second = several;
  }
  std::vector<int64_t> examples;
  for (const std::string& id : wanted) {
    const auto found = bare.find(bare_name(id));
    examples.push_back(exact.contains(id) ? exact.at(id) : found == bare.end() ? -1 : found->second);
    if (examples.back() == several) fail("several examples have the id '{}'; choose another column with --id", id);
  }
  return examples;
}

size_t id_column(const Sample& sample, const Preprocessing& preprocessing) {
  const std::string own = preprocessing ? preprocessing.encoding()->id : "";
  const auto named = std::ranges::find(sample.headings, lower_case(own), lower_case);
  if (named != sample.headings.end()) return named - sample.headings.begin();
  // The answers of a sample are placeholders, which repeat.
  const auto distinct = [](const std::vector<std::string>& fields) {
    return std::unordered_set(fields.begin(), fields.end()).size();
  };
  return std::ranges::max_element(sample.fields, {}, distinct) - sample.fields.begin();
}

/// Whether the names are 0, 1, 2 and so on.
bool is_counting(const std::vector<std::string>& names) {
  return std::ranges::equal(names, axis_range(std::ssize(names)), {}, {},
                            [](int64_t number) { return std::to_string(number); });
}

/// The example for each of the sample's rows.
std::vector<int64_t> order_of(const std::vector<std::string>& wanted, const std::vector<std::string>& ids) {
  std::vector<int64_t> examples = match_ids(wanted, ids);
  const bool has_no_ids = is_counting(ids);
  if (has_no_ids && wanted.size() != ids.size())
    fail("it has {} rows, and the data has {} examples and no ids to match them by; see --id", wanted.size(),
         ids.size());
  const auto unknown = std::ranges::find(examples, -1);
  if (unknown != examples.end() && has_no_ids) {
    // Consecutive ids match by order, as in a sample that numbers its rows from 1, or goes on from the training data's.
    const double first = parse_number(wanted[0], '.').value_or(NAN);
    const auto offset = [&](const std::string& id) { return parse_number(id, '.').value_or(NAN) - first; };
    if (std::ranges::equal(wanted, axis_range(std::ssize(ids)), {}, offset)) {
      if (first != 1) warn("the data has no ids, so its rows are taken to be those of the sample, in the same order");
      return axis_range(std::ssize(ids));
    }
    fail("its ids, such as '{}', do not count its rows, and the data has no ids to match them by; see --id",
         wanted[unknown - examples.begin()]);
  }
  if (unknown != examples.end()) {
    fail("{} of its {} ids are not in the data, such as '{}'; the data's are like '{}'. See --id",
         std::ranges::count(examples, -1), examples.size(), wanted[unknown - examples.begin()], ids[0]);
  }
  if (examples.size() < ids.size())
    warn("the sample has rows for only {} of the {} examples", examples.size(), ids.size());
  return examples;
}

AnswerColumn tags_column(const std::vector<AnswerColumn>& labels) {
  return {"", "", [labels](int64_t example) {
            std::vector<std::string_view> tags;
            for (const AnswerColumn& label : labels) {
              if (label.field(example) == "1") tags.push_back(label.subject);
            }
            return fmt::format("{}", fmt::join(tags, " "));
          }};
}

/// Infers whether a submission wants probabilities or classes. `placeholders` are the sample's own answers.
bool wants_probabilities(const std::vector<std::vector<std::string>>& placeholders, const Predictions& predictions,
                         const PredictionFileOptions& options) {
  if (options.probabilities || options.classes || predictions.meaning == Meaning::values) return options.probabilities;
  if (placeholders.size() > 1 && predictions.meaning == Meaning::one_class) return true;
  const Vocabulary classes(predictions.preprocessing.output_names());
  bool has_words = false;
  bool has_points = false;
  for (const std::string& field : placeholders | std::views::join) {
    const std::optional<double> number = parse_number(field, '.') ? parse_number(field, '.') : parse_number(field, ',');
    if (number && std::fmod(*number, 1) != 0 && !classes.find(field)) return true;
    has_words = has_words || (!number && !means_missing(field));
    has_points = has_points || field.find_first_of(".,") != std::string::npos;
  }
  const int64_t width = example_size(predictions.values);
  const bool have_room = std::ssize(placeholders) == width || (width == 2 && predictions.meaning == Meaning::one_class);
  if (has_words || !have_room) return false;
  if (predictions.preprocessing && predictions.preprocessing.encoding()->target.task == TargetKind::soft && width == 1)
    return true;
  if (predictions.scoring == Predictions::Scoring::both && !has_points)
    fail(
        "the run was scored by its probabilities and by its labels, so either may be wanted; pass --probabilities or "
        "--classes");
  if (predictions.scoring != Predictions::Scoring::by_labels) return true;
  if (predictions.meaning == Meaning::one_class && classes.size() == 2 && parse_number(placeholders[0][0], '.') &&
      !parse_number(classes.names()[0], '.') && !parse_number(classes.names()[1], '.'))
    fail("it holds numbers, and the classes are '{}'; pass --probabilities or --classes",
         fmt::join(classes.names(), "' and '"));
  return false;
}

/// Chooses which of two classes fills a single column: the class that the heading names, as "is_fraud" does, or else
/// the second class, which AUC takes as positive.
const AnswerColumn& class_for(const std::string& heading, const std::vector<AnswerColumn>& classes) {
  const auto is_named = [&](const AnswerColumn& own) {
    return Vocabulary({own.subject}).find(heading) || words_of(heading) == join({"is"}, words_of(own.subject));
  };
  if (is_named(classes[0])) return classes[0];
  if (!is_named(classes[1]) &&
      !contains(std::array{"1", "true", "yes", "y", "positive"}, lower_case(classes[1].subject))) {
    warn("'{}' gets the probability of '{}'; for that of '{}', name the sample's column so", heading,
         classes[1].subject, classes[0].subject);
  }
  return classes[1];
}

std::vector<AnswerColumn> answers_for(const std::vector<std::string>& headings, const Predictions& predictions,
                                      bool probabilities) {
  std::vector<AnswerColumn> columns = answer_columns(predictions, probabilities);
  if (headings.size() == 1) {
    if (columns.size() == 1) return columns;
    if (columns.size() == 2 && predictions.meaning == Meaning::one_class) return {class_for(headings[0], columns)};
    if (!probabilities && predictions.meaning == Meaning::each_class) return {tags_column(columns)};
  }
  if (columns.size() != headings.size())
    fail("it has {} column(s) for answers, and the model gives {} values", headings.size(), columns.size());
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &AnswerColumn::subject);
  const Vocabulary subjects(names);
  std::vector<AnswerColumn> ordered;
  std::unordered_set<int32_t> taken;
  for (const std::string& heading : headings) {
    std::optional<int32_t> found = subjects.find(heading);
    // A heading may end in the class's number, as "c7" and "class_7" do.
    if (!found) found = subjects.find(heading.substr(heading.find_last_not_of("0123456789") + 1));
    if (found && taken.insert(*found).second) ordered.push_back(columns[*found]);
  }
  if (ordered.size() == columns.size()) return ordered;
  // Outputs that are only numbered have an order and no names.
  if (is_counting(predictions.preprocessing.output_names())) return columns;
  fail("its columns '{}' are not named as the model's outputs are: '{}'", fmt::join(headings, "', '"),
       fmt::join(predictions.preprocessing.output_names(), "', '"));
}

std::string submission(const Predictions& predictions, const std::vector<std::string>& ids,
                       const PredictionFileOptions& options) {
  const Sample sample = read_sample(options.like, options.encoding);
  return in_context(options.like.string(), [&] {
    const size_t id = id_column(sample, predictions.preprocessing);
    const std::vector<int64_t> examples = order_of(sample.fields[id], ids);
    std::vector<std::string> headings = sample.headings;
    headings.erase(headings.begin() + static_cast<int64_t>(id));
    std::vector<std::vector<std::string>> placeholders = sample.fields;
    placeholders.erase(placeholders.begin() + static_cast<int64_t>(id));
    const std::vector<AnswerColumn> answers =
        answers_for(headings, predictions, wants_probabilities(placeholders, predictions, options));
    // A grader compares these fields exactly, so a formula cannot be defused with an apostrophe.
    const auto verbatim = [&](const std::string& text) {
      if (is_formula(text) && !options.allow_formulas) {
        fail(
            "a submission must have '{}' as it is, which a spreadsheet would run as a formula; if only a program will "
            "read it, pass --allow-formulas",
            text);
      }
      return csv_exact_field(text);
    };
    std::vector<std::string> fields(sample.headings.size());
    std::ranges::transform(sample.headings, fields.begin(), verbatim);
    std::string text = fmt::format("{}\n", fmt::join(fields, ","));
    for (size_t row = 0; row < examples.size(); ++row) {
      for (size_t i = 0; i < fields.size(); ++i)
        fields[i] = verbatim(i == id ? sample.fields[id][row] : answers[i < id ? i : i - 1].field(examples[row]));
      fmt::format_to(std::back_inserter(text), "{}\n", fmt::join(fields, ","));
    }
    return text;
  });
}

std::string plain_csv(const Predictions& predictions, const std::vector<std::string>& ids, bool probabilities) {
  const std::vector<AnswerColumn> columns = answer_columns(predictions, probabilities);
  std::string text = "id";
  for (const AnswerColumn& column : columns) text += "," + csv_text_field(column.heading);
  for (int64_t example = 0; example < std::ssize(ids); ++example) {
    text += "\n" + csv_text_field(ids[example]);
    for (const AnswerColumn& column : columns) text += "," + csv_text_field(column.field(example));
  }
  return text + "\n";
}

}  // namespace

void save_predictions(const Predictions& predictions, const fs::path& path, const PredictionFileOptions& options) {
  const bool is_csv = path.extension() == ".csv";
  if (!is_csv && path.extension() != ".npy") fail("predictions go to a .npy or a .csv file, not to {}", path.string());
  if (!is_csv && !options.like.empty()) fail("a submission is a .csv file, and {} is not", path.string());
  if (predictions.values.shape().empty()) fail("there are no predictions in {}", to_string(predictions.values.type()));
  if (options.probabilities && predictions.meaning == Meaning::values) {
    fail("the model has no probabilities: its loss is not a cross-entropy, and it does not end in a softmax");
  }
  if (options.probabilities && options.classes) fail("a file holds probabilities or classes, not both");
  require_replaceable(path, predictions.preprocessing, options);
  if (!is_csv) {
    save_values(options.probabilities ? without_logits(predictions).values : predictions.values, predictions.quantities,
                path);
    return;
  }
  const int64_t examples = predictions.values.shape()[0];
  std::vector<std::string> ids = options.ids;
  for (int64_t i = 0; options.ids.empty() && i < examples; ++i) ids.push_back(std::to_string(i));
  if (std::ssize(ids) != examples) fail("there are {} ids for {} predictions", ids.size(), examples);
  write_file(path, options.like.empty() ? plain_csv(predictions, ids, options.probabilities)
                                        : submission(predictions, ids, options));
}

}  // namespace fulltilt

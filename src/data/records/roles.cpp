#include "data/records/roles.h"

#include <fmt/format.h>

#include "core/check.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/readings.h"
#include "data/records/text_pairs.h"
#include "data/records/texts.h"

namespace fulltilt {
namespace {

using Columns = std::vector<size_t>;
using Kind = Column::Kind;

bool is_free_text(const Column& column) { return column.kind == Kind::text && column.seldom_repeats(); }

bool is_named_as_group(const Column& column) {
  return is_scalar(column) && column.repeats &&
         has_word(column, {"patient", "subject", "participant", "speaker", "group"}) &&
         (is_named_as_id(column) || is_named(column, {"patient", "participant", "speaker"}));
}

/// Gives each of a table's columns at most one role.
class RoleAssigner {
 public:
  RoleAssigner(const Table& table, const DataOptions& options)
      : table_(table), options_(options), is_free_(table.columns().size(), true) {
    for (const std::string& name : options.ignore) {
      if (const std::optional<size_t> column = table.find(name)) leave(*column, "ignored");
    }
    for (const auto& [names, kind] : {std::pair(&options.categorical, FeatureReading::Kind::category),
                                      {&options.numeric, FeatureReading::Kind::number}}) {
      for (const std::string& name : *names) {
        const std::optional<size_t> column = table.find(name);
        if (column && chosen_.try_emplace(*column, kind).first->second != kind)
          fail("{}: '{}' cannot be both --categorical and --numeric", table.name(), name);
      }
    }
  }

  const Column& operator[](size_t column) const { return table_.columns()[column]; }

  size_t take(size_t column, std::string reason = {}) {
    if (!is_free_[column]) fail("{}: '{}' was given two parts to play", table_.name(), (*this)[column].name);
    is_free_[column] = false;
    if (!reason.empty()) roles.reasons[column] = std::move(reason);
    return column;
  }

  size_t take_named(const std::string& name, std::string_view flag) {
    return take(require(name, flag), fmt::format("by {}", flag));
  }

  size_t require(const std::string& name, std::string_view flag) const {
    if (const std::optional<size_t> column = table_.find(name)) return *column;
    Columns all(table_.columns().size());
    std::iota(all.begin(), all.end(), 0);
    fail("{} has no column '{}' for {}; it has {}", table_.name(), name, flag, column_names(table_, all));
  }

  void leave(size_t column, std::string reason) {
    if (is_free_[column]) roles.unused.push_back(take(column, std::move(reason)));
  }

  Columns free(const std::function<bool(const Column&)>& suits = [](const Column& /*column*/) { return true; }) const {
    Columns found;
    for (size_t column = 0; column < is_free_.size(); ++column) {
      if (is_free_[column] && suits((*this)[column])) found.push_back(column);
    }
    return found;
  }

  /// Removes the columns that the user has named as inputs.
  Columns unchosen(Columns columns) const {
    std::erase_if(columns, [this](size_t column) { return chosen_.contains(column); });
    return columns;
  }

  /// The free columns that pass the first of `tests` that any free column passes.
  Columns best(const std::vector<std::function<bool(const Column&)>>& tests) const {
    for (const auto& suits : tests) {
      if (Columns found = unchosen(free(suits)); !found.empty()) return found;
    }
    return {};
  }

  std::optional<size_t> take_only(const Columns& candidates, std::string_view part, std::string_view advice,
                                  std::string reason = {}) {
    if (candidates.size() > 1)
      fail("{}: {} could be any of {}; {}", table_.name(), part, column_names(table_, candidates), advice);
    return candidates.empty() ? std::nullopt : std::optional(take(candidates[0], std::move(reason)));
  }

  bool is_time(const Column& column) const { return roles.time && &column == &(*this)[*roles.time]; }

  Columns label_candidates() const {
    const bool is_of_text = takes_text(options_);
    const bool is_tabular = !is_of_text && std::ranges::all_of(table_.columns(), [](const Column& column) {
      return column.kind != Kind::image && column.kind != Kind::list;
    });
    const bool has_coordinates = table_.find("x") && table_.find("z");
    const auto can_be = [=, this](const Column& column) {
      return (is_scalar(column) || column.kind == Kind::list) && !is_time(column) &&
             !(has_coordinates && is_named(column, {"y"}));
    };
    const auto has_label_word = [=](const Column& column) {
      if (has_word(column, {"enc", "encoding", "mean"})) return false;
      return can_be(column) && (has_word(column, {"label", "labels", "target", "targets"}) ||
                                (!is_tabular && has_word(column, {"class", "category"})));
    };
    return best({[=](const Column& column) {
                   return can_be(column) && is_named(column, {"label", "labels", "target", "targets", "class", "y"});
                 },
                 // This prefers "image/class/label" to "image/class/text".
                 [=](const Column& column) { return has_label_word(column) && column.words.back() == "label"; },
                 has_label_word,
                 [=](const Column& column) {
                   return is_of_text && can_be(column) && is_named(column, {"toxic", "sentiment", "intent"});
                 }});
  }

  /// `trained` is what the model was trained on, if anything. If there is no text, a list column may hold token ids.
  void assign_texts(const TextEncoding* trained) {
    const std::string usual = trained != nullptr ? trained->column : "";
    const std::string usual_second = trained != nullptr ? trained->pair_column : "";
    if (!options_.text_pair.empty() && !usual.empty() && usual_second.empty())
      fail(
          "the run was trained on single texts, so it has no use for --text-pair; to train it on pairs, name its "
          "folder RUN/model as the model");
    std::optional<size_t> first = take_known_text(options_.text, usual, "--text");
    std::optional<size_t> second = take_known_text(options_.text_pair, usual_second, "--text-pair");
    const bool needs_pair = second || !usual_second.empty();
    const bool may_be_pair = !first && (trained == nullptr || trained->may_take_pairs);
    if (needs_pair || may_be_pair) complete_pair(first, second, needs_pair);
    if (needs_pair && !second) {
      fail(
          "{}: the model was trained on pairs of texts, and no column seems to hold the second, '{}'; name it with "
          "--text-pair",
          table_.name(), usual_second);
    }
    if (!first) first = take_likeliest_text(usual.empty() && !second);
    for (const auto& [column, flag] : {std::pair(first, "--text"), {second, "--text-pair"}}) {
      if (!column) continue;
      if ((*this)[*column].kind == Kind::empty)
        fail("{}: '{}' is empty, so there is no text to read; choose another column with {}", table_.name(),
             (*this)[*column].name, flag);
      roles.inputs.push_back(*column);
    }
  }

  /// The column that the user has `given`, or else the `usual` one that the model was trained on.
  std::optional<size_t> take_known_text(const std::string& given, const std::string& usual, std::string_view flag) {
    const std::optional<size_t> trained = usual.empty() ? std::nullopt : table_.find(usual);
    // A test file may have the text under another name, and is then searched as if no name were given.
    if (!given.empty() && (given != usual || trained)) return take_named(given, flag);
    return trained && is_free_[*trained] ? std::optional(take(*trained)) : std::nullopt;
  }

  /// Fills in whichever of the two texts is not known, if the columns' names show a pair.
  void complete_pair(std::optional<size_t>& first, std::optional<size_t>& second, bool needs_pair) {
    Columns columns = unchosen(free());
    for (const std::optional<size_t> known : {first, second}) {
      if (known) columns.push_back(*known);
    }
    const bool lacks_label = !needs_pair && roles.labels.empty() && label_candidates().empty();
    std::vector<TextPair> pairs = named_text_pairs(table_, columns, lacks_label);
    // A column named "text" is the text, whatever else the table holds.
    const Columns plain = free([](const Column& column) { return is_named(column, {"text"}); });
    std::erase_if(pairs, [&](const TextPair& pair) {
      return (first ? first != pair.first : !is_free_[pair.first]) ||
             (second ? second != pair.second : !is_free_[pair.second]) ||
             (!needs_pair && !plain.empty() && !contains(plain, pair.first));
    });
    if (pairs.empty()) return;
    if (pairs.size() > 1) {
      fail("{}: the pair of texts could be {}, or {}; choose with --text and --text-pair", table_.name(),
           column_names(table_, {pairs[0].first, pairs[0].second}),
           column_names(table_, {pairs[1].first, pairs[1].second}));
    }
    const std::string reason = "a pair, by their names; --text alone takes one of them";
    if (!first) first = take(pairs[0].first, needs_pair ? "" : reason);
    if (!second) second = take(pairs[0].second, needs_pair ? "" : reason);
  }

  std::optional<size_t> take_likeliest_text(bool may_be_ids) {
    const auto may_be = [](const Column& column) {
      return (column.kind == Kind::text || column.kind == Kind::empty) && !is_named_as_id(column) &&
             !has_word(column, {"label", "class"});
    };
    const Columns candidates =
        best({[](const Column& column) { return is_named(column, {"text"}); },
              [=](const Column& column) {
                return may_be(column) &&
                       has_word(column, {"text", "content", "comment", "sentence", "review", "tweet", "message"});
              },
              [=](const Column& column) { return may_be(column) && is_free_text(column); }});
    const std::optional<size_t> text =
        take_only(candidates, "the text", "choose one with --text, and any second text with --text-pair",
                  "by its name, or as the only free text");
    if (!text && (!may_be_ids || free([](const Column& column) { return column.kind == Kind::list; }).empty())) {
      fail(
          "{}: the model takes text, and no column seems to hold that; choose with --text from {}. If the file has no "
          "header, add a first line that says text",
          table_.name(), column_names(table_, free()));
    }
    return text;
  }

  /// The text, or the prompt and the answer, of a language model.
  void assign_language(const TextEncoding* trained) {
    std::optional<size_t> first = take_known_text(options_.text, trained != nullptr ? trained->column : "", "--text");
    std::optional<size_t> second = take_known_text(
        options_.text_pair, trained != nullptr && options_.text.empty() ? trained->pair_column : "", "--text-pair");
    const bool is_known = first.has_value();
    const auto named = [this](std::initializer_list<std::string_view> names) {
      return unchosen(free([&](const Column& column) { return column.kind == Kind::text && is_named(column, names); }));
    };
    const Columns prompts = named({"prompt", "instruction", "question", "query", "input"});
    const Columns answers = named({"answer", "response", "completion", "output"});
    if (!first && !prompts.empty() && (second || !answers.empty())) {
      const std::string advice = "put each prompt into one column, or choose with --text and --text-pair";
      first = take_only(prompts, "the prompt", advice, "the prompt, by its name");
      if (!second) second = take_only(answers, "the answer", advice, "the answer, by its name");
    }
    if (const Columns labels = label_candidates(); !is_known && !second && !labels.empty()) {
      fail(
          "{0}: a language model learns the text itself, but there is a column '{1}'. For a classifier pass --label "
          "{1}, "
          "for answers --text-pair {1}, and otherwise --ignore {1}",
          table_.name(), (*this)[labels[0]].name);
    }
    if (!first) first = take_likeliest_text(false);
    // Alpaca's tables have half of each prompt in 'instruction', and half in 'input'.
    const Columns others = free([&](const Column& column) {
      return (!is_known && is_free_text(column) && !is_named_as_id(column)) ||
             (second && column.kind == Kind::text && is_named(column, {"instruction", "input", "context", "system"}));
    });
    if (!others.empty()) {
      fail("{}: the model would not read {}; put that into the column that it reads, or --ignore it", table_.name(),
           column_names(table_, others));
    }
    roles.inputs = {first.value()};
    if (second) roles.inputs.push_back(*second);
  }

  void assign_folds() {
    const auto numbers_folds = [](const Column& column) {
      return column.kind == Kind::number && column.is_whole && is_named(column, {"fold", "kfold"});
    };
    roles.fold = take_only(unchosen(free(numbers_folds)), "the fold", "--ignore the others", "by its name");
    const Columns marks =
        free([](const Column& column) { return is_scalar(column) && is_named(column, {"augmented", "is_augmented"}); });
    if (!marks.empty()) roles.augmented = take(marks[0], "by its name");
  }

  void assign_weight() {
    const auto weighs = [](const Column& column) { return is_named(column, {"sample_weight", "sample_weights"}); };
    roles.weight = options_.weight.empty()
                       ? take_only(unchosen(free(weighs)), "the weight", "choose one with --weight", "by its name")
                       : take_named(options_.weight, "--weight");
  }

  /// With `strict`, several candidates for a role are an error. Otherwise none of them gets the role.
  void assign_ids(bool strict) {
    const auto one_of = [&](const Columns& candidates, std::string_view part, std::string_view advice) {
      return strict || candidates.size() == 1 ? take_only(candidates, part, advice, "by its name") : std::nullopt;
    };
    if (!roles.group) roles.group = one_of(free(is_named_as_group), "the group", "choose one with --group");
    if (roles.id) return;
    // Copies repeat the id of their original.
    const auto is_unique = [this](const Column& column) {
      return is_named_as_id(column) && (!column.repeats || roles.augmented);
    };
    const Columns ids =
        best({[](const Column& column) { return is_scalar(column) && is_named(column, {"id"}); },
              [](const Column& column) { return column.names_images; },
              [=](const Column& column) { return is_unique(column) && !is_row_number(column); }, is_unique});
    roles.id = one_of(ids, "the id", "choose one with --id");
  }

  void assign_images_or_lists() {
    const auto is_whole_input = [](const Column& column) {
      return column.kind == Kind::image || column.kind == Kind::list;
    };
    const auto is_named_as_input = [](const Column& column) { return has_word(column, {"image", "img", "pixels"}); };
    const Columns inputs =
        best({[](const Column& column) { return column.kind == Kind::image && column.name == "image"; },
              [](const Column& column) { return column.kind == Kind::image; },
              [=](const Column& column) { return is_whole_input(column) && is_named_as_input(column); },
              [=](const Column& column) { return column.kind == Kind::other && is_named_as_input(column); },
              is_whole_input});
    if (!inputs.empty() && (*this)[inputs[0]].kind == Kind::other) fail("{}", (*this)[inputs[0]].diagnostic);
    if (const std::optional<size_t> input = take_only(inputs, "the input", "--ignore the others"))
      roles.inputs = {*input};
  }

  void assign_input_like(const InputEncoding& input) {
    input.text ? assign_texts(&*input.text) : assign_images_or_lists();
    const Kind wanted = input.is_image ? Kind::image : Kind::list;
    if (roles.inputs.empty() || (!input.text && (*this)[roles.inputs[0]].kind != wanted))
      fail("{} has no {}, which the model was trained on", table_.name(),
           input.text       ? "text"
           : input.is_image ? "images"
                            : "lists of numbers");
  }

  void assign_features() {
    for (const auto& [column, flag] : {std::pair(roles.id, "categorical"),
                                       {roles.group, "categorical"},
                                       {roles.fold, "categorical"},
                                       {roles.weight, "numeric"}}) {
      if (column && roles.reasons[*column] == "by its name")
        roles.reasons[*column] += fmt::format("; --{} makes it an input", flag);
    }
    // A group still keeps its examples together if it is an input too.
    for (const std::optional<size_t> column : {roles.group, roles.id}) {
      if (column && chosen_.contains(*column)) is_free_[*column] = true;
    }
    for (const size_t column : free()) {
      auto [kind, reason] =
          read_feature((*this)[column], chosen_.contains(column) ? std::optional(chosen_.at(column)) : std::nullopt);
      if (kind == FeatureReading::Kind::unused) {
        leave(column, std::move(reason));
      } else {
        roles.inputs.push_back(take(column, std::move(reason)));
        roles.are_categories.push_back(kind == FeatureReading::Kind::category);
      }
    }
  }

  void leave_the_rest(const std::string& reason) {
    if (roles.time && is_free_[*roles.time]) take(*roles.time);
    for (const size_t column : free()) leave(column, reason);
  }

  Roles roles;

 private:
  const Table& table_;
  const DataOptions& options_;
  std::vector<bool> is_free_;
  /// The inputs that the user has said how to read.
  std::map<size_t, FeatureReading::Kind> chosen_;
};

}  // namespace

std::string column_names(const Table& table, const std::vector<size_t>& columns) {
  constexpr size_t most_named = 24;
  std::string text;
  for (size_t i = 0; i < std::min(columns.size(), most_named); ++i)
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", table.columns()[columns[i]].name);
  return columns.size() > most_named ? fmt::format("{} and {} more", text, columns.size() - most_named) : text;
}

bool seems_labelled(const Table& table, const DataOptions& options) {
  if (options.labels.empty()) return !RoleAssigner(table, options).label_candidates().empty();
  return std::ranges::all_of(options.labels, [&](const std::string& name) { return table.find(name).has_value(); });
}

Roles guess_roles(const Table& table, const DataOptions& options, bool needs_labels) {
  RoleAssigner assigner(table, options);
  Roles& roles = assigner.roles;
  for (const std::string& name : options.ignore) assigner.require(name, "--ignore");
  for (const std::string& name : options.categorical) assigner.require(name, "--categorical");
  for (const std::string& name : options.numeric) assigner.require(name, "--numeric");
  for (const std::string& name : options.labels)
    roles.labels.push_back(assigner.take(assigner.require(name, "--label")));
  if (!options.id.empty()) roles.id = assigner.take_named(options.id, "--id");
  if (!options.group.empty()) roles.group = assigner.take_named(options.group, "--group");
  if (!options.time.empty()) roles.time = assigner.require(options.time, "--time");
  assigner.assign_weight();
  assigner.assign_folds();
  if (takes_text(options)) assigner.assign_texts(nullptr);
  const auto assign_label = [&](const Columns& candidates) {
    if (roles.labels.empty() && (needs_labels || candidates.size() == 1) && !candidates.empty())
      roles.labels = {assigner.take_only(candidates, "the label", "choose with --label, once for each").value()};
  };
  assign_label(assigner.label_candidates());
  assigner.assign_ids(true);
  if (roles.inputs.empty()) assigner.assign_images_or_lists();
  const Columns rest = assigner.free(
      [&](const Column& column) { return is_scalar(column) && !is_named_as_id(column) && !assigner.is_time(column); });
  // Beside an image or a text and its ids, a single remaining column can only be the label.
  if (!roles.inputs.empty() && rest.size() == 1) assign_label(rest);
  if (needs_labels && roles.labels.empty()) {
    if (rest.empty())
      fail("{} has no labels{}", table.name(),
           takes_text(options) ? " beside its text"
                               : "; put the images of each class in a folder, or list them in a CSV file");
    fail("{}: no column is named like a label; choose with --label from {}", table.name(), column_names(table, rest));
  }
  if (roles.inputs.empty()) {
    assigner.assign_features();
  } else if (!options.categorical.empty() || !options.numeric.empty()) {
    fail("--categorical and --numeric are for a table's inputs, but the model takes only {} of {}",
         column_names(table, roles.inputs), table.name());
  }
  assigner.leave_the_rest(!takes_text(options) ? "the model takes one image or list"
                          : roles.inputs.size() == 2
                              ? "the model takes two texts; --text and --text-pair choose them"
                              : "the model takes one text; --text chooses it, and --text-pair adds a second");
  if (roles.inputs.empty()) {
    fail(
        "{} has no column to learn from: no images, numbers or categories. For free text, train bert or a pretrained "
        "model",
        table.name());
  }
  return roles;
}

Roles language_roles(const Table& table, const DataOptions& options, const TextEncoding* trained) {
  if (!options.weight.empty() || !options.categorical.empty() || !options.numeric.empty())
    fail("--weight, --categorical and --numeric are not for a language model");
  if (!options.labels.empty() || options.task)
    fail("a language model has no labels; --label is for training a classifier");
  RoleAssigner assigner(table, options);
  Roles& roles = assigner.roles;
  if (!options.id.empty()) roles.id = assigner.take_named(options.id, "--id");
  // Held-out data need not have the columns that a split is made by.
  const bool is_first = trained == nullptr;
  if (!options.group.empty() && (is_first || table.find(options.group)))
    roles.group = assigner.take_named(options.group, "--group");
  if (!options.time.empty() && (is_first || table.find(options.time)))
    roles.time = assigner.require(options.time, "--time");
  assigner.assign_language(trained);
  assigner.assign_ids(is_first);
  assigner.leave_the_rest("a language model takes a text, or a prompt and its answer");
  return roles;
}

Roles match_roles(const Table& table, const DataOptions& options, const Encoding& encoding) {
  RoleAssigner assigner(table, options);
  Roles& roles = assigner.roles;
  const std::vector<std::string>& labels = options.labels.empty() ? encoding.target.columns : options.labels;
  if (std::ranges::all_of(labels, [&](const std::string& name) { return table.find(name).has_value(); })) {
    for (const std::string& name : labels) roles.labels.push_back(assigner.take(table.find(name).value()));
  }
  std::vector<std::string> missing;
  for (const FeatureEncoding& feature : encoding.input.features) {
    if (const std::optional<size_t> column = table.find(feature.column)) {
      if (assigner.roles.reasons.contains(*column))
        fail("the model was trained on '{}', so that cannot be ignored", feature.column);
      roles.inputs.push_back(assigner.take(*column));
    } else {
      missing.push_back(feature.column);
    }
  }
  if (!missing.empty())
    fail("{} lacks columns that the model was trained on: '{}'; add them, or train again with --ignore", table.name(),
         fmt::join(missing, "', '"));
  // An input may be the id or the group too.
  const auto share = [&](size_t column) { return contains(roles.inputs, column) ? column : assigner.take(column); };
  if (!options.id.empty()) roles.id = share(assigner.require(options.id, "--id"));
  if (const auto id = table.find(encoding.id); id && !roles.id && !encoding.id.empty()) roles.id = share(*id);
  if (const auto group = table.find(options.group); group && !options.group.empty()) roles.group = share(*group);
  if (!options.time.empty()) roles.time = table.find(options.time);
  const std::string& weight = options.weight.empty() ? encoding.weight : options.weight;
  if (const auto column = table.find(weight); column && !weight.empty() && !roles.reasons.contains(*column))
    roles.weight = assigner.take(*column);
  assigner.assign_folds();
  if (encoding.input.features.empty()) {
    // Images may come in another format, whose label has another name.
    const Columns candidates = assigner.label_candidates();
    const bool has_one_label = labels.size() == 1 || (labels.empty() && encoding.target.names.size() > 0);
    if (roles.labels.empty() && options.labels.empty() && has_one_label && candidates.size() == 1)
      roles.labels = {assigner.take(candidates[0])};
    assigner.assign_input_like(encoding.input);
  }
  assigner.assign_ids(false);
  assigner.leave_the_rest("the model was not trained on it");
  return roles;
}

}  // namespace fulltilt

#include "data/records/roles.h"

#include <fmt/format.h>

#include "core/check.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/texts.h"

namespace fulltilt {
namespace {

using Columns = std::vector<size_t>;
using Kind = Column::Kind;
using Words = std::initializer_list<std::string_view>;

bool is_named(const Column& column, Words names) {
  return contains(names, fmt::format("{}", fmt::join(words_of(column.name), "_")));
}

bool has_word(const Column& column, Words words) {
  return std::ranges::any_of(words_of(column.name), [&](const std::string& word) { return contains(words, word); });
}

bool is_scalar(const Column& column) { return column.kind == Kind::number || column.kind == Kind::text; }

bool is_free_text(const Column& column) {
  return column.kind == Kind::text && column.distinct > 20 &&
         (column.distinct == most_distinct || 2 * column.distinct > column.present);
}

bool is_row_number(const Column& column) {
  return column.is_whole && !column.repeats &&
         (column.name.starts_with("Unnamed: ") || is_named(column, {"index", "rowid", "row"}));
}

bool is_named_as_id(const Column& column) {
  const std::vector<std::string> words = words_of(column.name);
  if (!is_scalar(column) || (column.kind == Kind::number && !column.is_whole)) return false;
  return column.names_images || is_row_number(column) ||
         (!words.empty() && (words.back() == "id" || words.back() == "uuid")) ||
         is_named(column, {"image_name", "filename", "file_name", "image_filename", "file", "path"});
}

bool is_named_as_group(const Column& column) {
  return is_scalar(column) && column.repeats &&
         has_word(column, {"patient", "subject", "participant", "speaker", "group"}) &&
         (is_named_as_id(column) || is_named(column, {"patient", "participant", "speaker"}));
}

/// Hands out a table's columns, each at most once.
class Casting {
 public:
  Casting(const Table& table, const DataOptions& options)
      : table_(table), options_(options), free_(table.columns().size()) {
    std::iota(free_.begin(), free_.end(), 0);
    for (const std::string& name : options.ignore) {
      if (const std::optional<size_t> column = table.find(name)) leave(*column, "ignored");
    }
  }

  const Column& operator[](size_t column) const { return table_.columns()[column]; }

  size_t take(size_t column) {
    if (std::erase(free_, column) == 0)
      fail("{}: '{}' was given two parts to play", table_.name(), (*this)[column].name);
    return column;
  }

  size_t require(const std::string& name, std::string_view flag) const {
    if (const std::optional<size_t> column = table_.find(name)) return *column;
    Columns all(table_.columns().size());
    std::iota(all.begin(), all.end(), 0);
    fail("{} has no column '{}' for {}; it has {}", table_.name(), name, flag, column_names(table_, all));
  }

  void leave(size_t column, std::string reason) {
    if (std::erase(free_, column) > 0) roles.unused.emplace_back(column, std::move(reason));
  }

  Columns free(const std::function<bool(const Column&)>& suits) const {
    Columns found;
    std::ranges::copy_if(free_, std::back_inserter(found), [&](size_t column) { return suits((*this)[column]); });
    return found;
  }

  /// The first of the tests that any column passes decides.
  Columns best(const std::vector<std::function<bool(const Column&)>>& tests) const {
    for (const auto& suits : tests) {
      if (Columns found = free(suits); !found.empty()) return found;
    }
    return {};
  }

  std::optional<size_t> take_only(const Columns& candidates, std::string_view part, std::string_view way_out) {
    if (candidates.size() > 1)
      fail("{}: {} could be any of {}; {}", table_.name(), part, column_names(table_, candidates), way_out);
    return candidates.empty() ? std::nullopt : std::optional(take(candidates[0]));
  }

  Columns label_candidates() const {
    const bool is_of_text = takes_text(options_);
    const bool is_tabular = !is_of_text && std::ranges::all_of(table_.columns(), [](const Column& column) {
      return column.kind != Kind::image && column.kind != Kind::list;
    });
    const auto can_be = [](const Column& column) { return is_scalar(column) || column.kind == Kind::list; };
    const auto has_label_word = [=](const Column& column) {
      return can_be(column) && (has_word(column, {"label", "labels", "target", "targets"}) ||
                                (!is_tabular && has_word(column, {"class", "category"})));
    };
    return best(
        {[=](const Column& column) {
           return can_be(column) && is_named(column, {"label", "labels", "target", "targets", "class", "y"});
         },
         // "image/class/label" beside "image/class/text".
         [=](const Column& column) { return has_label_word(column) && words_of(column.name).back() == "label"; },
         has_label_word,
         [=](const Column& column) {
           return is_of_text && can_be(column) && is_named(column, {"toxic", "sentiment", "intent"});
         }});
  }

  /// `usual` is the column that the model was trained on, if any. Without text, lists are left to be taken for tokens.
  void cast_text(const std::string& usual) {
    if (!options_.text.empty()) {
      // A test file may have it under another name, and then it is sought as if none were given.
      if (usual != options_.text || table_.find(usual)) {
        roles.inputs = {take(require(options_.text, "--text"))};
        return;
      }
    }
    const auto may_be = [](const Column& column) {
      return column.kind == Kind::text && !is_named_as_id(column) && !has_word(column, {"label", "class"});
    };
    const Columns candidates =
        best({[&](const Column& column) { return !usual.empty() && lower_case(column.name) == lower_case(usual); },
              [](const Column& column) { return is_named(column, {"text"}); },
              [=](const Column& column) {
                return may_be(column) &&
                       has_word(column, {"text", "content", "comment", "sentence", "review", "tweet", "message"});
              },
              [=](const Column& column) { return may_be(column) && is_free_text(column); }});
    if (const std::optional<size_t> text = take_only(candidates, "the text", "choose one with --text")) {
      roles.inputs = {*text};
    } else if (!usual.empty() || free([](const Column& column) { return column.kind == Kind::list; }).empty()) {
      fail("{}: the model takes text, and no column seems to hold that; choose with --text from {}", table_.name(),
           column_names(table_, free_));
    }
  }

  void cast_folds() {
    roles.fold =
        take_only(free([](const Column& column) {
                    return column.kind == Kind::number && column.is_whole && is_named(column, {"fold", "kfold"});
                  }),
                  "the fold", "--ignore the others");
    const Columns marks =
        free([](const Column& column) { return is_scalar(column) && is_named(column, {"augmented", "is_augmented"}); });
    if (!marks.empty()) roles.augmented = take(marks[0]);
  }

  /// `strict` makes doubt an error; otherwise the doubtful get no part.
  void cast_ids(bool strict) {
    const auto one_of = [&](const Columns& candidates, std::string_view part, std::string_view way_out) {
      return strict || candidates.size() == 1 ? take_only(candidates, part, way_out) : std::nullopt;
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

  void cast_images_or_lists() {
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
    if (!inputs.empty() && (*this)[inputs[0]].kind == Kind::other) fail("{}", (*this)[inputs[0]].doubt);
    if (const std::optional<size_t> input = take_only(inputs, "the input", "--ignore the others"))
      roles.inputs = {*input};
  }

  void cast_input_like(const InputEncoding& input) {
    input.text ? cast_text(input.text->column) : cast_images_or_lists();
    const Kind wanted = input.is_image ? Kind::image : Kind::list;
    if (roles.inputs.empty() || (!input.text && (*this)[roles.inputs[0]].kind != wanted))
      fail("{} has no {}, which the model was trained on", table_.name(),
           input.text       ? "text"
           : input.is_image ? "images"
                            : "lists of numbers");
  }

  void cast_features() {
    for (const size_t position : Columns(free_)) {
      const Column& column = (*this)[position];
      const bool is_chosen = std::ranges::any_of(
          options_.categorical, [&](const std::string& name) { return table_.find(name) == position; });
      if (!is_scalar(column)) {
        leave(position, column.kind == Kind::empty ? "empty" : "not one value");
      } else if (!is_chosen && is_named_as_id(column)) {
        leave(position, "an id");
      } else if (!is_chosen && !column.doubt.empty()) {
        fail("{}", column.doubt);
      } else if (!is_chosen && is_free_text(column)) {
        leave(position, "text that seldom repeats");
      } else {
        roles.inputs.push_back(take(position));
      }
    }
  }

  void leave_the_rest() {
    for (const size_t column : Columns(free_)) leave(column, "");
  }

  Roles roles;

 private:
  const Table& table_;
  const DataOptions& options_;
  Columns free_;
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
  if (options.labels.empty()) return !Casting(table, options).label_candidates().empty();
  return std::ranges::all_of(options.labels, [&](const std::string& name) { return table.find(name).has_value(); });
}

Roles guess_roles(const Table& table, const DataOptions& options, bool needs_labels) {
  Casting casting(table, options);
  Roles& roles = casting.roles;
  for (const std::string& name : options.ignore) casting.require(name, "--ignore");
  for (const std::string& name : options.categorical) casting.require(name, "--categorical");
  for (const std::string& name : options.labels) roles.labels.push_back(casting.take(casting.require(name, "--label")));
  if (!options.id.empty()) roles.id = casting.take(casting.require(options.id, "--id"));
  if (!options.group.empty()) roles.group = casting.take(casting.require(options.group, "--group"));
  casting.cast_folds();
  if (takes_text(options)) casting.cast_text("");
  const auto cast_label = [&](const Columns& candidates) {
    if (roles.labels.empty() && (needs_labels || candidates.size() == 1) && !candidates.empty())
      roles.labels = {casting.take_only(candidates, "the label", "choose with --label, once for each").value()};
  };
  cast_label(casting.label_candidates());
  casting.cast_ids(true);
  if (roles.inputs.empty()) casting.cast_images_or_lists();
  const Columns rest = casting.free([](const Column& column) { return is_scalar(column) && !is_named_as_id(column); });
  // Beside an image or a text and its ids, one column has nothing else to be.
  if (!roles.inputs.empty() && rest.size() == 1) cast_label(rest);
  if (needs_labels && roles.labels.empty()) {
    if (rest.empty())
      fail("{} has no labels{}", table.name(),
           takes_text(options) ? " beside its text"
                               : "; put the images of each class in a folder, or list them in a CSV file");
    fail("{}: no column is named like a label; choose with --label from {}", table.name(), column_names(table, rest));
  }
  if (roles.inputs.empty()) casting.cast_features();
  casting.leave_the_rest();
  if (roles.inputs.empty()) {
    fail(
        "{} has no column to learn from: no images, numbers or categories. For free text, train bert or a pretrained "
        "model",
        table.name());
  }
  return roles;
}

Roles match_roles(const Table& table, const DataOptions& options, const Encoding& encoding) {
  Casting casting(table, options);
  Roles& roles = casting.roles;
  const std::vector<std::string>& labels = options.labels.empty() ? encoding.target.columns : options.labels;
  if (std::ranges::all_of(labels, [&](const std::string& name) { return table.find(name).has_value(); })) {
    for (const std::string& name : labels) roles.labels.push_back(casting.take(table.find(name).value()));
  }
  std::vector<std::string> missing;
  for (const FeatureEncoding& feature : encoding.input.features) {
    if (const std::optional<size_t> column = table.find(feature.column)) {
      roles.inputs.push_back(casting.take(*column));
    } else {
      missing.push_back(feature.column);
    }
  }
  if (!missing.empty())
    fail("{} lacks columns that the model was trained on: '{}'", table.name(), fmt::join(missing, "', '"));
  if (!options.id.empty()) roles.id = casting.take(casting.require(options.id, "--id"));
  if (const auto id = table.find(encoding.id); id && !roles.id && !encoding.id.empty()) roles.id = casting.take(*id);
  if (!options.group.empty() && table.find(options.group))
    roles.group = casting.take(table.find(options.group).value());
  casting.cast_folds();
  if (encoding.input.features.empty()) {
    // Images may come in another format, whose label has another name.
    const Columns candidates = casting.label_candidates();
    const bool has_one_label = labels.size() == 1 || (labels.empty() && encoding.target.names.size() > 0);
    if (roles.labels.empty() && options.labels.empty() && has_one_label && candidates.size() == 1)
      roles.labels = {casting.take(candidates[0])};
    casting.cast_input_like(encoding.input);
  }
  casting.cast_ids(false);
  casting.leave_the_rest();
  return roles;
}

}  // namespace fulltilt

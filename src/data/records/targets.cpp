#include "data/records/targets.h"

#include <charconv>
#include <cmath>
#include <map>

#include "core/check.h"
#include "core/integers.h"
#include "data/records/packing.h"
#include "data/records/readings.h"
#include "formats/quantities.h"

namespace fulltilt {
namespace {

constexpr size_t most_classes = 100'000;

/// Splits a multi-label cell such as "cat dog" or "cat;dog".
std::vector<std::string_view> tags_in(const Cell& cell) {
  const std::string_view text = cell.is_missing() ? "" : cell.bytes;
  const std::string_view separators = text.find_first_of(",;|") == std::string_view::npos ? " " : ",;|";
  std::vector<std::string_view> tags;
  for (size_t first = 0; (first = text.find_first_not_of(" ,;|", first)) != std::string_view::npos;) {
    const std::string_view tag = text.substr(first, text.find_first_of(separators, first) - first);
    tags.push_back(tag.substr(0, tag.find_last_not_of(' ') + 1));
    first += tag.size();
  }
  return tags;
}

/// Appends the numbers of a row's label columns, with each list flattened.
void append_numbers(const Records& records, const std::vector<Cell>& cells, std::vector<double>& numbers) {
  for (const size_t column : records.roles.labels) {
    const Cell& cell = cells[column];
    if (records.column(column).kind != Column::Kind::list) {
      numbers.push_back(require_number_or_truth(cell, records.column(column)));
      continue;
    }
    for (std::string_view bytes = cell.bytes; !bytes.empty();)
      numbers.push_back(cell.kind == Cell::Kind::floats ? double{unpack<float>(bytes)} : unpack<int32_t>(bytes));
  }
}

bool holds_tags(const Records& records, const TargetEncoding& encoding) {
  return encoding.task == TargetKind::multi_label && encoding.columns.size() == 1 && records.roles.labels.size() == 1 &&
         records.column(records.roles.labels[0]).kind != Column::Kind::list && encoding.names.size() > 1;
}

TargetKind task_of_several_values(const Records& records, Rows rows) {
  bool are_shares = true;
  bool are_binary = true;
  bool sum_to_one = true;
  std::vector<double> values;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    values.clear();
    append_numbers(records, cells, values);
    for (const double value : values) {
      are_shares = are_shares && value >= 0 && value <= 1;
      are_binary = are_binary && (value == 0 || value == 1);
    }
    sum_to_one = sum_to_one && std::abs(std::accumulate(values.begin(), values.end(), 0.0) - 1) < 0.02;
  });
  return are_shares && sum_to_one ? TargetKind::soft : are_binary ? TargetKind::multi_label : TargetKind::numeric;
}

std::optional<int64_t> integer_in(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// The distinct labels, sorted by their bytes as Keras sorts folders, or by value if the column holds numbers.
Vocabulary distinct_labels(const Records& records, Rows rows, bool as_tags) {
  const Column& column = records.column(records.roles.labels[0]);
  NameCounts counts;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    const Cell& cell = cells[records.roles.labels[0]];
    for (const std::string_view label : as_tags ? tags_in(cell) : std::vector{cell.bytes}) counts.add(label);
    if (counts.size() > most_classes)
      fail("'{}' has over {} classes; is it a quantity? See --task", column.name, most_classes);
  });
  const Matching matching = counts.matching(column.name, records.options.is_case_sensitive);
  const bool are_numbers = column.kind == Column::Kind::number && column.placeholder.empty();
  std::vector<std::pair<double, std::string>> labels;
  for (const auto& [label, count] : counts.merged(matching)) {
    labels.emplace_back(are_numbers ? require_number({Cell::Kind::field, label}, column) : 0,
                        are_numbers ? Vocabulary::key_of(label) : label);
  }
  std::ranges::stable_sort(labels, {}, &std::pair<double, std::string>::first);
  std::vector<std::string> names;
  names.reserve(labels.size());
  for (const auto& entry : labels) names.push_back(entry.second);
  return Vocabulary(names, matching);
}

/// Throws if a word for a missing value looks like the classes: among EU and AS, NA may well be North America.
void require_no_class_passed_over(const Records& records, const std::vector<std::string>& classes) {
  const size_t position = records.roles.labels[0];
  const auto pattern_of = [](std::string_view name) {
    std::string pattern(name);
    for (char& c : pattern) c = c >= 'A' && c <= 'Z' ? 'A' : c >= 'a' && c <= 'z' ? 'a' : '\0';
    return pattern;
  };
  const std::string pattern = pattern_of(classes[0]);
  if (records.options.missing || records.column(position).present == records.table->rows() || contains(pattern, '\0') ||
      std::ranges::count(classes, pattern, pattern_of) != std::ssize(classes))
    return;
  Table::Reader reader(*records.table);
  for (int64_t row = 0; row < records.table->rows(); ++row) {
    const Cell& cell = reader.row(row)[position];
    if (cell.kind != Cell::Kind::missing || pattern_of(cell.bytes) != pattern) continue;
    fail(
        "{0} has '{1}' under '{2}', which may be a class like '{3}', or no label; pass --missing '' to keep it, or "
        "--missing {1} "
        "to leave such rows out",
        reader.place(), cell.bytes, records.column(position).name, classes[0]);
  }
}

/// Labels that are already class numbers keep those numbers, even if some classes have no example.
Vocabulary class_names(const Records& records, Rows rows) {
  const Column& column = records.column(records.roles.labels[0]);
  const Vocabulary labels = distinct_labels(records, rows, false);
  std::vector<std::string> names = labels.names();
  require_no_class_passed_over(records, names);
  const int64_t outputs = records.options.model.outputs;
  const int64_t found = std::ssize(names);
  const bool are_numbers =
      column.kind == Column::Kind::number && std::ranges::all_of(names, [](const std::string& name) {
        return integer_in(name).value_or(-1) >= 0 && std::to_string(integer_in(name).value()) == name;
      });
  if (are_numbers) {
    const int64_t first = integer_in(names.front()).value();
    const int64_t last = integer_in(names.back()).value();
    const bool has_gaps = last - first >= found;
    const bool is_tabular = records.column(records.roles.inputs[0]).kind != Column::Kind::image;
    const int64_t room = outputs > 0 ? std::max<int64_t>(outputs, 2) : has_gaps ? (is_tabular ? 2 * found : 2000) : 0;
    if (last < room) {
      names.resize(outputs > 0 ? room : last + 1);
      for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
    }
  }
  if (names.size() < 2) {
    fail("{} has only the class '{}'; a classifier needs two or more, as labels or as folders", records.table->name(),
         names[0]);
  }
  return Vocabulary(names, labels.matching());
}

std::vector<std::string> value_names(const Records& records) {
  std::vector<std::string> names;
  for (const size_t position : records.roles.labels) {
    const Column& column = records.column(position);
    if (column.kind != Column::Kind::list) names.push_back(column.name);
    for (int64_t i = 0; column.kind == Column::Kind::list && i < column.list.shape[0]; ++i)
      names.push_back(fmt::format("{}_{}", column.name, i));
  }
  return names;
}

int32_t require_class(std::string_view label, const TargetEncoding& encoding) {
  if (const std::optional<int32_t> number = encoding.names.find(label)) return *number;
  // A model from elsewhere may name the classes that the data numbers.
  if (const int64_t number = integer_in(label).value_or(-1);
      encoding.columns.empty() && number >= 0 && number < encoding.names.size())
    return static_cast<int32_t>(number);
  fail("its label '{}' is none of the {} that the model is trained on, which go from '{}' to '{}'", label,
       encoding.names.size(), encoding.names.names().front(), encoding.names.names().back());
}

void encode_values(const Records& records, const std::vector<Cell>& cells, const TargetEncoding& encoding,
                   std::vector<double>& values) {
  values.clear();
  append_numbers(records, cells, values);
  if (std::ssize(values) != encoding.names.size())
    fail("it has {} target values, and the model is trained on {}", values.size(), encoding.names.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_share = values[i] >= 0 && values[i] <= 1;
    if (!std::isfinite(values[i]) || (encoding.task != TargetKind::numeric && !is_share))
      fail("'{}' is {}, which is out of range for this task; see --task", encoding.names.names()[i], values[i]);
    if (!encoding.scalings.empty())
      values[i] = (values[i] - encoding.scalings[i].mean) / encoding.scalings[i].deviation;
  }
}

/// The task that the user names, or else the one that the model's loss asks of these label columns, if any.
std::optional<TargetKind> requested_task(const DataOptions& options, const Column& first_label, bool is_one_value) {
  if (options.task) return options.task;
  const std::optional<TargetKind> task = options.model.task;
  const bool has_fractions = first_label.kind == Column::Kind::number && !first_label.is_whole;
  if (task == TargetKind::classes && (!is_one_value || has_fractions)) return TargetKind::soft;
  return task == TargetKind::multi_label && is_one_value ? TargetKind::classes : task;
}

/// Whether targets that are never negative are scaled and not centred. That suits amounts and counts, which come near
/// 0: a table's model then ends in a softplus. The folds of a run share that model, so a refit does as `before` did.
bool keeps_zero(const Records& records, const std::vector<Scaling>& scalings, const std::vector<Scaling>& before) {
  if (!records.options.model.embeds_columns || records.roles.are_categories.empty() || records.options.resumed)
    return false;
  if (!before.empty()) return std::ranges::all_of(before, [](const Scaling& scaling) { return scaling.mean == 0; });
  return std::ranges::all_of(scalings, [](const Scaling& scaling) { return scaling.mean < 3 * scaling.deviation; });
}

}  // namespace

bool lacks_label(const Records& records, const std::vector<Cell>& cells, const TargetEncoding* known) {
  const DataOptions& options = records.options;
  return std::ranges::any_of(records.roles.labels, [&](size_t position) {
    const Cell& cell = cells[position];
    const bool is_text = records.column(position).kind == Column::Kind::text;
    const std::optional<TargetKind> task = known != nullptr ? known->task : options.task;
    if (!cell.has_no_number() || (task == TargetKind::multi_label && is_text && records.roles.labels.size() == 1))
      return false;
    if (known != nullptr)
      return task == TargetKind::classes ? cell.bytes.empty() || (cell.is_missing() && !known->names.find(cell.bytes))
                                         : true;
    // What says "no value" among numbers may name a class: a word in quotes among words, or "None" if classes are asked
    // for.
    if (cell.kind == Cell::Kind::missing || cell.bytes.empty()) return true;
    const bool are_classes =
        (task ? task : options.model.task) == TargetKind::classes && records.column(position).is_whole;
    return !is_text && (cell.is_missing() || !are_classes);
  });
}

TargetEncoding choose_target(const Records& records, Rows rows) {
  const DataOptions& options = records.options;
  TargetEncoding encoding;
  for (const size_t column : records.roles.labels) encoding.columns.push_back(records.column(column).name);
  std::vector<std::string> names = value_names(records);
  const Column& first = records.column(records.roles.labels[0]);
  const bool is_one = names.size() == 1;
  const std::optional<TargetKind> task = requested_task(options, first, is_one);
  for (const size_t column : records.roles.labels) {
    const Column& label = records.column(column);
    if (!label.diagnostic.empty() && (label.kind != Column::Kind::text || task != TargetKind::classes))
      fail("{}", label.diagnostic);
  }
  const LabelReading reading = task     ? LabelReading{*task, options.task ? "" : "the loss asks for that"}
                               : is_one ? read_label(records)
                                        : LabelReading{task_of_several_values(records, rows), "its values show"};
  encoding.task = reading.task;
  encoding.reason = reading.reason;
  for (const size_t column : records.roles.labels) {
    if (encoding.task == TargetKind::numeric) encoding.units.push_back(records.column(column).unit);
  }
  if (encoding.task == TargetKind::classes && !is_one) fail("a class is one column, not {}; see --task", names.size());
  const bool has_tags = encoding.task == TargetKind::multi_label && is_one && first.kind == Column::Kind::text;
  encoding.names = encoding.task == TargetKind::classes ? class_names(records, rows)
                   : has_tags                           ? distinct_labels(records, rows, true)
                                                        : Vocabulary(names);
  names = encoding.names.names();
  encoding.one_hot = encoding.task == TargetKind::classes && options.model.one_hot;
  const int64_t outputs = options.model.outputs;
  const bool is_binary = outputs == 1 && encoding.task == TargetKind::classes && names.size() == 2;
  if (outputs > 0 && outputs != std::ssize(names) && !is_binary) {
    fail("the model has {} outputs, but {} has {} {}", outputs, records.table->name(), names.size(),
         encoding.task == TargetKind::classes ? "classes" : "target values");
  }
  return encoding;
}

std::vector<Scaling> fit_target_scalings(const Records& records, Rows rows, const TargetEncoding& encoding) {
  if (encoding.task != TargetKind::numeric || !records.options.model.standardize_targets ||
      records.options.model.is_trained)
    return {};
  // Format 1 standardised for fewer losses, and its runs resume as they began.
  if (records.options.resumed && encoding.scalings.empty()) return {};
  TargetEncoding unscaled = encoding;
  unscaled.scalings.clear();
  std::vector<Moments> moments(encoding.names.size());
  std::vector<double> values;
  bool has_negative = false;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    encode_values(records, cells, unscaled, values);
    has_negative = has_negative || std::ranges::min(values) < 0;
    for (size_t i = 0; i < values.size(); ++i) moments[i].add(values[i]);
  });
  std::vector<Scaling> scalings(moments.size());
  std::ranges::transform(moments, scalings.begin(), &Moments::scaling);
  if (!has_negative && keeps_zero(records, scalings, encoding.scalings)) {
    for (Scaling& scaling : scalings) scaling.mean = 0;
  }
  return scalings;
}

void require_trained_units(const Records& records, const TargetEncoding& encoding) {
  for (size_t i = 0; i < std::min(encoding.units.size(), records.roles.labels.size()); ++i) {
    const Column& column = records.column(records.roles.labels[i]);
    if (!column.unit.empty() && column.unit != encoding.units[i] &&
        !(encoding.units[i].empty() && is_currency(column.unit))) {
      fail("{}: '{}' is in {}, and the model was trained on {}", records.table->name(), column.name, column.unit,
           encoding.units[i].empty() ? "bare numbers" : encoding.units[i]);
    }
  }
}

Array encode_targets(const Records& records, Rows rows, const TargetEncoding& encoding) {
  const size_t first = records.roles.labels[0];
  if (encoding.task == TargetKind::classes && !encoding.one_hot) {
    std::vector<int32_t> classes(rows.size());
    for_each_row(records, rows, [&](size_t i, const std::vector<Cell>& cells) {
      classes[i] = require_class(cells[first].bytes, encoding);
    });
    return {{std::ssize(rows)}, classes};
  }
  const size_t width = encoding.names.size();
  Array targets(TensorType{DType::float32, {std::ssize(rows), encoding.names.size()}});
  const std::span<float> all = targets.mutable_values<float>();
  const bool as_tags = holds_tags(records, encoding);
  std::vector<double> values;
  for_each_row(records, rows, [&](size_t i, const std::vector<Cell>& cells) {
    const std::span<float> own = all.subspan(i * width, width);
    if (as_tags || encoding.one_hot) {
      for (const std::string_view label : as_tags ? tags_in(cells[first]) : std::vector{cells[first].bytes})
        own[require_class(label, encoding)] = 1;
      return;
    }
    encode_values(records, cells, encoding, values);
    std::ranges::copy(values, own.begin());
  });
  return targets;
}

}  // namespace fulltilt

#include "data/records/records.h"

#include <cmath>
#include <set>

#include "core/check.h"
#include "data/array_names.h"
#include "data/records/features.h"
#include "data/records/inputs.h"
#include "data/records/readings.h"
#include "data/records/table_files.h"
#include "data/records/targets.h"
#include "data/records/texts.h"
#include "formats/fingerprint.h"
#include "formats/quantities.h"

namespace fulltilt {
namespace {

bool is_marked(const Records& records, const std::vector<Cell>& cells) {
  const std::optional<size_t> column = records.roles.augmented;
  return column && !cells[*column].is_missing() &&
         require_number_or_truth(cells[*column], records.column(*column)) != 0;
}

std::vector<int32_t> rows_for(const Records& records, Purpose purpose, const TargetEncoding* known) {
  const Table& table = *records.table;
  std::vector<int32_t> rows;
  Skipped unlabelled;
  const bool is_language = models_language(records.options);
  Table::Reader reader(table);
  for (int32_t row = 0; row < table.rows(); ++row) {
    const std::vector<Cell>& cells = reader.row(row);
    if (purpose != Purpose::training && is_marked(records, cells)) continue;
    // What a language model learns is its last text.
    if (is_language ? cells[records.roles.inputs.back()].bytes.empty()
                    : purpose != Purpose::prediction && lacks_label(records, cells, known)) {
      unlabelled.add(reader.place());
    } else {
      rows.push_back(row);
    }
  }
  if (rows.empty()) fail("{} has no {}examples", table.name(), purpose == Purpose::prediction ? "" : "labelled ");
  const std::string lack = is_language ? " without a text to learn" : " without a label";
  unlabelled.report(table.name(), "example" + lack, "examples" + lack);
  return rows;
}

/// Records how the table writes numbers, dates and missing values, as the default for tables that are read later.
void note_notation(const Records& records, Encoding& encoding) {
  std::set<DateOrder> orders;
  for (const Column& column : records.table->columns()) {
    if (column.kind != Column::Kind::number) continue;
    encoding.has_decimal_commas = encoding.has_decimal_commas || column.decimal_mark == ',';
    if (column.date_order) orders.insert(*column.date_order);
  }
  if (orders.size() == 1) encoding.date_order = *orders.begin();
  encoding.missing = records.options.missing;
  if (const std::filesystem::path file = records.table->name(); file.extension() == ".csv")
    encoding.tables = {file.filename()};
}

Array weights_of(const Records& records, Rows rows, size_t position) {
  const Column& column = records.column(position);
  if (column.kind == Column::Kind::number && !column.diagnostic.empty()) fail("{}", column.diagnostic);
  std::vector<float> weights(rows.size());
  for_each_row(records, rows, [&](size_t i, const std::vector<Cell>& cells) {
    weights[i] = static_cast<float>(require_number(cells[position], column));
    if (weights[i] < 0) fail("'{}' is {}, and a weight must be 0 or more", column.name, weights[i]);
  });
  return {{std::ssize(rows)}, weights};
}

void require_times(const Records& records, Purpose purpose) {
  const std::string& name = records.table->name();
  if (!records.roles.time) {
    if (purpose == Purpose::training && !records.options.time.empty())
      fail("{} has no column '{}' for --time", name, records.options.time);
    return;
  }
  const Column& column = records.column(*records.roles.time);
  if (is_scalar(column) && !column.diagnostic.empty()) fail("{}", column.diagnostic);
  if (column.kind != Column::Kind::number)
    fail("{}: '{}' holds no dates, times or numbers for --time; write it as in 2024-03-01 13:45", name, column.name);
}

double time_in(const Cell& cell, const Column& column) {
  const double time = cell.has_no_number() ? NAN : require_number(cell, column);
  if (!std::isfinite(time))
    fail("it has no '{}', so --time cannot tell which side of a split it is on; fill that in, or remove the row",
         column.name);
  return time;
}

TargetEncoding fit_target(const Records& records, Rows rows) {
  if (models_language(records.options)) return language_target();
  TargetEncoding target = choose_target(records, rows);
  target.scalings = fit_target_scalings(records, rows, target);
  return target;
}

void encode_labels(Selection& selection) {
  const TargetEncoding& target = selection.encoding->target;
  selection.targets = {models_language(selection.records->options)
                           ? Array(TensorType{DType::float32, {std::ssize(selection.rows), 1}})
                           : encode_targets(*selection.records, selection.rows, target)};
  selection.target_scaling.reset();
  if (target.scalings.empty()) return;
  std::vector<float> values(2 * target.scalings.size());
  for (size_t i = 0; i < target.scalings.size(); ++i) {
    values[i] = static_cast<float>(target.scalings[i].mean);
    values[target.scalings.size() + i] = static_cast<float>(target.scalings[i].deviation);
  }
  selection.target_scaling = Array({2, std::ssize(target.scalings)}, values);
}

}  // namespace

void for_each_row(const Records& records, Rows rows,
                  const std::function<void(size_t, const std::vector<Cell>&)>& visit) {
  Table::Reader reader(*records.table);
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::vector<Cell>& cells = reader.row(rows[i]);
    try {
      visit(i, cells);
    } catch (const Error& error) {
      fail("{}: {}", reader.place(), error.what());
    }
  }
}

double require_number(const Cell& cell, const Column& column, std::optional<std::string_view> unit) {
  const bool is_field = cell.kind == Cell::Kind::field;
  if ((is_field || cell.kind == Cell::Kind::number) && unit != date_unit) {
    if (const std::optional<Quantity> own = parse_quantity(cell.bytes, is_field ? column.decimal_mark : '.')) {
      // A spreadsheet adds and drops a currency sign. But 15% may be a bare 15 or 0.15.
      const std::string_view wanted = unit.value_or("");
      const bool is_convertible = own->unit.empty()
                                      ? wanted != "%" || own->value == 0
                                      : wanted.empty() && ((own->unit == "%" && !unit) || is_currency(own->unit));
      if (own->unit == wanted || is_convertible) return own->value;
    }
  }
  if (is_field && unit.value_or(date_unit) == date_unit) {
    if (const auto days = parse_date(cell.bytes, column.date_order.value_or(DateOrder::day_first))) return *days;
  }
  const std::string wanted = unit == date_unit           ? "a date"
                             : unit.value_or("").empty() ? "a number"
                                                         : fmt::format("a number in {}", *unit);
  fail("'{}' should be {}, but is '{}'", column.name, wanted,
       cell.kind <= Cell::Kind::number ? cell.bytes.substr(0, 60) : "not one value");
}

double require_number(const Cell& cell, const Column& column) {
  return require_number(
      cell, column, column.kind == Column::Kind::number ? std::optional<std::string_view>(column.unit) : std::nullopt);
}

double require_number_or_truth(const Cell& cell, const Column& column) {
  const std::string word = lower_case(cell.bytes.substr(0, 6));
  if (word == "true" || word == "yes") return 1;
  return word == "false" || word == "no" ? 0 : require_number(cell, column);
}

void Moments::add(double value) {
  const double before = value - mean_;
  mean_ += before / ++count_;
  squares_ += before * (value - mean_);
}

Scaling Moments::scaling() const {
  const double deviation = count_ > 0 ? std::sqrt(squares_ / count_) : 0;
  if (!std::isfinite(deviation)) fail("a column has numbers that are too large to standardise");
  return {mean_, deviation > 1e-12 * std::abs(mean_) ? deviation : 1};
}

Selection select_rows(const RecordsPtr& records, Purpose purpose, std::shared_ptr<const Encoding> like) {
  const Roles& roles = records->roles;
  require_times(*records, purpose);
  if (!records->options.text_pair.empty() && !(like ? like->input.text.has_value() : takes_text(records->options)))
    fail("--text-pair is for models of text: bert, or a pretrained one");
  if (like) like = with_asked_resizing(*records, like);
  const bool lacks_target = like && like->target.names.size() == 0 && purpose == Purpose::training;
  Selection selection{.inputs = {},
                      .rows = rows_for(*records, purpose, like && !lacks_target ? &like->target : nullptr),
                      .budget = records->budget,
                      .records = records};
  selection.is_fitted_here = !like;
  if (!like || lacks_target) {
    Encoding fitted =
        like ? *like
             : Encoding{fit_input(*records, selection.rows), {}, roles.id ? records->column(*roles.id).name : ""};
    if (!like) note_notation(*records, fitted);
    if (roles.weight) fitted.weight = records->column(*roles.weight).name;
    if (purpose != Purpose::prediction) fitted.target = fit_target(*records, selection.rows);
    like = std::make_shared<Encoding>(std::move(fitted));
  }
  if (!selection.is_fitted_here || like->input.features.empty())
    check_inputs(*records, selection.rows, like->input, records->table->name());
  selection.inputs = {input_source(records, like->input)};
  if (const std::optional<TextEncoding>& text = like->input.text) {
    warn_of_cut_texts(*selection.inputs[0], records->table->name());
    warn_of_unread_text(*records, *text);
  }
  selection.encoding = std::move(like);
  selection.pixel_range = selection.encoding->input.pixel_range;
  if (purpose == Purpose::prediction) return selection;
  require_trained_units(*records, selection.encoding->target);
  encode_labels(selection);
  if (roles.weight) selection.sample_weights = {weights_of(*records, selection.rows, *roles.weight)};
  return selection;
}

Encoding refitted(const Selection& whole, Rows rows) {
  Encoding encoding = *whole.encoding;
  if (!encoding.input.features.empty()) encoding.input = refit_features(*whole.records, rows, encoding.input);
  if (std::optional<TextEncoding>& text = encoding.input.text; text && text->is_fitted)
    text = fit_vocabulary(*whole.records, rows, text->tokenizer->size());
  encoding.target.scalings = fit_target_scalings(*whole.records, rows, encoding.target);
  return encoding;
}

Selection reencoded(const Selection& selection, std::shared_ptr<const Encoding> encoding) {
  Selection other = selection;
  const InputEncoding& input = encoding->input;
  const InputEncoding& before = selection.encoding->input;
  if (!input.features.empty() ||
      (input.text ? input.text->checksum != before.text.value().checksum : input.example != before.example))
    other.inputs = {input_source(selection.records, encoding->input)};
  other.encoding = std::move(encoding);
  if (!other.targets.empty() && !other.encoding->target.scalings.empty()) encode_labels(other);
  return other;
}

SplitKeys split_keys_of(const Selection& selection) {
  SplitKeys split_keys;
  if (!selection.records) return split_keys;
  const Records& records = *selection.records;
  const Roles& roles = records.roles;
  const Matching matching = selection.is_of_format_1 ? Matching::exact : Matching::caseless;
  std::unordered_map<std::string, uint64_t> groups;
  for_each_row(records, selection.rows, [&](size_t position, const std::vector<Cell>& cells) {
    // An empty cell gets its position as its key, so that it matches no other cell.
    const auto key_of = [&](const Cell& cell) {
      return cell.bytes.empty() ? position : fingerprint(Vocabulary::key_of(cell.bytes));
    };
    if (roles.id && roles.augmented) split_keys.ids.push_back(key_of(cells[*roles.id]));
    if (roles.group) {
      const Cell& group = cells[*roles.group];
      split_keys.groups.push_back(
          group.bytes.empty()
              ? position
              : groups.try_emplace(Vocabulary::key_of(group.bytes, matching), key_of(group)).first->second);
    }
    if (roles.augmented) split_keys.is_copy.push_back(is_marked(records, cells));
    if (roles.time)
      split_keys.times.push_back(is_marked(records, cells) ? NAN
                                                           : time_in(cells[*roles.time], records.column(*roles.time)));
    if (roles.fold) {
      const Cell& fold = cells[*roles.fold];
      const double number = fold.has_no_number() ? -1 : require_number(fold, records.column(*roles.fold));
      split_keys.folds.push_back(static_cast<int32_t>(std::clamp<double>(number, -1, INT32_MAX)));
    }
  });
  return split_keys;
}

double share_of_stored_pixels(const Selection& selection) {
  if (!selection.records || !selection.encoding->input.is_image) return 1;
  constexpr size_t enough_to_tell = 256;
  std::vector<int32_t> sample;
  for (size_t i = 0; i < selection.rows.size(); i += 1 + (selection.rows.size() / enough_to_tell))
    sample.push_back(selection.rows[i]);
  int64_t stored = 0;
  for_each_row(*selection.records, sample, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    const ImageShape shape = place_in(cells[selection.records->roles.inputs[0]]).shape;
    stored += shape.height * shape.width;
  });
  const Shape& wanted = selection.encoding->input.example.shape;
  return static_cast<double>(wanted[0] * wanted[1] * std::ssize(sample)) / static_cast<double>(stored);
}

std::vector<std::string> texts_of(const Selection& selection, size_t column) {
  std::vector<std::string> texts(selection.rows.size());
  for_each_row(*selection.records, selection.rows,
               [&](size_t i, const std::vector<Cell>& cells) { texts[i] = cells[column].bytes; });
  return texts;
}

}  // namespace fulltilt

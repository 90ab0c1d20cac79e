#include "data/records/records.h"

#include <cmath>

#include "core/check.h"
#include "data/array_names.h"
#include "data/records/inputs.h"
#include "data/records/table_files.h"
#include "data/records/targets.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

bool is_marked(const Records& records, const std::vector<Cell>& cells) {
  const std::optional<size_t> column = records.roles.augmented;
  return column && !cells[*column].is_missing() &&
         require_number_or_truth(cells[*column], records.column(*column)) != 0;
}

std::vector<int32_t> rows_for(const Records& records, Purpose purpose, bool may_have_no_tags) {
  const Table& table = *records.table;
  std::vector<int32_t> rows;
  Skipped unlabelled;
  Table::Reader reader(table);
  for (int32_t row = 0; row < table.rows(); ++row) {
    const std::vector<Cell>& cells = reader.row(row);
    if (purpose != Purpose::training && is_marked(records, cells)) continue;
    const bool lacks_label =
        std::ranges::any_of(records.roles.labels, [&](size_t column) { return cells[column].is_missing(); });
    if (purpose != Purpose::prediction && lacks_label && !may_have_no_tags) {
      unlabelled.add(reader.place());
    } else {
      rows.push_back(row);
    }
  }
  if (rows.empty()) fail("{} has no {}examples", table.name(), purpose == Purpose::prediction ? "" : "labelled ");
  unlabelled.report(table.name(), "example without a label", "examples without a label");
  return rows;
}

/// Such as Adelie and "adelie.", which are seldom meant to differ.
void warn_of_lookalikes(const Vocabulary& vocabulary, const std::string& column, const std::string& table) {
  std::unordered_map<std::string, std::string> by_key;
  for (const std::string& name : vocabulary.names()) {
    std::string key = lower_case(name.substr(0, name.find_last_not_of('.') + 1));
    std::erase(key, ' ');
    if (const auto [other, is_new] = by_key.try_emplace(key, name); !is_new) {
      warn("{}: '{}' has both '{}' and '{}', which count as different values", table, column, other->second, name);
      return;
    }
  }
}

TargetEncoding fit_target(const Records& records, Rows rows) {
  TargetEncoding target = choose_target(records, rows);
  target.scalings = fit_target_scalings(records, rows, target);
  return target;
}

void encode_labels(Selection& selection) {
  const TargetEncoding& target = selection.encoding->target;
  selection.targets = {encode_targets(*selection.records, selection.rows, target)};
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

double require_number(const Cell& cell, const Column& column) {
  if (const std::optional<double> number = number_in(cell, column.decimal_mark)) return *number;
  const bool is_text = cell.kind == Cell::Kind::field || cell.kind == Cell::Kind::text;
  fail("'{}' should be a number, but is '{}'", column.name, is_text ? cell.bytes.substr(0, 60) : "not one value");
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
  const bool lacks_target = like && like->target.names.size() == 0 && purpose == Purpose::training;
  const bool has_tags = roles.labels.size() == 1 && records->column(roles.labels[0]).kind == Column::Kind::text &&
                        (like && !lacks_target ? like->target.task : records->options.task) == TargetKind::multi_label;
  Selection selection{
      .inputs = {}, .rows = rows_for(*records, purpose, has_tags), .budget = records->budget, .records = records};
  selection.is_fitted_here = !like;
  if (!like) {
    Encoding fitted{fit_input(*records, selection.rows), {}, roles.id ? records->column(*roles.id).name : ""};
    fitted.has_decimal_commas = std::ranges::any_of(records->table->columns(), [](const Column& column) {
      return column.kind == Column::Kind::number && column.decimal_mark == ',';
    });
    if (purpose != Purpose::prediction) fitted.target = fit_target(*records, selection.rows);
    for (const FeatureEncoding& feature : fitted.input.features)
      warn_of_lookalikes(feature.categories, feature.column, records->table->name());
    if (fitted.target.columns.size() == 1)
      warn_of_lookalikes(fitted.target.names, fitted.target.columns[0], records->table->name());
    like = std::make_shared<Encoding>(std::move(fitted));
  }
  if (lacks_target)
    like = std::make_shared<Encoding>(
        Encoding{like->input, fit_target(*records, selection.rows), like->id, like->has_decimal_commas});
  if (!selection.is_fitted_here || like->input.features.empty())
    check_inputs(*records, selection.rows, like->input, records->table->name());
  selection.inputs = {input_source(records, like->input)};
  selection.encoding = std::move(like);
  if (purpose != Purpose::prediction) encode_labels(selection);
  return selection;
}

Encoding refitted(const Selection& whole, Rows rows) {
  Encoding encoding = *whole.encoding;
  if (!encoding.input.features.empty()) {
    // These rows may have fewer categories than a model of a fixed width was made for. The rest of it is then 0.
    Records unbound = *whole.records;
    unbound.options.model.input.clear();
    encoding.input = fit_input(unbound, rows);
    if (!whole.records->options.model.input.empty()) encoding.input.example = whole.encoding->input.example;
  }
  encoding.target.scalings = fit_target_scalings(*whole.records, rows, encoding.target);
  return encoding;
}

Selection reencoded(const Selection& selection, std::shared_ptr<const Encoding> encoding) {
  Selection other = selection;
  const InputEncoding& input = encoding->input;
  if (!input.features.empty() || (!input.text && input.example != selection.encoding->input.example))
    other.inputs = {input_source(selection.records, encoding->input)};
  other.encoding = std::move(encoding);
  if (!other.targets.empty() && !other.encoding->target.scalings.empty()) encode_labels(other);
  return other;
}

Kinship kinship_of(const Selection& selection) {
  Kinship kinship;
  if (!selection.records) return kinship;
  const Records& records = *selection.records;
  const Roles& roles = records.roles;
  for_each_row(records, selection.rows, [&](size_t position, const std::vector<Cell>& cells) {
    // What has no value is like nothing else.
    const auto key_of = [&](const Cell& cell) {
      return cell.bytes.empty() ? position : fingerprint(Vocabulary::key_of(cell.bytes));
    };
    if (roles.id && roles.augmented) kinship.ids.push_back(key_of(cells[*roles.id]));
    if (roles.group) kinship.groups.push_back(key_of(cells[*roles.group]));
    if (roles.augmented) kinship.is_copy.push_back(is_marked(records, cells));
    if (roles.fold) {
      const Cell& fold = cells[*roles.fold];
      const double number = fold.is_missing() ? -1 : require_number(fold, records.column(*roles.fold));
      kinship.folds.push_back(static_cast<int32_t>(std::clamp<double>(number, -1, INT32_MAX)));
    }
  });
  return kinship;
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

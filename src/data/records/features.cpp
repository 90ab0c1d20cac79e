#include "data/records/features.h"

#include <fmt/format.h>

#include <map>

#include "core/check.h"
#include "core/integers.h"
#include "fulltilt/layers.h"

namespace fulltilt {
namespace {

/// Only this many of a column's most frequent categories are encoded.
constexpr size_t most_categories = 256;

Vocabulary most_frequent(const NameCounts& counts, Matching matching) {
  std::vector<NameCounts::Name> ranked = counts.merged(matching);
  std::ranges::stable_sort(ranked, std::greater(), &NameCounts::Name::count);
  std::vector<std::string> names(std::min(ranked.size(), most_categories));
  for (size_t i = 0; i < names.size(); ++i) names[i] = Vocabulary::key_of(ranked[i].spelling);
  std::ranges::sort(names);
  return Vocabulary(names, matching);
}

bool lacks_value(const FeatureEncoding& feature, const Cell& cell) {
  return feature.is_category ? cell.is_missing() : cell.has_no_number();
}

/// Fits the features' scalings and categories, and returns their total width. Unless `keeps_matching` is set, it also
/// decides which spellings count as one category.
int64_t fit_statistics(const Records& records, Rows rows, std::vector<FeatureEncoding>& features, bool keeps_matching) {
  const std::vector<size_t>& columns = records.roles.inputs;
  std::vector<Moments> moments(columns.size());
  std::vector<NameCounts> counts(columns.size());
  for (FeatureEncoding& feature : features) feature.flags_missing = false;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Cell& cell = cells[columns[i]];
      if (lacks_value(features[i], cell)) {
        features[i].flags_missing = true;
      } else if (features[i].is_category) {
        counts[i].add(cell.bytes);
      } else {
        moments[i].add(require_number(cell, records.column(columns[i]), features[i].unit));
      }
    }
  });
  int64_t width = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    FeatureEncoding& feature = features[i];
    feature.scaling = moments[i].scaling();
    feature.categories = most_frequent(
        counts[i], keeps_matching ? feature.categories.matching()
                                  : counts[i].matching(feature.column, records.options.is_case_sensitive));
    width += feature.width();
  }
  return width;
}

}  // namespace

InputEncoding fit_features(const Records& records, Rows rows) {
  const std::vector<size_t>& columns = records.roles.inputs;
  std::vector<FeatureEncoding> features;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& column = records.column(columns[i]);
    features.push_back({column.name, records.roles.are_categories[i]});
    if (!features.back().is_category) features.back().unit = column.unit;
  }
  const int64_t width = fit_statistics(records, rows, features, false);
  const Shape& wanted = records.options.model.input;
  const bool is_fixed = !wanted.empty() && !contains(wanted, any_extent);
  if (is_fixed && element_count(wanted) != width) {
    fail("the model takes examples of {}, but these columns of {} encode to {} values: {}", to_string(wanted),
         records.table->name(), width, column_names(*records.table, columns));
  }
  return {{DType::float32, is_fixed ? wanted : Shape{width}}, false, features};
}

InputEncoding refit_features(const Records& records, Rows rows, InputEncoding encoding) {
  const int64_t width = fit_statistics(records, rows, encoding.features, true);
  // These rows may have fewer categories than a model of fixed width was made for. Its other inputs are then 0.
  if (records.options.model.input.empty()) encoding.example.shape = {width};
  if (width > element_count(encoding.example.shape))
    fail("{} has more categories than the model has inputs for", records.table->name());
  return encoding;
}

void encode_features(const Records& records, const InputEncoding& encoding, const std::vector<Cell>& cells,
                     std::span<float> values) {
  std::ranges::fill(values, 0.0F);
  for (size_t i = 0; i < encoding.features.size(); ++i) {
    const FeatureEncoding& feature = encoding.features[i];
    const Cell& cell = cells[records.roles.inputs[i]];
    if (lacks_value(feature, cell)) {
      if (feature.flags_missing) values[feature.width() - 1] = 1;
    } else if (!feature.is_category) {
      const double number = require_number(cell, records.column(records.roles.inputs[i]), feature.unit);
      values[0] = static_cast<float>((number - feature.scaling.mean) / feature.scaling.deviation);
    } else if (const std::optional<int32_t> category = feature.categories.find(cell.bytes)) {
      values[*category] = 1;
    }
    values = values.subspan(feature.width());
  }
}

void check_features(const Records& records, Rows rows, const InputEncoding& encoding, const std::string& name) {
  const std::vector<size_t>& columns = records.roles.inputs;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& column = records.column(columns[i]);
    if (!encoding.features[i].is_category && column.kind == Column::Kind::number && !column.diagnostic.empty())
      fail("{}", column.diagnostic);
    if (column.kind == Column::Kind::empty && !encoding.features[i].flags_missing && std::ssize(rows) > few_values)
      fail("{}: '{}' is empty, and the model never saw it so; fill it in, or train again with --ignore", name,
           column.name);
  }
  std::map<size_t, std::pair<int64_t, std::string>> unseen;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Cell& cell = cells[columns[i]];
      const FeatureEncoding& feature = encoding.features[i];
      if (lacks_value(feature, cell)) continue;
      if (!feature.is_category) require_number(cell, records.column(columns[i]), feature.unit);
      if (feature.is_category && !feature.categories.find(cell.bytes))
        ++unseen.try_emplace(i, 0, cell.bytes).first->second.first;
    }
  });
  std::vector<std::string> counts;
  counts.reserve(unseen.size());
  for (const auto& [i, found] : unseen)
    counts.push_back(fmt::format("{} in '{}' (such as '{}')", found.first, encoding.features[i].column, found.second));
  if (!counts.empty())
    warn("{} has categories that were unseen or rare in training, which count as none: {}", name,
         fmt::join(counts, ", "));
}

std::string describe_features(const Records& records, const InputEncoding& input) {
  const std::vector<size_t>& columns = records.roles.inputs;
  const Shape& shape = input.example.shape;
  std::array<std::vector<size_t>, 2> by_kind;
  for (size_t i = 0; i < columns.size(); ++i) by_kind.at(input.features[i].is_category ? 1 : 0).push_back(columns[i]);
  std::vector<std::string> parts;
  if (!by_kind[0].empty()) parts.push_back("numbers " + column_names(*records.table, by_kind[0]));
  if (!by_kind[1].empty()) parts.push_back("categories " + column_names(*records.table, by_kind[1]));
  return fmt::format("{}; {} values in all", fmt::join(parts, "; "), element_count(shape));
}

}  // namespace fulltilt

#include "data/records/features.h"

#include <fmt/format.h>

#include <map>

#include "core/check.h"
#include "core/integers.h"
#include "data/records/embedded_features.h"
#include "formats/fingerprint.h"
#include "formats/quantities.h"
#include "fulltilt/layers.h"

namespace fulltilt {
namespace {

/// Only this many of a column's most frequent categories are one-hot.
constexpr size_t most_one_hot = 256;
/// With more numeric columns, such as pixels, curves would cost more than the rest of the model.
constexpr int64_t most_curves = 256;

Vocabulary most_frequent(const NameCounts& counts, Matching matching, bool is_embedded) {
  std::vector<NameCounts::Name> ranked = counts.merged(matching);
  std::ranges::stable_sort(ranked, std::greater(), &NameCounts::Name::count);
  if (is_embedded) {
    std::erase_if(ranked, [](const NameCounts::Name& name) { return name.count < fewest_category_examples; });
  } else {
    ranked.resize(std::min(ranked.size(), most_one_hot));
  }
  std::vector<std::string> names(ranked.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = Vocabulary::key_of(ranked[i].spelling);
  std::ranges::sort(names);
  return Vocabulary(names, matching);
}

bool lacks_value(const FeatureEncoding& feature, const Cell& cell) {
  return feature.is_category ? cell.is_missing() : cell.has_no_number();
}

/// What one pass over the rows finds in a column.
struct ColumnStatistics {
  NumberSample sample;
  Moments moments{};
  NameCounts counts{};
  bool has_missing = false;
};

std::vector<ColumnStatistics> statistics_of(const Records& records, Rows rows,
                                            const std::vector<FeatureEncoding>& features) {
  const std::vector<size_t>& columns = records.roles.inputs;
  constexpr int64_t all_samples = 1 << 22;
  const int64_t capacity = std::clamp<int64_t>(all_samples / std::ssize(columns), 64, 1 << 16);
  std::vector statistics(columns.size(), ColumnStatistics{NumberSample(capacity)});
  Random random(0, "quantiles");
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Cell& cell = cells[columns[i]];
      if (lacks_value(features[i], cell)) {
        statistics[i].has_missing = true;
      } else if (features[i].is_category) {
        statistics[i].counts.add(cell.bytes);
      } else {
        const double number = require_number(cell, records.column(columns[i]), features[i].unit);
        features[i].embedded ? statistics[i].sample.add(number, random) : statistics[i].moments.add(number);
      }
    }
  });
  return statistics;
}

/// Fits the features' scalings and categories, and returns their total width. Unless `is_refit` is set, it also decides
/// which spellings count as one category, and which parts an embedded number has.
int64_t fit_statistics(const Records& records, Rows rows, std::vector<FeatureEncoding>& features, bool is_refit) {
  const std::vector<ColumnStatistics> statistics = statistics_of(records, rows, features);
  const bool may_have_curves = std::ranges::count(features, false, &FeatureEncoding::is_category) <= most_curves;
  int64_t width = 0;
  for (size_t i = 0; i < features.size(); ++i) {
    FeatureEncoding& feature = features[i];
    const auto& [sample, moments, counts, has_missing] = statistics[i];
    const bool is_embedded_number = feature.embedded && !feature.is_category;
    // The folds of a run share one model, which finds each block of an embedded row at a fixed place.
    if (!is_refit || !is_embedded_number) feature.flags_missing = has_missing;
    if (!is_refit && is_embedded_number) feature.embedded = sample.parts(feature, may_have_curves);
    feature.scaling = moments.scaling();
    if (is_embedded_number) sample.fit(feature);
    const Matching matching =
        is_refit ? feature.categories.matching() : counts.matching(feature.column, records.options.is_case_sensitive);
    feature.categories = most_frequent(counts, matching, feature.embedded.has_value());
    width += feature.width();
  }
  return width;
}

void encode_embedded(const Records& records, const InputEncoding& encoding, const std::vector<Cell>& cells,
                     std::span<float> values) {
  EmbeddedRow row(encoding.features, values);
  for (size_t i = 0; i < encoding.features.size(); ++i) {
    const FeatureEncoding& feature = encoding.features[i];
    const Column& column = records.column(records.roles.inputs[i]);
    const Cell& cell = cells[records.roles.inputs[i]];
    const bool is_missing = lacks_value(feature, cell);
    if (feature.is_category) {
      row.add_category(feature, is_missing ? std::nullopt : feature.categories.find(cell.bytes), is_missing);
    } else {
      row.add_number(feature, is_missing ? std::nullopt : std::optional(require_number(cell, column, feature.unit)));
    }
  }
}

}  // namespace

InputEncoding fit_features(const Records& records, Rows rows) {
  const std::vector<size_t>& columns = records.roles.inputs;
  std::vector<FeatureEncoding> features;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column& column = records.column(columns[i]);
    features.push_back({column.name, records.roles.are_categories[i]});
    if (!features.back().is_category) features.back().unit = column.unit;
    if (records.options.model.embeds_columns) features.back().embedded.emplace();
  }
  const int64_t width = fit_statistics(records, rows, features, false);
  // An id is a float32, like the rest of its row.
  constexpr int64_t most_entries = 1 << 24;
  if (features[0].embedded && layout_of(features).entries > most_entries)
    fail("{} has over {} categories in all; leave a column out with --ignore", records.table->name(), most_entries);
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
  if (encoding.features[0].embedded) {
    encode_embedded(records, encoding, cells, values);
    return;
  }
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
  std::map<size_t, int64_t> newly_missing;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const Cell& cell = cells[columns[i]];
      const FeatureEncoding& feature = encoding.features[i];
      if (lacks_value(feature, cell) && !feature.flags_missing) ++newly_missing[i];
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
    warn("{} has categories that were unseen or rare in training, which {}: {}", name,
         encoding.features[0].embedded ? "the model does not tell apart" : "count as none", fmt::join(counts, ", "));
  counts.clear();
  for (const auto& [i, count] : newly_missing)
    counts.push_back(fmt::format("{} in '{}'", count, encoding.features[i].column));
  if (!counts.empty())
    warn("{} has missing cells where training had none, so the model may do worse there: {}", name,
         fmt::join(counts, ", "));
}

std::vector<uint64_t> column_fingerprints(std::span<const FeatureEncoding> features, std::span<const double> row) {
  const auto take = [](std::span<const double>& rest, int64_t count) {
    return fingerprint(std::as_bytes(std::exchange(rest, rest.subspan(count)).first(count)));
  };
  const EmbeddedLayout all = features[0].embedded ? layout_of(features) : EmbeddedLayout{};
  // A number's places follow from its values.
  std::span<const double> values = row.subspan(all.places);
  std::span<const double> ids = values.subspan(all.values);
  std::vector<uint64_t> prints;
  for (const FeatureEncoding& feature : features) {
    const EmbeddedLayout own = feature.embedded ? layout_of({&feature, 1}) : EmbeddedLayout{.values = feature.width()};
    prints.push_back(take(ids, own.ids) ^ take(values, own.values));
  }
  return prints;
}

std::string describe_features(const Records& records, const InputEncoding& input) {
  std::array<std::pair<const char*, std::vector<size_t>>, 3> kinds{
      {{"numbers", {}}, {"dates", {}}, {"categories", {}}}};
  for (size_t i = 0; i < input.features.size(); ++i) {
    const FeatureEncoding& feature = input.features[i];
    const bool has_parts = feature.embedded && feature.unit == date_unit;
    kinds.at(feature.is_category ? 2 : has_parts ? 1 : 0).second.push_back(records.roles.inputs[i]);
  }
  std::vector<std::string> parts;
  for (const auto& [kind, columns] : kinds) {
    if (!columns.empty()) parts.push_back(fmt::format("{} {}", kind, column_names(*records.table, columns)));
  }
  if (!input.features[0].embedded) parts.push_back(fmt::format("{} values in all", element_count(input.example.shape)));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace fulltilt

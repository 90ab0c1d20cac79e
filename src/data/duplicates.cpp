#include "data/duplicates.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/integers.h"
#include "core/random.h"
#include "data/records/features.h"
#include "data/values.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

/// Examples with more values than this are assumed never to agree by chance.
constexpr int64_t widest_coincidence = 2048;
constexpr int64_t sampled_examples = 2048;
/// A column with more distinct values is continuous. There, a value recurs by chance only if it fills at least one in
/// this many rows.
constexpr int64_t most_discrete_values = 32;

std::vector<uint64_t> labelled_fingerprints(const Selection& data) {
  std::vector<uint64_t> prints = data.fingerprints();
  for (const Array& targets : data.targets) {
    const size_t size = targets.bytes().size() / prints.size();
    for (size_t i = 0; i < prints.size(); ++i)
      prints[i] = fingerprint(targets.bytes().subspan(i * size, size), prints[i]);
  }
  return prints;
}

/// Tells copies from coincidences. In a table of a few categories, rows have the same values as a matter of course, and
/// so will those that the model is used on. Keeping such rows together would hold whole categories out of training.
class Coincidences {
 public:
  explicit Coincidences(const Selection& data) : data_(data) {}

  /// Whether chance explains that the inputs of the example at `position` occur `occurrences` times.
  bool explain(int32_t position, int64_t occurrences);

 private:
  struct Values {
    /// The column's values in a sample of the examples, sorted.
    std::vector<double> sorted;
    bool are_few = false;
  };

  std::span<const FeatureEncoding> features() const {
    return data_.encoding ? data_.encoding->input.features : std::span<const FeatureEncoding>();
  }
  std::vector<double> inputs_at(int32_t position) const;
  void take_sample();

  const Selection& data_;
  std::vector<Values> columns_;
};

std::vector<double> Coincidences::inputs_at(int32_t position) const {
  std::vector<double> values;
  for (const RowSourcePtr& input : data_.inputs) {
    for_each_value(input->gather(Rows(data_.rows).subspan(position, 1)),
                   [&](int64_t /*position*/, double value) { values.push_back(std::isnan(value) ? INFINITY : value); });
  }
  if (features().empty()) return values;
  // A table's column may encode to several values, which are far from independent, so they are hashed into one.
  const std::vector<uint64_t> prints = column_fingerprints(features(), values);
  return {prints.begin(), prints.end()};
}

void Coincidences::take_sample() {
  const int64_t count = std::ssize(data_.rows);
  const int64_t size = std::min(count, sampled_examples);
  // The sample is random, because evenly spaced rows may keep step with a pattern in the data.
  Random random(0, "coincidences");
  for (int64_t i = 0; i < size; ++i) {
    const std::vector<double> values = inputs_at(static_cast<int32_t>(size == count ? i : random.below(count)));
    columns_.resize(values.size());
    for (size_t column = 0; column < values.size(); ++column) columns_[column].sorted.push_back(values[column]);
  }
  for (size_t position = 0; position < columns_.size(); ++position) {
    Values& column = columns_[position];
    std::ranges::sort(column.sorted);
    int64_t distinct = 1;
    for (size_t i = 1; i < column.sorted.size(); ++i) distinct += column.sorted[i] != column.sorted[i - 1] ? 1 : 0;
    column.are_few = distinct <= most_discrete_values || (!features().empty() && features()[position].is_category);
  }
}

bool Coincidences::explain(int32_t position, int64_t occurrences) {
  int64_t width = 0;
  for (const RowSourcePtr& input : data_.inputs) width += element_count(input->example().shape);
  if ((features().empty() ? width : std::ssize(features())) > widest_coincidence) return false;
  if (columns_.empty()) take_sample();
  const std::vector<double> values = inputs_at(position);
  const auto total = static_cast<double>(data_.rows.size());
  const auto seen = static_cast<double>(occurrences);
  // The number of occurrences to expect if the columns were independent.
  double expected = total;
  bool is_one_category = false;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto& [sorted, are_few] = columns_[i];
    const int64_t count = std::ssize(std::ranges::equal_range(sorted, values[i]));
    if (!are_few && count * most_discrete_values < std::ssize(sorted)) return false;
    const double share = static_cast<double>(std::max<int64_t>(count, 1)) / static_cast<double>(sorted.size());
    expected *= share;
    // One category may determine the whole row, as a store determines its town and its size.
    is_one_category = is_one_category ||
                      (occurrences > 1 && !features().empty() && features()[i].is_category && total * share < 2 * seen);
  }
  // Columns are seldom quite independent, and no one copies a row into a twentieth of the data.
  return is_one_category ||
         (expected >= 1 && (seen <= (2 * expected) + (3 * std::sqrt(expected)) || 20 * seen >= total));
}

}  // namespace

std::vector<int32_t> first_duplicates(const Selection& data) {
  const std::vector<uint64_t> prints = data.fingerprints();
  std::vector<int32_t> order(prints.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int32_t> duplicate_of = order;
  std::ranges::stable_sort(order, {}, [&](int32_t position) { return prints[position]; });
  Coincidences coincidences(data);
  for (size_t first = 0, end = 1; first < order.size(); first = end++) {
    while (end < order.size() && prints[order[end]] == prints[order[first]]) ++end;
    if (end == first + 1 || coincidences.explain(order[first], static_cast<int64_t>(end - first))) continue;
    for (size_t i = first; i < end; ++i) duplicate_of[order[i]] = order[first];
  }
  return duplicate_of;
}

std::vector<bool> copies_among(const Selection& data, const Selection& others) {
  std::vector<uint64_t> held = labelled_fingerprints(others);
  std::ranges::sort(held);
  const std::vector<uint64_t> own = labelled_fingerprints(data);
  Coincidences coincidences(data);
  std::unordered_map<uint64_t, std::vector<int32_t>> shared;
  for (int32_t i = 0; i < std::ssize(own); ++i) {
    if (std::ranges::binary_search(held, own[i])) shared[own[i]].push_back(i);
  }
  std::vector<bool> is_copy(own.size());
  for (const auto& [print, positions] : shared) {
    if (coincidences.explain(positions[0], std::ssize(positions))) continue;
    for (const int32_t position : positions) is_copy[position] = true;
  }
  return is_copy;
}

}  // namespace fulltilt

// Data sets, and dividing or weighing one by its classes.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/check.h"
#include "core/random.h"
#include "data/values.h"

namespace fulltilt {
namespace {

/// The rows of each class. They are all in one group where the targets are not classes, or hardly ever repeat.
std::map<int32_t, std::vector<int32_t>> strata(const Examples& examples) {
  const auto classes = examples.targets.empty() ? std::nullopt : classes_of(examples.targets[0]);
  std::map<int32_t, std::vector<int32_t>> rows;
  const int64_t count = examples.count();
  for (int32_t row = 0; row < count; ++row) rows[classes ? (*classes)[row] : 0].push_back(row);
  return rows.size() > 1 && 2 * std::ssize(rows) > count ? strata({examples.inputs}) : rows;
}

Dataset subset(const Dataset& data, std::vector<int32_t> rows, std::string_view part) {
  std::ranges::sort(rows);
  std::vector<Array> arrays = all_arrays(data.examples());
  for (Array& array : arrays) array = array.rows(rows);
  return Dataset(with_arrays(data.examples(), std::move(arrays)), fmt::format("the {} part of {}", part, data.name()));
}

void require_fraction(double fraction) {
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1)
    fail("the validation fraction must be between 0 and 1, not {}", fraction);
}

void warn_of_untrained_classes(const Array& targets, int64_t trained) {
  const auto classes = classes_of(targets);
  if (!classes) return;
  std::set<int32_t> untrained(classes->begin() + trained, classes->end());
  const std::set<int32_t> seen(classes->begin(), classes->begin() + trained);
  std::erase_if(untrained, [&](int32_t label) { return seen.contains(label); });
  // Whole numbers that hardly ever repeat are a quantity, and not classes.
  if (untrained.empty() || 2 * (seen.size() + untrained.size()) > classes->size()) return;
  constexpr size_t most_named = 10;
  const std::vector named(untrained.begin(),
                          std::next(untrained.begin(), static_cast<int64_t>(std::min(untrained.size(), most_named))));
  warn(
      "validation_split takes the last examples, which leaves none to train on for class{} {}{}; shuffle the data "
      "first",
      named.size() > 1 ? "es" : "", fmt::join(named, ", "), untrained.size() > most_named ? " and others" : "");
}

}  // namespace

int64_t Examples::count() const {
  if (inputs.empty()) fail("there are no inputs");
  for (const Array& array : all_arrays(*this)) {
    if (array.shape().empty()) fail("an array is a single number, with no axis of examples");
    if (array.shape()[0] != inputs[0].shape()[0]) {
      fail("the inputs, {}, have {} examples, but {} beside them has {}", to_string(inputs[0].type()),
           inputs[0].shape()[0], to_string(array.type()), array.shape()[0]);
    }
    if (example_size(array) == 0) fail("the examples of {} are empty", to_string(array.type()));
  }
  if (sample_weights.size() > 1 && sample_weights.size() != targets.size()) {
    fail("there are {} arrays of sample weights, for {} of targets", sample_weights.size(), targets.size());
  }
  return inputs[0].shape()[0];
}

Dataset::Dataset(Examples examples, std::string name) : name_(std::move(name)), examples_(std::move(examples)) {
  const int64_t count = in_context(name_, [&] { return examples_.count(); });
  if (count == 0) fail("{} has no examples", name_);
  if (count > INT32_MAX) fail("{} has {} examples, and the limit is 2^31 - 1", name_, count);
}

Dataset::Dataset(std::function<BatchReader()> open, std::string name, std::optional<int64_t> batches)
    : name_(std::move(name)), open_(std::move(open)), batches_(batches) {
  if (batches && (*batches < 1 || *batches > INT32_MAX))
    fail("{} has {} batches, and must have from 1 to 2^31 - 1", name_, *batches);
  if (!open_) fail("{} was given no function to open it", name_);
}

const Examples& Dataset::examples() const {
  if (is_stream()) fail("{} gives a batch at a time, but this needs all the examples at once, as arrays", name_);
  return examples_;
}

int64_t Dataset::count() const { return examples().count(); }

BatchReader Dataset::open() const {
  if (!is_stream()) fail("{} is not a stream", name_);
  return open_();
}

Splits hold_out(const Dataset& data, double fraction, uint64_t seed) {
  require_fraction(fraction);
  Random random(seed, "hold out");
  std::vector<int32_t> kept;
  std::vector<int32_t> held;
  for (auto& [label, rows] : strata(data.examples())) {
    random.shuffle(rows);
    // Rounding the running total, and not each class's share, keeps the whole at the fraction.
    const int64_t total = std::ssize(kept) + std::ssize(held) + std::ssize(rows);
    const int64_t share = std::llround(fraction * static_cast<double>(total)) - std::ssize(held);
    // Every class keeps an example to be trained on.
    const auto split = rows.begin() + std::min(share, std::ssize(rows) - 1);
    held.insert(held.end(), rows.begin(), split);
    kept.insert(kept.end(), split, rows.end());
  }
  if (held.empty()) {
    fail("holding out {} of the {} examples of {} leaves none for validation", fraction, data.examples().count(),
         data.name());
  }
  return {subset(data, kept, "training"), subset(data, held, "validation")};
}

Splits hold_out_tail(const Dataset& data, double fraction) {
  require_fraction(fraction);
  const Examples& examples = data.examples();
  const int64_t count = examples.count();
  const auto kept = static_cast<int64_t>(static_cast<double>(count) * (1 - fraction));
  if (kept == 0 || kept == count) {
    fail("holding out {} of the {} examples of {} leaves none for {}", fraction, count, data.name(),
         kept == 0 ? "training" : "validation");
  }
  for (const Array& targets : examples.targets) warn_of_untrained_classes(targets, kept);
  const auto part = [&](int64_t first, int64_t rows, std::string_view use) {
    std::vector<Array> arrays = all_arrays(examples);
    for (Array& array : arrays) array = array.row_range(first, rows);
    return Dataset(with_arrays(examples, arrays), fmt::format("the {} part of {}", use, data.name()));
  };
  return {part(0, kept, "training"), part(kept, count - kept, "validation")};
}

std::map<int64_t, double> balanced_class_weights(const Dataset& data) {
  const Examples& examples = data.examples();
  const auto classes = examples.targets.empty() ? std::nullopt : classes_of(examples.targets[0]);
  if (!classes) fail("{}: class weights need targets that are class numbers or one-hot rows", data.name());
  std::map<int64_t, double> weights;
  for (const int32_t label : *classes) ++weights[label];
  for (auto& entry : weights)
    entry.second = static_cast<double>(classes->size()) / (static_cast<double>(weights.size()) * entry.second);
  return weights;
}

}  // namespace fulltilt

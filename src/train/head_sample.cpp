#include "train/head_sample.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/integers.h"
#include "core/random.h"
#include "data/records/records.h"
#include "data/strata.h"
#include "data/time_order.h"
#include "data/values.h"
#include "step/class_weights.h"

namespace fulltilt {
namespace {

/// The class weight times the sample weight, for each example.
std::vector<double> weights_of(const Selection& data, const std::map<int64_t, double>& class_weight) {
  Examples weighted{{}, data.targets, data.sample_weights};
  if (!class_weight.empty()) apply_class_weights(class_weight, weighted);
  std::vector<double> weights(data.rows.size(), weighted.sample_weights.empty() ? 1 : 0);
  if (weighted.sample_weights.empty()) return weights;
  const int64_t width = example_size(weighted.sample_weights[0]);
  for_each_value(weighted.sample_weights[0],
                 [&](int64_t position, double value) { weights[position / width] += value; });
  return weights;
}

/// The positions of the examples that have any weight, by class and in a random order. Without classes, there is one
/// list.
std::vector<std::vector<int32_t>> shuffled_classes(const Array& targets, const std::vector<double>& weights,
                                                   LinearLoss loss, uint64_t seed) {
  const std::optional<std::vector<int32_t>> classes = loss == LinearLoss::squared ? std::nullopt : classes_of(targets);
  std::map<int32_t, std::vector<int32_t>> members;
  for (int32_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] > 0) members[classes ? (*classes)[i] : 0].push_back(i);
  }
  Random random(seed, "head");
  std::vector<std::vector<int32_t>> lists;
  for (auto& entry : members) random.shuffle(lists.emplace_back(std::move(entry.second)));
  random.shuffle(lists);
  return lists;
}

/// A float32 row of `outputs` values for each example. Nothing, if the targets are no such rows and no class numbers.
std::optional<Array> as_rows(const Array& targets, LinearLoss loss, int64_t outputs) {
  const bool are_numbers = example_size(targets) != outputs;
  if (are_numbers && (loss != LinearLoss::softmax || example_size(targets) != 1)) return std::nullopt;
  Array rows(TensorType{DType::float32, {targets.shape()[0], outputs}});
  const std::span<float> values = rows.mutable_values<float>();
  for_each_value(targets, [&](int64_t position, double value) {
    if (!are_numbers) {
      values[position] = static_cast<float>(value);
    } else if (value >= 0 && value < static_cast<double>(outputs)) {
      values[(position * outputs) + static_cast<int64_t>(value)] = 1;
    }
  });
  return rows;
}

/// Folds that keep together each group, each example and its copies, or each period. Any others would reward a head
/// for telling these apart by heart. Nothing, if the examples have no such ties.
std::optional<std::vector<int32_t>> tied_folds(const Selection& examples, uint64_t seed) {
  const SplitKeys keys = split_keys_of(examples);
  const int64_t count = std::ssize(examples.rows);
  if (const std::vector<uint64_t>& ties = keys.groups.empty() ? keys.ids : keys.groups; !ties.empty()) {
    Random random(seed, "head's folds");
    return deal_groups(strata_of(examples.targets, count), ties, std::vector<double>(linear_folds, 1), random);
  }
  if (keys.times.empty() || contains(keys.is_copy, true)) return std::nullopt;
  std::vector<int64_t> cuts = axis_range(linear_folds - 1, 1);
  for (int64_t& cut : cuts) cut = cut * count / linear_folds;
  std::optional<std::vector<int32_t>> folds = periods_of(keys.times, cuts);
  if (!folds) return std::nullopt;
  // A large search uses only the first folds, which must be the latest.
  for (int32_t& fold : *folds) fold = linear_folds - 1 - fold;
  return folds;
}

/// A class that lies in one fold cannot be held out, as nothing would be left to learn it from.
void keep_lone_classes(const Array& targets, LinearLoss loss, std::vector<int32_t>& folds) {
  const std::optional<std::vector<int32_t>> classes = loss == LinearLoss::squared ? std::nullopt : classes_of(targets);
  if (!classes) return;
  std::map<int32_t, std::set<int32_t>> folds_of_class;
  for (size_t i = 0; i < folds.size(); ++i) folds_of_class[(*classes)[i]].insert(folds[i]);
  for (size_t i = 0; i < folds.size(); ++i) folds[i] = folds_of_class[(*classes)[i]].size() > 1 ? folds[i] : -1;
}

}  // namespace

std::optional<HeadSample> sample_for_head(const Selection& data, const std::map<int64_t, double>& class_weight,
                                          LinearLoss loss, int64_t outputs, int64_t most, uint64_t seed) {
  if (data.targets.size() != 1) return std::nullopt;
  std::vector<double> weights = weights_of(data, class_weight);
  std::vector<std::vector<int32_t>> classes = shuffled_classes(data.targets[0], weights, loss, seed);
  // The small classes go first, and leave the room that they do not need to the others.
  std::ranges::stable_sort(classes, {}, &std::vector<int32_t>::size);
  std::vector<int32_t> positions;
  std::vector<int32_t> folds(weights.size());
  int64_t classes_left = std::ssize(classes);
  for (const std::vector<int32_t>& members : classes) {
    const int64_t taken = std::min(std::ssize(members), (most - std::ssize(positions)) / classes_left--);
    for (const int32_t position : std::span(members).first(taken)) {
      weights[position] *= static_cast<double>(members.size()) / static_cast<double>(taken);
      folds[position] = static_cast<int32_t>(positions.size() % linear_folds);
      positions.push_back(position);
    }
  }
  if (positions.empty()) return std::nullopt;
  // Files are read fastest in their order, and texts need the least padding in that of their lengths.
  std::ranges::sort(positions);
  if (const std::vector<int32_t> lengths = data.lengths(); !lengths.empty())
    std::ranges::stable_sort(positions, std::greater(), [&](int32_t position) { return lengths[position]; });
  Selection examples = data.subset(positions);
  const std::optional<Array> targets = as_rows(examples.targets[0], loss, outputs);
  if (!targets) return std::nullopt;
  folds = tied_folds(examples, seed).value_or(pick(folds, positions));
  keep_lone_classes(examples.targets[0], loss, folds);
  return HeadSample{std::move(examples), {loss, {}, *targets, pick(weights, positions), folds}};
}

}  // namespace fulltilt

// Holding examples out, once or fold by fold, so that training sees nothing of them.
#include "data/splits.h"

#include <fmt/format.h>

#include <cmath>
#include <set>
#include <unordered_set>

#include "core/check.h"
#include "core/integers.h"
#include "data/duplicates.h"
#include "data/records/records.h"
#include "data/strata.h"
#include "data/time_order.h"
#include "data/values.h"
#include "fulltilt/folds.h"

namespace fulltilt {
namespace {

using Positions = std::vector<int32_t>;

void require_fraction(double fraction) {
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1)
    fail("the validation fraction must be between 0 and 1, not {}", fraction);
}

Positions positions_where(size_t count, const std::function<bool(int32_t)>& is_chosen) {
  Positions chosen;
  for (int32_t position = 0; std::cmp_less(position, count); ++position) {
    if (is_chosen(position)) chosen.push_back(position);
  }
  return chosen;
}

/// Tells a data set's original examples from their augmented copies, and finds the original of each copy.
class OriginalIndex {
 public:
  explicit OriginalIndex(const Dataset& data)
      : data_(data), whole_(selection_of(data)), split_keys_(split_keys_of(*whole_)) {
    split_keys_.is_copy.resize(data.count());
    originals_ = positions_where(data.count(), [&](int32_t position) { return !split_keys_.is_copy[position]; });
    if (originals_.empty()) fail("{} has only augmented copies, and no original to validate on", data.name());
    for (size_t i = 0; i < originals_.size() && has_copies() && !split_keys_.ids.empty(); ++i) {
      if (!by_id_.emplace(split_keys_.ids[originals_[i]], i).second)
        fail("{}: the id '{}' is that of two originals, so their copies cannot be told apart", data.name(),
             id(originals_[i]));
    }
  }

  const SplitKeys& split_keys() const { return split_keys_; }
  const Positions& originals() const { return originals_; }
  bool has_copies() const { return originals_.size() < split_keys_.is_copy.size(); }
  std::string id(int32_t position) const {
    return ids_of(dataset_of(whole_->subset(Positions{position}), data_.name()))[0];
  }

  std::vector<int32_t> strata() const {
    if (whole_->targets.empty()) return strata_of({}, std::ssize(originals_));
    return strata_of({has_copies() ? whole_->targets[0].rows(originals_) : whole_->targets[0]}, std::ssize(originals_));
  }

  /// For each original, a key that it shares with the originals that must stay on its side of a split: its group, and
  /// any group that has a duplicate of one of its examples. Nothing if no two originals are tied.
  std::optional<std::vector<uint64_t>> groups() const {
    std::vector<uint64_t> keys = split_keys_.groups.empty()
                                     ? std::vector<uint64_t>(originals_.begin(), originals_.end())
                                     : pick(split_keys_.groups, originals_);
    // A union-find forest, in which each key points to a smaller key of its set.
    std::unordered_map<uint64_t, uint64_t> parents;
    const auto root_of = [&](uint64_t key) {
      uint64_t root = key;
      while (parents.contains(root)) root = parents.at(root);
      while (key != root) key = std::exchange(parents.at(key), root);
      return root;
    };
    const Positions duplicate_of = whole_->is_of_format_1 ? Positions() : first_duplicates(whole_->subset(originals_));
    for (size_t i = 0; i < duplicate_of.size(); ++i) {
      const auto [least, greatest] = std::minmax({root_of(keys[i]), root_of(keys[duplicate_of[i]])});
      if (least != greatest) parents[greatest] = least;
    }
    if (split_keys_.groups.empty() && parents.empty()) return std::nullopt;
    for (uint64_t& key : keys) key = root_of(key);
    return keys;
  }

  /// The position in `originals()` of the example that `copy` was made from.
  std::optional<size_t> original_of(int32_t copy) const {
    const auto found = split_keys_.ids.empty() ? by_id_.end() : by_id_.find(split_keys_.ids[copy]);
    return found == by_id_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Extends `parts`, which assigns each original to a part, to all examples. A copy goes with its original.
  std::vector<int32_t> with_copies(const std::vector<int32_t>& parts) const {
    std::vector<int32_t> all(split_keys_.is_copy.size());
    for (size_t i = 0; i < originals_.size(); ++i) all[originals_[i]] = parts[i];
    for (const int32_t copy :
         positions_where(all.size(), [&](int32_t position) { return split_keys_.is_copy[position]; })) {
      const std::optional<size_t> original = original_of(copy);
      if (!original) {
        fail(
            "{}: the augmented example '{}' has the id of no original, so its original might be validated on; give "
            "it its original's id, or train with the data's own folds",
            data_.name(), id(copy));
      }
      all[copy] = parts[*original];
    }
    return all;
  }

 private:
  const Dataset& data_;
  SelectionPtr whole_;
  SplitKeys split_keys_;
  Positions originals_;
  std::unordered_map<uint64_t, size_t> by_id_;
};

/// A stratified random split: 1 for each example that is held out, and 0 for the others.
std::vector<int32_t> deal_examples(const std::vector<int32_t>& strata, double fraction, Random& random) {
  std::map<int32_t, Positions> members;
  for (int32_t row = 0; row < std::ssize(strata); ++row) members[strata[row]].push_back(row);
  std::vector<int32_t> parts(strata.size());
  int64_t total = 0;
  int64_t held = 0;
  for (auto& [stratum, rows] : members) {
    random.shuffle(rows);
    // Rounding the running total, and not each class's share, keeps the whole at the fraction.
    total += std::ssize(rows);
    // Every class keeps an example to be trained on.
    const int64_t share =
        std::min<int64_t>(std::llround(fraction * static_cast<double>(total)) - held, std::ssize(rows) - 1);
    for (int64_t i = 0; i < share; ++i) parts[rows[i]] = 1;
    held += share;
  }
  return parts;
}

Splits divide(const Dataset& data, const Positions& kept, const Positions& held,
              const std::array<std::string, 2>& names, bool keeps_width) {
  if (!data.selection()) return {Dataset(data.read(kept), names[0]), Dataset(data.read(held), names[1])};
  Selection whole = *data.selection();
  if (whole.is_fitted_here) {
    Encoding encoding = refitted(whole, pick(whole.rows, kept));
    if (keeps_width) encoding.input.example = whole.encoding->input.example;
    whole = reencoded(whole, std::make_shared<Encoding>(std::move(encoding)));
  }
  Selection validation = whole.subset(held);
  validation.is_fitted_here = false;
  return {dataset_of(whole.subset(kept), names[0]), dataset_of(validation, names[1])};
}

void require_clean_folds(const Dataset& data, const OriginalIndex& index) {
  const SplitKeys& split_keys = index.split_keys();
  std::unordered_map<uint64_t, int32_t> fold_of_group;
  for (int32_t position = 0; position < data.count(); ++position) {
    const int32_t fold = split_keys.folds[position];
    const std::optional<size_t> original = split_keys.is_copy[position] ? index.original_of(position) : std::nullopt;
    if (const int32_t own = original ? split_keys.folds[index.originals()[*original]] : fold; own != fold) {
      fail(
          "{}: '{}' is in fold {}, and an augmented copy of it in fold {}, which would leak; pass --ignore with the "
          "fold "
          "column to deal new folds",
          data.name(), index.id(position), own, fold);
    }
    if (!split_keys.groups.empty() &&
        fold_of_group.try_emplace(split_keys.groups[position], fold).first->second != fold) {
      fail(
          "{}: the group of '{}' is in folds {} and {}, which would leak; pass --ignore with the fold column to deal "
          "new "
          "folds",
          data.name(), index.id(position), fold_of_group.at(split_keys.groups[position]), fold);
    }
  }
}

/// Throws if a group is on both sides. This applies only to a group column that the user has named, because a split by
/// time may well have the same patients on both sides.
void require_other_groups(const Dataset& train, const Dataset& validation) {
  const SelectionPtr& trained = train.selection();
  const SelectionPtr& held = validation.selection();
  if (!trained || !held || !trained->records || !held->records || trained->records->options.group.empty()) return;
  const std::optional<size_t> own = trained->records->roles.group;
  const std::optional<size_t> other = held->records->roles.group;
  if (!own || !other) return;
  const Vocabulary groups(texts_of(*trained, *own));
  for (const std::string& group : texts_of(*held, *other)) {
    if (!group.empty() && groups.find(group))
      fail("the group '{}' is in both {} and {}, which would leak; hold out whole groups with --validation 0.2", group,
           train.name(), validation.name());
  }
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

struct HoldOut {
  Positions kept;
  Positions held;
  int64_t originals = 0;
  bool has_groups = false;
  /// How many examples are on neither side; see `without_leaks`.
  int64_t leaks = 0;
};

/// Holds out the originals of one period, and keeps the periods before it.
HoldOut hold_out_period(const Dataset& data, const OriginalIndex& index, const std::vector<int32_t>& periods,
                        int32_t period) {
  const SplitKeys& keys = index.split_keys();
  const Positions earlier = positions_where(periods.size(), [&](int32_t i) { return periods[i] < period; });
  const Positions held =
      positions_where(periods.size(), [&](int32_t i) { return periods[i] == period && !keys.is_copy[i]; });
  const Positions kept = without_leaks(*data.selection(), keys, earlier, held);
  return {kept, held, std::ssize(index.originals()), false, std::ssize(earlier) - std::ssize(kept)};
}

HoldOut hold_out_latest(const Dataset& data, const OriginalIndex& index, double fraction) {
  const std::vector<double> times = pick(index.split_keys().times, index.originals());
  const int64_t held = std::llround(fraction * static_cast<double>(times.size()));
  const std::optional<std::vector<int32_t>> periods = periods_of(times, {std::ssize(times) - held});
  return periods ? hold_out_period(data, index, index.with_copies(*periods), 1) : HoldOut{};
}

/// As in scikit-learn's TimeSeriesSplit, the folds are of one size, and the earliest period, fold -1, gets the rest.
std::vector<int32_t> folds_in_time(const Dataset& data, const OriginalIndex& index, int64_t count) {
  const std::vector<double> times = pick(index.split_keys().times, index.originals());
  std::vector<int64_t> cuts = axis_range(count);
  for (int64_t& cut : cuts) cut = std::ssize(times) - ((count - cut) * (std::ssize(times) / (count + 1)));
  std::optional<std::vector<int32_t>> periods = periods_of(times, cuts);
  if (!periods)
    fail("{} folds in time order need {} distinct times, and {} has fewer; ask for fewer --folds", count, count + 1,
         data.name());
  for (int32_t& period : *periods) --period;
  return index.with_copies(*periods);
}

HoldOut deal_hold_out(const Dataset& data, double fraction, uint64_t seed) {
  require_fraction(fraction);
  Random random(seed, "hold out");
  const OriginalIndex index(data);
  if (is_in_time_order(data)) return hold_out_latest(data, index, fraction);
  const SplitKeys& split_keys = index.split_keys();
  const std::optional<std::vector<uint64_t>> groups = index.groups();
  const std::vector<int32_t> parts =
      index.with_copies(groups ? deal_groups(index.strata(), *groups, {1 - fraction, fraction}, random)
                               : deal_examples(index.strata(), fraction, random));
  return {positions_where(parts.size(), [&](int32_t i) { return parts[i] == 0; }),
          positions_where(parts.size(), [&](int32_t i) { return parts[i] == 1 && !split_keys.is_copy[i]; }),
          std::ssize(index.originals()), groups.has_value()};
}

}  // namespace

bool can_hold_out(const Dataset& data, double fraction, uint64_t seed) {
  const HoldOut parts = deal_hold_out(data, fraction, seed);
  return !parts.held.empty() && !parts.kept.empty();
}

Splits hold_out(const Dataset& data, double fraction, uint64_t seed) {
  const auto [kept, held, originals, has_groups, leaks] = deal_hold_out(data, fraction, seed);
  if (is_in_time_order(data) && held.empty()) {
    fail(
        "all the examples of {} have the time {}, so there are no later ones to hold out; choose a finer column for "
        "--time, or with folds, ask for fewer or pass --epochs",
        data.name(), describe_period(data));
  }
  report_leaks("the training part of " + data.name(), leaks, std::ssize(kept));
  if (held.empty() || kept.empty()) {
    fail("holding out {} of the {} examples of {}{} leaves none for {}", fraction, originals, data.name(),
         has_groups ? ", in whole groups and with identical ones together," : "",
         held.empty() ? "validation" : "training");
  }
  return divide(data, kept, held, {"the training part of " + data.name(), "the validation part of " + data.name()},
                false);
}

double usual_hold_out(const Dataset& data) {
  constexpr int64_t many_examples = 1000;
  return data.count() < many_examples ? 0.2 : 0.1;
}

Splits hold_out_tail(const Dataset& data, double fraction) {
  require_fraction(fraction);
  const int64_t count = data.count();
  const auto kept = static_cast<int64_t>(static_cast<double>(count) * (1 - fraction));
  if (kept == 0 || kept == count) {
    fail("holding out {} of the {} examples of {} leaves none for {}", fraction, count, data.name(),
         kept == 0 ? "training" : "validation");
  }
  for (const Array& targets : data.selection() ? data.selection()->targets : data.examples().targets)
    warn_of_untrained_classes(targets, kept);
  const std::array names{"the training part of " + data.name(), "the validation part of " + data.name()};
  if (data.selection()) {
    return divide(data, positions_where(count, [&](int32_t i) { return i < kept; }),
                  positions_where(count, [&](int32_t i) { return i >= kept; }), names, false);
  }
  const auto part = [&](int64_t first, int64_t rows, const std::string& name) {
    std::vector<Array> arrays = all_arrays(data.examples());
    for (Array& array : arrays) array = array.row_range(first, rows);
    return Dataset(with_arrays(data.examples(), arrays), name);
  };
  return {part(0, kept, names[0]), part(kept, count - kept, names[1])};
}

Splits without_copies(const Dataset& train, const Dataset& validation) {
  const SelectionPtr trained = selection_of(train);
  if (trained->is_of_format_1) return {train, validation};
  require_other_groups(train, validation);
  require_later(train, validation);
  const std::vector<bool> is_copy = copies_among(*trained, *selection_of(validation));
  const int64_t copies = std::ranges::count(is_copy, true);
  if (copies == 0) return {train, validation};
  std::vector<int32_t> classes(is_copy.size());
  if (!trained->targets.empty()) classes = classes_of(trained->targets[0]).value_or(classes);
  // Whole numbers that hardly ever repeat are a quantity, and not classes.
  if (2 * std::unordered_set(classes.begin(), classes.end()).size() > classes.size()) std::ranges::fill(classes, 0);
  std::unordered_set<int32_t> left;
  for (size_t i = 0; i < classes.size(); ++i) {
    if (!is_copy[i]) left.insert(classes[i]);
  }
  const Positions kept =
      positions_where(is_copy.size(), [&](int32_t i) { return !is_copy[i] || !left.contains(classes[i]); });
  const int64_t dropped = train.count() - std::ssize(kept);
  if (dropped > 0)
    warn("{} of the examples of {} are left out of training, as they are identical to examples of {}", dropped,
         train.name(), validation.name());
  if (dropped < copies) {
    warn(
        "{} of the examples of {} are also in {}, and are all that there is to train on{}; so its scores are those of "
        "training data",
        copies - dropped, train.name(), validation.name(), left.empty() ? "" : " for their classes");
  }
  if (dropped == 0) return {train, validation};
  if (!train.selection()) return {Dataset(train.read(kept), train.name()), validation};
  if (!trained->is_fitted_here) return {dataset_of(trained->subset(kept), train.name()), validation};
  const auto encoding = std::make_shared<Encoding>(refitted(*trained, pick(trained->rows, kept)));
  const bool is_encoded = validation.selection() && validation.selection()->records;
  return {dataset_of(reencoded(trained->subset(kept), encoding), train.name()),
          is_encoded ? dataset_of(reencoded(*validation.selection(), encoding), validation.name()) : validation};
}

Folds::Folds(const Dataset& data, int64_t count, uint64_t seed)
    : data_(selection_of(data), data.name()), count_(count) {
  constexpr int64_t most_folds = 1000;
  const OriginalIndex index(data_);
  numbers_ = index.split_keys().folds;
  is_copy_ = index.split_keys().is_copy;
  const bool has_own = !numbers_.empty();
  if (has_own && is_in_time_order(data_))
    fail("{} has folds of its own; pass --ignore with the fold column to make them by --time", data.name());
  if (has_own) count_ = int64_t{std::ranges::max(numbers_)} + 1;
  if (has_own && count != automatic && count != count_) {
    fail(
        "{} has {} folds of its own, numbered from 0, and not {}; ask for {}, or pass --ignore with the fold column to "
        "deal new ones",
        data.name(), count_, count, count_);
  }
  if (!has_own && count == automatic)
    fail("{} has no fold column; say how many folds to make with --folds", data.name());
  // One fold of the data's own is a hold-out, if there are other rows to train on.
  const int64_t fewest_folds = contains(numbers_, -1) ? 1 : 2;
  if (count_ < fewest_folds || count_ > most_folds)
    fail("there must be from 2 to {} folds, not {}", most_folds, count_);
  if (has_own) {
    require_clean_folds(data_, index);
    if (!data_.selection()->is_of_format_1) duplicate_of_ = first_duplicates(*data_.selection());
  } else if (is_in_time_order(data_)) {
    numbers_ = folds_in_time(data_, index, count_);
  } else {
    Random random(seed, "folds");
    const std::vector<uint64_t> groups =
        index.groups().value_or(std::vector<uint64_t>(index.originals().begin(), index.originals().end()));
    numbers_ = index.with_copies(deal_groups(index.strata(), groups, std::vector<double>(count_, 1), random));
  }
  const std::vector<int32_t> taken = pick(numbers_, index.originals());
  for (int32_t fold = 0; fold < count_; ++fold) {
    if (contains(taken, fold)) continue;
    fail("fold {} of {} has nothing to validate on: {}", fold, data.name(),
         has_own ? "the fold column must number them from 0 without a gap"
                 : "there are too few distinct examples or groups for so many folds");
  }
}

std::vector<int32_t> Folds::held_out(int64_t fold) const {
  if (fold < 0 || fold >= count_) fail("there is no fold {}: they are numbered from 0 to {}", fold, count_ - 1);
  return positions_where(numbers_.size(), [&](int32_t i) { return numbers_[i] == fold && !is_copy_[i]; });
}

Splits Folds::split(int64_t fold) const {
  const Positions held = held_out(fold);
  const std::string held_name = fmt::format("fold {} of {}", fold, data_.name());
  if (is_in_time_order(data_)) {
    const HoldOut parts = hold_out_period(data_, OriginalIndex(data_), numbers_, static_cast<int32_t>(fold));
    const std::string name = fmt::format("{} before fold {}", data_.name(), fold);
    report_leaks(name, parts.leaks, std::ssize(parts.kept));
    return divide(data_, parts.kept, held, {name, held_name}, true);
  }
  std::vector<bool> has_held_duplicate(duplicate_of_.size());
  for (size_t i = 0; i < held.size() && !duplicate_of_.empty(); ++i) has_held_duplicate[duplicate_of_[held[i]]] = true;
  const Positions kept = positions_where(numbers_.size(), [&](int32_t i) {
    return numbers_[i] != fold && (duplicate_of_.empty() || !has_held_duplicate[duplicate_of_[i]]);
  });
  if (kept.empty()) {
    fail(
        "every other example of {} is identical to one of fold {}; pass --ignore with the fold column to deal new "
        "folds",
        data_.name(), fold);
  }
  return divide(data_, kept, held, {fmt::format("{} without fold {}", data_.name(), fold), held_name}, true);
}

}  // namespace fulltilt

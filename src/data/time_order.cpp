#include "data/time_order.h"

#include <cmath>
#include <unordered_set>

#include "core/check.h"
#include "data/duplicates.h"

namespace fulltilt {
namespace {

struct Period {
  double start = 0;
  double end = 0;
  std::string text;
};

Period period_of(const Selection& data) {
  const std::vector<double> times = split_keys_of(data).times;
  std::array<int32_t, 2> ends{};
  for (int32_t i = 0; i < std::ssize(times); ++i) {
    if (std::isnan(times[ends[0]]) || times[i] < times[ends[0]]) ends[0] = i;
    if (std::isnan(times[ends[1]]) || times[i] > times[ends[1]]) ends[1] = i;
  }
  const std::vector<std::string> texts = texts_of(data.subset(ends), data.records->roles.time.value());
  return {times[ends[0]], times[ends[1]], ends[0] == ends[1] ? texts[0] : texts[0] + " to " + texts[1]};
}

}  // namespace

bool is_in_time_order(const Dataset& data) {
  return data.selection() && data.selection()->records && data.selection()->records->roles.time;
}

std::optional<std::vector<int32_t>> periods_of(const std::vector<double>& times, const std::vector<int64_t>& cuts) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  // The places in `sorted` where the time changes.
  std::vector<int64_t> changes;
  for (int64_t i = 1; i < std::ssize(sorted); ++i) {
    if (sorted[i] != sorted[i - 1]) changes.push_back(i);
  }
  if (changes.size() < cuts.size()) return std::nullopt;
  std::vector<double> starts;
  auto first_free = changes.begin();
  auto last_free = changes.end() - std::ssize(cuts);
  for (const int64_t cut : cuts) {
    auto nearest = std::lower_bound(first_free, last_free, cut);
    if (nearest != first_free && cut - nearest[-1] < *nearest - cut) --nearest;
    starts.push_back(sorted[*nearest]);
    first_free = nearest + 1;
    ++last_free;
  }
  std::vector<int32_t> periods(times.size());
  std::ranges::transform(times, periods.begin(), [&](double time) {
    return static_cast<int32_t>(std::ranges::upper_bound(starts, time) - starts.begin());
  });
  return periods;
}

std::vector<int32_t> without_leaks(const Selection& data, const SplitKeys& keys, std::vector<int32_t> earlier,
                                   const std::vector<int32_t>& held) {
  // A group that was only found by its name does not bind: a model that is used later meets the same patients again.
  const bool has_groups = !keys.groups.empty() && !data.records->options.group.empty();
  const std::vector<int32_t> duplicate_of = first_duplicates(data);
  std::vector<bool> has_held_duplicate(duplicate_of.size());
  std::unordered_set<uint64_t> held_groups;
  for (const int32_t i : held) {
    has_held_duplicate[duplicate_of[i]] = true;
    if (has_groups) held_groups.insert(keys.groups[i]);
  }
  const auto leaks = [&](int32_t i) {
    return has_held_duplicate[duplicate_of[i]] || (has_groups && held_groups.contains(keys.groups[i]));
  };
  // A copy has the id of its original.
  std::unordered_set<uint64_t> leaking_ids;
  for (const int32_t i : earlier) {
    if (!keys.ids.empty() && !keys.is_copy[i] && leaks(i)) leaking_ids.insert(keys.ids[i]);
  }
  std::erase_if(earlier, [&](int32_t i) {
    return leaks(i) || (!keys.ids.empty() && keys.is_copy[i] && leaking_ids.contains(keys.ids[i]));
  });
  return earlier;
}

void report_leaks(const std::string& train, int64_t count, int64_t kept) {
  if (count == 0) return;
  if (kept == 0) {
    fail(
        "every example of {} is identical to a later one that is held out, or shares its --group, so none is left to "
        "train on; if the groups last through time, pass only one of --group and --time",
        train);
  }
  warn(
      "{} of the examples of {} are left out, as they are identical to later ones that are held out, or share their "
      "--group",
      count, train);
}

void require_later(const Dataset& train, const Dataset& validation) {
  if (!is_in_time_order(train)) return;
  const auto column_of = [](const Dataset& data) -> const Column& {
    return data.selection()->records->column(data.selection()->records->roles.time.value());
  };
  if (!is_in_time_order(validation)) {
    warn("{} has no '{}', so it is not known to be later than {}", validation.name(), column_of(train).name,
         train.name());
    return;
  }
  const Period trained = period_of(*train.selection());
  const Period held = period_of(*validation.selection());
  if (column_of(train).unit == column_of(validation).unit && held.start >= trained.end) return;
  fail(
      "by --time, {} ({}) does not come after {} ({}); hold out the latest examples with --validation 0.2, or leave "
      "out --time",
      validation.name(), held.text, train.name(), trained.text);
}

std::string describe_period(const Dataset& data) { return period_of(*data.selection()).text; }

}  // namespace fulltilt

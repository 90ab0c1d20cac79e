#include "data/length_buckets.h"

#include <map>
#include <set>

#include "core/integers.h"

namespace fulltilt {
namespace {

constexpr int64_t length_step = 8;
constexpr int64_t most_buckets = 5;
/// Another bucket repays its compilation only with this many rows per bucket, and if it saves this fraction of tokens.
constexpr int64_t fewest_rows_per_bucket = 64;
constexpr double least_saving = 0.04;

struct Buckets {
  std::vector<int32_t> lengths;
  int64_t tokens = 0;
};

/// Chooses the buckets by dynamic programming. `counts` has the number of sequences of each length.
std::vector<int32_t> choose_buckets(const std::map<int32_t, int64_t>& counts) {
  std::vector<int32_t> lengths;
  // For each of `lengths`, the number of sequences that are no longer.
  std::vector<int64_t> within;
  std::vector<Buckets> best;
  for (const auto& [length, count] : counts) {
    lengths.push_back(length);
    within.push_back(count + (within.empty() ? 0 : within.back()));
    best.push_back({{length}, length * within.back()});
  }
  for (int64_t used = 1; used < std::min(most_buckets, within.back() / fewest_rows_per_bucket); ++used) {
    std::vector<Buckets> more = best;
    for (size_t last = 1; last < lengths.size(); ++last) {
      for (size_t before = 0; before < last; ++before) {
        const int64_t tokens = best[before].tokens + (lengths[last] * (within[last] - within[before]));
        if (tokens < more[last].tokens) more[last] = {join(best[before].lengths, {lengths[last]}), tokens};
      }
    }
    if (static_cast<double>(more.back().tokens) > (1 - least_saving) * static_cast<double>(best.back().tokens)) break;
    best = std::move(more);
  }
  return best.back().lengths;
}

}  // namespace

std::vector<int32_t> padded_lengths(std::span<const int32_t> lengths, int64_t limit) {
  std::map<int32_t, int64_t> counts;
  for (const int32_t length : lengths) ++counts[static_cast<int32_t>(std::min(round_up(length, length_step), limit))];
  const std::vector<int32_t> buckets = choose_buckets(counts);
  std::vector<int32_t> padded(lengths.size());
  std::ranges::transform(lengths, padded.begin(),
                         [&](int32_t length) { return *std::ranges::lower_bound(buckets, length); });
  return padded;
}

std::vector<int32_t> trimmed_lengths(std::span<const int32_t> lengths, std::vector<int32_t> padded) {
  constexpr size_t most_lengths = 12;
  constexpr int64_t fewest_saved_tokens = 3000;
  // bfloat16 is multiplied in pairs, so the new lengths are even.
  std::map<int32_t, int64_t> counts;
  for (const int32_t length : lengths) ++counts[static_cast<int32_t>(round_up(length, 2))];
  std::set<int32_t> buckets(padded.begin(), padded.end());
  while (buckets.size() < most_lengths) {
    std::pair<int64_t, int32_t> saving_and_length;
    int64_t shorter = 0;
    auto bucket = buckets.begin();
    for (const auto& [length, count] : counts) {
      const auto own = buckets.lower_bound(length);
      if (own == buckets.end()) break;
      shorter = count + (own == std::exchange(bucket, own) ? shorter : 0);
      const bool leaves_longer = counts.upper_bound(length) != counts.upper_bound(*own + (*own % 2));
      if (shorter >= fewest_rows_per_bucket && leaves_longer)
        saving_and_length = std::max(saving_and_length, {shorter * (*own - length), length});
    }
    if (saving_and_length.first < fewest_saved_tokens) break;
    buckets.insert(saving_and_length.second);
  }
  std::ranges::transform(lengths, padded.begin(), [&](int32_t length) { return *buckets.lower_bound(length); });
  return padded;
}

void group_by_length(std::span<int32_t> order, std::span<const int32_t> lengths, int64_t batch_size, Random& random) {
  // A bucket's last batch is filled up from the next shorter bucket.
  std::vector<int32_t> sorted(order.begin(), order.end());
  std::ranges::stable_sort(sorted, std::greater(), [&](int32_t position) { return lengths[position]; });
  std::vector<std::span<const int32_t>> batches;
  std::span<const int32_t> rest = sorted;
  for (; std::ssize(rest) >= batch_size; rest = rest.subspan(batch_size)) batches.push_back(rest.first(batch_size));
  // Length often goes with the label, so even a few batches of one length in a row cost accuracy.
  random.shuffle(batches);
  batches.push_back(rest);
  auto next = order.begin();
  for (const std::span<const int32_t> batch : batches) next = std::ranges::copy(batch, next).out;
}

}  // namespace fulltilt

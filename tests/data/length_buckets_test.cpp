#include "data/length_buckets.h"

#include <rapidcheck.h>

#include <set>

#include "core/integers.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

TEST(LengthBuckets, AreFewAndHoldEveryTextAndEveryBatch) {
  EXPECT_TRUE(rc::check([] {
    const int64_t count = *rc::gen::inRange(1, 900);
    const int64_t limit = *rc::gen::inRange(3, 200);
    const int64_t batch_size = *rc::gen::inRange(1, 40);
    Random random(*rc::gen::inRange(0, 1000), "test");
    std::vector<int32_t> lengths(count);
    for (int32_t& length : lengths) length = static_cast<int32_t>(1 + random.below(1 + random.below(limit)));
    const std::vector<int32_t> padded = padded_lengths(lengths, limit);
    const size_t buckets = std::set(padded.begin(), padded.end()).size();
    RC_ASSERT(buckets <= 5U);
    RC_ASSERT(std::ranges::equal(lengths, padded, std::less_equal()));
    RC_ASSERT(std::ranges::max(padded) <= limit);

    std::vector<int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    group_by_length(order, padded, batch_size, random);
    RC_ASSERT(std::ssize(std::set(order.begin(), order.end())) == count);
    size_t mixed = 0;
    for (int64_t first = 0; first < count; first += batch_size)
      mixed += padded[order[first]] != padded[order[std::min(first + batch_size, count) - 1]] ? 1 : 0;
    RC_ASSERT(mixed < buckets);
  }));
}

TEST(LengthBuckets, SpareShortTextsThePaddingOfAFewLongOnes) {
  const std::vector<int32_t> lengths = join(join(std::vector(500, 7), std::vector(300, 30)), {100});
  const std::vector<int32_t> padded = padded_lengths(lengths, 512);
  EXPECT_THAT(std::set(padded.begin(), padded.end()), ElementsAre(8, 32, 104));
}

TEST(LengthBuckets, AreTrimmedWithinThemselvesAndOnlyWhereThatSavesManyTokens) {
  EXPECT_TRUE(rc::check([] {
    const int64_t limit = *rc::gen::inRange(3, 300);
    Random random(*rc::gen::inRange(0, 1000), "test");
    std::vector<int32_t> lengths(*rc::gen::inRange(1, 9000));
    for (int32_t& length : lengths) length = static_cast<int32_t>(1 + random.below(1 + random.below(limit)));
    const std::vector<int32_t> padded = padded_lengths(lengths, limit);
    const std::vector<int32_t> trimmed = trimmed_lengths(lengths, padded);
    const std::set coarse(padded.begin(), padded.end());
    const std::set fine(trimmed.begin(), trimmed.end());
    RC_ASSERT(fine.size() <= 12U);
    RC_ASSERT(std::ranges::includes(fine, coarse));
    RC_ASSERT(std::ranges::equal(lengths, trimmed, std::less_equal()));
    RC_ASSERT(std::ranges::equal(trimmed, padded, {}, [&](int32_t length) { return *coarse.lower_bound(length); }));
    RC_ASSERT(std::reduce(padded.begin(), padded.end()) - std::reduce(trimmed.begin(), trimmed.end()) >=
              3000 * (std::ssize(fine) - std::ssize(coarse)));
  }));
  const std::vector<int32_t> lengths = join(std::vector(900, 3), std::vector(900, 8));
  const std::vector<int32_t> trimmed = trimmed_lengths(lengths, std::vector(1800, 8));
  EXPECT_THAT(std::set(trimmed.begin(), trimmed.end()), ElementsAre(4, 8));
}

}  // namespace
}  // namespace fulltilt::test

#include "graph/primitives.h"
#include "graph/print.h"
#include "graph/random.h"
#include "graph/verify.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

Tensor named_floats(const Shape& shape) { return parameter({DType::float32, shape}, "x"); }
/// 0 1 2
/// 3 4 5
Tensor grid() { return cast(reshape(arange(6), {2, 3}), DType::float32); }

TEST(Operations, MoveElementsAsNumPyDoes) {
  EXPECT_THAT(values_of(transpose(grid(), {1, 0})), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(values_of(flip(grid(), {-1})), ElementsAre(2, 1, 0, 5, 4, 3));
  EXPECT_THAT(values_of(slice(grid(), {0, 1}, {2, 2})), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(values_of(pad(grid(), {0, 1}, {0, 0}, 9)), ElementsAre(9, 0, 1, 2, 9, 3, 4, 5));
  EXPECT_THAT(values_of(concatenate({grid(), grid()}, 1)), ElementsAre(0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5));
  EXPECT_THAT(values_of(take(grid(), (arange(3) * 4) - 3, 1)), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values_of(grid() + reshape(cast(arange(2), DType::float32), {2, 1})), ElementsAre(0, 1, 2, 4, 5, 6));
  EXPECT_THAT(values_of(one_hot(arange(2) * 2, 3)), ElementsAre(1, 0, 0, 0, 0, 1));
}

TEST(Operations, ReduceAsNumPyDoes) {
  EXPECT_THAT(values_of(sum(grid(), {0})), ElementsAre(3, 5, 7));
  EXPECT_THAT(values_of(mean(grid(), {-1})), ElementsAre(1, 4));
  EXPECT_THAT(values_of(argmax(minimum(grid(), 4))), ElementsAre(2, 1));
  EXPECT_THAT(values_of(sum(full({300}, 1, DType::boolean))), ElementsAre(300));
  EXPECT_THAT(values_of(matmul(grid(), transpose(grid(), {1, 0}))), ElementsAre(5, 14, 14, 50));
}

TEST(Operations, ExplainTheirRules) {
  EXPECT_THAT(error_of([] { named_floats({2, 3}) + named_floats({4}); }), HasSubstr("[2, 3] and [4] do not broadcast"));
  EXPECT_THAT(error_of([] { named_floats({3}) * arange(3); }),
              HasSubstr("(float32[3], int32[3]): the element types must be equal"));
  EXPECT_THAT(error_of([] { matmul(named_floats({2, 3}), named_floats({4, 5})); }),
              HasSubstr("(float32[2, 3], float32[4, 5])"));
  EXPECT_THAT(error_of([] { reshape(named_floats({7}), {2, -1}); }), HasSubstr("does not fill [2, -1]"));
  EXPECT_THAT(error_of([] { sum(named_floats({7}), {1}); }), HasSubstr("axis 1 is out of range"));
  EXPECT_THAT(error_of([] { arange(3) * 0.5; }), HasSubstr("int32 cannot hold the number 0.5"));
  EXPECT_THAT(error_of([] { conv(named_floats({1, 2, 2, 1}), named_floats({3, 3, 1, 1})); }),
              HasSubstr("float32[1, 2, 2, 1]"));
  EXPECT_THAT(error_of([] { exp(Tensor()); }), HasSubstr("before it was given a value"));
}

// The known answers of the Random123 library, for Threefry-2x32 with 20 rounds.
TEST(Threefry, GivesThePublishedAnswers) {
  const auto encrypt = [](uint32_t key_0, uint32_t key_1, uint32_t counter_0, uint32_t counter_1) {
    const auto word = [](uint32_t value) { return full({1}, value, DType::uint32); };
    const WordPair result = threefry({word(key_0), word(key_1)}, {word(counter_0), word(counter_1)});
    return values_of(concatenate({result[0], result[1]}, 0));
  };
  EXPECT_THAT(encrypt(0, 0, 0, 0), ElementsAre(0x6b200159U, 0x99ba4efeU));
  EXPECT_THAT(encrypt(0x13198a2e, 0x03707344, 0x243f6a88, 0x85a308d3), ElementsAre(0xc4923a9cU, 0x483df7a0U));
}

TEST(RandomNumbers, OfAnExampleDoNotDependOnTheSizeOfItsBatch) {
  const WordPair key{scalar(1, DType::uint32), scalar(2, DType::uint32)};
  EXPECT_EQ(values_of(random_uniform(key, {2, 3, 5})),
            values_of(slice(random_uniform(key, {7, 3, 5}), {0, 0, 0}, {2, 3, 5})));
}

TEST(Verifier, RefusesStrayAndRepeatedParameters) {
  const Tensor x = named_floats({2});
  EXPECT_NO_THROW(verify({{x}, {exp(x)}}));
  EXPECT_THAT(error_of([&] { verify({{}, {exp(x)}}); }), HasSubstr("belongs to another graph"));
  EXPECT_THAT(error_of([&] { verify({{x, x}, {x}}); }), HasSubstr("same parameter twice"));
  EXPECT_THAT(error_of([&] { verify({{exp(x)}, {x}}); }), HasSubstr("parameter is a exp"));
}

TEST(Printer, ShowsEachNodeWithItsTypeAndLayer) {
  const Tensor x = named_floats({2, 3});
  const OriginScope scope({.layer = "head"});
  EXPECT_THAT(to_string(Graph{{x}, {sum(exp(x), {1})}}),
              ::testing::ContainsRegex("exp.*float32\\[2, 3\\].*head.*\n.*reduce_sum.*float32\\[2\\]"));
}

TEST(Graphs, OfGreatDepthAreWalkedAndFreedWithoutRecursion) {
  Tensor x = named_floats({});
  for (int i = 0; i < 200'000; ++i) x = -x;
  EXPECT_EQ(nodes_behind({x}).size(), 200'001);
}

}  // namespace
}  // namespace fulltilt::test

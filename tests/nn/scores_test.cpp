#include "testing.h"

namespace fulltilt::test {
namespace {

TEST(CrossEntropy, OfAConfidentMistakeKeepsItsSizeAndItsGradient) {
  const Tensor logits = constant(Array({1, 2}, std::vector{0.0F, 200.0F}));
  const Tensor sparse = mean(SparseCategoricalCrossentropy{}(full({1}, 0, DType::int32), softmax(logits)));
  EXPECT_THAT(values_of(sparse), ElementsAre(200));
  EXPECT_THAT(values_of(grad(sparse, logits)), ElementsAre(-1, 1));
  const Tensor binary = mean(BinaryCrossentropy{}(full({1, 2}, 0), sigmoid(logits)));
  EXPECT_THAT(values_of(grad(binary, logits)), ElementsAre(0.25, 0.5));
}

TEST(Accuracy, FollowsTheShapes) {
  const Tensor outputs = constant(Array({2, 2}, std::vector{0.2F, 0.8F, 0.6F, 0.4F}));
  const Tensor ones = full({2}, 1, DType::int32);
  EXPECT_THAT(values_of(Accuracy{}(ones, outputs)), ElementsAre(1, 0));
  EXPECT_THAT(values_of(Accuracy{}(one_hot(ones, 2), outputs)), ElementsAre(1, 0));
  EXPECT_THAT(values_of(Accuracy{}(ones, slice(outputs, {0, 0}, {2, 1}))), ElementsAre(0, 1));
}

}  // namespace
}  // namespace fulltilt::test

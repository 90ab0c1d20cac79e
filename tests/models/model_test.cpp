#include <cmath>

#include "testing.h"

namespace fulltilt::test {
namespace {

std::vector<std::string> weight_names(const Model& model) {
  std::vector<std::string> names;
  for (const WeightInfo& weight : model.weights()) names.push_back(weight.name);
  return names;
}

TEST(Models, NumberTheirLayersAndShareWeights) {
  const Symbol x = input({3});
  const Layer shared = Dense{.units = 3, .use_bias = false};
  const Layer named(Dense{.units = 2, .use_bias = false}, {.name = "dense"});
  const Model model({x}, {named(shared(shared(x)))});
  EXPECT_THAT(weight_names(model), ElementsAre("dense_1/kernel", "dense/kernel"));
  EXPECT_EQ(model.parameter_count(), 15);
}

TEST(Models, StartFromWeightsOfTheRightSpread) {
  using enum Initializer;
  // A 3 by 3 kernel from 40 channels to 60 has a fan-in of 360 and a fan-out of 540.
  for (const auto& [initializer, variance] : std::map<Initializer, double>{{glorot_uniform, 2.0 / 900},
                                                                           {glorot_normal, 2.0 / 900},
                                                                           {he_uniform, 2.0 / 360},
                                                                           {he_normal, 2.0 / 360},
                                                                           {lecun_normal, 1.0 / 360}}) {
    const Model model =
        sequential({3, 3, 40}, {Conv2D{.filters = 60, .kernel_size = 3, .kernel_initializer = initializer}});
    double squares = 0;
    for (const double value : values_of(model.weight("conv2d/kernel"))) squares += value * value;
    EXPECT_NEAR(squares / 21'600 / variance, 1, 0.03);
  }
  EXPECT_NE(weights_of(sequential({3}, {Dense{3}}, {.seed = 1})), weights_of(sequential({3}, {Dense{3}}, {.seed = 2})));
}

TEST(Models, NameTheLayerThatDoesNotFit) {
  EXPECT_THAT(error_of([] { sequential({9}, {Conv2D{4, 3}}); }),
              HasSubstr("layer 'conv2d' (Conv2D): each example must be [height, width, channels]"));
  EXPECT_THAT(error_of([] { sequential({9}, {Reshape{{2, 4}}}); }), HasSubstr("layer 'reshape'"));
  EXPECT_THAT(error_of([] { sequential({9}, {Dropout{1}}); }), HasSubstr("below 1"));
  EXPECT_THAT(error_of([] { sequential({any_extent}, {Dense{2}}); }), HasSubstr("leaves open"));
  EXPECT_THAT(error_of([] { sequential({2}, {Layer(ReLU{}, {"a"}), Layer(ReLU{}, {"a"})}); }),
              HasSubstr("two layers have the name 'a'"));
  EXPECT_THAT(error_of([] { Model({input({2})}, {Layer(ReLU{})(input({2}))}); }), HasSubstr("not among its inputs"));
  EXPECT_THAT(error_of([] { sequential({2}, {Dense{1}}).set_weight("dense/bias", Array()); }),
              HasSubstr("is float32[1]"));
}

TEST(Models, AreSavedWithAFiniteRateHoweverLongTheWarmUp) {
  const Model model = sequential({2}, {Dense{2}});
  const Optimizer optimizer{.learning_rate = 0.25, .schedule = parse_schedule("exponential,warmup_steps=500")};
  Trainer(model, {.optimizer = optimizer, .loss = MeanSquaredError{}})
      .fit({random_floats({4, 2}, 1), random_floats({4, 2}, 2)});
  const std::filesystem::path path = scratch_folder() / "model.keras";
  model.save(path);
  EXPECT_EQ(load_model(path).settings().optimizer.value().learning_rate, 0.25);
}

TEST(BuiltinModels, HaveThePublishedSizes) {
  const Dataset data(Array(TensorType{DType::uint8, {2, 28, 28}}), Array({2}, std::vector{0, 9}));
  EXPECT_EQ(builtin_model("convnet", data).parameter_count(), 421'738);
  EXPECT_EQ(builtin_model("mlp", data).parameter_count(), (785 * 256) + (257 * 128) + (129 * 10));
}

TEST(BuiltinModels, TakeTheirTaskFromTheTargets) {
  const auto task = [](const Shape& shape, const auto& targets) {
    const Model model = builtin_model("mlp", {random_floats({shape[0], 2}, 1), Array(shape, targets)});
    return name_of(model.settings().loss) + " " + std::to_string(model.weights().back().shape[0]);
  };
  EXPECT_EQ(task({4}, std::vector{0, 4, 1, 1}), "sparse_categorical_crossentropy 5");
  EXPECT_EQ(task({4, 1}, std::vector{0.0F, 1.0F, 1.0F, 0.0F}), "sparse_categorical_crossentropy 2");
  EXPECT_EQ(task({4}, std::vector{0.5F, 1.0F, 1.0F, 0.0F}), "mean_squared_error 1");
  EXPECT_EQ(task({4}, std::vector{120.0F, 300.0F, 120.0F, 300.0F}), "mean_squared_error 1");
  EXPECT_EQ(task({2, 2}, std::vector{0.0F, 1.0F, 0.3F, 0.7F}), "categorical_crossentropy 2");
  EXPECT_EQ(task({2, 2}, std::vector{1, 1, 0, 1}), "binary_crossentropy 2");
  EXPECT_THAT(error_of([&] { task({2}, std::vector{1, -1}); }), HasSubstr("example 1 has the label -1"));
  EXPECT_THAT(error_of([&] { task({2}, std::vector{1, 2'000'000'000}); }), HasSubstr("out of range for a class"));
}

TEST(BuiltinModels, DoNotCareAboutTheUnitsOfTheirInput) {
  const Array x = random_floats({64, 3}, 1);
  Array shifted = x;
  for (int64_t i = 0; i < x.size(); ++i)
    shifted.mutable_values<float>()[i] = static_cast<float>((x.at(i) + 5) * std::pow(100, i % 3));
  const auto loss = [](const Dataset& data) {
    return Trainer(builtin_model("mlp", data)).evaluate(data).logs.at("loss");
  };
  EXPECT_NEAR(loss({x, random_labels(64, 3, 1)}), loss({shifted, random_labels(64, 3, 1)}), 1e-5);
}

}  // namespace
}  // namespace fulltilt::test

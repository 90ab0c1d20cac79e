// Every pair of features, on and off, must give what a plain, unbroken run on the reference device gives.
#include <bitset>
#include <set>

#include "check/agreement.h"
#include "core/random.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

enum Feature : uint8_t { plugin, replicas, bfloat16, folds, augmentation, remedies, custom_step, resume };
constexpr std::array feature_names{"pjrt",         "replicas", "bfloat16",    "folds",
                                   "augmentation", "remedies", "custom_step", "resume"};
using Features = std::bitset<feature_names.size()>;
using Pairs = std::set<std::tuple<size_t, bool, size_t, bool>>;

Pairs with_pairs_of(const Features& features, Pairs pairs) {
  for (size_t a = 0; a < features.size(); ++a) {
    for (size_t b = 0; b < a; ++b) pairs.emplace(a, features[a], b, features[b]);
  }
  return pairs;
}

/// The first has everything on. Each other is the best of some random ones, until no pair is left.
std::vector<Features> covering_cases(uint64_t seed) {
  Random random(seed, "features");
  std::vector cases{Features().set()};
  const size_t all_pairs = 2 * feature_names.size() * (feature_names.size() - 1);
  for (Pairs covered = with_pairs_of(cases[0], {}); covered.size() < all_pairs;) {
    std::vector<Features> candidates(30);
    std::ranges::generate(candidates, [&] { return Features(random.below(1 << feature_names.size())); });
    cases.push_back(
        std::ranges::max(candidates, {}, [&](Features each) { return with_pairs_of(each, covered).size(); }));
    covered = with_pairs_of(cases.back(), covered);
  }
  return cases;
}

Model new_model() {
  std::vector<Layer> layers;
  for (int block = 0; block < 3; ++block) {
    layers.insert(layers.end(), {Conv2D{.filters = 6, .kernel_size = 3, .padding = Padding::same}, LayerNormalization{},
                                 Activation::tanh});
  }
  layers.insert(layers.end(), {Dropout{0.2}, GlobalAveragePooling2D{}, Dense{3}});
  return sequential({6, 6, 3}, layers);
}

void own_step(Step& step, const Batch& batch) {
  const Tensor outputs = step.forward(batch.x);
  const Tensor loss = step.loss(batch, outputs);
  step.apply(grad(loss, step.parameters()));
  step.log("loss", loss);
  step.log_metrics(batch, outputs);
}

class Experiment {
 public:
  explicit Experiment(Features features) : on_(features) {}

  /// The last weights, and then the predictions of each fold or of the one model.
  std::vector<Array> results(const std::string& device) {
    TrainerOptions options{.optimizer = parse_optimizer("sgd,momentum=0.9,learning_rate=0.1"),
                           .loss = SparseCategoricalCrossentropy{.from_logits = true},
                           .train_step = on_[custom_step] ? own_step : StepFunction{},
                           .hardware = {.device = device,
                                        .steps_per_execution = on_[resume] ? 1 : automatic,
                                        .replicas = on_[replicas] ? 3 : 1,
                                        .precision = on_[bfloat16] ? Precision::bfloat16 : Precision::float32}};
    fit_.augmentation = parse_augmentation(on_[augmentation] ? "flip,cutout,mixup" : "none");
    if (on_[remedies]) {
      fit_.accumulate = 2;
      options.hardware.memory_limit = plan_training(new_model(), options, data_, fit_).peak_bytes * 19 / 20;
      fit_.on_plan = [](const Plan& plan) { EXPECT_FALSE(plan.remedies.empty()); };
    }
    if (on_[resume]) {
      fit_.run = {.folder = scratch_folder(), .existing = ExistingRun::resume};
      int steps = 0;
      fit_.callbacks = {{.on_execution_end = [&](const Training& /*training*/) { ++steps; }, .keeps_weights = true}};
      // In the middle of an epoch, and with folds in the second of them.
      fit_.interrupted = [&] { return steps >= 5; };
      EXPECT_THAT(train(options), ElementsAre());
      fit_.callbacks[0].on_execution_end = {};
      fit_.interrupted = {};
    }
    return train(options);
  }

 private:
  /// Nothing if it was interrupted.
  std::vector<Array> train(const TrainerOptions& options) const {
    Trainer trainer(new_model(), options);
    std::vector<Array> predictions;
    if (on_[folds]) {
      const CrossValidation validation = cross_validate(
          trainer, Folds(data_, 2), {.run = fit_.run, .fit = [&](int64_t, const Splits&) { return fit_; }});
      if (validation.histories.back().interrupted) return {};
      for (const FoldResult& fold : validation.folds) predictions.push_back(fold.predictions);
    } else {
      if (trainer.fit(data_, fit_).interrupted) return {};
      predictions = trainer.predict(data_);
    }
    std::vector<Array> results = weights_of(trainer.model());
    results.insert(results.end(), predictions.begin(), predictions.end());
    return results;
  }

  Features on_;
  Dataset data_{random_floats({46, 6, 6, 3}, 1), random_labels(46, 3, 2)};
  FitOptions fit_{.epochs = 2, .batch_size = 16};
};

using Pairwise = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Pairwise);

TEST_P(Pairwise, FeaturesWorkTogether) {
  const Features changes_results = Features().set(bfloat16).set(folds).set(augmentation);
  for (const Features& features : covering_cases(1)) {
    if (features[plugin] != (GetParam() != "cpu")) continue;
    std::string names;
    for (size_t i = 0; i < features.size(); ++i) names += features[i] ? std::string(feature_names.at(i)) + " " : "";
    SCOPED_TRACE(names);
    const std::vector<Array> expected = Experiment(features & changes_results).results("reference");
    EXPECT_EQ(first_difference(Experiment(features).results(GetParam()), expected, features[bfloat16] ? 1e-2 : 2e-5, 1),
              "");
  }
}

}  // namespace
}  // namespace fulltilt::test

#include <fmt/core.h>
#include <rapidcheck.h>

#include <set>

#include "core/files.h"
#include "data/strata.h"
#include "formats/image.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;

TEST(Dealing, GivesEachFoldTheSameShareOfEveryClassToWithinOne) {
  EXPECT_TRUE(rc::check([] {
    const int64_t count = *rc::gen::inRange(40, 300);
    const int64_t parts = *rc::gen::inRange(2, 8);
    const Array labels = random_labels(count, *rc::gen::inRange(1, 9), count);
    const Folds folds({labels, labels}, parts, *rc::gen::arbitrary<uint64_t>());
    std::map<double, std::vector<int>> shares;
    for (int64_t i = 0; i < count; ++i) {
      for (const double label : {labels.at(i), -1.0})
        ++shares.try_emplace(label, parts).first->second.at(folds.numbers()[i]);
    }
    for (const auto& entry : shares) RC_ASSERT(std::ranges::max(entry.second) - std::ranges::min(entry.second) <= 1);
  }));
}

TEST(Dealing, KeepsGroupsWholeAndSpreadsARareClass) {
  EXPECT_TRUE(rc::check([] {
    std::vector<uint64_t> groups;
    std::vector<int32_t> strata;
    for (uint64_t group = 0; group < 60; ++group) {
      for (int member = *rc::gen::inRange(0, 12); member >= 0; --member) {
        groups.push_back(group);
        strata.push_back(member == 0 && group % 6 == 0 ? 1 : 0);
      }
    }
    Random random(*rc::gen::arbitrary<uint64_t>(), "test");
    const std::vector<int32_t> parts = deal_groups(strata, groups, std::vector<double>(5, 1), random);
    std::vector<int> rare(5);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i > 0 && groups[i] == groups[i - 1]) RC_ASSERT(parts[i] == parts[i - 1]);
      rare[parts[i]] += strata[i];
    }
    RC_ASSERT(rare == std::vector<int>(5, 2));
    for (int part = 0; part < 5; ++part)
      RC_ASSERT(std::abs(std::ranges::count(parts, part) - (std::ssize(parts) / 5)) <= 12);
  }));
}

constexpr int originals = 18;
constexpr int copies = 2;

/// Image i is 10 i all over, which no flip or rotation changes. So a step can tell whose pixels it is given.
Dataset prepared_patients() {
  const fs::path folder = scratch_folder();
  std::string table = "image_name,patient_id,target\n";
  for (int i = 0; i < originals; ++i) {
    write_file(folder / fmt::format("{}.png", i), png_bytes(std::vector<uint8_t>(36, 10 * i), {6, 6, 1}),
               Durability::cached);
    table += fmt::format("{},p{},{}\n", i, i / 2, i % 2);
  }
  write_file(folder / "labels.csv", table, Durability::cached);
  prepare(open_data(folder / "labels.csv").train.value(), folder / "prepared",
          {.folds = 3, .copies = copies, .augmentation = parse_augmentation("flip,rotate=30"), .hardware = {"cpu"}});
  return open_data(folder / "prepared").train.value();
}

void log_who_is_there(Step& step, const Batch& batch) {
  const Tensor who = mean(cast(batch.x, DType::float32), {1, 2, 3}) / 10;
  for (int i = 0; i < originals; ++i) step.log(std::to_string(i), cast(less(abs(who - i), 0.1), DType::float32));
  step.log("loss", step.loss(batch, step.forward(batch.x)));
}

/// How often each original's pixels were seen.
std::vector<int> sightings(const Logs& logs, int64_t examples) {
  std::vector<int> counts(originals);
  for (int i = 0; i < originals; ++i)
    counts[i] = static_cast<int>(std::lround(logs.at(std::to_string(i)) * static_cast<double>(examples)));
  return counts;
}

/// Returns the originals that were validated on.
std::set<int> expect_clean(const History& history) {
  const std::vector<int> trained = sightings(history.epochs[0], history.progress.examples);
  const std::vector<int> validated = sightings(history.validation.value().logs, history.validation.value().examples);
  std::set<int> held;
  for (int i = 0; i < originals; ++i) {
    EXPECT_THAT(std::pair(trained[i], validated[i]), ::testing::AnyOf(std::pair(1 + copies, 0), std::pair(0, 1))) << i;
    EXPECT_EQ(validated[i], validated[i ^ 1]) << "the patient of " << i;
    if (validated[i] > 0) held.insert(i);
  }
  return held;
}

using PreparedData = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(PreparedData);

TEST_P(PreparedData, TrainsOnNothingThatComesFromWhatItValidatesOn) {
  const Dataset data = prepared_patients();
  Trainer trainer(sequential({6, 6, 1}, {Flatten{}, Dense{2}}), {.optimizer = sgd(0.1),
                                                                 .loss = SparseCategoricalCrossentropy{true},
                                                                 .train_step = log_who_is_there,
                                                                 .test_step = log_who_is_there,
                                                                 .hardware = {GetParam()}});
  FitOptions options{.batch_size = 6, .augmentation = parse_augmentation("flip")};
  const Folds folds(data, 3);
  const CrossValidation result =
      cross_validate(trainer, folds, {.fit = [&](int64_t /*fold*/, const Splits& /*split*/) { return options; }});
  const std::vector<std::string> ids = ids_of(data);
  std::set<int> ever_held;
  for (int64_t fold = 0; fold < 3; ++fold) {
    std::set<int> named;
    for (const int32_t position : folds.held_out(fold)) named.insert(std::stoi(ids[position]));
    EXPECT_EQ(expect_clean(result.histories[fold]), named);
    ever_held.merge(named);
    EXPECT_TRUE(named.empty()) << "in two folds";
    EXPECT_EQ(result.histories[fold].compile_seconds > 0, fold == 0);
  }
  EXPECT_EQ(ever_held.size(), originals);

  const Splits parts = hold_out(data, 0.3);
  options.validation = parts.validation;
  EXPECT_EQ(expect_clean(trainer.fit(parts.train.value(), options)).size(), 6);
}

TEST_P(PreparedData, OrArraysGiveEachFoldTheResultOfANewTrainerOnItsExamples) {
  const auto trainer_of = [&](const Model& model) {
    return Trainer(model, {.optimizer = Optimizer{.schedule = Schedule{Decay::cosine}},
                           .loss = SparseCategoricalCrossentropy{true},
                           .hardware = {GetParam()}});
  };
  const auto model = [] { return sequential({4}, {Dense{5}, BatchNormalization{}, Dropout{0.2}, Dense{3}}); };
  const Folds folds({random_floats({48, 4}, 1), random_labels(48, 3, 2)}, 3);
  FitOptions options{.epochs = 2, .batch_size = 8};
  Trainer shared = trainer_of(model());
  const CrossValidation result =
      cross_validate(shared, folds, {.fit = [&](int64_t /*fold*/, const Splits& /*split*/) { return options; }});
  std::vector<int32_t> others;
  for (int32_t i = 0; i < 48; ++i) {
    if (folds.numbers()[i] != 2) others.push_back(i);
  }
  EXPECT_EQ(result.histories[2].step_losses,
            trainer_of(model()).fit(Dataset(folds.data().read(others)), options).step_losses);
}

}  // namespace
}  // namespace fulltilt::test

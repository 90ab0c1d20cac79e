// The library's entries for whole jobs on files.
#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;

/// 60 rows, whose label is the sign of x.
std::string signs_csv() {
  std::string text = "x,colour,label\n";
  for (int i = 0; i < 60; ++i)
    text += fmt::format("{},{},{}\n", (i - 29.5) / 10, i % 3 == 0 ? "red" : "blue", i < 30 ? "low" : "high");
  return text;
}

fs::path saved_signs() {
  fs::path path = scratch_folder() / "signs.csv";
  std::ofstream(path) << signs_csv();
  return path;
}

ProgressOutput into(std::string& text) {
  return {[&text](const std::string& line) { text += line; }};
}

TEST(TrainOnFiles, NeedsOnlyAModelAndData) {
  std::string log;
  const TrainResult result = train_on_files({.model = "mlp", .data = {{saved_signs()}}, .output = into(log)});
  const nlohmann::json json = nlohmann::json::parse(to_json(result));
  EXPECT_GT(json["kept_epoch"], 1);
  EXPECT_EQ(json["batch_size"], default_batch_size);
  EXPECT_GT(json["validation"]["metrics"]["accuracy"], 0.9);
  EXPECT_THAT(log, HasSubstr("data     48 training and 12 validation examples, batch 32\n"));
  EXPECT_THAT(log, HasSubstr("until it stops improving"));
}

TEST(TrainOnFiles, ATableInMemoryTrainsLikeItsFile) {
  const std::string text = signs_csv();
  std::string log;
  TrainOptions options{.model = "mlp", .data = {{saved_signs()}}, .validation_fraction = 0.25, .output = into(log)};
  const TrainResult from_file = train_on_files(options);
  options.data = {.csv = CsvText{"signs.csv", text}};
  EXPECT_EQ(weights_of(train_on_files(options).model), weights_of(from_file.model));
}

TEST(TrainOnFiles, AnErrorInATableInMemoryNamesItsLine) {
  const auto error_in = [](std::string_view text) {
    return error_of([&] { train_on_files({.model = "mlp", .data = {.csv = CsvText{"frame", text}}}); });
  };
  EXPECT_THAT(error_in(signs_csv() + "1,red\n"), HasSubstr("frame, line 62: the row has 2 fields"));
  EXPECT_THAT(error_in(""), HasSubstr("frame"));
}

TEST(TrainOnFiles, EarlyStoppingHoldsDataOutAndReportsToTheOutput) {
  std::string log;
  const TrainResult result = train_on_files({.model = "mlp",
                                             .data = {{saved_signs()}},
                                             .learning_rate = 0,
                                             .epochs = 5,
                                             .early_stop = 1,
                                             .output = into(log)});
  EXPECT_EQ(result.runs.histories.at(0).validation.value().examples, 12);
  EXPECT_EQ(result.runs.histories.at(0).kept_epoch, 1);
  EXPECT_THAT(log, HasSubstr("hold out 20% of the training data"));
  EXPECT_THAT(log, Not(HasSubstr("epoch 5/5")));
}

TEST(TrainOnFiles, AnInterruptedRunResumesToTheSameWeights) {
  std::string log;
  TrainOptions options{.model = "mlp", .data = {{saved_signs()}}, .epochs = 4, .output = into(log)};
  const TrainResult whole = train_on_files(options);
  options.out = scratch_folder() / "run";
  options.interrupted = [&] { return log.find("epoch 2/4") != std::string::npos; };
  log.clear();
  EXPECT_TRUE(train_on_files(options).interrupted());
  options.interrupted = nullptr;
  options.existing = ExistingRun::resume;
  EXPECT_EQ(weights_of(train_on_files(options).model), weights_of(whole.model));
}

TEST(TrainOnFiles, RefusesOptionsThatContradictEachOther) {
  EXPECT_THAT(error_of([] { train_on_files({.model = "mlp", .validation_fraction = 0.2, .folds = 3}); }),
              HasSubstr("at most one of"));
  EXPECT_THAT(error_of([] { train_on_files({.model = "mlp", .class_weight = {{"a", 2}}, .balance_classes = true}); }),
              HasSubstr("not both"));
  EXPECT_THAT(error_of([] { train_on_files({.model = "mlp"}); }), HasSubstr("no data was named"));
}

TEST(TrainOnFiles, ItsRunIsPlannedEvaluatedAndPredictedWith) {
  std::string log;
  const DataSource data{{saved_signs()}};
  const fs::path run = scratch_folder() / "run";
  const TrainOptions options{.model = "mlp", .data = data, .epochs = 30, .out = run, .output = into(log)};
  const TrainResult trained = train_on_files(options);
  EXPECT_EQ(plan_on_files(options).parameter_count, trained.model.parameter_count());

  const EvaluateResult scores = evaluate_on_files({.model = run, .data = data, .output = into(log)});
  EXPECT_EQ(scores.evaluation.examples, 60);
  EXPECT_GT(scores.evaluation.logs.at("accuracy"), 0.8);

  const fs::path out = scratch_folder() / "predictions.csv";
  EXPECT_EQ(predict_on_files({.model = run, .data = data, .out = out, .output = into(log)}).examples, 60);
  EXPECT_TRUE(exists(out));
}

}  // namespace
}  // namespace fulltilt::test

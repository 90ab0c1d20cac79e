#include "recipes/predict_features.h"

#include "data/input_files.h"
#include "data/records/encoding.h"
#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"
#include "models/replaceable.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"
#include "store/run_layout.h"

namespace fulltilt::recipes {
namespace {

void require_consistent(const PredictOptions& options) {
  const auto refuse = [](bool is_given, std::string_view flag, std::string_view reason) {
    if (is_given) fail("--features cannot go with {}, as {}; leave one of them out", flag, reason);
  };
  refuse(!options.file.like.empty(), "--like", "a submission holds answers and not embeddings");
  refuse(options.file.probabilities, "--probabilities", "an embedding holds no probabilities");
  refuse(options.file.classes, "--classes", "an embedding holds no labels");
  refuse(options.views != 1 || options.augmentation, "--tta or --augment", "it embeds each example as it is");
  if (holds_run(options.model) && read_run_description(options.model).folds > 0) {
    fail("each fold of {} has features of its own, whose mean would mean nothing; name one fold, such as {}",
         options.model, folder_of_fold(options.model, 0).string());
  }
}

/// The model's own, but sentence-transformers may cut texts shorter than the encoder could take them.
Preprocessing preprocessing_for(const Model& model, const PredictOptions& options) {
  Preprocessing own = load_preprocessing(options.model);
  const std::shared_ptr<const HubOrigin>& origin = model.contents().hub;
  if (!own || !origin || !origin->pooling.longest_text || options.data_options.max_length) return own;
  Encoding encoding = *own.encoding();
  int64_t& length = encoding.input.example.shape.at(0);
  length = std::min(length, *origin->pooling.longest_text);
  return Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
}

}  // namespace

PredictResult predict_features(const PredictOptions& options) {
  const JobScope scope(options.trainer.hardware, options.output);
  require_consistent(options);
  const Model model = open_model(options.model);
  Trainer trainer(feature_model(model), {.seed = options.trainer.seed,
                                         .hardware = options.trainer.hardware,
                                         .longest_execution_seconds = options.trainer.longest_execution_seconds});
  const DataFiles files = find_held_out_data(options.data, options.data_options, model, options.trainer.loss);
  const bool writes = !options.out.empty();
  if (writes) require_apart(files, options.out);
  const Preprocessing preprocessing = preprocessing_for(model, options);
  const Dataset data = held_out_split(files, options.data, preprocessing, Purpose::prediction);
  const PredictionFileOptions file{.ids = ids_of(data), .encoding = options.data_options.encoding};
  if (writes) require_replaceable(options.out, preprocessing, file);
  announce("device", to_string(trainer.device()));
  announce("data", describe_examples(data));
  Predictions features{trainer.predict(data, {.batch_size = options.batch_size, .on_compile = announce_compiling})[0]};
  features.preprocessing = preprocessing;
  features.are_features = true;
  if (writes && scope.is_leader()) save_predictions(features, options.out, file);
  warn_if_over_limit(options.data_options);
  if (writes) {
    announce("done", fmt::format("the embeddings, of {} each, are in {}", counted(features.values.shape()[1], "value"),
                                 options.out.string()));
  }
  return {trainer.device(), std::move(features), data.count()};
}

}  // namespace fulltilt::recipes

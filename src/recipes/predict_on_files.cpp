// Writing a stored model's predictions for files.
#include "data/input_files.h"
#include "models/replaceable.h"
#include "recipes/job_inputs.h"
#include "recipes/predict_features.h"
#include "recipes/run_log.h"

namespace fulltilt {
namespace recipes {
namespace {

void announce_prediction(const PredictOptions& options, const Predictor& predictor, const Dataset& data) {
  announce("device", to_string(predictor.device()));
  announce("data", describe_examples(data));
  if (predictor.model_count() > 1) announce("model", fmt::format("the mean of {} folds", predictor.model_count()));
  if (options.views > 1) {
    announce("views", fmt::format("the original and {} with {}", options.views - 1,
                                  to_string(options.augmentation.value_or(predictor.usual_views()))));
  }
}

PredictResult predict_and_save(const PredictOptions& options) {
  const bool writes = !options.out.empty();
  if (!writes && (!options.file.like.empty() || options.file.classes))
    fail("labels and submissions need a .csv file to go to; set out");
  const JobScope scope(options.trainer.hardware, options.output);
  require_stored_model(options.model);
  Predictor predictor(options.model, options.trainer);
  require_head(predictor.model(), options.model);
  const DataFiles files =
      find_held_out_data(options.data, options.data_options, predictor.model(), options.trainer.loss);
  if (writes) require_apart(files, options.out);
  const Dataset data = held_out_split(files, options.data, predictor.preprocessing(), Purpose::prediction);
  PredictionFileOptions file = options.file;
  file.encoding = options.data_options.encoding;
  if (writes) require_replaceable(options.out, predictor.preprocessing(), file);
  file.ids = ids_of(data);
  announce_prediction(options, predictor, data);
  // The sample is read only when the predictions are saved, and a wrong name should not cost all that work.
  if (!file.like.empty() && !is_regular_file(file.like)) fail("there is no sample submission {}", file.like.string());
  Predictions predictions =
      predictor.predict(data, {options.batch_size, options.views, options.augmentation, announce_compiling});
  if (writes && scope.is_leader())
    save_predictions(file.like.empty() ? predictions : as_scored(predictions, options.model), options.out, file);
  warn_if_over_limit(options.data_options);
  if (writes) announce("done", "the predictions are in " + options.out.string());
  return {predictor.device(), std::move(predictions), data.count(), predictor.model_count(), options.views};
}

}  // namespace
}  // namespace recipes

PredictResult predict_on_files(const PredictOptions& options) {
  return options.features ? recipes::predict_features(options) : recipes::predict_and_save(options);
}

}  // namespace fulltilt

// Planning the memory of a training run, with its data or with stand-ins for it.
#include "data/records/encoding.h"
#include "recipes/backbone.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"
#include "recipes/training_setup.h"

namespace fulltilt {
namespace recipes {
namespace {

Dataset usual_text(const TrainOptions& options, const std::optional<Model>& stored) {
  const int64_t usual = trains_language(options, stored)
                            ? std::min<int64_t>(512, needs_of(stored.value()).preprocessor->longest_text)
                            : 128;
  const int64_t length = options.data_options.max_length.value_or(usual);
  if (length > 8192) fail("no model takes texts of {} tokens", length);
  announce("data", fmt::format("none given, so texts of {} tokens", length));
  return {Array({2, length}, std::vector<int32_t>(2 * length, 16'383)), Array({2}, std::vector{0, 1})};
}

/// Two examples of what a model is best known for: sentences, ImageNet's photographs, or MNIST's digits.
Dataset usual_data(const TrainOptions& options, const std::optional<Model>& stored) {
  if (stored ? takes_text(*stored) : options.model == "bert") return usual_text(options, stored);
  const bool is_resnet = stored || options.model.starts_with("resnet");
  const std::optional<Size2> given = options.data_options.image_size;
  const Size2 size = given.value_or(stored ? needs_of(*stored).usual_image_size : is_resnet ? 224 : 28);
  const int32_t classes = is_resnet ? 1000 : 10;
  const int64_t channels = is_resnet || given ? 3 : 1;
  announce("data",
           fmt::format("none given, so images of {}x{}x{} in {} classes", size.height, size.width, channels, classes));
  return {Array(TensorType{DType::uint8, {2, size.height, size.width, channels}}),
          Array({2}, std::vector{0, classes - 1})};
}

PlanResult plan_run(const TrainOptions& given, const std::string& target) {
  const std::optional<Model> stored = open_backbone(given, target);
  const TrainOptions options = suited_to_backbone(given, stored);
  std::optional<TrainingData> data;
  if (!options.data.empty()) {
    ModelNeeds needs = needs_in_training(options, stored);
    // The range of the pixels does not change the plan.
    needs.needs_pixel_range = false;
    data = open_training_data(options, stored, needs);
  }
  const bool is_keras = stored && !is_hugging_face(*stored);
  if (!data && is_keras && (options.data_options.image_size || options.new_head))
    fail("for a Keras model, --image-size resizes data and --new-head is sized from it; give --data too");
  // A Keras model that keeps its head looks at no examples.
  const Dataset examples = data       ? data->train
                           : is_keras ? Dataset(Array({1}, std::vector{0}))
                                      : usual_data(options, stored);
  const Model model = model_to_train(options, stored, examples).model;
  suit_optimizer(model, data ? data->length : run_length(options, stored));
  const TrainerOptions trainer = options_for_training(options, model);
  FitOptions fit = data ? fit_options(options, *data, model, trainer)
                        : FitOptions{.batch_size = batch_size_for(options, model),
                                     .augmentation = options.augmentation.value_or(Augmentation{}),
                                     .accumulate = options.accumulate};
  // Plan for a run that has a folder, since its checkpoints take memory too.
  fit.run.emplace();
  announce_adapters(model);
  PlanOptions planning{target};
  if (!data && is_hugging_face(model)) {
    const Shape& shape = examples.examples().inputs[0].shape();
    planning.example = {shape.begin() + 1, shape.end()};
  }
  return {options.model, model.parameter_count(),
          plan_training(model, trainer, data ? std::optional(data->train) : std::nullopt, fit, planning)};
}

}  // namespace
}  // namespace recipes

PlanResult plan_on_files(const TrainOptions& options, const std::string& target) {
  recipes::require_consistent(options);
  const OutputScope scope(options.output.write);
  return recipes::plan_run(options, target);
}

}  // namespace fulltilt

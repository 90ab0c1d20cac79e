#include "train/head_fit.h"

#include "core/check.h"
#include "data/values.h"
#include "fulltilt/pretrained.h"
#include "models/model_contents.h"
#include "store/checkpoint.h"
#include "train/head_sample.h"
#include "train/pass.h"

namespace fulltilt {
namespace {

/// One pass of the backbone, with the remedies of the run's plan. It needs less memory than a training step, and frees
/// it again. Returns nothing if it was interrupted.
std::optional<Array> features_of(TrainerParts& parts, const Dataset& examples, const FitOptions& options,
                                 std::optional<int64_t> batch_size) {
  const TrainerOptions& own = parts.config().options();
  TrainerParts backbone(feature_model(parts.config().model()), {.seed = own.seed, .hardware = own.hardware}, parts);
  backbone.planner().adopt(parts.planner().adopted());
  bool was_stopped = false;
  const auto stop_if_interrupted = [&](Pass& pass) {
    was_stopped =
        was_stopped || parts.ranks().any("interruption of the head", options.interrupted && options.interrupted());
    if (was_stopped) pass.stop();
  };
  const PassOptions pass{.batch_size = batch_size, .callbacks = {{.on_step = stop_if_interrupted, .interval = 4}}};
  Runner runner(backbone, Task::predict, examples, pass_batches(pass));
  const Array features = predict_pass(runner, pass.callbacks, examples.count())[0];
  return was_stopped ? std::nullopt : std::optional(features);
}

/// Hosts of different kinds might round differently, so the first rank solves for all.
std::optional<LinearFit> solve_on_first_rank(const RankGroup& ranks, const LinearProblem& problem,
                                             const FitOptions& options) {
  const auto write = [](const LinearFit& fit) {
    return checkpoint_bytes({{}, {{"kernel", fit.kernel}, {"bias", fit.bias}}});
  };
  const auto read = [](const std::string& bytes) {
    const Checkpoint sent = parse_checkpoint(bytes);
    return LinearFit{sent.variables.at("kernel"), sent.variables.at("bias")};
  };
  return ranks.on_first([&] { return fit_linear(problem, options.interrupted); }, write, read);
}

}  // namespace

bool has_random_head(const Model& model) {
  const std::optional<NewHead>& head = model.contents().new_head;
  return head && model.weight(head->layer + "/kernel").fetched() == head->random_kernel;
}

bool fit_head(TrainerParts& parts, const Dataset& data, const FitOptions& options, std::optional<int64_t> batch_size) {
  Model model = parts.config().model();
  const NewHead& head = model.contents().new_head.value();
  const Shape& shape = head.random_kernel.shape();
  const auto give_up = [](std::string_view reason) {
    warn("the new head starts from random weights, as {}; it may need a higher learning rate", reason);
    return true;
  };
  if (data.is_stream()) return give_up("a stream cannot be read ahead of training");
  std::optional<HeadSample> sample =
      sample_for_head(*selection_of(data), options.class_weight, head.loss, shape[1],
                      most_linear_examples(shape[0], shape[1]), parts.config().options().seed);
  if (!sample) return give_up("there are no targets with any weight that suit its outputs");
  const Dataset examples = dataset_of(std::move(sample->examples), data.name());
  const std::optional<Array> features = features_of(parts, examples, options, batch_size);
  if (!features) return false;
  sample->problem.features = *features;
  sample->problem.stays_modest =
      head.loss != LinearLoss::squared && model.parameter_count() > head.random_kernel.size() + shape[1];
  if (first_non_finite(*features) || first_non_finite(sample->problem.targets))
    return give_up("some features or targets are not finite");
  const std::optional<LinearFit> fit = solve_on_first_rank(parts.ranks(), sample->problem, options);
  if (!fit) return false;
  model.set_weight(head.layer + "/kernel", fit->kernel);
  model.set_weight(head.layer + "/bias", fit->bias);
  if (head.on_fitted) {
    head.on_fitted(fmt::format("fitted to the frozen features of {} example{}, with C = {:.4g}", examples.count(),
                               examples.count() == 1 ? "" : "s", fit->inverse_penalty));
  }
  return true;
}

}  // namespace fulltilt

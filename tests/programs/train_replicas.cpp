// Trains a model that has all that replicas can get wrong, and prints its losses and weights as JSON.
//
//   train_replicas DEVICE REPLICAS default|custom|stopping|diverging
#include <fmt/core.h>
#include <fulltilt/fulltilt.h>

#include <nlohmann/json.hpp>
#include <random>

namespace ft = fulltilt;

namespace {

/// It draws noise, compares every example with every other, and takes an extreme over the batch.
void custom_step(ft::Step& step, const ft::Batch& batch) {
  const ft::Tensor logits = step.forward(ft::cast(batch.x, ft::DType::float32) + step.random_uniform(batch.x.shape()));
  const ft::Tensor likeness = ft::softmax(ft::matmul(logits, ft::transpose(logits, {1, 0})));
  const ft::Tensor loss = step.loss(batch, logits) + ft::mean(ft::square(likeness)) + (0.1 * ft::max(logits, {0, 1}));
  step.log("loss", loss);
  step.log_metrics(batch, logits);
  step.apply(ft::grad(loss, step.parameters()));
}

ft::Dataset pictures(int64_t count) {
  std::mt19937 random(0);
  std::vector<uint8_t> pixels(count * 6 * 6 * 2);
  std::vector<int32_t> labels(count);
  std::ranges::generate(pixels, [&] { return static_cast<uint8_t>(random()); });
  std::ranges::generate(labels, [&] { return static_cast<int32_t>(random() % 3); });
  return {ft::Array({count, 6, 6, 2}, pixels), ft::Array({count}, labels)};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw ft::Error("usage: train_replicas DEVICE REPLICAS default|custom|stopping|diverging");
  const bool is_custom = std::string(argv[3]) == "custom";
  const ft::Model model =
      ft::sequential({6, 6, 2}, {ft::Rescaling{{1.0 / 255}}, ft::Conv2D{4, 3}, ft::BatchNormalization{.momentum = 0.5},
                                 ft::AveragePooling2D{}, ft::Flatten{}, ft::Dropout{0.25},
                                 ft::Dense{8, ft::Activation::tanh}, ft::Dense{3}});
  ft::Trainer trainer(model, {.optimizer = ft::parse_optimizer("sgd,momentum=0.9,global_clipnorm=2"),
                              .loss = ft::SparseCategoricalCrossentropy{.from_logits = true},
                              .metrics = {{ft::metric_named("accuracy")}},
                              .train_step = is_custom ? custom_step : ft::StepFunction(),
                              .hardware = {.device = argv[1], .replicas = std::stoi(argv[2])}});
  trainer.set_learning_rate(0.05);
  std::vector<ft::Callback> callbacks;
  if (std::string(argv[3]) == "stopping" && ft::join_ranks().number == 1)
    callbacks.push_back({.on_step = [](ft::Training& training) { training.stop(); }, .interval = 2});
  std::optional<ft::RunOptions> run;
  if (std::string(argv[3]) == "diverging") {
    callbacks.push_back({.on_epoch_end = [](ft::Training& training) { training.set_learning_rate(3e38); }});
    run = {"run"};
  }
  // The last batch has 1 example, or 5.
  const ft::History history =
      trainer.fit(pictures(is_custom ? 37 : 33), {.epochs = 2,
                                                  .batch_size = 16,
                                                  .callbacks = callbacks,
                                                  .run = run,
                                                  .augmentation = ft::parse_augmentation("flip,rotate=20,mixup")});
  nlohmann::json result{{"replicas", trainer.device().replicas},
                        {"losses", history.step_losses},
                        {"accuracy", history.epochs.back().at("accuracy")}};
  for (const ft::WeightInfo& weight : model.weights()) {
    for (const ft::Array array = model.weight(weight.name); const float value : array.values<float>())
      result["weights"].push_back(value);
  }
  if (ft::join_ranks().number == 0) fmt::print("{}\n", result.dump());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

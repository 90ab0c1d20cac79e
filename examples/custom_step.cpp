// Trains on adversarial examples, with a step of one's own. It runs many steps to an execution like any other.
#include <fulltilt/fulltilt.h>

#include <iostream>
#include <random>

namespace ft = fulltilt;

namespace {

/// Points in a square, labelled by whether they lie inside a circle.
ft::Dataset circle(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> coordinate(-1, 1);
  std::vector<float> points;
  std::vector<int32_t> labels;
  while (std::ssize(labels) < count) {
    const float x = points.emplace_back(coordinate(engine));
    const float y = points.emplace_back(coordinate(engine));
    labels.push_back((x * x) + (y * y) < 0.6F ? 1 : 0);
  }
  return {ft::Array({count, 2}, points), ft::Array({count}, labels)};
}

/// Moves each example a little in the direction that hurts most, and learns from it there.
void adversarial_step(ft::Step& step, const ft::Batch& batch) {
  const ft::Tensor direction = ft::sign(ft::grad(step.loss(batch, step.forward(batch.x)), batch.x));
  const ft::Tensor outputs = step.forward(batch.x + (0.02 * direction));
  const ft::Tensor loss = step.loss(batch, outputs);
  step.apply(ft::grad(loss, step.parameters()));
  step.log("loss", loss);
  step.log_metrics(batch, outputs);
}

}  // namespace

int main() try {
  const ft::Model model = ft::sequential({2}, {ft::Dense{32, ft::Activation::relu}, ft::Dense{2}});
  ft::Trainer trainer(model, {.optimizer = ft::adam(0.01),
                              .loss = ft::SparseCategoricalCrossentropy{.from_logits = true},
                              .metrics = {{ft::metric_named("accuracy")}},
                              .train_step = adversarial_step});
  trainer.fit(circle(20'000, 1), {.epochs = 3, .batch_size = 64, .callbacks = {ft::progress_bar()}});

  const double accuracy = trainer.evaluate(circle(1'000, 2)).logs.at("accuracy");
  std::cout << "accuracy on new points: " << accuracy << '\n';
  return accuracy > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Builds a model with two inputs and a shared layer, trains it until it stops improving, and saves it for Keras.
#include <fulltilt/fulltilt.h>

#include <iostream>
#include <random>

namespace ft = fulltilt;

namespace {

constexpr int64_t width = 4;

/// Pairs of vectors, labelled by whether the second is a noisy copy of the first.
ft::Dataset pairs(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<float> left;
  std::vector<float> right;
  std::vector<int32_t> same;
  for (int64_t row = 0; row < count; ++row) {
    same.push_back(static_cast<int32_t>(row % 2));
    for (int64_t i = 0; i < width; ++i) {
      left.push_back(normal(engine));
      right.push_back(same.back() == 1 ? left.back() + (0.1F * normal(engine)) : normal(engine));
    }
  }
  return ft::Dataset(
      ft::Examples{{ft::Array({count, width}, left), ft::Array({count, width}, right)}, {ft::Array({count}, same)}});
}

ft::Model siamese() {
  const ft::Symbol left = ft::input({width});
  const ft::Symbol right = ft::input({width});
  const ft::Layer encode = ft::Dense{16, ft::Activation::tanh};
  const ft::Symbol both = ft::Layer(ft::Concatenate{})({encode(left), encode(right)});
  const ft::Symbol shallow = ft::Layer(ft::Dense{32})(both);
  const ft::Symbol deep = ft::Layer(ft::Dense{32})(ft::Layer(ft::Dense{32, ft::Activation::gelu})(both));
  const ft::Symbol joined = ft::Layer(ft::ReLU{})(ft::Layer(ft::Add{})({shallow, deep}));
  return {{left, right}, {ft::Layer(ft::Dense{1, ft::Activation::sigmoid})(joined)}};
}

}  // namespace

int main() try {
  const ft::Model model = siamese();
  const ft::Dataset validation = pairs(500, 2);
  ft::Trainer trainer(
      model,
      {.optimizer = ft::adam(0.003), .loss = ft::BinaryCrossentropy{}, .metrics = {{ft::metric_named("accuracy")}}});
  trainer.fit(pairs(4'000, 1),
              {.epochs = 50,
               .validation = validation,
               .callbacks = {ft::progress_bar(), ft::early_stopping({.patience = 3, .restore_best_weights = true})}});

  model.save("siamese.keras");
  ft::save_npy(validation.examples().inputs[0], "left.npy");
  ft::save_npy(validation.examples().inputs[1], "right.npy");
  ft::save_npy(trainer.predict(validation)[0], "same.npy");
  return trainer.evaluate(validation).logs.at("accuracy") > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

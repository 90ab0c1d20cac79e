#include "train/draws.h"

#include "fulltilt/ops.h"
#include "graph/random.h"

namespace fulltilt {
namespace {

WordPair words_of(const Tensor& seed) {
  return {reshape(slice(seed, {0}, {1}), {}), reshape(slice(seed, {1}, {1}), {})};
}

}  // namespace

Array seed_array(uint64_t seed) {
  return {seed_type.shape, std::vector{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)}};
}

Tensor step_uniform(const Tensor& seed, const Tensor& step, std::string_view path, const Shape& shape) {
  return random_uniform(derive_key(words_of(seed), step, path), shape);
}

Draw training_draws(const Tensor& seed, const Tensor& step) {
  return [=](const std::string& name, const Shape& shape) {
    return step_uniform(seed, step, "/augmentation/" + name, shape);
  };
}

Draw view_draws(const Tensor& seed, const Tensor& view, const Tensor& positions) {
  return [positions, key = derive_key(words_of(seed), view, "/view")](const std::string& name, Shape shape) {
    // Each example has a key of its own, and draws as a batch of one would.
    Shape column(shape.size(), 1);
    std::swap(column.at(0), shape.at(0));
    return random_uniform(derive_key(key, reshape(positions, column), name), shape);
  };
}

}  // namespace fulltilt

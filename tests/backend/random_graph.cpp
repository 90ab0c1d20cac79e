#include "backend/random_graph.h"

#include "core/integers.h"
#include "core/random.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed, "graph"), limit_(seed % 8 == 0 ? 200'000 : 4'000) {}

  RandomProgram generate() {
    pool_.push_back(argument(random_shape()));
    for (int64_t count = 4 + random_.below(14); count > 0; --count) {
      const Tensor next = grown(recent());
      if (next.size() <= limit_ && next.rank() <= 5) pool_.push_back(next);
    }
    Graph& graph = made_.program.graph;
    if (random_.below(2) == 0) {
      // As in training, each parameter is updated in place from its gradient.
      const std::vector<Tensor> gradients = grad(mean(tanh(pool_.back())) + mean(square(recent())), graph.parameters);
      for (size_t i = 0; i < gradients.size(); ++i) graph.results.push_back(graph.parameters[i] - (gradients[i] * 8));
      made_.program.donated = graph.results.size();
    }
    graph.results = join(graph.results, {pool_.back(), recent(), recent()});
    return made_;
  }

 private:
  int64_t one_of(const std::vector<int64_t>& choices) { return choices[random_.below(std::ssize(choices))]; }
  Tensor recent() { return pool_[pool_.size() - 1 - random_.below(std::min<int64_t>(std::ssize(pool_), 3))]; }

  Shape random_shape() {
    Shape shape;
    for (int64_t rank = 1 + random_.below(4); rank > 0; --rank) {
      const int64_t extent = one_of({1, 2, 3, 4, 5, 8, 16, 17, 33, 70}) * (limit_ > 4'000 ? one_of({1, 3}) : 1);
      shape.push_back(element_count(shape) * extent <= limit_ ? extent : 2);
    }
    return shape;
  }

  Axes some_axes(const Tensor& x) {
    Axes axes = axis_range(x.rank());
    std::erase_if(axes, [&](int64_t /*axis*/) { return random_.below(2) == 0; });
    return axes;
  }

  Tensor argument(const Shape& shape) {
    made_.arguments.push_back(random_floats(shape, random_.below(INT32_MAX)));
    return made_.program.graph.parameters.emplace_back(parameter({DType::float32, shape}));
  }

  /// Another value that broadcasts to the shape of `x`.
  Tensor partner(const Tensor& x) {
    for (const Tensor& other : pool_) {
      if (other.size() == x.size() && !same(other, x) && random_.below(2) == 0) return reshape(other, x.shape());
    }
    if (random_.below(2) == 0) return mean(x, some_axes(x), true);
    Shape shape = x.shape();
    for (const int64_t axis : some_axes(x)) shape[axis] = 1;
    return argument(shape);
  }

  Tensor grown(const Tensor& x) {
    const int64_t kind = x.rank() == 0 ? 0 : random_.below(5);
    if (kind <= 1) return computed(x);
    if (kind == 2) return moved(x, random_.below(x.rank()));
    return x.rank() == 4 && kind == 3 ? windowed(x) : reduced(x, random_.below(x.rank()));
  }

  Tensor computed(const Tensor& x) {
    switch (random_.below(7)) {
      case 0: return tanh(x);
      case 1: return x * sigmoid(x);
      case 2: return x + partner(x);
      case 3: return x * tanh(partner(x));
      case 4: return x / (square(partner(x)) + 1);
      case 5: return where(greater(argument(x.shape()), 0), x, partner(x));
      default: return (x * 0.5) - partner(x);
    }
  }

  Tensor moved(const Tensor& x, int64_t axis) {
    Shape a(x.rank(), 0);
    Shape b = x.shape();
    Axes order = axis_range(x.rank());
    random_.shuffle(order);
    switch (random_.below(9)) {
      case 0: return transpose(x, order);
      case 1: return reshape(x, pick(x.shape(), order));
      case 2: return flip(x, {axis});
      case 3:
        a[axis] = random_.below(b[axis]);
        b[axis] = 1 + random_.below(b[axis] - a[axis]);
        return slice(x, a, b);
      case 4: a[axis] = random_.below(4); return pad(x, a, pick(a, order), 0.5);
      case 5: return concatenate({x, broadcast_to(partner(x), x.shape())}, axis);
      case 6: return take(x, constant(random_labels(1 + random_.below(20), b[axis], axis)), axis);
      case 7: b.insert(b.begin() + axis, one_of({2, 5})); return broadcast_over(x, b, {axis});
      default: return barrier({x})[0];
    }
  }

  Tensor reduced(const Tensor& x, int64_t axis) {
    const double shrink = 1 / std::sqrt(static_cast<double>(x.extent(axis)));
    const int64_t width = one_of({1, 3, 16, 21, 70});
    switch (random_.below(7)) {
      case 0: return mean(x, some_axes(x), random_.below(2) == 0);
      case 1: return x - mean(x, some_axes(x), true);
      case 2: return softmax(x, axis) * 3;
      case 3: return normalize(x, {axis}, 0.5).value;
      case 4: return stop_gradient(max(x, {axis}, true)) + x;
      case 5: return dot(x, argument({x.extent(axis), width}), {{axis}, {0}}) * shrink;
      default: return dot(argument({width, x.extent(axis)}), x, {{1}, {axis}}) * shrink;
    }
  }

  Tensor windowed(const Tensor& x) {
    const Size2 size(1 + random_.below(3), 1 + random_.below(3));
    const Size2 strides(1 + random_.below(2), 1 + random_.below(2));
    const bool fits = size.height <= x.extent(1) && size.width <= x.extent(2);
    const Padding padding = fits && random_.below(2) == 0 ? Padding::valid : Padding::same;
    switch (random_.below(3)) {
      case 0: return average_pool(x, size, strides, padding);
      case 1:
        return max_pool(argument(x.shape()), size, strides, padding) +
               stop_gradient(max_pool(x, size, strides, padding));
      default:
        const Tensor kernel = argument({size.height, size.width, x.extent(3), one_of({1, 4, 19})});
        return conv(x, kernel, {strides, padding}) /
               std::sqrt(static_cast<double>(size.height * size.width * x.extent(3)));
    }
  }

  Random random_;
  int64_t limit_;
  std::vector<Tensor> pool_;
  RandomProgram made_;
};

}  // namespace

RandomProgram random_program(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace fulltilt::test

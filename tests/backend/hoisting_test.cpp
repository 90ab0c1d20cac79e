// What the cpu back end keeps of its steady arguments: it changes no bit, is never stale, and stays within its memory.
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/lowering/gemm.h"
#include "backend/cpu/runtime/arena.h"
#include "backend/product_checks.h"
#include "backend/random_graph.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/print.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

/// Sums of these are exact in any order, and so round to the same bfloat16.
Array whole_numbers(const Shape& shape, uint64_t seed) {
  Array values = random_floats(shape, seed);
  for (float& value : values.mutable_values<float>()) value = std::round(3 * value);
  return values;
}

/// A compiled program whose arguments keep their buffers until they are set again.
class RepeatedProgram {
 public:
  RepeatedProgram(Backend& backend, const Program& program)
      : backend_(backend), graph_(program.graph), executable_(backend.compile(program)) {
    for (const Tensor& x : graph_.parameters) {
      buffers.push_back(
          backend.upload(x.dtype() == DType::float32 ? whole_numbers(x.shape(), buffers.size()) : Array(x.type())));
    }
  }

  void set(size_t argument, const Array& value) { buffers[argument] = backend_.upload(value); }
  void redraw(size_t argument) { set(argument, whole_numbers(graph_.parameters[argument].shape(), ++seed_)); }
  std::vector<Array> run() { return backend_.download_all(executable_->run(buffers)); }
  /// What another back end gives for the present arguments, with nothing steady.
  std::vector<Array> plain_on(Backend& other) { return run_once(other, {graph_}, backend_.download_all(buffers)); }

  /// The first run is plain, the second fills the kept memory, and the third reads it.
  void expect_right_runs(size_t varying) {
    for (int i = 0; i < 3; ++i) {
      redraw(varying);
      EXPECT_EQ(first_difference(run(), plain_on(*reference::make_backend()), 1e-5), "") << "run " << i << "\n"
                                                                                         << to_string(graph_);
    }
  }

  std::vector<BufferPtr> buffers;

 private:
  Backend& backend_;
  Graph graph_;
  std::unique_ptr<Executable> executable_;
  uint64_t seed_ = 100;
};

/// Products whose weights are packed, each with the position of its weights among its operands.
std::vector<std::pair<Tensor, size_t>> packing_products() {
  std::vector<std::pair<Tensor, size_t>> products{
      // Several M chunks, N panels and K blocks, each with a ragged end.
      {matmul(floats({530, 40}), floats({40, 300})), 1},
      {matmul(floats({50, 1302}), floats({1302, 330})), 1},
      {dot(floats({3, 2, 70}), floats({3, 45, 70}), {{2}, {2}, {0}, {0}}), 1},
      {dot(floats({77, 60}), floats({77, 150}), {{0}, {0}}), 1},
      // Split-K.
      {dot(floats({5, 4100}), floats({20, 4100}), {{1}, {1}}), 1}};
  // oneDNN takes the first two.
  for (const auto& [images, groups] : {std::pair(1, 1), std::pair(4, 2), std::pair(5, 1)}) {
    WindowSpec spec{{images, 5, 6, 36}, {}};
    spec.axes = {WindowAxis{3, 1, 1, 1, 1}, WindowAxis{2, 2, 1, 0, 1}};
    spec.groups = groups;
    products.emplace_back(apply(Op::Conv, {floats(spec.input), floats(spec.kernel(72))}, spec), 1);
    products.emplace_back(apply(Op::ConvInputGrad, {floats(spec.kernel(72)), floats(spec.output(72))}, spec), 0);
  }
  return products;
}

std::unique_ptr<Backend> keeping_backend(uint64_t most_bytes = UINT64_MAX,
                                         const cpu::Target& target = cpu::host_target()) {
  std::unique_ptr<Backend> backend = cpu::make_backend(target, 3);
  backend->begin_call(most_bytes);
  return backend;
}

void expect_products_to_keep_their_weights(DType dtype, const cpu::Target& target) {
  for (const auto& [product, weights] : packing_products()) {
    const Graph graph = with_epilogue(product, dtype);
    SCOPED_TRACE(to_string(graph));
    const std::unique_ptr<Backend> backend = keeping_backend(UINT64_MAX, target);
    RepeatedProgram program(*backend, {graph, 0, {weights, 2}});
    const auto lent = std::make_shared<Array>(whole_numbers(graph.parameters[weights].shape(), 7));
    const std::span<float> values = lent->mutable_values<float>();
    program.set(weights, Array::borrow(lent->type(), {lent, values.data()}));
    program.expect_right_runs(1 - weights);
    const std::vector<Array> plain = program.plain_on(*cpu::make_backend(target, 3));
    EXPECT_TRUE(program.run() == plain);

    // No caller may do this within a call. Here it shows that the weights are no longer read.
    for (float& value : values) value = -value;
    // Without AVX-512, oneDNN reads some of these weights in place, which leaves nothing to keep.
    const bool is_packed = dtype == DType::bfloat16 || target.lanes == 16 || cpu::has_generated_kernel(product.node());
    EXPECT_TRUE(!is_packed || program.run() == plain);
    backend->begin_call(UINT64_MAX);
    program.expect_right_runs(1 - weights);
  }
}

TEST(CpuHoisting, ProductsReadTheirWeightsOnceInACall) {
  expect_products_to_keep_their_weights(DType::float32, cpu::host_target());
  expect_products_to_keep_their_weights(DType::bfloat16, cpu::host_target());
}

TEST(CpuHoisting, ProductsWithAmxReadTheirWeightsOnceInACall) {
  cpu::Target target = cpu::host_target();
  target.amx = cpu::Amx::emulated;
  expect_products_to_keep_their_weights(DType::bfloat16, target);
}

/// The first parameter varies. Each weight is scaled first, and the first of them is also added to the result.
Program two_layers() {
  const Tensor x = floats({96, 96});
  const Tensor first = floats({96, 96});
  const Tensor second = floats({96, 200});
  const Tensor scaled = first / sum(first * first);
  return {simplify({{x, first, second}, {matmul(relu(matmul(x, scaled)) + scaled, second * 0.3)}}), 0, {1, 2}};
}

TEST(CpuHoisting, GivesTheSameBitsInAnyAmountOfMemory) {
  const std::unique_ptr<Backend> backend = keeping_backend();
  RepeatedProgram program(*backend, two_layers());
  const std::vector<Array> plain = program.plain_on(*backend);
  for (uint64_t kibibytes = 0; kibibytes < 1024; kibibytes += 16) {
    backend->begin_call(kibibytes << 10);
    for (int i = 0; i < 3; ++i) ASSERT_TRUE(program.run() == plain) << kibibytes << " KiB, run " << i;
  }
  program.expect_right_runs(0);
}

TEST(CpuHoisting, NoticesAWeightThatIsReplacedOrUpdatedInPlace) {
  const std::unique_ptr<Backend> backend = keeping_backend();
  RepeatedProgram program(*backend, two_layers());
  program.expect_right_runs(0);
  program.redraw(1);
  program.expect_right_runs(0);
  const Tensor weight = floats({96, 200});
  const BufferPtr updated = backend->compile({{{weight}, {weight + 1}}, 1})->run({&program.buffers[2], 1})[0];
  ASSERT_EQ(updated, program.buffers[2]);
  program.expect_right_runs(0);
}

TEST(CpuHoisting, NoticesThatAnotherProgramHasUsedItsMemory) {
  const Tensor x = floats({600, 600});
  for (const uint64_t most_bytes : {uint64_t{0}, UINT64_MAX}) {
    const std::unique_ptr<Backend> backend = keeping_backend(most_bytes);
    RepeatedProgram program(*backend, two_layers());
    RepeatedProgram rival(*backend, two_layers());
    rival.redraw(2);
    RepeatedProgram large(*backend, {{{x}, {sum(barrier({x + 1})[0])}}});
    for (int turn = 0; turn < 2; ++turn) {
      program.expect_right_runs(0);
      rival.expect_right_runs(0);
      program.expect_right_runs(0);
      large.run();
    }
  }
}

TEST(CpuHoisting, ServesABranchThatIsFirstTakenLate) {
  std::vector<Graph> branches;
  for (const double scale : {2, 2, 5}) {
    const Tensor x = floats({60, 100});
    const Tensor weight = floats({100, 100});
    branches.push_back({{x, weight}, {matmul(x + static_cast<double>(branches.size()), weight * scale)}});
  }
  const Tensor x = floats({60, 100});
  const Tensor weight = floats({100, 100});
  const Tensor branch = parameter({DType::int32, {}});
  const std::unique_ptr<Backend> backend = keeping_backend();
  RepeatedProgram program(*backend, {{{x, weight, branch}, switch_case(branches, {x, weight + 1, branch})}, 0, {1}});
  for (const int32_t number : {0, 2, 1, 0, 2}) {
    program.set(2, Array::scalar(number));
    program.expect_right_runs(0);
  }
}

TEST(CpuHoisting, ChangesNoBitOfARandomGraph) {
  const std::unique_ptr<Backend> backend = keeping_backend();
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const auto [random, arguments] = random_program(seed);
    Program program{optimize(random.graph)};
    for (size_t i = 0; i < arguments.size(); ++i) {
      if ((i + seed) % 3 != 0) program.steady.push_back(i);
    }
    RepeatedProgram repeated(*backend, program);
    for (size_t i = 0; i < arguments.size(); ++i) repeated.set(i, arguments[i]);
    const std::vector<Array> plain = repeated.plain_on(*backend);
    for (int i = 0; i < 3; ++i) ASSERT_EQ(first_difference(repeated.run(), plain, 0), "") << "seed " << seed;
  }
}

TEST(CpuArena, KeepsValuesInUnusedScratchMemoryUnlessItMayGrow) {
  cpu::Arena arena;
  const std::byte* scratch = arena.reserve(4096);
  arena.reserve(1024);
  EXPECT_EQ(arena.keep(1, 512).data(), scratch + 4096 - 512);
  arena.reserve(4096 - 512);
  EXPECT_TRUE(arena.keeps_for(1));
  arena.reserve(4096 - 448);
  EXPECT_FALSE(arena.keeps_for(1));

  arena.reserve(1024);
  EXPECT_EQ(arena.keep(2, 65536).size(), 4096 - 1024);
  arena.begin_call(16384);
  EXPECT_EQ(arena.keep(3, 65536).size(), 16384 - 4096);
  arena.begin_call(0);
  EXPECT_FALSE(arena.keeps_for(3));
  EXPECT_EQ(arena.keep(4, 65536).size(), 4096 - 1024);
}

}  // namespace
}  // namespace fulltilt::test

#include <cmath>
#include <limits>
#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/lowering/fusion.h"
#include "backend/cpu/runtime/threads.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "core/files.h"
#include "graph/control_flow.h"
#include "graph/primitives.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

TEST(CpuFusion, ABiasAndAnActivationAreAGemmsEpilogue) {
  const std::vector p{floats({32, 20}), floats({20, 64}), floats({64})};
  EXPECT_EQ(cpu::fuse(simplify({p, {relu(matmul(p[0], p[1]) + p[2])}}), 0).size(), 1);
}

TEST(CpuFusion, AnUpdateOfSeveralSlotsIsOneLoop) {
  const std::vector p{floats({999}), floats({999}), floats({999})};
  const Tensor m = (0.9 * p[1]) + p[2];
  const std::vector<cpu::FusionGroup> groups = cpu::fuse(simplify({p, {p[0] - m, m, sum(square(m))}}), 2);
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].outputs.size(), 3);
}

TEST(CpuFusion, TheGradientOfALargeEmbeddingIsNeverWholeInMemory) {
  const std::vector p{floats({5000, 64}), parameter({DType::int32, {2, 4}}), floats({2, 4, 64})};
  const Program program{simplify({p, {(0.5 * p[0]) - scatter_add(zeros_like(p[0]), p[1], p[2], 0)}}), 1};
  const std::vector arguments{random_floats({5000, 64}, 0), Array({2, 4}, std::vector{7, 0, 7, 4999, -3, 6000, 12, 7}),
                              random_floats({2, 4, 64}, 1)};
  EXPECT_EQ(first_difference(run_once(*cpu::make_backend(2), program, arguments),
                             run_once(*reference::make_backend(), program, arguments), 1e-6),
            "");
  EXPECT_LT(cpu::make_backend(2)->footprint(program).value().bytes, byte_size(p[0].type()) / 10);
}

TEST(CpuFusion, TheBackwardPassComputesAnActivationAgain) {
  const std::vector p{floats({512, 64}), floats({64, 256}), floats({256, 64})};
  const Tensor hidden = matmul(p[0], p[1]);
  const Tensor loss = sum(square(matmul(hidden * sigmoid(hidden), p[2])));
  const std::vector<cpu::FusionGroup> groups = cpu::fuse(simplify({p, grad(loss, {p[1], p[2]})}), 0);
  // The product and the activation, but not the sigmoid.
  EXPECT_EQ(groups[0].outputs.size(), 2);
}

TEST(CpuFusion, ALargeActivationIsNotKeptForAWeightsGradient) {
  const std::vector p{floats({2048, 8}), floats({8, 128}), floats({128, 128})};
  Tensor hidden = matmul(p[0], p[1]);
  constexpr int layers = 8;
  for (int i = 0; i < layers; ++i) hidden = matmul(hidden * sigmoid(hidden), p[2] * 0.1);
  const Program program{simplify({p, grad(mean(square(hidden)), {p[1], p[2]})})};
  const std::vector arguments{random_floats({2048, 8}, 0), random_floats({8, 128}, 1), random_floats({128, 128}, 2)};
  EXPECT_EQ(first_difference(run_once(*cpu::make_backend(2), program, arguments),
                             run_once(*reference::make_backend(), program, arguments), 1e-4),
            "");
  EXPECT_LT(cpu::make_backend(2)->footprint(program).value().bytes, (layers + 5) * byte_size(hidden.type()));
}

TEST(CpuFusion, ComputesATablesFirstValueOnlyIfItsLoopLeavesOrReadsSomeOfIt) {
  const Tensor x = floats({4, 3});
  const auto is_computed = [&](int trips, const std::function<Tensor(const Tensor&, const Tensor&)>& update) {
    const auto step = [&](const Tensors& table, const Tensor& i) { return Tensors{update(table[0], i)}; };
    const Graph graph{{x}, repeat_steps({exp(x)}, scalar(trips, DType::int32), step)};
    return std::ranges::count(cpu::fuse(graph, 0), Op::Exp, [](const auto& group) { return group.node->op; }) > 0;
  };
  const auto upwards = [&](const Tensor& table, const Tensor& i) { return update_row(table, i, take(x, i)); };
  EXPECT_FALSE(is_computed(4, upwards));
  EXPECT_FALSE(is_computed(4, [&](const Tensor& table, const Tensor& i) { return upwards(table, 3 - i); }));
  EXPECT_TRUE(is_computed(3, upwards));
  EXPECT_TRUE(is_computed(4, [&](const Tensor& table, const Tensor& i) { return upwards(table, 2 - i); }));
  EXPECT_TRUE(
      is_computed(4, [](const Tensor& table, const Tensor& i) { return update_row(table, i, sum(table, {0})); }));
}

TEST(CpuFunctions, AreRightToAFewUnitsInTheLastPlaceOverTheirWholeRange) {
  std::vector<float> values;
  for (int step = -1200; step <= 1200; ++step) {
    for (const float sign : {1.0F, -1.0F})
      values.push_back(sign * std::exp2(static_cast<float>(step) / (std::abs(step) < 700 ? 100.0F : 10.0F)));
  }
  const Array x({std::ssize(values)}, values);
  const Tensor p = floats(x.shape());
  for (const Op op : {Op::Exp, Op::Expm1, Op::Log, Op::Log1p, Op::Tanh, Op::Erf, Op::Logistic, Op::Sqrt, Op::Rsqrt}) {
    const Program program{{{p}, {apply(op, {p})}}};
    const Array got = run_once(*cpu::make_backend(1), program, {x})[0];
    const Array expected = run_once(*reference::make_backend(), program, {x})[0];
    for (int64_t i = 0; i < x.size(); ++i) {
      const double a = got.at(i);
      const double b = expected.at(i);
      const double allowed = (5e-7 * std::abs(b)) + (2 * std::numeric_limits<float>::min());
      ASSERT_TRUE(a == b || std::abs(a - b) <= allowed || (std::isnan(a) && std::isnan(b)))
          << name(op) << "(" << x.at(i) << ") is " << a << ", not " << b;
    }
  }
}

TEST(CpuFunctions, ReachTheirLimitsExactly) {
  std::vector<float> values;
  std::vector<float> signs;
  for (int power = 5; power <= 128; ++power) {
    signs.push_back(power % 2 == 0 ? 1 : -1);
    values.push_back(std::ldexp(signs.back(), power));
  }
  const Tensor p = floats({std::ssize(values)});
  for (const Op op : {Op::Tanh, Op::Erf}) {
    EXPECT_EQ(run_once(*cpu::make_backend(1), {{{p}, {apply(op, {p})}}}, {Array(p.shape(), values)})[0],
              Array(p.shape(), signs))
        << name(op);
  }
}

TEST(CpuFunctions, RoundASquareRootAsTheProcessorDoes) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values{0, -0.0F, Limits::infinity(), Limits::max(), 0x1p-100F};
  for (int whole = 1; whole < 50'000; ++whole) values.push_back(static_cast<float>(whole));
  const Array x({std::ssize(values)}, values);
  const Tensor p = floats(x.shape());
  std::ranges::transform(values, values.begin(), [](float value) { return std::sqrt(value); });
  cpu::Target target = cpu::host_target();
  for (const bool has_fast_sqrt : {false, true}) {
    target.has_fast_sqrt = has_fast_sqrt;
    EXPECT_EQ(run_once(*cpu::make_backend(target, 1), {{{p}, {sqrt(p)}}}, {x})[0], Array(x.shape(), values));
  }
}

TEST(CpuGather, PrefetchesInALargeTableWithoutChangingWhatItTakes) {
  for (const int64_t width : {1, 10, 100, 2000}) {
    const int64_t rows = 100'000 / width;
    const Array table = random_floats({rows, width}, 1);
    const Array indices = random_labels(37, rows, 2);
    const std::vector p{floats(table.shape()), parameter({DType::int32, indices.shape()})};
    const Program program{{p, {take(p[0], p[1])}}};
    EXPECT_EQ(run_once(*cpu::make_backend(2), program, {table, indices}),
              run_once(*reference::make_backend(), program, {table, indices}));
  }
}

TEST(CpuThreads, DoNotChangeWhatGeneratedKernelsCompute) {
  const std::vector p{floats({301, 257}), floats({257, 129})};
  const Tensor y = tanh(matmul(p[0], p[1]));
  const Program program{{p, {y, sum(y), sum(exp(p[0]), {0})}}};
  const std::vector arguments{random_floats(p[0].shape(), 1), random_floats(p[1].shape(), 2)};
  const std::vector<Array> expected = run_once(*cpu::make_backend(1), program, arguments);
  for (const int threads : {2, 3, 7}) EXPECT_EQ(run_once(*cpu::make_backend(threads), program, arguments), expected);
}

TEST(CpuDenormals, AreFlushedInsideAndNotOutside) {
  static constexpr int threads = 3;
  // Long enough for the other threads to wake and take their share.
  static constexpr int64_t size = int64_t{1} << 23;
  // A new thread starts a new team, whose members inherit its mode.
  std::jthread([] {
    const Tensor p = floats({size});
    const volatile float tiny = std::numeric_limits<float>::min();
    const Array x({size}, std::vector(size, float{tiny}));
    EXPECT_TRUE(run_once(*cpu::make_backend(threads), {{{p}, {p * 0.25}}}, {x})[0] == Array(x.type()));
    cpu::run_on_team(threads, threads, [&](int member) { EXPECT_GT(tiny * 0.25F, 0) << member; });
  }).join();
}

TEST(CpuCache, SurvivesDamageToItsFiles) {
  const Tensor p = floats({3});
  const Program program{{{p}, {p * 41.5}}};
  const Array x({3}, std::vector<float>{0, 2, 4});
  run_once(*cpu::make_backend(1), program, {x});
  int damaged = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(std::getenv("FULLTILT_CACHE"))) {
    if (!entry.is_regular_file()) continue;
    std::filesystem::resize_file(entry.path(), entry.file_size() / 2);
    ++damaged;
  }
  EXPECT_GT(damaged, 0);
  EXPECT_THAT(values_of(run_once(*cpu::make_backend(1), program, {x})[0]), ElementsAre(0, 83, 166));
}

}  // namespace
}  // namespace fulltilt::test

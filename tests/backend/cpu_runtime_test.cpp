// What the cpu back end does around its kernels: sharing scatters among threads, copying shared state, and timing
// spans.
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "backend/cpu/cpu_backend.h"
#include "backend/product_checks.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

TEST(CpuRuntime, ThreadsShareAScatterWithoutChangingItsSums) {
  constexpr int64_t count = 3000;
  const Tensor totals = floats({2, 9, 70});
  const Tensor updates = floats({2, count, 70});
  const Tensor rows = binary(Op::And, positions({count}, 0) * 5, 7);
  const Graph graph{{totals, updates}, {scatter_add(totals, rows, updates, 1)}};
  const std::vector<Array> arguments = random_arguments(graph);
  const std::vector<Array> got = run_once(*cpu::make_backend(7), {graph}, arguments);
  EXPECT_EQ(got, run_once(*cpu::make_backend(1), {graph}, arguments));
  EXPECT_EQ(first_difference(got, run_once(*reference::make_backend(), {graph}, arguments), 1e-5), "");
}

TEST(CpuRuntime, StateIsCopiedIntoMemoryThatTheHostHasLetGoOfAndNoOther) {
  const std::unique_ptr<Backend> backend = cpu::make_backend(1);
  const Tensor x = floats({100});
  const std::unique_ptr<Executable> add_one = backend->compile({{{x}, {x + 1}}, 1});
  std::vector state{backend->upload(Array(x.type()))};
  std::map<int, Array> kept;
  std::vector<const std::byte*> addresses;
  for (int step = 1; step <= 8; ++step) {
    state = add_one->run(state);
    addresses.push_back(kept.emplace(step, backend->download(*state[0])).first->second.bytes().data());
    // From here on, the host keeps only the latest value.
    if (step > 4) kept.erase(step - 1);
  }
  for (const auto& [step, value] : kept) EXPECT_EQ(value, Array({100}, std::vector(100, static_cast<float>(step))));
  EXPECT_EQ(addresses[7], addresses[5]);
}

TEST(CpuRuntime, MeasuringSpansChangesNoResult) {
  const Graph graph = with_epilogue(matmul(floats({300, 200}), floats({200, 130})));
  const std::vector<Array> arguments = random_arguments(graph);
  const std::vector<Array> expected = run_once(*cpu::make_backend(8), {graph}, arguments);
  const std::string path = ::testing::TempDir() + "spans-" + std::to_string(getpid());
  setenv("FULLTILT_SPANS", path.c_str(), 1);
  EXPECT_EQ(run_once(*cpu::make_backend(8), {graph}, arguments), expected);
  unsetenv("FULLTILT_SPANS");
  const nlohmann::json spans = nlohmann::json::parse(std::ifstream(path));
  std::filesystem::remove(path);
  EXPECT_EQ(spans["barriers"], 1);
  EXPECT_GT(spans["critical_path"], 0);
  EXPECT_LE(spans["critical_path"], spans["scheduled"]);
  EXPECT_LT(spans["scheduled"], spans["work"]);
}

}  // namespace
}  // namespace fulltilt::test

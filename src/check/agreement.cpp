#include "check/agreement.h"

#include <fmt/core.h>

#include <cmath>

#include "backend/reference/reference_backend.h"
#include "core/integers.h"
#include "fulltilt/error.h"
#include "transforms/transforms.h"

namespace fulltilt {

std::vector<Array> run_once(Backend& backend, const Program& program, const std::vector<Array>& arguments) {
  std::vector<BufferPtr> buffers;
  buffers.reserve(arguments.size());
  for (const Array& argument : arguments) buffers.push_back(backend.upload(argument));
  const std::unique_ptr<Executable> executable = backend.compile(program);
  std::vector<Array> results;
  for (const BufferPtr& result : executable->run(buffers)) results.push_back(backend.download(*result));
  return results;
}

std::string first_difference(const std::vector<Array>& got, const std::vector<Array>& expected, double tolerance,
                             double least_scale) {
  if (got.size() != expected.size()) return fmt::format("there are {} results, not {}", got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i].type() != expected[i].type()) {
      return fmt::format("result {} is {}, not {}", i, to_string(got[i].type()), to_string(expected[i].type()));
    }
    double scale = least_scale;
    for (int64_t j = 0; j < got[i].size(); ++j) {
      if (std::isfinite(expected[i].at(j))) scale = std::max(scale, std::abs(expected[i].at(j)));
    }
    const double allowed = got[i].dtype() == DType::float32 ? tolerance * scale : 0;
    for (int64_t j = 0; j < got[i].size(); ++j) {
      const double a = got[i].at(j);
      const double b = expected[i].at(j);
      if (a == b || std::abs(a - b) <= allowed || (std::isnan(a) && std::isnan(b))) continue;
      return fmt::format("element {} of result {}, {}, is {}, not {}", j, i, to_string(got[i].type()), a, b);
    }
  }
  return {};
}

std::vector<std::string> disagreements(Backend& backend, std::span<const PrimitiveCase> cases) {
  constexpr double tolerance = 1e-5;
  Graph all;
  std::vector<Array> arguments;
  std::vector<std::pair<std::string, int64_t>> names_and_counts;
  const auto add = [&](const std::string& name, const Graph& graph, const std::vector<Array>& own_arguments) {
    all = {join(all.parameters, graph.parameters), join(all.results, graph.results)};
    arguments = join(arguments, own_arguments);
    names_and_counts.emplace_back(name, graph.results.size());
  };
  for (const PrimitiveCase& each : cases) {
    add(each.name, each.graph(), each.arguments());
    if (const std::optional<Graph> gradients = each.gradient_graph()) {
      // The weighted sum itself can cancel to any size, and its terms are checked already.
      add("the gradient of " + each.name,
          {gradients->parameters, {gradients->results.begin() + 1, gradients->results.end()}}, each.arguments());
    }
  }
  std::vector<std::string> failures;
  std::vector<Array> got;
  try {
    got = run_once(backend, {optimize(all)}, arguments);
  } catch (const Error& error) {
    if (cases.size() == 1) return {cases[0].name + ": " + error.what()};
    for (const PrimitiveCase& each : cases) failures = join(failures, disagreements(backend, {&each, 1}));
    return failures.empty() ? std::vector<std::string>{error.what()} : failures;
  }
  const std::vector<Array> expected = run_once(*reference::make_backend(), {all}, arguments);
  int64_t first = 0;
  for (const auto& [name, count] : names_and_counts) {
    const Axes own = axis_range(count, std::exchange(first, first + count));
    const std::string difference = first_difference(pick(got, own), pick(expected, own), tolerance);
    if (!difference.empty()) failures.push_back(name + ": " + difference);
  }
  return failures;
}

}  // namespace fulltilt

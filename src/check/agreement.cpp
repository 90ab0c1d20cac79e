#include "check/agreement.h"

#include <fmt/core.h>

#include <cmath>

#include "backend/reference/reference_backend.h"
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

std::string disagreement(Backend& backend, const PrimitiveCase& primitive_case) {
  constexpr double tolerance = 1e-5;
  const std::unique_ptr<Backend> oracle = reference::make_backend();
  const std::vector<Array> arguments = primitive_case.arguments();
  const auto compare = [&](const Graph& graph) {
    return first_difference(run_once(backend, {optimize(graph)}, arguments), run_once(*oracle, {graph}, arguments),
                            tolerance);
  };
  if (std::string difference = compare(primitive_case.graph()); !difference.empty()) return difference;
  std::optional<Graph> gradients = primitive_case.gradient_graph();
  if (!gradients) return {};
  // The weighted sum itself can cancel to any size, and its terms have just been checked.
  gradients->results.erase(gradients->results.begin());
  const std::string difference = compare(*gradients);
  return difference.empty() ? "" : "in its gradient, " + difference;
}

}  // namespace fulltilt

// Minimising a smooth convex function by L-BFGS (Nocedal and Wright, Numerical Optimization, algorithm 7.5).
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace fulltilt {

/// Returns the value at `point`, and writes the gradient there, which has its size already.
using Objective = std::function<double(const std::vector<float>& point, std::vector<float>& gradient)>;

struct LbfgsOptions {
  /// It ends once three steps in a row have each lowered the value by less than this share.
  double tolerance = 1e-6;
  /// Asked before each step, of which there are none once it returns true.
  std::function<bool()> must_stop{};
};

/// Returns the lowest point that it finds, going from `point`.
std::vector<float> minimize(const Objective& objective, std::vector<float> point, const LbfgsOptions& options);

}  // namespace fulltilt

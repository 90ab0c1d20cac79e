#include "models/linear/lbfgs.h"

#include <cmath>
#include <deque>
#include <numeric>
#include <ranges>

namespace fulltilt {
namespace {

using Vector = std::vector<float>;

constexpr size_t remembered_steps = 8;
constexpr int most_halvings = 20;
/// The constant of Armijo's condition.
constexpr double sufficient_decrease = 1e-4;

double dot(const Vector& a, const Vector& b) { return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0); }

/// Returns `a + factor * b`.
Vector moved(Vector a, double factor, const Vector& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += static_cast<float>(factor) * b[i];
  return a;
}

/// A step, the change that it made in the gradient, and their dot product.
struct Secant {
  Vector step;
  Vector change;
  double curvature;
};

/// The gradient times the estimate of the inverse Hessian. Without any history, it has unit length.
Vector newton_direction(Vector gradient, const std::deque<Secant>& history) {
  std::vector<double> shares;
  for (const Secant& past : history | std::views::reverse) {
    shares.push_back(dot(past.step, gradient) / past.curvature);
    gradient = moved(std::move(gradient), -shares.back(), past.change);
  }
  const double scale = history.empty() ? 1 / std::sqrt(dot(gradient, gradient))
                                       : history.back().curvature / dot(history.back().change, history.back().change);
  for (float& value : gradient) value *= static_cast<float>(scale);
  for (const Secant& past : history) {
    const double share = shares.back() - (dot(past.change, gradient) / past.curvature);
    gradient = moved(std::move(gradient), share, past.step);
    shares.pop_back();
  }
  return gradient;
}

}  // namespace

Vector minimize(const Objective& objective, Vector point, const LbfgsOptions& options) {
  Vector gradient(point.size());
  Vector next_gradient(point.size());
  double value = objective(point, gradient);
  std::deque<Secant> history;
  for (int small_steps = 0; small_steps < 3 && !(options.must_stop && options.must_stop());) {
    if (dot(gradient, gradient) == 0) break;
    const Vector direction = newton_direction(gradient, history);
    const double slope = dot(direction, gradient);
    Vector next;
    double next_value = 0;
    for (int halvings = 0;; ++halvings) {
      // Only rounding is left to gain.
      if (halvings == most_halvings) return point;
      const double length = std::ldexp(1.0, -halvings);
      next = moved(point, -length, direction);
      next_value = objective(next, next_gradient);
      if (next_value <= value - (sufficient_decrease * length * slope)) break;
    }
    Secant secant{moved(next, -1, point), moved(next_gradient, -1, gradient), 0};
    secant.curvature = dot(secant.step, secant.change);
    if (secant.curvature > 0) history.push_back(std::move(secant));
    if (history.size() > remembered_steps) history.pop_front();
    small_steps = value - next_value <= options.tolerance * value ? small_steps + 1 : 0;
    point = std::move(next);
    value = next_value;
    gradient.swap(next_gradient);
  }
  return point;
}

}  // namespace fulltilt

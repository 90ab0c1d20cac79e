#include "backend/cpu/lowering/fusion.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "backend/cpu/lowering/dependency_graph.h"
#include "backend/cpu/lowering/loop_outputs.h"
#include "backend/cpu/lowering/recompute.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

// More reductions in one loop would spill their accumulators, and more roots would defeat the hardware prefetcher.
constexpr size_t most_reductions = 6;
constexpr size_t most_roots = 32;

struct Cluster {
  std::vector<Tensor> roots;
  /// Absent for an opaque node.
  std::optional<IterationSpace> space;
  bool has_product = false;
  size_t reductions = 0;
  std::vector<KernelInput> reads{};
};

/// Whether a reduction sums over M, which is the only kind that a product's epilogue can compute.
bool sums_columns(const Node& reduction) {
  const Tensor& x = reduction.operands[0];
  return reduction.op == Op::ReduceSum && x.dtype() == DType::float32 &&
         reduction.get<Axes>() == axis_range(x.rank() - 1);
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : graph_(graph), inlining_(graph) {
    for (const Node* node : graph.nodes()) {
      if (node->op == Op::Parameter || node->op == Op::Constant) continue;
      if (inlining_.is_stored(node->result())) merge_or_add(cluster_of(*node));
    }
  }

  std::vector<FusionGroup> groups(size_t donated) {
    for (size_t i = 0; i < donated; ++i) read_before_writing(graph_.parameters[i], under_reshapes(graph_.results[i]));
    TensorSet escaping;
    for (const Tensor& result : graph_.results) escaping.insert(under_reshapes(result));
    for (const auto& [tensor, cluster] : writers_) {
      if (std::ranges::any_of(readers_[tensor], [&](size_t reader) { return reader != cluster; }))
        escaping.insert(tensor);
    }
    std::vector<FusionGroup> ordered;
    for (const size_t cluster : dependencies_.order()) {
      FusionGroup group = group_of(clusters_[cluster], escaping);
      if (!group.outputs.empty()) ordered.push_back(std::move(group));
    }
    return ordered;
  }

 private:
  Cluster cluster_of(const Node& node) const {
    const Tensor root = node.result();
    const bool has_product = has_generated_kernel(node) || as_depthwise(node);
    if (is_opaque(node.op) && !has_product) {
      Cluster cluster{node.results(), std::nullopt};
      for (const Tensor& operand : node.operands) cluster.reads.push_back({under_reshapes(operand), false});
      // The trip count keeps the place of each operand that a loop does not need, so that nothing computes that.
      const std::vector<bool> is_unread = node.op == Op::Loop ? write_only_results(node) : std::vector<bool>{};
      for (size_t i = 0; i < is_unread.size(); ++i) {
        if (is_unread[i]) cluster.reads[i] = cluster.reads.back();
      }
      return cluster;
    }
    const IterationSpace space = iteration_space(root);
    return {
        {root}, space, has_product, space.reduced.empty() ? 0U : 1U, build_kernel({root}, {root}, inlining_).inputs};
  }

  /// Whether the cluster is a large value of the backward pass that needs no gradient. In the loop that makes its
  /// inputs, it would hold its memory from the forward pass on.
  static bool is_recomputation(const Cluster& cluster) {
    const Tensor& root = cluster.roots[0];
    const auto is_of_forward = [](const Tensor& x) { return x.node().origin.phase == Phase::forward; };
    const auto is_early = [&](const KernelInput& read) {
      return is_of_forward(read.tensor) || read.tensor.node().op == Op::Parameter;
    };
    return root.node().origin.phase == Phase::backward && is_elementwise(root.node().op) &&
           byte_size(root.type()) >= smallest_recomputed_bytes && std::ranges::all_of(cluster.reads, is_early);
  }

  /// The product that has just made an activation's gradient mostly reads what the activation is made of.
  std::vector<size_t> latest_gradient_of_shape(const Shape& shape) const {
    for (size_t i = clusters_.size(); i-- > 0;) {
      const Tensor& root = clusters_[i].roots[0];
      if (!clusters_[i].has_product) continue;
      if (root.node().origin.phase == Phase::backward && root.shape() == shape) return {i};
      break;
    }
    return {};
  }

  /// The clusters that `incoming` might join, best first: the producers of its pointwise inputs, from the latest back,
  /// and then their other consumers.
  std::vector<size_t> candidates(const Cluster& incoming) {
    if (is_recomputation(incoming)) return latest_gradient_of_shape(incoming.roots[0].shape());
    std::set<size_t, std::greater<>> writers;
    std::set<size_t, std::greater<>> siblings;
    for (const KernelInput& read : incoming.reads) {
      if (!read.pointwise) continue;
      if (const auto writer = writers_.find(read.tensor); writer != writers_.end()) writers.insert(writer->second);
      for (const size_t reader : readers_[read.tensor]) {
        if (!clusters_[reader].has_product) siblings.insert(reader);
      }
    }
    return join<size_t>({writers.begin(), writers.end()}, {siblings.begin(), siblings.end()});
  }

  bool can_join(const Cluster& incoming, size_t target) const {
    const Cluster& cluster = clusters_[target];
    if (!incoming.space || !cluster.space || incoming.has_product || incoming.space->extents != cluster.space->extents)
      return false;
    if (cluster.roots.size() >= most_roots) return false;
    if (incoming.reductions > 0) {
      if (cluster.reductions >= most_reductions) return false;
      if (cluster.has_product && !sums_columns(incoming.roots[0].node())) return false;
      if (cluster.reductions > 0 && cluster.space->reduced != incoming.space->reduced) return false;
    }
    return std::ranges::all_of(incoming.reads, [&](const KernelInput& read) {
      const auto writer = writers_.find(read.tensor);
      if (writer == writers_.end()) return true;
      if (writer->second != target) return !dependencies_.reaches(target, writer->second);
      return read.pointwise && iteration_space(read.tensor).reduced.empty();
    });
  }

  void merge_or_add(const Cluster& incoming) {
    const std::vector<size_t> options = candidates(incoming);
    const auto found = std::ranges::find_if(options, [&](size_t option) { return can_join(incoming, option); });
    const size_t target = found == options.end() ? dependencies_.add() : *found;
    if (found == options.end()) {
      clusters_.push_back(incoming);
    } else {
      Cluster& cluster = clusters_[target];
      cluster.roots.push_back(incoming.roots[0]);
      cluster.reductions += incoming.reductions;
      if (incoming.reductions > 0) cluster.space = incoming.space;
    }
    for (const Tensor& root : incoming.roots) writers_.emplace(root, target);
    for (const KernelInput& read : incoming.reads) {
      readers_[read.tensor].insert(target);
      const auto writer = writers_.find(read.tensor);
      if (writer != writers_.end() && writer->second != target) dependencies_.add_edge(writer->second, target);
    }
  }

  void read_before_writing(const Tensor& old_value, const Tensor& new_value) {
    const auto writer = writers_.find(new_value);
    if (writer == writers_.end()) return;
    for (const size_t reader : readers_[old_value]) {
      if (reader != writer->second && !dependencies_.reaches(writer->second, reader)) {
        dependencies_.add_edge(reader, writer->second);
      }
    }
  }

  FusionGroup group_of(const Cluster& cluster, const TensorSet& escaping) const {
    FusionGroup group{std::nullopt, &cluster.roots[0].node(), cluster.reads, cluster.roots};
    if (!cluster.space) return group;
    std::erase_if(group.outputs, [&](const Tensor& root) { return !escaping.contains(root); });
    BuiltKernel built = build_kernel(cluster.roots, group.outputs, inlining_);
    group.kernel = std::move(built.kernel);
    group.inputs = std::move(built.inputs);
    return group;
  }

  const Graph& graph_;
  Inlining inlining_;
  std::vector<Cluster> clusters_;
  DependencyGraph dependencies_;
  TensorMap<size_t> writers_;
  TensorMap<std::set<size_t>> readers_;
};

}  // namespace

bool FusionGroup::may_overwrite(const Tensor& input, size_t output) const {
  const bool updates_operand = node->op == Op::Loop || node->op == Op::Barrier || node->op == Op::ScatterAdd ||
                               node->op == Op::Scatter || node->op == Op::UpdateRow || node->op == Op::AllReduce;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!same(inputs[i].tensor, input)) continue;
    const bool is_safe = kernel ? inputs[i].pointwise && !kernel->stores[output].reduction &&
                                      byte_size(input.type()) == byte_size(outputs[output].type())
                                : updates_operand && i == output;
    if (!is_safe) return false;
  }
  return true;
}

std::vector<FusionGroup> fuse(const Graph& graph, size_t donated) { return Fuser(graph).groups(donated); }

std::string to_string(const std::vector<FusionGroup>& groups) {
  std::string text;
  TensorMap<size_t> numbers;
  const auto list = [&](auto&& tensors) {
    std::string names;
    for (const Tensor& x : tensors) {
      const size_t number = numbers.try_emplace(x, numbers.size()).first->second;
      names += fmt::format(" b{}:{}", number, fulltilt::to_string(x.type()));
    }
    return names;
  };
  for (const FusionGroup& group : groups) {
    const std::string inputs = list(std::views::transform(group.inputs, &KernelInput::tensor));
    text += fmt::format("{} {}:{} ->{}\n", group.node->origin.layer, name(group.node->op), inputs, list(group.outputs));
    text += (group.kernel ? to_string(*group.kernel) : "") + "\n";
  }
  return text;
}

}  // namespace fulltilt::cpu

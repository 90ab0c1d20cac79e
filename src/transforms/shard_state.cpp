// Sharding the optimizer's state and the weights. An update is element-wise, so each replica can apply it to its part
// of every weight, and needs only that part of the gradient.
#include <algorithm>

#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/scalars.h"
#include "transforms/gradient_sums.h"
#include "transforms/rewrite.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

/// Whether the node leaves each element in its place in row-major order, and so can be computed on parts.
bool keeps_places(const Node& node) { return is_elementwise(node.op) || node.op == Op::Reshape; }

bool is_uniform(const Tensor& x) {
  return x.rank() == 0 || (x.node().op == Op::Broadcast && x.node().operands[0].rank() == 0);
}

class Sharder {
 public:
  explicit Sharder(BatchPartition partition) : partition_(std::move(partition)) {}

  Graph shard(Graph graph, const std::vector<Shard>& shards) {
    const std::vector<const Node*> nodes = graph.nodes();
    std::set<size_t> positions;
    for (const auto& [position, own] : shards) {
      positions.insert(position);
      sharded_.insert(graph.parameters[position]);
      parts_.emplace(std::exchange(graph.parameters[position], own), own);
    }
    TensorSet whole_results;
    for (size_t i = 0; i < graph.results.size(); ++i) {
      if (positions.contains(i)) {
        find_update(graph.results[i]);
      } else {
        whole_results.insert(graph.results[i]);
      }
    }
    for (const Node* node : nodes) {
      const OriginScope scope(node->origin);
      visit(*node);
      // A result is gathered as soon as it is ready, so that its part need not be kept.
      if (whole_results.contains(node->result())) wholes_.emplace(node->result(), whole(node->result()));
    }
    for (size_t i = 0; i < graph.results.size(); ++i)
      graph.results[i] = positions.contains(i) ? part(graph.results[i]) : whole(graph.results[i]);
    return graph;
  }

 private:
  /// Follows a shard's new value back to the sums of its gradients.
  void find_update(const Tensor& result) {
    for (std::vector<Tensor> pending{result}; !pending.empty();) {
      const Tensor x = std::move(pending.back());
      pending.pop_back();
      const Node& node = x.node();
      if ((keeps_places(node) || is_sum_over_replicas(node)) && in_update_.insert(x).second && keeps_places(node))
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    }
  }

  void visit(const Node& node) {
    const Tensor x = node.result();
    const auto any = [&](const auto& holds) { return std::ranges::any_of(node.operands, holds); };
    const auto is_sharded = [&](const Tensor& y) { return sharded_.contains(y); };
    const auto is_whole = [&](const Tensor& y) { return !is_sharded(y) && !is_uniform(y); };
    const auto is_gathered = [&](const Tensor& y) { return !wholes_.contains(y); };
    const auto is_other = [&](const Tensor& y) { return !is_gathered(y) && !is_uniform(y); };
    if (node.op == Op::Parameter) {
      if (!is_sharded(x)) wholes_.emplace(x, x);
    } else if (in_update_.contains(x) && is_sum_over_replicas(node)) {
      sharded_.insert(x);
      scattered_.push_back(x);
      parts_.emplace(x, reduce_scatter(by_replica(whole(node.operands[0]))));
    } else if (keeps_places(node) && any(is_sharded) &&
               (in_update_.contains(x) || node.origin.phase == Phase::update || !any(is_whole))) {
      sharded_.insert(x);
      parts_.emplace(x, on_parts(node));
    } else if (is_reduction(node.op) && x.size() == 1 && is_sharded(node.operands[0]) && x.dtype() == DType::float32) {
      wholes_.emplace(x, reshape(total(node), x.shape()));
    } else if (node.op > Op::Concatenate || !any(is_gathered) || any(is_other)) {
      compute_whole(node);
    }
    // Anything else is a cheap function of weights, such as a transpose. `whole` computes it wherever it is needed.
  }

  void compute_whole(const Node& node) {
    const auto is_missing = [&](const Tensor& x) { return !wholes_.contains(x) && !gathered_.contains(x); };
    if (std::ranges::any_of(node.operands, [&](const Tensor& x) { return !wholes_.contains(x); })) {
      if (std::pair use(node.origin.layer, node.origin.phase); use != gathered_for_) {
        gathered_for_ = std::move(use);
        gathered_.clear();
      }
      if (std::ranges::any_of(node.operands, is_missing)) hold_back_gathers(node);
    }
    const std::vector<Tensor> operands = map_operands(node, [&](const Tensor& x) { return whole(x); });
    for (const Tensor& result : apply(node.op, operands, node.attributes).node().results())
      wholes_.emplace(node.result(result.index()), result);
  }

  /// A compiler would gather all the weights at once, and keep them for the backward pass. So the shards that a node
  /// needs go through a barrier with its other operands, and with the gradients so far, which are thus summed first.
  void hold_back_gathers(const Node& node) {
    TensorSet in_parts(scattered_.begin(), scattered_.end());
    TensorSet in_whole;
    scattered_.clear();
    for (const Tensor& x : node.operands) {
      if (wholes_.contains(x) && !is_uniform(x) && !x.node().operands.empty()) in_whole.insert(x);
      find_shards_behind(x, in_parts);
    }
    std::vector<Tensor> operands;
    for (const Tensor& x : in_parts) operands.push_back(parts_.at(x));
    for (const Tensor& x : in_whole) operands.push_back(wholes_.at(x));
    if (operands.empty()) return;
    // All later uses take the results, so the barrier copies nothing.
    const std::vector<Tensor> results = barrier(operands);
    auto result = results.begin();
    for (const Tensor& x : in_parts) parts_.at(x) = *result++;
    for (const Tensor& x : in_whole) wholes_.at(x) = *result++;
  }

  void find_shards_behind(const Tensor& x, TensorSet& found) const {
    if (wholes_.contains(x) || gathered_.contains(x)) return;
    if (sharded_.contains(x)) {
      found.insert(x);
    } else {
      for (const Tensor& operand : x.node().operands) find_shards_behind(operand, found);
    }
  }

  Shape part_shape(const Tensor& x) const { return shard_type(x.type(), partition_.replicas).shape; }

  /// With a row for each replica's part.
  Tensor by_replica(const Tensor& x) const {
    const Shape shape = join({partition_.replicas}, part_shape(x));
    const int64_t padding = element_count(shape) - x.size();
    return reshape(padding == 0 ? x : pad(reshape(x, {-1}), {0}, {padding}), shape);
  }

  Tensor on_parts(const Node& node) {
    const std::vector<Tensor> operands = map_operands(node, [&](const Tensor& x) { return part(x); });
    return apply(node.op, operands, node.op == Op::Reshape ? part_shape(node.result()) : node.attributes);
  }

  /// Reduces every element of a sharded value, as for a norm.
  Tensor total(const Node& node) {
    const Tensor& x = node.operands[0];
    Tensor own = reshape(part(x), {-1});
    if (const int64_t padding = (own.size() * partition_.replicas) - x.size(); padding > 0) {
      const Tensor is_real = less((partition_.replica * own.size()) + arange(own.size()), x.size());
      own = where(is_real, own, reduction_identity(node.op, x.dtype()));
    }
    return all_reduce(apply(node.op, {own}, Axes{0}), partition_.replicas, node.op);
  }

  Tensor part(const Tensor& x) {
    if (const auto known = parts_.find(x); known != parts_.end()) return known->second;
    const Node& node = x.node();
    if (x.rank() > 0 && is_uniform(x)) return parts_[x] = broadcast_in(whole(node.operands[0]), part_shape(x), {});
    if (is_elementwise(node.op) && node.origin.phase == Phase::update) return parts_[x] = on_parts(node);
    return parts_[x] = take(by_replica(whole(x)), partition_.replica);
  }

  Tensor whole(const Tensor& x) {
    if (const auto known = wholes_.find(x); known != wholes_.end()) return known->second;
    if (const auto known = gathered_.find(x); known != gathered_.end()) return known->second;
    if (!sharded_.contains(x)) {
      const Node& node = x.node();
      const std::vector<Tensor> operands = map_operands(node, [&](const Tensor& y) { return whole(y); });
      return gathered_[x] = apply(node.op, operands, node.attributes);
    }
    const Tensor all = all_gather(parts_.at(x), partition_.replicas);
    return gathered_[x] = reshape(all.size() == x.size() ? all : slice(reshape(all, {-1}), {0}, {x.size()}), x.shape());
  }

  BatchPartition partition_;
  /// The values from which the shards' new values are computed element by element.
  TensorSet in_update_;
  /// The values that are computed on parts, and are whole only after an all-gather.
  TensorSet sharded_;
  TensorMap<Tensor> parts_;
  TensorMap<Tensor> wholes_;
  /// What has been gathered, or computed from such values alone. It serves one pass through one layer.
  TensorMap<Tensor> gathered_;
  std::pair<std::string, Phase> gathered_for_;
  /// The gradients that have been summed since the last barrier.
  std::vector<Tensor> scattered_;
};

}  // namespace

Graph shard_state(const Graph& graph, const std::vector<Shard>& shards, const BatchPartition& partition) {
  return Sharder(partition).shard(sum_early(sum_after_rearranging(graph)), shards);
}

}  // namespace fulltilt

#include "cost/estimate.h"

#include <unordered_map>

#include "graph/primitives.h"
#include "graph/work.h"

namespace fulltilt {
namespace {

/// Whether the primitive's results are written to memory no matter what uses them.
bool is_never_fused(Op op) { return op >= Op::Gather && op != Op::Barrier; }

void add_product(const Node& node, bool is_weight_gradient, Work& work) {
  work.flops = 2 * multiply_adds(node);
  if (node.op != Op::Dot) {
    const auto& spec = node.get<WindowSpec>();
    work.depth = element_count(spec.kernel(1));
    work.width = node.operands[1].extent(3);
    work.is_3x3 = spec.groups == 1 && std::ranges::all_of(spec.axes, [](const WindowAxis& axis) {
                    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
                  });
    return;
  }
  const auto& spec = node.get<DotSpec>();
  const int64_t batch = element_count(pick(node.operands[1].shape(), spec.rhs_batch));
  const int64_t depth = element_count(pick(node.operands[1].shape(), spec.rhs_contracting));
  work.width = node.operands[1].size() / batch / depth;
  work.depth = is_weight_gradient ? node.result().size() / batch / work.width : depth;
}

class Estimator {
 public:
  /// The first `in_place` results take the memory of their parameters.
  Estimator(const Graph& graph, size_t in_place, bool is_tpu)
      : roles_(graph),
        is_tpu_(is_tpu),
        results_(graph.results.begin(), graph.results.end()),
        in_place_(graph.results.begin(), graph.results.begin() + static_cast<int64_t>(in_place)) {
    const std::vector<const Node*> nodes = graph.nodes();
    for (const Node* node : nodes) {
      for (const Tensor& operand : node->operands) {
        ++users_[operand];
        // Only a TPU's compiler fuses into the operands of a product.
        if (!is_tpu && is_product(node->op)) multiplied_.insert(operand);
      }
    }
    for (const Node* node : nodes) visit(*node);
    for (const Tensor& result : graph.results) {
      for (const Tensor& source : sources_[result]) lifetimes_.at(source).last = now_;
    }
  }

  Estimate finish() {
    std::vector<int64_t> used(now_ + 2);
    const auto occupy = [&](int64_t first, int64_t last, uint64_t bytes) {
      used[first] += static_cast<int64_t>(bytes);
      used[last + 1] -= static_cast<int64_t>(bytes);
    };
    for (const auto& [x, lifetime] : lifetimes_)
      occupy(lifetime.first, lifetime.last, lifetime.is_own ? bytes_of(x) : 0);
    for (const auto& [moment, inner] : loops_) occupy(moment, moment, inner.bytes);
    std::partial_sum(used.begin(), used.end(), used.begin());
    const int64_t busiest = std::ranges::max_element(used) - used.begin();
    estimate_.footprint = {static_cast<uint64_t>(used[busiest]), loops_[busiest].live_buffers};
    for (const auto& [x, lifetime] : lifetimes_) {
      if (!lifetime.is_own || busiest < lifetime.first || lifetime.last < busiest) continue;
      LiveBuffer& live_buffer = estimate_.footprint.live_buffers.emplace_back(roles_.live_buffer(x));
      live_buffer.padding_bytes = bytes_of(x) - live_buffer.bytes;
    }
    return std::move(estimate_);
  }

 private:
  struct Lifetime {
    int64_t first;
    int64_t last;
    /// Whether the value needs memory of its own, instead of living in an argument's buffer.
    bool is_own;
  };

  uint64_t bytes_of(const Tensor& x) const { return is_tpu_ ? tiled_bytes(x.type()) : byte_size(x.type()); }

  void visit(const Node& node) {
    estimate_.has_batch_statistics |= node.origin.is_batch_statistic;
    if (node.op == Op::Barrier) {
      for (const Tensor& result : node.results()) sources_[result] = sources_[node.operands[result.index()]];
      return;
    }
    TensorSet sources;
    for (const Tensor& operand : node.operands) sources.insert(sources_[operand].begin(), sources_[operand].end());
    if (node.op == Op::Parameter) {
      keep(node.result(), 0, false);
    } else if (is_stored(node, sources)) {
      store(node, sources);
    } else {
      sources_[node.result()] = std::move(sources);
    }
  }

  bool is_stored(const Node& node, const TensorSet& sources) {
    const Tensor x = node.result();
    if (is_never_fused(node.op) || results_.contains(x)) return true;
    if (!is_elementwise(node.op) || node.origin.phase == Phase::update) return false;
    const auto large = std::ranges::count_if(sources, [&](const Tensor& source) { return source.size() >= x.size(); });
    return (large > 1 && users_[x] > 1) || (large > 0 && multiplied_.contains(x));
  }

  void keep(const Tensor& x, int64_t moment, bool is_own) {
    lifetimes_[x] = {moment, moment, is_own};
    sources_[x] = {x};
  }

  void store(const Node& node, const TensorSet& sources) {
    // An update is made as soon as its gradient is there.
    int64_t moment = node.origin.phase == Phase::update ? 0 : now_ += 2;
    for (const Tensor& source : sources) moment = std::max(moment, lifetimes_.at(source).first);
    for (const Tensor& source : sources) lifetimes_.at(source).last = std::max(lifetimes_.at(source).last, moment);
    // A collective's result reuses the memory of its operand.
    if (is_collective(node.op)) now_ = std::max(now_, ++moment);
    for (const Tensor& result : node.results()) keep(result, moment, !in_place_.contains(result));
    if (node.op == Op::Normalize) {
      // Only a normalisation's statistics are written. Its users normalise as they read.
      lifetimes_.erase(node.result());
      sources_[node.result()] = sources;
      sources_[node.result()].insert({node.result(1), node.result(2)});
    }
    if (!node.subgraphs().empty()) {
      add_loop(node, moment);
    } else {
      add_work(node, sources);
    }
  }

  /// A case counts as its largest branch.
  void add_loop(const Node& node, int64_t moment) {
    Estimate inner;
    for (const auto& body : node.subgraphs()) {
      Estimate own = Estimator(*body, body->results.size(), is_tpu_).finish();
      if (own.footprint.bytes >= inner.footprint.bytes) inner = std::move(own);
    }
    loops_[moment] = std::move(inner.footprint);
    estimate_.has_batch_statistics |= inner.has_batch_statistics;
    const double trips = node.op == Op::Loop ? uniform_value(node.operands.back()).value_or(1) : 1;
    for (Work& work : inner.work) {
      for (double* amount : {&work.flops, &work.batch_bytes, &work.weight_bytes}) *amount *= trips;
      estimate_.work.push_back(std::move(work));
    }
  }

  bool is_of_weights(const Tensor& x) const { return x.node().op == Op::Parameter || roles_.role(x) == Role::gradient; }

  void add_work(const Node& node, TensorSet touched) {
    if (node.op == Op::UpdateRow) return;
    Work work{node.origin.layer, node.origin.phase, node.op};
    if (is_product(node.op)) add_product(node, is_of_weights(node.result()), work);
    // A gather reads only as much as it writes, and not its whole operand.
    if (node.op == Op::Gather || node.op == Op::BatchGather) touched.clear();
    for (const Tensor& result : node.results()) {
      if (lifetimes_.contains(result)) touched.insert(result);
    }
    for (const Tensor& x : touched) {
      work.has_weights |= x.node().op == Op::Parameter && x.size() == work.depth * work.width;
      // The parts of one update are one loop, which reads each value once.
      if (node.origin.phase == Phase::update && !updated_.insert(x).second) continue;
      (is_of_weights(x) ? work.weight_bytes : work.batch_bytes) += static_cast<double>(bytes_of(x));
    }
    estimate_.work.push_back(std::move(work));
  }

  ValueRoles roles_;
  bool is_tpu_;
  TensorSet results_;
  TensorSet in_place_;
  TensorSet multiplied_;
  TensorSet updated_;
  TensorMap<int> users_;
  /// The stored values that are read to compute each value.
  TensorMap<TensorSet> sources_;
  TensorMap<Lifetime> lifetimes_;
  std::unordered_map<int64_t, Footprint> loops_;
  int64_t now_ = 0;
  Estimate estimate_;
};

}  // namespace

uint64_t tiled_bytes(const TensorType& type) {
  constexpr int64_t lanes = 128;
  constexpr int64_t rows = 8;
  constexpr int64_t word_bytes = 4;
  const Shape& shape = type.shape;
  const auto element = static_cast<int64_t>(byte_size(type.dtype));
  if (shape.size() < 2) return round_up(element_count(shape), lanes) * element;
  const auto with_minor = [&](size_t lane_axis, size_t row_axis) {
    Shape padded = shape;
    padded[lane_axis] = round_up(shape[lane_axis], lanes);
    padded[row_axis] = round_up(shape[row_axis], rows * word_bytes / element);
    return element_count(padded) * element;
  };
  // The compiler picks the layout: the last two axes, or the batch and the features either way round.
  const size_t last = shape.size() - 1;
  return std::min({with_minor(last, last - 1), with_minor(last, 0), with_minor(0, last)});
}

Estimate estimate(const Program& program, bool is_tpu) {
  return Estimator(program.graph, program.donated, is_tpu).finish();
}

}  // namespace fulltilt

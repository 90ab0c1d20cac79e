#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/strides.h"
#include "transforms/elements_at.h"
#include "transforms/rewrite.h"
#include "transforms/splitter.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

/// Bounds the recursion of `value`. Beyond this depth, a value is computed whole and then sliced.
constexpr int deepest_share = 400;

}  // namespace

Splitter::Splitter(const BatchPartition& partition, const Graph& graph, const Tensors& arguments,
                   const OperandSplits& splits)
    : partition_(partition), shares_(partition), batch_size_(partition.batch_size()) {
  define(graph.parameters, arguments, splits);
  for (const Node* node : graph.nodes()) {
    const OriginScope scope(node->origin);
    visit(*node);
  }
}

void Splitter::visit(const Node& node) {
  if (node.op == Op::Barrier) {
    const OperandSplits splits = splits_of(node.operands);
    define(node.results(), barrier(values(node.operands, splits)), splits);
  } else if (node.op != Op::Parameter && !follow_an_operand(node) && !add_partial_sums(node) &&
             !follow_random_numbers(node)) {
    compute_whole(node);
  }
  if (const Tensor& rows = partition_.rows; same(node.result(), rows)) {
    define({rows}, {value(rows, BatchSplit{0})}, {BatchSplit{0}});
  } else if (batch_size_ == 1 && splits_.contains(node.result())) {
    // An axis of one example cannot be told from others of extent 1, and there is no work to share.
    whole(node.result());
    splits_.erase(node.result());
  }
}

bool Splitter::follow_an_operand(const Node& node) {
  if (!node.subgraphs().empty()) return follow_control_flow(node);
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const std::optional<BatchSplit> own = split_of(node.operands[i]);
    if (!own) continue;
    if (const std::optional<BatchSplit> split = split_of_result(node, i, *own, batch_size_)) {
      compute_share(node, *split);
      return true;
    }
    if (compute_total(node, i, *own)) return true;
  }
  return false;
}

/// A generator's input is a random number for each example, and owes nothing to the data. Its products are shared out
/// too.
bool Splitter::follow_random_numbers(const Node& node) {
  const Tensor x = node.result();
  if (x.rank() == 0 || !node.subgraphs().empty()) return false;
  const bool is_draw = (node.op == Op::Convert || node.op == Op::Bitcast) && node.operands[0].dtype() == DType::uint32;
  if (!is_draw && std::ranges::none_of(node.operands, [&](const Tensor& y) { return drawn_.contains(y); }))
    return false;
  // TensorFlow draws normal numbers in pairs, and only then gives them a row for each example.
  if (x.extent(0) != batch_size_ || !is_product(node.op) || !splits_for_share(node, {0}, batch_size_)) {
    drawn_.insert(x);
    return false;
  }
  compute_share(node, {0});
  return true;
}

void Splitter::compute_share(const Node& node, BatchSplit split) {
  const Tensor result = on_shares(node, split, splits_for_share(node, split, batch_size_).value(), 0);
  define({node.result()}, {result}, {split});
  for (int i = 1; i < std::ssize(node.types); ++i) {
    // A normalisation's other results are its statistics.
    const Axes kept = other_axes(result.rank(), node.op == Op::Normalize ? node.get<NormalizeSpec>().axes : Axes{});
    define({node.result(i)}, {result.node().result(i)},
           {BatchSplit{std::ranges::find(kept, split.axis) - kept.begin(), split.runs}});
  }
}

bool Splitter::compute_total(const Node& node, size_t operand, BatchSplit split) {
  if (node.op == Op::Normalize) {
    normalize_across_replicas(node, split);
    return true;
  }
  const std::optional<OperandSplits> splits = splits_for_partial(node, operand, split);
  if (!splits) return false;
  const Op reduction = is_reduction(node.op) ? node.op : Op::ReduceSum;
  Tensors operands;
  for (size_t i = 0; i < splits->size(); ++i) {
    const Tensor& x = node.operands[i];
    const std::optional<BatchSplit> own = (*splits)[i];
    // The only operand that is not split is a scatter's destination. It must count once, so it is added afterwards.
    operands.push_back(own ? shares_.without_padding(value(x, own), *own, reduction) : zeros_like(x));
  }
  Attributes attributes = node.attributes;
  if (auto* window = std::get_if<WindowSpec>(&attributes)) window->input[0] = shares_.own_extent(window->input[0]);
  const Tensor partial = apply(node.op, operands, attributes);
  if (reduction == Op::ReduceSum && (*splits)[0]) partial_sums_.emplace(node.result(), partial);
  const Tensor total = shares_.combined(partial, reduction);
  wholes_.emplace(node.result(), (*splits)[0] ? total : whole(node.operands[0]) + total);
  totals_.insert(node.result());
  return true;
}

/// The terms of a shared weight's gradient are added up by each replica, which then holds and sends only one.
bool Splitter::add_partial_sums(const Node& node) {
  const auto is_partial = [&](const Tensor& x) { return partial_sums_.contains(x); };
  if (node.op != Op::Add || node.result().rank() == 0 || !std::ranges::all_of(node.operands, is_partial)) return false;
  const Tensor partial = partial_sums_.at(node.operands[0]) + partial_sums_.at(node.operands[1]);
  partial_sums_.emplace(node.result(), partial);
  wholes_.emplace(node.result(), shares_.combined(partial, Op::ReduceSum));
  totals_.insert(node.result());
  return true;
}

void Splitter::normalize_across_replicas(const Node& node, BatchSplit split) {
  const auto& [axes, epsilon] = node.get<NormalizeSpec>();
  const Tensor x = value(node.operands[0], split);
  const int64_t count = node.result().size() / node.result(1).size();
  const auto overall_mean = [&, &over = axes](const Tensor& terms) {
    return shares_.combined(sum(shares_.without_padding(terms, split, Op::ReduceSum), over), Op::ReduceSum) / count;
  };
  const Tensor average = overall_mean(x);
  const Tensor centred = x - broadcast_over(average, x.shape(), axes);
  const Tensor variance = overall_mean(square(centred));
  define(node.results(), {centred * broadcast_over(rsqrt(variance + epsilon), x.shape(), axes), average, variance},
         {split, std::nullopt, std::nullopt});
}

void Splitter::compute_whole(const Node& node) {
  const Tensors operands = map_operands(node, [&](const Tensor& x) { return whole(x); });
  define(node.results(), apply(node.op, operands, node.attributes).node().results(), OperandSplits(node.types.size()));
  for (const Tensor& x : node.operands) {
    if (splits_.contains(x)) gathered_by_.emplace(node.result(), node.origin.layer);
    if (gathered_by_.contains(x)) gathered_by_.emplace(node.result(), gathered_by_.at(x));
  }
  const auto is_weight = [](const Tensor& x) { return x.node().op == Op::Parameter; };
  if (!repeated_work_ && is_product(node.op) && std::ranges::any_of(node.operands, is_weight) &&
      gathered_by_.contains(node.result()))
    repeated_work_.emplace(gathered_by_.at(node.result()), node.origin.layer);
}

void Splitter::define(const Tensors& originals, const Tensors& values, const OperandSplits& splits) {
  for (size_t i = 0; i < originals.size(); ++i) {
    if (const std::optional<BatchSplit>& split = splits[i]) {
      splits_.emplace(originals[i], *split);
      own_[originals[i]].emplace(*split, values[i]);
    } else {
      wholes_.emplace(originals[i], values[i]);
    }
  }
}

std::optional<BatchSplit> Splitter::split_of(const Tensor& x) const {
  return splits_.contains(x) ? std::optional(splits_.at(x)) : std::nullopt;
}

OperandSplits Splitter::splits_of(const Tensors& originals) const {
  OperandSplits splits;
  for (const Tensor& x : originals) splits.push_back(split_of(x));
  return splits;
}

std::optional<BatchSplit> Splitter::share_taken_of(const Tensor& parameter) const {
  const auto taken = own_.find(parameter);
  return taken == own_.end() || taken->second.size() != 1 ? std::nullopt : std::optional(taken->second.begin()->first);
}

Tensor Splitter::whole(const Tensor& x) {
  if (const auto known = wholes_.find(x); known != wholes_.end()) return known->second;
  return wholes_[x] = shares_.whole_of(value(x, splits_.at(x)), splits_.at(x), x.shape());
}

Tensor Splitter::value(const Tensor& x, std::optional<BatchSplit> split, int depth) {
  if (!split) return whole(x);
  if (const auto known = own_[x].find(*split); known != own_[x].end()) return known->second;
  const Node& node = x.node();
  const OriginScope scope(node.origin);
  const std::optional<OperandSplits> splits =
      may_recompute(x) && depth < deepest_share ? splits_for_share(node, *split, batch_size_) : std::nullopt;
  if (splits) return own_[x][*split] = on_shares(node, *split, *splits, depth + 1);
  return own_[x][*split] = is_paired_draw(x) ? share_by_elements(x, *split) : shares_.share_of(whole(x), *split);
}

bool Splitter::may_recompute(const Tensor& x) const {
  return !splits_.contains(x) && !totals_.contains(x) && x.node().types.size() == 1;
}

/// XLA draws normal numbers in pairs, which it concatenates and then reshapes, so a pair may span two examples.
bool Splitter::is_paired_draw(const Tensor& x) const {
  const Node* source = &x.node();
  while (source->op == Op::Reshape || source->op == Op::Slice) source = &source->operands[0].node();
  return drawn_.contains(x) && source != &x.node() && source->op == Op::Concatenate && source->operands.size() == 2 &&
         x.size() <= INT32_MAX / 2;
}

Tensor Splitter::share_by_elements(const Tensor& x, BatchSplit split) {
  const Tensor own = shares_.own_positions(x.extent(split.axis), split.runs);
  const Shape shape = spliced(x.shape(), split.axis, own.shape());
  Tensor flat = full(shape, 0, DType::int32);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    flat = (flat * x.extent(axis)) + (axis == split.axis ? broadcast_in(own, shape, {axis}) : positions(shape, axis));
  // What is smaller than half of `x`, such as the generator's key, is cheaper to compute whole.
  const auto is_worth_it = [&](const Tensor& y) {
    return may_recompute(y) && (2 * y.size() >= x.size() || y.node().op == Op::Iota || y.node().op == Op::Broadcast);
  };
  return elements_at(x, flat, is_worth_it, [&](const Tensor& y) { return whole(y); });
}

Tensors Splitter::values(const Tensors& originals, const OperandSplits& splits) {
  Tensors all;
  for (size_t i = 0; i < originals.size(); ++i) all.push_back(value(originals[i], splits[i]));
  return all;
}

Tensor Splitter::on_shares(const Node& node, BatchSplit split, const OperandSplits& splits, int depth) {
  Shape shape = node.types[0].shape;
  if (node.op == Op::Iota) return shares_.own_positions(shape[0], split.runs);
  const auto shrink = [&](Shape& extents) { extents[split.axis] = shares_.own_extent(extents[split.axis]); };
  shrink(shape);
  Tensors operands;
  for (size_t i = 0; i < splits.size(); ++i) operands.push_back(value(node.operands[i], splits[i], depth));
  if (gathers_in_place(node)) operands[1] = arange(shape[node.get<int64_t>()]);
  Attributes attributes = node.op == Op::Reshape ? shape : node.attributes;
  if (auto* spec = std::get_if<BroadcastSpec>(&attributes)) spec->shape = shape;
  if (auto* spec = std::get_if<SliceSpec>(&attributes)) {
    shrink(spec->start);
    shrink(spec->shape);
  }
  if (auto* spec = std::get_if<PadSpec>(&attributes)) {
    shrink(spec->before);
    shrink(spec->after);
  }
  if (auto* spec = std::get_if<WindowSpec>(&attributes)) spec->input[0] = shape[0];
  return apply(node.op, operands, attributes);
}

Graph split_over_replicas(const Graph& graph, const BatchPartition& partition) {
  Splitter splitter(partition, graph, graph.parameters, OperandSplits(graph.parameters.size()));
  if (const auto& layers = splitter.repeated_work(); layers && partition.batch_size() > 1 && partition.replicas > 1) {
    warn("'{}' rearranges the examples of a batch, so from '{}' on, every replica works through the whole batch",
         layers->first, layers->second);
  }
  Graph result{graph.parameters, splitter.values(graph.results, OperandSplits(graph.results.size()))};
  if (partition.microbatches > 1) result.parameters.push_back(partition.microbatch);
  return result;
}

}  // namespace fulltilt

// Splitting loops and branches over replicas. Each subgraph gets a `Splitter` of its own, so a recurrent layer runs on
// a replica's share of the batch. Conditions and trip counts are scalars, which are whole, so all replicas go one way.
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/substitute.h"
#include "transforms/splitter.h"

namespace fulltilt {
namespace {

/// Moves the splits at the positions [from, to) by `axes`, as when a sequence's axis of time is added or taken away.
OperandSplits moved_splits(OperandSplits splits, int64_t from, int64_t to, int64_t axes) {
  for (int64_t i = from; i < to; ++i) {
    std::optional<BatchSplit>& split = splits[i];
    if (split)
      split = split->axis + axes < 0 ? std::nullopt : std::optional(BatchSplit{split->axis + axes, split->runs});
  }
  return splits;
}

/// Stand-ins for the arguments of a subgraph, for finding out how it splits.
Tensors trial_arguments(const Graph& graph, const OperandSplits& splits, const BatchShares& shares) {
  Tensors arguments;
  for (size_t i = 0; i < graph.parameters.size(); ++i) {
    TensorType type = graph.parameters[i].type();
    if (const std::optional<BatchSplit>& split = splits[i])
      type.shape[split->axis] = shares.own_extent(type.shape[split->axis]);
    arguments.push_back(parameter(type));
  }
  return arguments;
}

/// A loop over microbatches cannot be entered from within another loop.
bool needs_all_microbatches(const Tensors& results, uint64_t first_id) {
  for (const Node* node : nodes_up_to(results, [&](const Tensor& x) { return x.node().id < first_id; })) {
    for (const auto& inner : node->subgraphs()) {
      if (std::ranges::any_of(inner->nested_nodes(), [](const Node* each) {
            return is_collective(each->op) && each->get<CollectiveSpec>().is_over_microbatches;
          }))
        return true;
    }
  }
  return false;
}

}  // namespace

bool Splitter::follow_control_flow(const Node& node) {
  if (std::ranges::none_of(node.operands, [&](const Tensor& x) { return splits_.contains(x); })) return false;
  if (node.op == Op::Scan && split_scan_over_examples(node)) return true;
  const uint64_t first_id = next_node_id();
  OperandSplits splits(node.types.size());
  const Tensors results = node.op == Op::Case ? split_case(node, splits) : split_loop(node, splits);
  if (partition_.microbatches > 1 && needs_all_microbatches(results, first_id)) return false;
  define(node.results(), results, splits);
  return true;
}

/// A scan that maps a function over the examples runs over the replica's own.
bool Splitter::split_scan_over_examples(const Node& node) {
  ScanSpec spec = node.get<ScanSpec>();
  const OperandSplits given = splits_of(ScanArguments(node.operands, spec).sequences);
  const auto along_time = std::ranges::find_if(given, [](const auto& split) { return split && split->axis == 0; });
  if (spec.carried > 0 || along_time == given.end()) return false;
  OperandSplits splits(spec.sequences, *along_time);
  splits.resize(node.operands.size());
  spec.length = shares_.own_extent(spec.length);
  define(node.results(), apply(Op::Scan, values(node.operands, splits), spec).node().results(),
         OperandSplits(node.types.size(), *along_time));
  return true;
}

Tensors Splitter::split_case(const Node& node, OperandSplits& of_results) {
  const OperandSplits splits = splits_of(node.operands);
  for (const auto& branch : node.subgraphs()) {
    const Splitter trial(partition_, *branch, trial_arguments(*branch, splits, shares_), splits);
    for (size_t i = 0; i < of_results.size(); ++i) {
      if (!of_results[i]) of_results[i] = trial.split_of(branch->results[i]);
    }
  }
  const Tensors operands = values(node.operands, splits);
  std::vector<std::function<Tensors()>> branches;
  for (const auto& branch : node.subgraphs())
    branches.emplace_back(
        [&] { return Splitter(partition_, *branch, operands, splits).values(branch->results, of_results); });
  return choose_branch(operands.back(), branches);
}

Tensors Splitter::split_loop(const Node& node, OperandSplits& of_results) {
  const Graph& body = *node.subgraphs()[0];
  const ScanSpec* spec = std::get_if<ScanSpec>(&node.attributes);
  const int64_t carried = spec != nullptr ? spec->carried : std::ssize(node.types);
  const int64_t first_invariant = carried + (spec != nullptr ? spec->sequences : 0);

  // A carried value is split if the body makes it so, as it does a state that starts at zero. And a whole argument is
  // split before the loop if the body would take a share of it.
  OperandSplits splits = moved_splits(splits_of(node.operands), carried, first_invariant, -1);
  for (OperandSplits before; before != splits;) {
    before = splits;
    const Splitter trial(partition_, body, trial_arguments(body, splits, shares_), splits);
    for (int64_t i = 0; i < std::ssize(splits); ++i) {
      if (!splits[i])
        splits[i] = i < carried ? trial.split_of(body.results[i]) : trial.share_taken_of(body.parameters[i]);
    }
    for (int64_t i = 0; i < std::ssize(of_results); ++i)
      of_results[i] = i < carried ? splits[i] : trial.split_of(body.results[i]);
  }

  const Tensors operands = values(node.operands, moved_splits(splits, carried, first_invariant, 1));
  const auto step = [&](const Tensors& arguments) {
    return Splitter(partition_, body, arguments, splits).values(body.results, of_results);
  };
  if (spec == nullptr) {
    const Scanned parts = scan_results({operands.begin(), operands.end() - 1}, carried);
    return repeat_steps(
        parts.carried, operands.back(),
        [&](const Tensors& state, const Tensor& iteration) {
          return step(join(join(state, parts.outputs), {iteration}));
        },
        node.get<LoopSpec>().is_conditional);
  }
  const ScanArguments own(operands, *spec);
  const Scanned results = scan(own.carried, own.sequences, {spec->length, spec->is_reversed},
                               [&](const Tensors& state, const Tensors& rows) {
                                 return scan_results(step(join(join(state, rows), own.invariants)), carried);
                               });
  of_results = moved_splits(of_results, carried, std::ssize(of_results), 1);
  return join(results.carried, results.outputs);
}

}  // namespace fulltilt

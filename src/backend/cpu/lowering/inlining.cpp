#include "backend/cpu/lowering/inlining.h"

#include <algorithm>
#include <ranges>

#include "backend/cpu/lowering/kernel.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

constexpr int64_t longest_unrolled = 9;
// Recomputing a value pays only where it saves memory traffic beyond the L2 cache.
constexpr size_t smallest_repeated = size_t{256} << 10;
constexpr int64_t most_repeated_cycles = 16;
// A value that the backward pass uses would hold its memory until then, and leave every cache. This allows an
// activation.
constexpr int64_t most_cycles_repeated_later = 48;
constexpr size_t most_repeats = 6;
// This allows the subtraction of a mean, which would otherwise be stored in float32 beside its operand in bfloat16.
constexpr int64_t most_cycles_repeated_often = 1;
// Bounds the recursion in `build_kernel`.
constexpr int deepest_inlining = 200;

/// Whether the node only selects elements of its first operand. Widening from bfloat16 counts too, because the narrow
/// form is the better one to store.
bool is_view(const Node& node) {
  const Op op = node.op;
  return op == Op::Broadcast || op == Op::Reshape || op == Op::Transpose || op == Op::Reverse || op == Op::Slice ||
         op == Op::Pad || op == Op::Gather || op == Op::BatchGather ||
         (op == Op::Convert && node.operands[0].dtype() == DType::bfloat16);
}

/// Whether computing `user` would compute each element of this operand several times over.
bool repeats_elements(const Node& user, const Tensor& operand) {
  if (user.op == Op::Concatenate) return true;
  const int64_t allowed = user.op == Op::Pad ? 2 * operand.size() : operand.size();
  return is_view(user) && user.result().size() > allowed;
}

bool adds_a_product(const Node& node) {
  return node.op == Op::Add &&
         std::ranges::any_of(node.operands, [](const Tensor& x) { return is_product(x.node().op); });
}

/// One evaluation of a value: the id of the stored node whose loop evaluates it, and a hash of the index it is
/// evaluated at.
using Use = std::pair<uint64_t, uint64_t>;

/// Adds the evaluations of an operand that `own` evaluations of its user cause.
void add_uses(const Node& user, const std::set<Use>& own, std::set<Use>& of_operand) {
  const bool same_index = is_elementwise(user.op) || is_reduction(user.op);
  for (const auto& [root, index] : own)
    of_operand.emplace(root, same_index ? index : (index * 1'000'003) + user.id + 1);
}

}  // namespace

Tensor under_reshapes(Tensor x) {
  while (x.node().op == Op::Reshape) x = Tensor(x.node().operands[0]);
  return x;
}

bool is_opaque(Op op) {
  return op == Op::Parameter || op == Op::Constant || is_product(op) || is_attention(op) || is_collective(op) ||
         op == Op::ScatterAdd || op == Op::Scatter || op == Op::UpdateRow || op == Op::ArgSort || op == Op::Barrier ||
         op == Op::Loop;
}

bool is_unrolled(const Node& reduction) {
  const Tensor& x = reduction.operands[0];
  // Reducing the innermost axis is better done across the lanes of a vector.
  return x.size() / reduction.result().size() <= longest_unrolled && !contains(reduction.get<Axes>(), x.rank() - 1);
}

Inlining::Inlining(const Graph& graph) {
  const std::vector<const Node*> nodes = graph.nodes();
  for (const Node* node : nodes) store_required(*node);
  for (const Tensor& result : graph.results) store(result);
  store_shared(nodes);
}

void Inlining::store(const Tensor& x) { stored_.insert(under_reshapes(x)); }

void Inlining::store_required(const Node& node) {
  for (const Tensor& operand : node.operands) ++user_counts_[operand];
  if (is_opaque(node.op)) {
    for (const Tensor& x : join(node.operands, node.results())) store(x);
    return;
  }
  const Tensor result = node.result();
  if (is_reduction(node.op)) {
    store(result);
    return;
  }
  // Storing the rounded value makes the rounding part of the GEMM's epilogue, so the float32 result is never in memory.
  if (node.op == Op::Convert && result.dtype() == DType::bfloat16 &&
      is_product(under_reshapes(node.operands[0]).node().op))
    store(result);
  const bool is_light =
      !is_elementwise(node.op) || cycles_of(node.op, result.dtype()) <= 2 || result.dtype() != DType::float32;
  if (is_light && std::ranges::all_of(node.operands, [&](const Tensor& x) { return trivial_.contains(x); })) {
    trivial_.insert(result);
  }
  if (node.op == Op::Reshape && !only_splits_axes(node.operands[0].shape(), result.shape())) store(result);
  for (const Tensor& operand : node.operands) {
    if (repeats_elements(node, operand)) store_behind_views(operand);
    // Each product of a long sum adds itself to the total in its epilogue, so the terms are not all in memory at once.
    if (adds_a_product(node) && adds_a_product(operand.node()) && byte_size(operand.type()) >= smallest_repeated)
      store(operand);
  }
}

void Inlining::store_behind_views(const Tensor& x) {
  Tensor source = x;
  while (is_view(source.node()) && !is_stored(source)) source = Tensor(source.node().operands[0]);
  if (!trivial_.contains(source)) store(source);
}

void Inlining::store_shared(const std::vector<const Node*>& nodes) {
  TensorMap<std::set<Use>> uses;
  TensorMap<int> depths;
  TensorSet used_in_backward;
  for (const Node* node : nodes | std::views::reverse) {
    if (is_opaque(node->op)) continue;
    const Tensor x = node->result();
    std::set<Use> own = std::move(uses[x]);
    const bool repeats_work = own.size() > 1 && !is_view(*node) && !trivial_.contains(x);
    const bool is_forward = node->origin.phase == Phase::forward;
    const int64_t allowed = own.size() > most_repeats                    ? most_cycles_repeated_often
                            : is_forward && used_in_backward.contains(x) ? most_cycles_repeated_later
                                                                         : most_repeated_cycles;
    if (depths[x] > deepest_inlining || (repeats_work && !is_cheap_to_repeat(x, allowed))) store(x);
    if (is_stored(x)) own = {{node->id, 0}};
    // Beyond `most_repeats` uses, the exact number does not matter.
    while (own.size() > most_repeats + 1) own.erase(own.begin());

    for (const Tensor& operand : node->operands) {
      depths[operand] = std::max(depths[operand], is_stored(x) ? 1 : depths[x] + 1);
      if (!is_forward || (!is_stored(x) && used_in_backward.contains(x))) used_in_backward.insert(operand);
      add_uses(*node, own, uses[operand]);
    }
  }
}

bool Inlining::is_cheap_to_repeat(const Tensor& x, int64_t most_cycles) const {
  int64_t cycles = 0;
  size_t bytes_read = 0;
  TensorSet seen{x};
  for (std::vector<Tensor> pending{x}; !pending.empty() && cycles <= most_cycles;) {
    const Tensor value = std::move(pending.back());
    pending.pop_back();
    if (trivial_.contains(value)) continue;
    if (is_stored(value)) {
      // The product's epilogue had better store the rounded value, in place of its own in float32.
      if (x.dtype() == DType::bfloat16 && value.dtype() == DType::float32 && is_product(value.node().op)) return false;
      bytes_read += std::min(value.size(), x.size()) * byte_size(value.dtype());
      continue;
    }
    if (!is_view(value.node())) cycles += cycles_of(value.node().op, value.dtype());
    for (const Tensor& operand : value.node().operands) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  const size_t bytes = x.size() * byte_size(x.dtype() == DType::bfloat16 ? DType::bfloat16 : DType::float32);
  // Storing costs a write and a read for each user, so reading up to twice as much is no worse.
  return cycles <= (bytes >= smallest_repeated ? most_cycles : 1) && bytes_read <= (2 * bytes) + (bytes / 8);
}

}  // namespace fulltilt::cpu

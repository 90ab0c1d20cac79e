#include "backend/cpu/lowering/sparse_rows.h"

#include "graph/primitives.h"
#include "transforms/rewrite.h"

namespace fulltilt::cpu {
namespace {

bool is_zeros(const Tensor& x) {
  if (x.node().op == Op::Broadcast) return is_zeros(x.node().operands[0]);
  return x.node().op == Op::Scalar && x.node().get<ScalarSpec>().value == 0;
}

}  // namespace

Graph compact_scattered_rows(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::ScatterAdd || node.get<int64_t>() != 0 || !is_zeros(node.operands[0])) return {};
    const Tensor& table = node.operands[0];
    const int64_t rows = table.extent(0);
    const int64_t count = node.operands[1].size();
    // A small table stays in the cache, and short rows would cost more to look up than to store.
    constexpr int64_t smallest_table = int64_t{1} << 18;
    constexpr int64_t shortest_row = 32;
    if (table.size() < smallest_table || table.size() < shortest_row * rows || 2 * count > rows) return {};
    const Tensor ids = minimum(maximum(node.operands[1], 0), rows - 1);
    // Each row is summed in the place of one of its ids. All other rows read a last place, which stays zero.
    const Tensor places =
        scatter(full({rows}, static_cast<double>(count), DType::int32), reshape(ids, {count}), arange(count), {});
    Shape shape = table.shape();
    shape[0] = count + 1;
    return {take(scatter_add(full(shape, 0), take(places, ids), node.operands[2], 0), places)};
  });
}

}  // namespace fulltilt::cpu

#include "backend/cpu/lowering/depthwise.h"

namespace fulltilt::cpu {

std::optional<Depthwise> as_depthwise(const Node& node) {
  if (!is_product(node.op) || node.op == Op::Dot) return std::nullopt;
  const auto& spec = node.get<WindowSpec>();
  if (spec.groups == 1 || spec.groups != spec.input[3] || spec.groups != node.operands[1].extent(3))
    return std::nullopt;
  constexpr int64_t longest_row = 64;
  if (spec.axes[1].span() > longest_row || spec.axes[1].stride > longest_row) return std::nullopt;
  return Depthwise{node.op, spec, node.operands[0].dtype()};
}

}  // namespace fulltilt::cpu

#include "backend/cpu/lowering/im2col.h"

#include "graph/primitives.h"
#include "transforms/rewrite.h"
#include "transforms/windows.h"

namespace fulltilt::cpu {
namespace {

// The im2col matrix holds a patch for each output pixel, so this limit on a patch's elements bounds its memory.
constexpr int64_t largest_patch = 32;

}  // namespace

Graph im2col_thin_convolutions(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Conv && node.op != Op::ConvKernelGrad) return {};
    const auto& spec = node.get<WindowSpec>();
    if (spec.groups != 1 || element_count(spec.kernel(1)) > largest_patch) return {};
    const Tensor patches = windows(node.operands[0], spec, 0);
    const bool is_forward = node.op == Op::Conv;
    const Tensor& other = node.operands[1];
    Tensor result;
    if (spec.input[3] == 1 && spec.axes[1].stride == 1) {
      // With the pixels innermost, the patches are copied by whole vectors.
      const Tensor by_taps = transpose(patches, {3, 4, 5, 0, 1, 2});
      result = dot(by_taps, other, {is_forward ? Axes{0, 1, 2} : Axes{3, 4, 5}, {0, 1, 2}});
    } else {
      // The gradient is one small product for each image, so that threads can share them, and sums stay short.
      result = is_forward ? dot(patches, other, {{3, 4, 5}, {0, 1, 2}})
                          : sum(dot(patches, other, {{1, 2}, {1, 2}, {0}, {0}}), {0});
    }
    return {node.types[0].dtype == DType::bfloat16 ? as_half(result, DType::bfloat16) : result};
  });
}

}  // namespace fulltilt::cpu

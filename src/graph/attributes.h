// The compile-time arguments of the primitives.
#pragma once

#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "fulltilt/array.h"
#include "graph/op.h"

namespace fulltilt {

struct Graph;

struct ParameterSpec {
  TensorType type;
  std::string name;
};

/// `value` is exactly representable in `dtype`.
struct ScalarSpec {
  DType dtype;
  double value;
};

/// Operand axis i becomes result axis `axes[i]`, with its extent unchanged. `axes` ascends.
struct BroadcastSpec {
  Shape shape;
  Axes axes;
};

struct SliceSpec {
  Shape start;
  Shape shape;
};

struct PadSpec {
  Shape before;
  Shape after;
  double value = 0;
};

/// The attributes of a Scatter node; see `scatter`.
struct ScatterSpec {
  int64_t batch_axes = 0;
  /// Add, Multiply, Maximum or Minimum. Without one, an update replaces the element.
  std::optional<Op> combiner{};
};

/// The result's axes are the batch axes, then the left operand's free axes, then the right's.
struct DotSpec {
  Axes lhs_contracting;
  Axes rhs_contracting;
  Axes lhs_batch{};
  Axes rhs_batch{};
  /// Whether float32 operands keep every digit, whatever the device's `MatmulPrecision`.
  bool is_exact = false;
  /// Whether the result has the operands' type instead of float32. Only a lowering for XLA sets this.
  bool is_rounded = false;
};

/// How a window slides along one spatial axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t span() const { return ((size - 1) * dilation) + 1; }
  int64_t output_extent(int64_t input) const { return ((input + pad_before + pad_after - span()) / stride) + 1; }
  /// Where cell `cell` of window `output` lies in the input; outside it for padding.
  int64_t input_position(int64_t output, int64_t cell) const {
    return (output * stride) + (cell * dilation) - pad_before;
  }
};

/// A convolution or a pooling of images [batch, height, width, channels]. The gradients carry the forward spec.
struct WindowSpec {
  Shape input;
  std::array<WindowAxis, 2> axes;
  int64_t groups = 1;

  Shape output(int64_t channels) const {
    return {input[0], axes[0].output_extent(input[1]), axes[1].output_extent(input[2]), channels};
  }
  Shape kernel(int64_t filters) const { return {axes[0].size, axes[1].size, input[3] / groups, filters}; }
};

struct NormalizeSpec {
  Axes axes;
  double epsilon;
};

/// The attributes of a GatherWithin node; see `take_within`.
struct WarpSpec {
  /// A promise: samples that are at most n rows and n columns apart have coordinates within n times this of each other.
  /// The coordinates may then have been rounded to whole pixels, and may wrap round from one edge to the other.
  double stretch = std::numeric_limits<double>::infinity();
};

struct AttentionSpec {
  /// The fraction of the attention weights that is dropped.
  double dropout = 0;
  /// Whether a query sees no key after its own position, whatever the mask says.
  bool is_causal = false;
  /// If it is not zero, dropout draws as if the keys were padded to this many, and any but a lone query too.
  int64_t padded_length = 0;
};

struct CollectiveSpec {
  int64_t replicas;
  /// How an AllReduce combines the replicas' values.
  Op reduction = Op::ReduceSum;
  /// Whether the collective runs over one replica's microbatches instead of over replicas. `accumulate_microbatches`
  /// removes such nodes before any back end sees them.
  bool is_over_microbatches = false;
};

/// The body's parameters have the types of the node's operands; see `counted_loop`.
struct LoopSpec {
  std::shared_ptr<const Graph> body;
  /// Whether the first carried value is a scalar bool, and the loop also ends once that is false.
  bool is_conditional = false;
};

/// The node's operands are the carried values, the sequences and the loop invariants. Its results are the last carried
/// values, and then the stacked outputs. The body takes one row of each sequence, and gives one row of each output.
struct ScanSpec {
  std::shared_ptr<const Graph> body;
  int64_t carried;
  int64_t sequences;
  int64_t length;
  /// Whether the rows are visited from the last to the first. An output's row lies where its inputs' rows did.
  bool is_reversed = false;
};

/// Each branch's parameters have the types of the node's operands but the last; see `switch_case`.
struct CaseSpec {
  std::vector<std::shared_ptr<const Graph>> branches;
};

/// A bare integer is an axis (Iota and ArgSort: the count; BatchGather: the number of batch axes). A bare list is axes
/// (Reshape: the shape). DType is for Convert and Bitcast.
using Attributes = std::variant<std::monostate, int64_t, Axes, DType, Array, ParameterSpec, ScalarSpec, BroadcastSpec,
                                SliceSpec, PadSpec, ScatterSpec, DotSpec, WindowSpec, NormalizeSpec, WarpSpec,
                                AttentionSpec, CollectiveSpec, LoopSpec, ScanSpec, CaseSpec>;

}  // namespace fulltilt

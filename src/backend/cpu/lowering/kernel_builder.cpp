#include "backend/cpu/lowering/kernel_builder.h"

#include <algorithm>
#include <tuple>

#include "backend/cpu/lowering/instruction_list.h"
#include "core/check.h"
#include "core/integers.h"
#include "graph/scalars.h"

namespace fulltilt::cpu {
namespace {

using Kind = Instruction::Kind;

bool is_looped_reduction(const Node& node) { return is_reduction(node.op) && !is_unrolled(node); }

Index before_reshape(const Index& index, const Shape& from, const Shape& to) {
  Index source(from.size());
  size_t next = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    for (int64_t covered = 1; covered < from[axis]; covered *= to[next++]) {
      source[axis] = (source[axis] * to[next]) + index[next];
    }
  }
  return source;
}

/// Builds the instructions that compute one element of a tensor. In each method, `valid` is a bool instruction: where
/// it is false the index may lie outside the tensor, and the element is not used.
class KernelBuilder {
 public:
  KernelBuilder(const Shape& extents, const Inlining& inlining)
      : inlining_(inlining),
        list_(extents),
        extents_(extents),
        point_(identity_index(extents)),
        always_(list_.constant(1, DType::boolean)) {}

  void compute(const Tensor& root) {
    const Node& node = root.node();
    if (is_product(node.op)) {
      const ValueId sum = list_.add({.kind = Kind::product, .dtype = DType::float32});
      roots_.emplace(root, Store{root.dtype() == DType::float32 ? sum : list_.apply(Op::Convert, root.dtype(), {sum})});
    } else if (is_looped_reduction(node)) {
      roots_.emplace(root, Store{element(node.operands[0], point_, always_), node.op});
    } else {
      roots_.emplace(root, Store{computed(node, point_, always_)});
    }
  }

  BuiltKernel finish(const std::vector<Tensor>& outputs) const {
    BuiltKernel built;
    Kernel& kernel = built.kernel;
    kernel.extents = extents_;
    kernel.reduced.resize(extents_.size());
    for (const Tensor& output : outputs) {
      kernel.stores.push_back(roots_.at(output));
      for (const int64_t axis : iteration_space(output).reduced) kernel.reduced[axis] = true;
    }
    kernel.instructions = list_.needed_by(kernel.stores);
    TensorMap<int> numbers;
    for (Instruction& instruction : kernel.instructions) {
      if (instruction.kind != Kind::load) continue;
      const Tensor& tensor = loaded_[instruction.buffer];
      const auto [number, is_new] = numbers.try_emplace(tensor, static_cast<int>(numbers.size()));
      if (is_new) {
        built.inputs.push_back({tensor, true});
        kernel.input_sizes.push_back(tensor.size());
      }
      instruction.buffer = number->second;
      if (!instruction.operands.empty() || !is_own_element(tensor, instruction.affine)) {
        built.inputs[instruction.buffer].pointwise = false;
      }
    }
    return built;
  }

 private:
  bool is_own_element(const Tensor& x, const Affine& offset) const {
    return x.size() == element_count(extents_) && offset == row_major_offset(point_, extents_);
  }

  ValueId element(const Tensor& x, const Index& index, ValueId valid) {
    if (const Tensor base = under_reshapes(x); inlining_.is_stored(base) && base.node().op != Op::Scalar) {
      return load(base, row_major_offset(index, x.shape()), valid);
    }
    const auto key = std::tuple(x.node().id, index, valid);
    if (const auto known = elements_.find(key); known != elements_.end()) return known->second;
    return elements_[key] = computed(x.node(), index, valid);
  }

  ValueId load(const Tensor& x, const Affine& offset, ValueId valid) {
    // Fusion guarantees that only dead code asks a root for any element but the current point's.
    if (const auto root = roots_.find(x); root != roots_.end() && is_own_element(x, offset)) return root->second.value;
    const auto [number, is_new] = buffers_.try_emplace(x, static_cast<int>(loaded_.size()));
    if (is_new) loaded_.push_back(x);
    Instruction load{.kind = Kind::load, .dtype = x.dtype(), .affine = offset, .buffer = number->second};
    if (valid != always_) load.operands = {valid};
    return list_.add(std::move(load));
  }

  ValueId both(ValueId a, ValueId b) { return list_.apply(Op::And, DType::boolean, {a, b}); }

  ValueId computed(const Node& node, Index index, ValueId valid) {
    const TensorType& type = node.types[0];
    if (node.op == Op::Scalar) return list_.constant(node.get<ScalarSpec>().value, type.dtype);
    if (node.op == Op::Iota) return list_.index(index[0]);
    if (is_elementwise(node.op)) return elementwise(node, index, valid);
    if (is_reduction(node.op)) return unrolled_reduction(node, index, valid);
    const Tensor& x = node.operands[0];
    switch (node.op) {
      case Op::Broadcast: return element(x, pick(index, node.get<BroadcastSpec>().axes), valid);
      case Op::Reshape: return element(x, before_reshape(index, x.shape(), type.shape), valid);
      case Op::Transpose: return element(x, pick(index, inverse_permutation(node.get<Axes>())), valid);
      case Op::Reverse:
        for (const int64_t axis : node.get<Axes>()) index[axis] = Affine{x.extent(axis) - 1} + (index[axis] * -1);
        return element(x, index, valid);
      case Op::Slice:
        for (size_t axis = 0; axis < index.size(); ++axis) index[axis].constant += node.get<SliceSpec>().start[axis];
        return element(x, index, valid);
      case Op::Pad:
        return shifted_element(x, node.get<PadSpec>().before, index, valid,
                               list_.constant(node.get<PadSpec>().value, type.dtype));
      case Op::Concatenate: return concatenated(node, index, valid);
      case Op::Gather:
      case Op::BatchGather: return gathered(node, index, valid);
      default: fault(fmt::format("{} cannot be part of a fused loop", name(node.op)));
    }
  }

  ValueId elementwise(const Node& node, const Index& index, ValueId valid) {
    const auto at_index = [&](const Tensor& x) { return element(x, index, valid); };
    const DType dtype = node.types[0].dtype;
    // The graph decides what is contracted, not LLVM, so a value that two kernels both compute is the same in both.
    for (size_t i = 0; node.op == Op::Add && dtype == DType::float32 && i < 2; ++i) {
      const Node& term = node.operands[i].node();
      if (term.op != Op::Multiply || !inlining_.is_inlined_once(node.operands[i])) continue;
      const std::vector parts{at_index(term.operands[0]), at_index(term.operands[1]), at_index(node.operands[1 - i])};
      return list_.add({.kind = Kind::multiply_add, .dtype = dtype, .operands = parts});
    }
    std::vector<ValueId> operands(node.operands.size());
    std::ranges::transform(node.operands, operands.begin(), at_index);
    return list_.apply(node.op, dtype, std::move(operands));
  }

  ValueId unrolled_reduction(const Node& node, const Index& index, ValueId valid) {
    const Tensor& x = node.operands[0];
    const auto& axes = node.get<Axes>();
    const Axes order = inverse_permutation(join(other_axes(x.rank(), axes), axes));
    const auto at_cell = [&](const Shape& cell) {
      Index full = index;
      for (const int64_t position : cell) full.push_back({position});
      return element(x, pick(full, order), valid);
    };
    Shape cell(axes.size(), 0);
    ValueId total = at_cell(cell);
    while (next_index(cell, pick(x.shape(), axes))) {
      total = list_.apply(combiner(node.op), x.dtype(), {total, at_cell(cell)});
    }
    return total;
  }

  /// The element at `index` when `x` is shifted to begin at `start`, or `outside` beyond the edges of `x`.
  ValueId shifted_element(const Tensor& x, const Shape& start, Index index, ValueId valid, ValueId outside) {
    ValueId inside = always_;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      index[axis].constant -= start[axis];
      inside = both(inside, list_.is_inside(index[axis], x.extent(axis)));
    }
    if (list_.known_truth(inside) == false) return outside;
    return list_.apply(Op::Select, x.dtype(), {inside, element(x, index, both(valid, inside)), outside});
  }

  ValueId concatenated(const Node& node, const Index& index, ValueId valid) {
    const int64_t axis = node.get<int64_t>();
    Shape start(index.size(), 0);
    ValueId value = list_.constant(0, node.types[0].dtype);
    for (const Tensor& part : node.operands) {
      value = shifted_element(part, start, index, valid, value);
      start[axis] += part.extent(axis);
    }
    return value;
  }

  ValueId gathered(const Node& node, Index index, ValueId valid) {
    const Tensor& x = node.operands[0];
    const int64_t axis = node.get<int64_t>();
    const auto first = index.begin() + (node.op == Op::BatchGather ? 0 : axis);
    const auto last = first + node.operands[1].rank();
    const Affine position = list_.clamped(element(node.operands[1], {first, last}, valid), x.extent(axis));
    index.insert(index.erase(index.begin() + axis, last), position);
    return element(x, index, valid);
  }

  const Inlining& inlining_;
  InstructionList list_;
  Shape extents_;
  Index point_;
  ValueId always_;
  TensorMap<Store> roots_;
  TensorMap<int> buffers_;
  std::vector<Tensor> loaded_;
  std::map<std::tuple<uint64_t, Index, ValueId>, ValueId> elements_;
};

}  // namespace

IterationSpace iteration_space(const Tensor& root) {
  const Node& node = root.node();
  if (is_looped_reduction(node)) return {node.operands[0].shape(), node.get<Axes>()};
  return {root.shape(), {}};
}

BuiltKernel build_kernel(const std::vector<Tensor>& roots, const std::vector<Tensor>& outputs,
                         const Inlining& inlining) {
  KernelBuilder builder(iteration_space(roots[0]).extents, inlining);
  for (const Tensor& root : roots) builder.compute(root);
  BuiltKernel built = builder.finish(outputs);
  if (const Node& first = roots[0].node(); is_product(first.op)) {
    built.kernel.depthwise = as_depthwise(first);
    if (!built.kernel.depthwise) built.kernel.gemm = as_kernel_gemm(first);
    for (const Tensor& operand : gemm_operands(first)) built.inputs.push_back({under_reshapes(operand), false});
  }
  collapse_axes(built.kernel);
  return built;
}

}  // namespace fulltilt::cpu

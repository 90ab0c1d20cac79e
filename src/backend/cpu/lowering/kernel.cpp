#include "backend/cpu/lowering/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "core/integers.h"
#include "graph/print.h"

namespace fulltilt::cpu {
namespace {

using Kind = Instruction::Kind;

template <class Key>
void add_terms(std::map<Key, int64_t>& total, const std::map<Key, int64_t>& terms) {
  for (const auto& [key, multiple] : terms) {
    total[key] += multiple;
    if (total[key] == 0) total.erase(key);
  }
}

/// Removes an axis whose extent is 1, or has just been folded into the next axis.
void remove_axis(Kernel& kernel, int64_t removed) {
  kernel.extents.erase(kernel.extents.begin() + removed);
  kernel.reduced.erase(kernel.reduced.begin() + removed);
  for (Instruction& instruction : kernel.instructions) {
    std::map<int64_t, int64_t> axes;
    for (const auto& [axis, stride] : instruction.affine.axes) {
      if (axis != removed) axes[axis > removed ? axis - 1 : axis] = stride;
    }
    instruction.affine.axes = std::move(axes);
  }
}

bool is_contiguous_with_next(const Kernel& kernel, int64_t axis) {
  return kernel.reduced[axis] == kernel.reduced[axis + 1] &&
         std::ranges::all_of(kernel.instructions, [&](const Instruction& instruction) {
           return instruction.affine.stride(axis) == instruction.affine.stride(axis + 1) * kernel.extents[axis + 1];
         });
}

std::string text_of(const Affine& affine) {
  std::string text = std::to_string(affine.constant);
  for (const auto& [axis, multiple] : affine.axes) text += fmt::format(" + {}*i{}", multiple, axis);
  for (const auto& [value, multiple] : affine.values) text += fmt::format(" + {}*%{}", multiple, value);
  return text;
}

std::string text_of(const Instruction& instruction) {
  switch (instruction.kind) {
    case Kind::constant:
      if (instruction.dtype == DType::float32) return fmt::format("{}", std::bit_cast<float>(instruction.bits));
      return std::to_string(instruction.bits);
    case Kind::index: return text_of(instruction.affine);
    case Kind::load: return fmt::format("input{}[{}]", instruction.buffer, text_of(instruction.affine));
    case Kind::product: return "product";
    case Kind::apply: return std::string(name(instruction.op));
    case Kind::multiply_add: return "multiply_add";
  }
  fault("unknown instruction");
}

}  // namespace

Affine operator+(Affine a, const Affine& b) {
  a.constant += b.constant;
  add_terms(a.axes, b.axes);
  add_terms(a.values, b.values);
  return a;
}

Affine operator*(Affine a, int64_t factor) {
  if (factor == 0) return {};
  a.constant *= factor;
  for (auto& term : a.axes) term.second *= factor;
  for (auto& term : a.values) term.second *= factor;
  return a;
}

Index identity_index(const Shape& extents) {
  Index index(extents.size());
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    if (extents[axis] > 1) index[axis].axes[axis] = 1;
  }
  return index;
}

Affine row_major_offset(const Index& index, const Shape& shape) {
  Affine offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = (offset * shape[axis]) + index[axis];
  return offset;
}

bool only_splits_axes(const Shape& from, const Shape& to) {
  const Shape boundaries = join(row_major_strides(to), {1, element_count(to)});
  return std::ranges::all_of(row_major_strides(from), [&](int64_t stride) { return contains(boundaries, stride); });
}

std::vector<ValueId> Instruction::dependencies() const {
  std::vector<ValueId> all = operands;
  for (const auto& term : affine.values) all.push_back(term.first);
  return all;
}

int64_t Kernel::kept_count() const {
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank(); ++axis) count *= reduced[axis] ? 1 : extents[axis];
  return count;
}

Affine Kernel::offset_of(const Store& store) const {
  Shape shape = extents;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (store.reduction && reduced[axis]) shape[axis] = 1;
  }
  return row_major_offset(identity_index(shape), shape);
}

std::vector<std::pair<int64_t, DType>> Kernel::pointwise_arguments() const {
  std::vector<std::pair<int64_t, DType>> found;
  const Affine own = offset_of({0});
  for (const Instruction& load : instructions) {
    if (load.kind == Kind::load && load.affine == own) found.emplace_back(load.buffer, load.dtype);
  }
  for (int64_t i = 0; i < std::ssize(stores); ++i) {
    if (!stores[i].reduction) found.emplace_back(first_store_argument() + i, instructions[stores[i].value].dtype);
  }
  return found;
}

int64_t cycles_of(Op op, DType dtype) {
  switch (op) {
    case Op::Divide: return dtype == DType::float32 ? 6 : 2;
    case Op::Sqrt: return 9;
    case Op::Rsqrt: return 15;
    case Op::Exp:
    case Op::Expm1: return 20;
    case Op::Log:
    case Op::Log1p:
    case Op::Tanh:
    case Op::Erf:
    case Op::Logistic: return 32;
    case Op::Sin:
    case Op::Cos:
    case Op::Power:
    case Op::Remainder: return 300;
    case Op::MultiplyHigh: return 3;
    default: return 1;
  }
}

int64_t Kernel::cycles() const {
  // Loads and stores are costed as hits in the L2 cache.
  int64_t total = 3 * std::ssize(stores);
  for (const Instruction& instruction : instructions) {
    if (instruction.kind == Instruction::Kind::load) total += 2;
    if (instruction.kind >= Instruction::Kind::apply) total += cycles_of(instruction.op, instruction.dtype);
  }
  return total;
}

void collapse_axes(Kernel& kernel) {
  const int64_t pinned = kernel.has_product() ? 1 : 0;
  for (int64_t axis = kernel.rank() - pinned - 1; axis >= 0; --axis) {
    if (kernel.extents[axis] == 1) {
      remove_axis(kernel, axis);
    } else if (axis + 1 < kernel.rank() - pinned && is_contiguous_with_next(kernel, axis)) {
      kernel.extents[axis + 1] *= kernel.extents[axis];
      remove_axis(kernel, axis);
    }
  }
  if (kernel.extents.empty()) {
    kernel.extents = {1};
    kernel.reduced = {false};
  }
}

std::string to_string(const Kernel& kernel) {
  std::string text = "for";
  for (int64_t axis = 0; axis < kernel.rank(); ++axis) {
    text += fmt::format(" i{}<{}{}", axis, kernel.extents[axis], kernel.reduced[axis] ? "(reduced)" : "");
  }
  text += fmt::format(", inputs of {}\n", fulltilt::to_string(kernel.input_sizes));
  if (const auto& p = kernel.gemm) {
    text += fmt::format("  product of {} x [{}, {}]{} by [{}, {}]{}\n", p->batch, p->m, p->k,
                        p->a_transposed ? "T" : "", p->k, p->n, p->b_transposed ? "T" : "");
    if (p->paired) text += fmt::format("  in pairs of bfloat16{}\n", p->has_odd_tail ? ", and a single" : "");
    if (p->gap_rows > 0) text += fmt::format("  with {} row(s) between matrices\n", p->gap_rows);
    if (p->may_keep_b) text += "  with a B that may stay packed\n";
    if (p->conv) {
      const auto& [op, spec] = *p->conv;
      text += fmt::format("  as {} of {} {}\n", name(op), fulltilt::to_string(spec.input), describe(spec));
    }
    text += fmt::format("  in {} slice(s), for {} thread(s)\n", p->k_splits, p->threads);
  }
  if (const auto& p = kernel.depthwise) {
    text += fmt::format("  depthwise {} of {} {}\n", name(p->op),
                        fulltilt::to_string(TensorType{p->dtype, p->spec.input}), describe(p->spec));
  }
  if (kernel.transform) text += fmt::format("  {}\n", to_string(*kernel.transform));
  for (size_t id = 0; id < kernel.instructions.size(); ++id) {
    const Instruction& instruction = kernel.instructions[id];
    text += fmt::format("  %{} = {} {}", id, fulltilt::to_string(instruction.dtype), text_of(instruction));
    for (const ValueId operand : instruction.operands) text += fmt::format(" %{}", operand);
    text += "\n";
  }
  for (const Store& store : kernel.stores) {
    text += fmt::format("  {} %{}\n", store.reduction ? name(*store.reduction) : "store", store.value);
  }
  return text;
}

}  // namespace fulltilt::cpu

// A fused loop, described by what it does at one point of its iteration space. It knows buffers only by number, so
// equal kernels from different parts of a graph compare equal.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/cpu/lowering/depthwise.h"
#include "backend/cpu/lowering/gemm.h"
#include "backend/cpu/lowering/tile_transform.h"
#include "graph/op.h"

namespace fulltilt::cpu {

/// The position of an instruction in its kernel.
using ValueId = int;

/// A constant plus multiples of loop coordinates plus multiples of int32 instructions. No multiple is zero.
struct Affine {
  int64_t constant = 0;
  std::map<int64_t, int64_t> axes{};
  std::map<ValueId, int64_t> values{};

  bool is_constant() const { return axes.empty() && values.empty(); }
  int64_t stride(int64_t axis) const { return axes.contains(axis) ? axes.at(axis) : 0; }

  friend auto operator<=>(const Affine&, const Affine&) = default;
};

Affine operator+(Affine a, const Affine& b);
Affine operator*(Affine a, int64_t factor);

/// One coordinate for each axis of a tensor.
using Index = std::vector<Affine>;

/// The index whose coordinates are the loop variables.
Index identity_index(const Shape& extents);
Affine row_major_offset(const Index& index, const Shape& shape);

/// Whether each axis of `from` is a run of whole axes of `to`, so that an index into `to` maps back affinely.
bool only_splits_axes(const Shape& from, const Shape& to);

struct Instruction {
  enum class Kind : uint8_t {
    /// `bits`, of any type but int32.
    constant,
    /// `affine`, as int32.
    index,
    /// Element `affine` of input `buffer`. Where a bool operand is given and false, nothing is read.
    load,
    /// This point's element of the kernel's GEMM or depthwise convolution.
    product,
    /// An element-wise primitive.
    apply,
    /// a * b + c, rounded once where the processor can.
    multiply_add,
  };

  Kind kind;
  DType dtype;
  Op op = Op::Scalar;
  std::vector<ValueId> operands{};
  uint32_t bits = 0;
  Affine affine{};
  int buffer = 0;

  /// The operands, and the instructions that `affine` names.
  std::vector<ValueId> dependencies() const;

  friend auto operator<=>(const Instruction&, const Instruction&) = default;
};

/// Writes row-major over the whole space or, with a reduction, over the axes that are not reduced.
struct Store {
  ValueId value;
  std::optional<Op> reduction{};
};

/// A kernel's arguments are its inputs, then the two operands of any product, then a buffer for each store.
struct Kernel {
  Shape extents;
  /// Whether each axis is reduced. All of a kernel's reductions are over the same axes.
  std::vector<bool> reduced;
  /// The element count of each input.
  std::vector<int64_t> input_sizes;
  std::vector<Instruction> instructions;
  std::vector<Store> stores;
  /// With a GEMM, the instructions are its epilogue. C has the shape `extents`, whose last axis is N, and any
  /// reductions are sums over M.
  std::optional<Gemm> gemm{};
  /// In place of a GEMM, with the channels for N.
  std::optional<Depthwise> depthwise{};
  /// Likewise. Its two operands are the images and the spectra; an inverse transform has no use for the first.
  std::optional<TileTransform> transform{};

  bool has_product() const { return gemm || depthwise || transform; }
  int64_t rank() const { return std::ssize(extents); }
  int64_t first_store_argument() const { return std::ssize(input_sizes) + (has_product() ? 2 : 0); }
  int64_t argument_count() const {
    return first_store_argument() + std::ssize(stores) + (gemm && gemm->may_keep_b ? 2 : 0);
  }
  /// How many results each reduction has.
  int64_t kept_count() const;
  /// Where a store writes at the current point.
  Affine offset_of(const Store& store) const;
  /// The number and the type of each argument that has one element for each point.
  std::vector<std::pair<int64_t, DType>> pointwise_arguments() const;
  /// A rough cost of the instructions, for one vector.
  int64_t cycles() const;
};

/// A rough cost of an element-wise primitive, for one vector.
int64_t cycles_of(Op op, DType dtype);

/// Merges neighbouring axes that are contiguous in every access. At least one axis is left.
void collapse_axes(Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace fulltilt::cpu

#include "backend/cpu/codegen/elemental_emitter.h"

#include <algorithm>

#include "backend/cpu/codegen/arithmetic.h"
#include "backend/cpu/codegen/float_functions.h"
#include "backend/cpu/codegen/tiling.h"
#include "core/check.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;
using Kind = Instruction::Kind;

bool is_vector(const Value* value) { return value->getType()->isVectorTy(); }

}  // namespace

ElementalEmitter::ElementalEmitter(FunctionBuilder& ir, const Kernel& kernel, int64_t lanes)
    : ir_(&ir), kernel_(&kernel), lanes_(lanes), coordinates_(kernel.rank()), values_(kernel.instructions.size()) {
  emit_ready();
}

ElementalEmitter ElementalEmitter::at(int64_t axis, Value* coordinate, Value* mask) const {
  ElementalEmitter inner = *this;
  inner.coordinates_[axis] = coordinate;
  if (axis == kernel_->rank() - 1) inner.mask_ = mask;
  inner.emit_ready();
  return inner;
}

ElementalEmitter ElementalEmitter::at_row(Value* row) const {
  ElementalEmitter inner = *this;
  std::ranges::copy(ir_->unflatten(row, {kernel_->extents.begin(), kernel_->extents.end() - 1}),
                    inner.coordinates_.begin());
  inner.emit_ready();
  return inner;
}

ElementalEmitter ElementalEmitter::with_product(Value* vector) const {
  ElementalEmitter inner = *this;
  inner.product_ = vector;
  inner.emit_ready();
  return inner;
}

void ElementalEmitter::emit_ready() {
  for (size_t id = 0; id < values_.size(); ++id) {
    const Instruction& instruction = kernel_->instructions[id];
    if (values_[id] == nullptr && is_ready(instruction)) values_[id] = emit(instruction);
  }
}

bool ElementalEmitter::is_ready(const Instruction& instruction) const {
  if (instruction.kind == Kind::product) return product_ != nullptr;
  return std::ranges::all_of(instruction.affine.axes,
                             [&](const auto& term) { return coordinates_[term.first] != nullptr; }) &&
         std::ranges::all_of(instruction.dependencies(), [&](ValueId id) { return values_[id] != nullptr; });
}

Value* ElementalEmitter::emit(const Instruction& instruction) const {
  llvm::Type* type = ir_->type_of(instruction.dtype);
  llvm::SmallVector<Value*, 3> operands;
  if (instruction.kind != Kind::load) {
    const bool varies = std::ranges::any_of(instruction.operands, [&](ValueId id) { return is_vector(values_[id]); });
    for (const ValueId id : instruction.operands) operands.push_back(varies ? vector(id) : values_[id]);
  }
  switch (instruction.kind) {
    case Kind::constant: return ir_->CreateBitCast(ir_->getIntN(type->getScalarSizeInBits(), instruction.bits), type);
    case Kind::index: {
      const Affine& affine = instruction.affine;
      Value* wide = lane_stride(affine) != 0 || has_vector_terms(affine) ? all_lanes(affine) : first_lane(affine);
      return ir_->CreateTrunc(wide, wide->getType()->getWithNewType(type));
    }
    case Kind::load: {
      Value* stored = emit_load(instruction);
      if (instruction.dtype == DType::bfloat16) return ir_->widened(stored);
      return instruction.dtype == DType::boolean ? ir_->CreateIsNotNull(stored) : stored;
    }
    case Kind::product: return product_;
    case Kind::apply:
      return emit_primitive(*ir_, instruction.op, kernel_->instructions[instruction.operands.back()].dtype,
                            instruction.dtype, operands);
    case Kind::multiply_add:
      return FloatFunctions(*ir_, operands[0]->getType()).multiply_add(operands[0], operands[1], operands[2]);
  }
  fault("unknown instruction");
}

Value* ElementalEmitter::emit_load(const Instruction& load) const {
  llvm::Type* element = memory_type(load.dtype);
  Value* buffer = ir_->buffer(load.buffer);
  const int64_t stride = lane_stride(load.affine);
  const bool is_scattered = has_vector_terms(load.affine) || (stride != 0 && stride != 1);
  if (stride == 0 && !is_scattered) {
    Value* offset = first_lane(load.affine);
    // Where the load is not valid its value is not used, so any element will do.
    if (!load.operands.empty() || may_be_outside_) {
      offset =
          ir_->CreateBinaryIntrinsic(llvm::Intrinsic::umin, offset, ir_->number(kernel_->input_sizes[load.buffer] - 1));
    }
    return ir_->CreateLoad(element, ir_->CreateGEP(element, buffer, offset));
  }
  Value* mask = mask_;
  for (const ValueId valid : load.operands)
    mask = mask == nullptr ? vector(valid) : ir_->CreateAnd(mask, vector(valid));
  llvm::Type* type = FunctionBuilder::vector_of(element, lanes_);
  if (!is_scattered) return ir_->load_vector(type, ir_->CreateGEP(element, buffer, first_lane(load.affine)), mask);
  return ir_->CreateMaskedGather(type, ir_->CreateGEP(element, buffer, all_lanes(load.affine)),
                                 llvm::Align(byte_size(load.dtype)), mask, llvm::Constant::getNullValue(type));
}

bool ElementalEmitter::has_vector_terms(const Affine& affine) const {
  return std::ranges::any_of(affine.values, [&](const auto& term) { return is_vector(values_[term.first]); });
}

Value* ElementalEmitter::first_lane(const Affine& affine) const {
  Value* total = ir_->number(0);
  for (const auto& [id, multiple] : affine.values) {
    if (!is_vector(values_[id]))
      total = ir_->plus(total, ir_->times(ir_->CreateSExt(values_[id], total->getType()), multiple));
  }
  for (const auto& [axis, multiple] : affine.axes) total = ir_->plus(total, ir_->times(coordinates_[axis], multiple));
  return ir_->plus(total, affine.constant);
}

Value* ElementalEmitter::all_lanes(const Affine& affine) const {
  const auto scaled = [&](Value* lanes, int64_t multiple) {
    return ir_->CreateMul(lanes, ir_->splat(ir_->number(multiple), lanes_));
  };
  Value* total =
      ir_->CreateAdd(ir_->splat(first_lane(affine), lanes_), scaled(ir_->lane_numbers(lanes_), lane_stride(affine)));
  for (const auto& [id, multiple] : affine.values) {
    if (is_vector(values_[id]))
      total = ir_->CreateAdd(total, scaled(ir_->CreateSExt(values_[id], total->getType()), multiple));
  }
  return total;
}

void ElementalEmitter::write(size_t store, Value* value, Value* shift) const {
  const Store& target = kernel_->stores[store];
  llvm::Type* element = memory_type(kernel_->instructions[target.value].dtype);
  Value* offset = first_lane(kernel_->offset_of(target));
  Value* address = ir_->CreateGEP(element, ir_->buffer(kernel_->first_store_argument() + static_cast<int64_t>(store)),
                                  shift == nullptr ? offset : ir_->plus(offset, shift));
  llvm::Type* type = value->getType()->getWithNewType(element);
  Value* stored =
      element->isIntegerTy(16)
          ? ir_->CreateTrunc(ir_->CreateLShr(ir_->CreateBitCast(value, type->getWithNewBitWidth(32)), 16), type)
          : ir_->CreateZExtOrBitCast(value, type);
  ir_->store_vector(stored, address, is_vector(value) ? mask_ : nullptr);
}

void ElementalEmitter::prefetch_gathered(int64_t axis, int64_t distance, Value* first, Value* last) const {
  std::optional<ElementalEmitter> ahead;
  for (const Instruction& load : kernel_->instructions) {
    if (load.kind != Kind::load || load.affine.values.empty() || !exceeds_cache(kernel_->input_sizes[load.buffer]))
      continue;
    const int64_t stride = lane_stride(load.affine);
    const auto is_known = [&](const auto& term) { return values_[term.first] != nullptr; };
    if ((stride != 0 && stride != 1) || !std::ranges::all_of(load.affine.values, is_known)) continue;
    if (!ahead) {
      ahead = *this;
      ahead->may_be_outside_ = true;
      std::ranges::fill(ahead->values_, nullptr);
      *ahead = ahead->at(axis, ir_->plus(coordinates_[axis], distance));
      ahead->coordinates_.back() = ir_->number(0);
    }
    Value* row = ahead->first_lane(load.affine);
    const auto fetch = [&](Value* column) {
      ir_->prefetch(ir_->CreateGEP(memory_type(load.dtype), ir_->buffer(load.buffer), ir_->plus(row, column)));
    };
    if (stride == 0) {
      fetch(ir_->number(0));
    } else {
      ir_->loop(first, last, static_cast<int64_t>(cache_line / byte_size(load.dtype)), fetch);
    }
  }
}

void ElementalEmitter::prefetch_elements(int64_t distance) const {
  Value* offset = ir_->plus(first_lane(kernel_->offset_of({0})), distance);
  for (const auto& [argument, dtype] : kernel_->pointwise_arguments())
    ir_->prefetch(ir_->CreateGEP(memory_type(dtype), ir_->buffer(argument), offset));
}

void ElementalEmitter::write_elements() const {
  for (size_t i = 0; i < kernel_->stores.size(); ++i) {
    if (!kernel_->stores[i].reduction) write(i, vector(kernel_->stores[i].value));
  }
}

}  // namespace fulltilt::cpu

#include "backend/cpu/codegen/function_builder.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include "backend/cpu/codegen/emit.h"
#include "core/memory.h"

namespace fulltilt::cpu {

using llvm::Value;

namespace {

/// The active lanes of a constant mask, if they are a prefix of the vector. Empty for any other mask.
std::vector<int> leading_lanes(Value* mask) {
  const auto* known = llvm::dyn_cast<llvm::Constant>(mask);
  const auto lanes = static_cast<int>(llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements());
  if (known == nullptr) return {};
  std::vector<int> leading;
  for (int lane = 0; lane < lanes; ++lane) {
    if (known->getAggregateElement(lane)->isOneValue()) leading.push_back(lane);
  }
  return !leading.empty() && leading.back() + 1 == std::ssize(leading) ? leading : std::vector<int>{};
}

}  // namespace

FunctionBuilder::FunctionBuilder(llvm::Module& module, int64_t buffers, const Target& target)
    : IRBuilder(module.getContext()),
      function_(llvm::Function::Create(
          llvm::FunctionType::get(getVoidTy(), {getPtrTy(), getPtrTy(), getInt64Ty(), getInt64Ty()}, false),
          llvm::Function::ExternalLinkage, "kernel", module)),
      target_(target) {
  function_->addFnAttr(llvm::Attribute::NoUnwind);
  // Without these attributes, LLVM splits 512-bit vectors on the processors where its own vectoriser would avoid them.
  function_->addFnAttr("prefer-vector-width", "512");
  function_->addFnAttr("min-legal-vector-width", "512");
  SetInsertPoint(new_block());
  for (int64_t i = 0; i < buffers; ++i) {
    buffers_.push_back(CreateLoad(getPtrTy(), CreateConstGEP1_64(getPtrTy(), function_->getArg(0), i)));
  }
}

llvm::Type* FunctionBuilder::type_of(DType dtype) {
  // In a register, bfloat16 is the float32 of the same value.
  if (dtype == DType::float32 || dtype == DType::bfloat16) return getFloatTy();
  return getIntNTy(dtype == DType::boolean ? 1 : 8 * byte_size(dtype));
}

Value* FunctionBuilder::widened(Value* bfloat16) {
  Value* bits = CreateShl(CreateZExt(bfloat16, bfloat16->getType()->getWithNewBitWidth(32)), 16);
  return CreateBitCast(bits, bits->getType()->getWithNewType(getFloatTy()));
}

std::vector<Value*> FunctionBuilder::unflatten(Value* position, const Shape& extents) {
  std::vector<Value*> coordinates(extents.size());
  for (int64_t axis = std::ssize(extents) - 1; axis >= 0; --axis) {
    if (extents[axis] == 1) {
      coordinates[axis] = number(0);
    } else if (axis == 0) {
      coordinates[axis] = position;
    } else {
      coordinates[axis] = CreateURem(position, number(extents[axis]));
      position = CreateUDiv(position, number(extents[axis]));
    }
  }
  return coordinates;
}

Value* FunctionBuilder::splat(Value* value, int64_t lanes) {
  return value->getType()->isVectorTy() ? value : CreateVectorSplat(lanes, value);
}

llvm::Constant* FunctionBuilder::lane_numbers(int64_t lanes) {
  std::vector<llvm::Constant*> numbers(lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) numbers[lane] = getInt64(lane);
  return llvm::ConstantVector::get(numbers);
}

Value* FunctionBuilder::first_lanes(Value* count, int64_t lanes) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
      known != nullptr && known->getSExtValue() >= lanes) {
    return nullptr;
  }
  return CreateICmpSLT(lane_numbers(lanes), splat(count, lanes));
}

Value* FunctionBuilder::load_vector(llvm::Type* type, Value* address, Value* mask) {
  const llvm::Align alignment(type->getScalarSizeInBits() / 8);
  if (mask == nullptr) return CreateAlignedLoad(type, address, alignment);
  return CreateMaskedLoad(type, address, alignment, mask, llvm::Constant::getNullValue(type));
}

void FunctionBuilder::store_vector(Value* value, Value* address, Value* mask) {
  const llvm::Align alignment(value->getType()->getScalarSizeInBits() / 8);
  if (mask == nullptr) {
    CreateAlignedStore(value, address, alignment);
  } else if (const std::vector<int> lanes = leading_lanes(mask); !lanes.empty()) {
    // A masked store is slow on AMD's processors, and on any processor it stalls a later load of the next row, which it
    // overlaps.
    CreateAlignedStore(CreateShuffleVector(value, lanes), address, alignment);
  } else {
    CreateMaskedStore(value, address, alignment, mask);
  }
}

void FunctionBuilder::prefetch(Value* address, bool is_written) {
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()},
                  {address, getInt32(is_written ? 1 : 0), getInt32(is_written ? 3 : 2), getInt32(1)});
}

Value* FunctionBuilder::table(const std::vector<int64_t>& entries) {
  llvm::Constant* value = llvm::ConstantDataArray::get(getContext(), entries);
  llvm::Module& module = *function_->getParent();
  auto* global = llvm::cast<llvm::GlobalVariable>(
      module.getOrInsertGlobal("table" + std::to_string(module.global_size()), value->getType()));
  global->setInitializer(value);
  global->setConstant(true);
  global->setLinkage(llvm::GlobalValue::PrivateLinkage);
  return global;
}

llvm::AllocaInst* FunctionBuilder::variable(Value* initial) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  llvm::AllocaInst* slot = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(initial->getType());
  CreateStore(initial, slot);
  return slot;
}

Value* FunctionBuilder::floats_on_stack(int64_t count) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  llvm::AllocaInst* array = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(getFloatTy(), number(count));
  array->setAlignment(llvm::Align(cache_line));
  return array;
}

void FunctionBuilder::loop(Value* first, Value* last, int64_t step, llvm::function_ref<void(Value*)> body) {
  if (const auto* once = llvm::dyn_cast<llvm::ConstantInt>(first);
      once != nullptr && llvm::isa<llvm::ConstantInt>(last)) {
    const int64_t span = llvm::cast<llvm::ConstantInt>(last)->getSExtValue() - once->getSExtValue();
    if (span > 0 && span <= step) body(first);
    if (span <= step) return;
  }
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* start = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(CreateICmpSLT(first, last), start, after);
  SetInsertPoint(start);
  llvm::PHINode* counter = CreatePHI(getInt64Ty(), 2);
  counter->addIncoming(first, before);
  body(counter);
  Value* next = plus(counter, step);
  counter->addIncoming(next, GetInsertBlock());
  CreateCondBr(CreateICmpSLT(next, last), start, after);
  SetInsertPoint(after);
}

void FunctionBuilder::plain_loop(Value* first, Value* last, int64_t step, llvm::function_ref<void(Value*)> body) {
  loop(first, last, step, [&](Value* counter) {
    if (llvm::isa<llvm::Constant>(counter)) {
      body(counter);
      return;
    }
    auto* type = llvm::FunctionType::get(getInt64Ty(), {getInt64Ty()}, false);
    llvm::CallInst* copy = CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {counter});
    copy->setDoesNotAccessMemory();
    body(copy);
  });
}

void FunctionBuilder::branch(Value* condition, llvm::function_ref<void()> if_true,
                             llvm::function_ref<void()> if_false) {
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    if (const auto taken = known->isOne() ? if_true : if_false) taken();
    return;
  }
  const std::array arms{std::pair(new_block(), if_true), std::pair(new_block(), if_false)};
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, arms[0].first, arms[1].first);
  for (const auto& [block, body] : arms) {
    SetInsertPoint(block);
    if (body) body();
    CreateBr(after);
  }
  SetInsertPoint(after);
}

void FunctionBuilder::interleave(int64_t count, llvm::function_ref<void(int64_t)> body) {
  llvm::BasicBlock* block = GetInsertBlock();
  std::vector<std::vector<llvm::Instruction*>> rounds;
  for (int64_t i = 0; i < count; ++i) {
    llvm::Instruction* mark = CreateUnreachable();
    body(i);
    size_t round = 0;
    for (llvm::Instruction* next = mark->getNextNode(); next != nullptr; next = next->getNextNode()) {
      if (round == rounds.size()) rounds.emplace_back();
      rounds[round++].push_back(next);
    }
    mark->eraseFromParent();
  }
  for (const auto& round : rounds) {
    for (llvm::Instruction* instruction : round) instruction->moveBefore(*block, block->end());
  }
}

llvm::Function& emit_kernel(llvm::Module& module, const Kernel& kernel, const Target& target) {
  FunctionBuilder ir(module, kernel.argument_count(), target);
  if (kernel.gemm) {
    emit_gemm(ir, kernel, *kernel.gemm, target);
  } else if (kernel.depthwise) {
    emit_depthwise(ir, kernel, *kernel.depthwise, target);
  } else if (kernel.transform) {
    emit_transform(ir, kernel, *kernel.transform, target);
  } else {
    emit_loop_nest(ir, kernel, target);
  }
  ir.CreateRetVoid();
  return ir.function();
}

}  // namespace fulltilt::cpu

#include "backend/cpu/codegen/pack_b.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

Value* offset_of_column(FunctionBuilder& ir, const BPacking& packing, Value* column) {
  Value* width = ir.number(packing.nr);
  return ir.plus(ir.times(ir.CreateUDiv(column, width), packing.micro_panel_stride), ir.CreateURem(column, width));
}

}  // namespace

// Interleaving the top half with the bottom half log2(n) times does it.
std::vector<Value*> transposed_square(FunctionBuilder& ir, std::vector<Value*> rows) {
  const auto n = static_cast<int>(rows.size());
  std::array<std::vector<int>, 2> interleave;
  for (int lane = 0; lane < 2 * n; ++lane) interleave.at(lane / n).push_back((lane / 2) + (lane % 2 * n));
  for (int round = 1; round < n; round *= 2) {
    std::vector<Value*> mixed;
    for (int i = 0; i < n / 2; ++i) {
      for (const auto& half : interleave) mixed.push_back(ir.CreateShuffleVector(rows[i], rows[i + (n / 2)], half));
    }
    rows = mixed;
  }
  return rows;
}

void pack_b(FunctionBuilder& ir, const BPacking& packing) {
  ir.loop(ir.number(0), packing.kc, 1, [&](Value* k) {
    const OperandPointer from = packing.from.plus(ir, ir.times(k, packing.from_stride));
    Value* to = ir.floats(packing.to, ir.times(k, packing.nr));
    from.prefetch_ahead(ir, packing.from_stride, packing.columns);
    for (int64_t j = 0; j < packing.columns; j += packing.lanes) {
      Value* address = ir.floats(to, offset_of_column(ir, packing, ir.number(j)));
      ir.store_vector(from.plus(ir, j).load(ir, packing.lanes, packing.columns - j), address, nullptr);
    }
  });
}

void pack_b_transposed(FunctionBuilder& ir, const BPacking& packing) {
  const int64_t lanes = packing.lanes;
  llvm::Type* type = FunctionBuilder::vector_of(ir.getFloatTy(), lanes);
  const auto* known = llvm::dyn_cast<llvm::ConstantInt>(packing.kc);
  const bool is_ragged = known == nullptr || known->getSExtValue() % lanes != 0;
  ir.plain_loop(ir.number(0), ir.number(packing.columns), lanes, [&](Value* j) {
    ir.plain_loop(ir.number(0), packing.kc, lanes, [&](Value* k) {
      Value* mask = is_ragged ? ir.first_lanes(ir.CreateSub(packing.kc, k), lanes) : nullptr;
      std::vector<Value*> square;
      for (int64_t i = 0; i < lanes; ++i) {
        // Lanes beyond the last column repeat that column. Their results are never used.
        Value* column = packing.columns % lanes == 0 ? ir.plus(j, i) : ir.smin(ir.plus(j, i), packing.columns - 1);
        Value* from = ir.floats(packing.from.address, ir.plus(ir.times(column, packing.from_stride), k));
        square.push_back(ir.load_vector(type, from, mask));
      }
      square = transposed_square(ir, square);
      Value* corner = ir.floats(packing.to, ir.plus(ir.times(k, packing.nr), offset_of_column(ir, packing, j)));
      for (int64_t i = 0; i < lanes; ++i) ir.store_vector(square[i], ir.floats(corner, i * packing.nr), nullptr);
    });
  });
}

void clear_b_rows(FunctionBuilder& ir, const BPacking& packing, int64_t rows) {
  Value* zeros = llvm::Constant::getNullValue(FunctionBuilder::vector_of(ir.getFloatTy(), packing.nr));
  ir.loop(ir.smax(packing.kc, ir.number(0)), ir.number(rows), 1, [&](Value* k) {
    for (int64_t j = 0; j < packing.columns; j += packing.nr) {
      Value* offset = ir.plus(ir.times(k, packing.nr), offset_of_column(ir, packing, ir.number(j)));
      ir.store_vector(zeros, ir.floats(packing.to, offset), nullptr);
    }
  });
}

}  // namespace fulltilt::cpu

#include "backend/cpu/codegen/amx_tiles.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <bit>

#include "backend/cpu/codegen/gemm_operands.h"

namespace fulltilt::cpu {
namespace {

/// The operand of ldtilecfg.
struct TileConfig {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};

}  // namespace

using llvm::Value;

AmxTiles::AmxTiles(FunctionBuilder& ir, Amx kind, const std::array<int64_t, count>& rows)
    : ir_(ir), rows_(rows), row_type_(FunctionBuilder::vector_of(ir.getFloatTy(), amx_side)) {
  if (kind == Amx::emulated) {
    emulated_ = ir.floats_on_stack(count * amx_side * amx_side);
    return;
  }
  TileConfig config;
  for (size_t tile = 0; tile < rows.size(); ++tile) {
    config.rows.at(tile) = static_cast<uint8_t>(rows.at(tile));
    config.row_bytes.at(tile) = rows.at(tile) > 0 ? amx_side * sizeof(float) : 0;
  }
  const auto words = std::bit_cast<std::array<int64_t, 8>>(config);
  ir.CreateIntrinsic(llvm::Intrinsic::x86_ldtilecfg, {}, {ir.table({words.begin(), words.end()})});
}

Value* AmxTiles::emulated_row(int tile, Value* row) {
  return ir_.floats(emulated_, ir_.times(ir_.plus(row, tile * amx_side), amx_side));
}

void AmxTiles::for_each_row(int tile, llvm::function_ref<void(Value*)> body) {
  ir_.loop(ir_.number(0), ir_.number(rows_.at(tile)), 1, body);
}

void AmxTiles::zero(int tile) {
  if (emulated_ == nullptr) {
    ir_.CreateIntrinsic(llvm::Intrinsic::x86_tilezero, {}, {ir_.getInt8(tile)});
    return;
  }
  for_each_row(tile, [&](Value* row) {
    ir_.store_vector(llvm::Constant::getNullValue(row_type_), emulated_row(tile, row), nullptr);
  });
}

void AmxTiles::load(int tile, Value* address, int64_t stride, bool is_streamed) {
  if (emulated_ == nullptr) {
    ir_.CreateIntrinsic(is_streamed ? llvm::Intrinsic::x86_tileloaddt164 : llvm::Intrinsic::x86_tileloadd64, {},
                        {ir_.getInt8(tile), address, ir_.number(stride * int64_t{sizeof(float)})});
    return;
  }
  for_each_row(tile, [&](Value* row) {
    Value* lanes = ir_.load_vector(row_type_, ir_.floats(address, ir_.times(row, stride)), nullptr);
    ir_.store_vector(lanes, emulated_row(tile, row), nullptr);
  });
}

void AmxTiles::store(int tile, Value* address, int64_t stride) {
  if (emulated_ == nullptr) {
    ir_.CreateIntrinsic(llvm::Intrinsic::x86_tilestored64, {},
                        {ir_.getInt8(tile), address, ir_.number(stride * int64_t{sizeof(float)})});
    return;
  }
  for_each_row(tile, [&](Value* row) {
    Value* lanes = ir_.load_vector(row_type_, emulated_row(tile, row), nullptr);
    ir_.store_vector(lanes, ir_.floats(address, ir_.times(row, stride)), nullptr);
  });
}

void AmxTiles::multiply(int c, int a, int b) {
  if (emulated_ == nullptr) {
    ir_.CreateIntrinsic(llvm::Intrinsic::x86_tdpbf16ps, {}, {ir_.getInt8(c), ir_.getInt8(a), ir_.getInt8(b)});
    return;
  }
  for_each_row(c, [&](Value* m) {
    for_each_row(b, [&](Value* k) {
      Value* left = ir_.splat(ir_.CreateLoad(ir_.getFloatTy(), ir_.floats(emulated_row(a, m), k)), amx_side);
      Value* right = ir_.load_vector(row_type_, emulated_row(b, k), nullptr);
      Value* sums = ir_.load_vector(row_type_, emulated_row(c, m), nullptr);
      for (const LanePart part : {LanePart::lower_half, LanePart::upper_half})
        sums = multiply_accumulate(ir_, part, take_part(ir_, part, left), take_part(ir_, part, right), sums);
      ir_.store_vector(sums, emulated_row(c, m), nullptr);
    });
  });
}

void AmxTiles::release() {
  if (emulated_ == nullptr) ir_.CreateIntrinsic(llvm::Intrinsic::x86_tilerelease, {}, {});
}

}  // namespace fulltilt::cpu

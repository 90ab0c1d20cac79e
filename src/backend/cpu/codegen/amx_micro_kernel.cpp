#include "backend/cpu/codegen/amx_micro_kernel.h"

#include "backend/cpu/codegen/pack_b.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

// The registers: 2 x 2 of C, two of A and two of B.
int c_register(int i, int j) { return (2 * i) + j; }
int a_register(int i) { return 4 + i; }
int b_register(int j) { return 6 + j; }

std::array<int64_t, AmxTiles::count> register_rows(int64_t mr) {
  const int64_t upper = std::min(mr, amx_side);
  const int64_t lower = mr - upper;
  return {upper, upper, lower, lower, upper, lower, amx_side, amx_side};
}

}  // namespace

using llvm::Value;

AmxMicroKernel::AmxMicroKernel(FunctionBuilder& ir, const Gemm& gemm, const GemmTiling& tiling, Amx kind)
    : ir_(ir),
      gemm_(gemm),
      tiling_(tiling),
      row_type_(FunctionBuilder::vector_of(ir.getFloatTy(), amx_side)),
      tiles_(ir, kind, register_rows(tiling.mr)) {}

Value* AmxMicroKernel::packed_address(Value* tap, Value* k, Value* row) {
  Value* offset = ir_.plus(ir_.times(ir_.plus(ir_.times(tap, tiling_.kc), k), amx_tile_rows), ir_.times(row, amx_side));
  return ir_.floats(ir_.scratch(), ir_.plus(offset, tiling_.packed_a_offset));
}

Value* AmxMicroKernel::gathered_address(Value* k, int64_t row) {
  const int64_t start = tiling_.packed_a_offset + (tiling_.kc * amx_tile_rows);
  return ir_.floats(ir_.scratch(), ir_.plus(ir_.times(k, amx_tile_rows), start + row));
}

void AmxMicroKernel::pack_a(const OperandPointer& a, const TileOrigin& tile, Value* is_full, const KRange& range) {
  const int64_t mr = tiling_.mr;
  if (!gemm_.a_transposed) {
    pack_rows(a, tile, ir_.CreateSelect(is_full, ir_.number(mr), ir_.number(mr - 1)), range);
    return;
  }
  // Steps that fall on a convolution's padding, or beyond K, stay zero.
  ir_.loop(gemm_.conv ? ir_.number(0) : ir_.smax(range.count, ir_.number(0)), ir_.number(tiling_.kc), 1, [&](Value* k) {
    for (int64_t row = 0; row < mr; row += amx_side)
      ir_.store_vector(llvm::Constant::getNullValue(row_type_), gathered_address(k, row), nullptr);
  });
  ir_.branch(is_full, [&] { gather_steps(a, tile, mr, range); }, [&] { gather_steps(a, tile, mr - 1, range); });
  transpose_steps(range);
}

void AmxMicroKernel::pack_rows(const OperandPointer& a, const TileOrigin& tile, Value* rows, const KRange& range) {
  const bool is_ragged = gemm_.k / gemm_.k_taps() % amx_side != 0;
  for_each_k_segment(ir_, gemm_, tile, range, false, [&](const KSegment& segment) {
    ir_.loop(ir_.number(0), rows, 1, [&](Value* i) {
      const OperandPointer row = a.plus(ir_, ir_.plus(segment.a, ir_.times(i, gemm_.a_row_stride())));
      ir_.loop(ir_.number(0), segment.count, amx_side, [&](Value* k) {
        Value* mask = is_ragged ? ir_.first_lanes(ir_.CreateSub(segment.count, k), amx_side) : nullptr;
        ir_.store_vector(ir_.load_vector(row_type_, row.plus(ir_, k).address, mask), packed_address(segment.tap, k, i),
                         nullptr);
      });
    });
  });
}

void AmxMicroKernel::gather_steps(const OperandPointer& a, const TileOrigin& tile, int64_t rows, const KRange& range) {
  for_each_k_segment(ir_, gemm_, tile, range, false, [&](const KSegment& segment) {
    ir_.loop(ir_.number(0), segment.count, 1, [&](Value* k) {
      const OperandPointer step = a.plus(ir_, ir_.plus(segment.a, ir_.times(k, gemm_.a_k_stride())));
      step.prefetch_ahead(ir_, gemm_.a_k_stride(), rows);
      for (int64_t row = 0; row < rows; row += amx_side) {
        ir_.store_vector(step.plus(ir_, row).load(ir_, amx_side, rows - row),
                         gathered_address(ir_.plus(segment.first, k), row), nullptr);
      }
    });
  });
}

void AmxMicroKernel::transpose_steps(const KRange& range) {
  ir_.plain_loop(ir_.number(0), range.count, amx_side, [&](Value* k) {
    ir_.plain_loop(ir_.number(0), ir_.number(tiling_.mr), amx_side, [&](Value* row) {
      std::vector<Value*> square(amx_side);
      for (int64_t i = 0; i < amx_side; ++i)
        square[i] = ir_.load_vector(row_type_, ir_.floats(gathered_address(ir_.plus(k, i), 0), row), nullptr);
      square = transposed_square(ir_, square);
      for (int64_t i = 0; i < amx_side; ++i)
        ir_.store_vector(square[i], packed_address(ir_.number(0), k, ir_.plus(row, i)), nullptr);
    });
  });
}

void AmxMicroKernel::multiply(const TileOrigin& tile, const KRange& range, Value* b, int64_t columns, Value* c_buffer,
                              Value* is_first, PrefetchSchedule& prefetches) {
  const auto down = static_cast<int>(ceil_div(tiling_.mr, amx_side));
  const auto across = static_cast<int>(ceil_div(columns, amx_side));
  const auto for_each_sum = [&](llvm::function_ref<void(int, Value*)> body) {
    for (int i = 0; i < down; ++i) {
      for (int j = 0; j < across; ++j) body(c_register(i, j), ir_.floats(c_buffer, ((i * tiling_.nc) + j) * amx_side));
    }
  };
  const auto take_steps = [&](Value* tap) {
    ir_.loop(ir_.number(0), range.count, amx_side, [&](Value* k) {
      Value* b_rows = ir_.floats(b, ir_.times(ir_.plus(ir_.times(tap, tiling_.packed_b_rows), k), tiling_.nr));
      // Each load comes just before its first use, because a register cannot be loaded while it is being read.
      for (int i = 0; i < down; ++i) {
        tiles_.load(a_register(i), packed_address(tap, k, ir_.number(i * amx_side)), amx_side);
        for (int j = 0; j < across; ++j) {
          if (i == 0) tiles_.load(b_register(j), ir_.floats(b_rows, j * amx_side), tiling_.nr, true);
          tiles_.multiply(c_register(i, j), a_register(i), b_register(j));
        }
      }
      prefetches.next_burst();
    });
  };
  ir_.branch(
      is_first, [&] { for_each_sum([&](int sums, Value* /*address*/) { tiles_.zero(sums); }); },
      [&] { for_each_sum([&](int sums, Value* address) { tiles_.load(sums, address, tiling_.nc); }); });
  if (gemm_.a_transposed) {
    take_steps(ir_.number(0));
  } else {
    for_each_k_segment(ir_, gemm_, tile, range, false, [&](const KSegment& segment) { take_steps(segment.tap); });
  }
  for_each_sum([&](int sums, Value* address) { tiles_.store(sums, address, tiling_.nc); });
}

}  // namespace fulltilt::cpu

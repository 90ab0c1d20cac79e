// A GEMM in the manner of BLIS: loops over cache blocks around a register-tiled micro-kernel. The kernel's instructions
// are the epilogue, which runs on each tile of C after its last K block. `GemmTiling` describes the blocking.
#include "backend/cpu/codegen/amx_micro_kernel.h"
#include "backend/cpu/codegen/elemental_emitter.h"
#include "backend/cpu/codegen/emit.h"
#include "backend/cpu/codegen/gemm_operands.h"
#include "backend/cpu/codegen/k_segments.h"
#include "backend/cpu/codegen/pack_a.h"
#include "backend/cpu/codegen/pack_b.h"
#include "backend/cpu/codegen/prefetch_regions.h"
#include "backend/cpu/codegen/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

class GemmEmitter {
 public:
  GemmEmitter(FunctionBuilder& ir, const Kernel& kernel, const Gemm& gemm, const Target& target)
      : ir_(ir),
        kernel_(kernel),
        gemm_(gemm),
        tiling_(tile_gemm(kernel, gemm, target)),
        k_per_tap_(gemm.k / gemm.k_taps()),
        parts_(lane_parts(gemm.paired, target.has_fast_bfloat16, tiling_.lanes)),
        vector_type_(FunctionBuilder::vector_of(ir.getFloatTy(), tiling_.lanes)),
        outside_(ir, kernel, tiling_.lanes) {
    for (size_t i = 0; i < kernel.stores.size(); ++i) {
      if (kernel.stores[i].reduction) reductions_.push_back(i);
    }
    if (tiling_.packed_a_tiles > 0) a_packer_.emplace(ir, gemm, tiling_);
    if (tiling_.uses_amx) amx_.emplace(ir, gemm, tiling_, target.amx);
  }

  void emit() {
    ir_.plain_loop(ir_.first_task(), ir_.last_task(), 1, [&](Value* number) {
      // N varies fastest, so that consecutive tasks read the same part of A.
      const std::vector<Value*> index =
          ir_.unflatten(number, {gemm_.k_splits, gemm_.batch, tiling_.m_chunks, tiling_.n_panels});
      const int64_t width = tiling_.nc;
      const int64_t last_width = gemm_.n - ((tiling_.n_panels - 1) * width);
      const auto emit_with = [&](int64_t columns) {
        emit_task({index[0], index[1], index[2], ir_.times(index[3], width), columns});
      };
      Value* is_whole =
          last_width == width ? ir_.getTrue() : ir_.CreateICmpNE(index[3], ir_.number(tiling_.n_panels - 1));
      ir_.branch(is_whole, [&] { emit_with(width); }, [&] { emit_with(last_width); });
    });
    if (amx_) amx_->release();
  }

 private:
  struct Task {
    Value* k_split;
    Value* matrix;
    Value* chunk;
    Value* column;
    int64_t columns;
  };
  struct MicroPanel {
    Value* number;
    /// The first column, counted within the task's N panel.
    Value* column;
    int64_t columns;
  };
  /// A KC x NC block of B. `rows` and the strides describe it as the micro-kernel reads it, whether packed or in place.
  struct BBlock {
    Value* is_first;
    Value* is_last;
    KRange range;
    OperandPointer source;
    Value* rows;
    int64_t row_stride;
    int64_t tap_stride;
    int64_t micro_panel_stride;
  };
  struct Tile {
    TileOrigin origin;
    Value* in_chunk;
    Value* row_block;
    Value* is_full;
    Value* rows;
    /// The tile's part of the C buffer, in scratch memory.
    Value* c_buffer;
  };
  /// The MR x NR tile of C in registers, as vectors in row-major order.
  using Accumulators = std::vector<llvm::AllocaInst*>;

  /// The start of the task's matrix in A or in B.
  OperandPointer operand(const Task& task, bool is_a) {
    Value* buffer = ir_.buffer(std::ssize(kernel_.input_sizes) + (is_a ? 0 : 1));
    const int64_t pair_distance = is_a ? gemm_.a_pair_distance() : gemm_.b_pair_distance();
    if (!gemm_.has_odd_tail) {
      const int64_t side = is_a ? gemm_.m : gemm_.n;
      const bool has_rows_along_k = is_a ? !gemm_.a_transposed : gemm_.b_transposed;
      const int64_t floats = (gemm_.k * side) + (gemm_.gap_rows * (has_rows_along_k ? gemm_.k : side));
      return {ir_.floats(buffer, ir_.times(task.matrix, floats)), pair_distance};
    }
    const int64_t size = gemm_.size_with_odd_tail(pair_distance);
    const OperandPointer first = OperandPointer{buffer, pair_distance}.plus(ir_, ir_.times(task.matrix, size));
    return {first.address, pair_distance, first.plus(ir_, size).address};
  }
  Value* mask_of(int64_t columns) { return ir_.first_lanes(ir_.number(columns), tiling_.lanes); }
  Value* reduction_address(size_t reduction, Value* column) {
    return ir_.floats(ir_.scratch(),
                      ir_.plus(column, tiling_.reductions_offset + (static_cast<int64_t>(reduction) * tiling_.nc)));
  }

  void for_each_micro_panel(const Task& task, llvm::function_ref<void(const MicroPanel&)> body) {
    const int64_t width = tiling_.nr;
    const int64_t whole = task.columns / width;
    ir_.plain_loop(ir_.number(0), ir_.number(whole), 1, [&](Value* n) { body({n, ir_.times(n, width), width}); });
    if (task.columns % width != 0) body({ir_.number(whole), ir_.number(whole * width), task.columns % width});
  }

  /// Calls `body(reduction, column in the N panel, mask)` for each vector of each of the epilogue's reductions.
  void for_each_reduction_vector(const Task& task, llvm::function_ref<void(size_t, Value*, Value*)> body) {
    if (reductions_.empty()) return;
    for_each_micro_panel(task, [&](const MicroPanel& micro_panel) {
      for (size_t i = 0; i < reductions_.size(); ++i) {
        for (int64_t j = 0; j < micro_panel.columns; j += tiling_.lanes)
          body(i, ir_.plus(micro_panel.column, j), mask_of(micro_panel.columns - j));
      }
    });
  }

  void emit_task(const Task& task) {
    for_each_reduction_vector(task, [&](size_t i, Value* column, Value* /*mask*/) {
      ir_.store_vector(llvm::Constant::getNullValue(vector_type_), reduction_address(i, column), nullptr);
    });
    Value* first_tile = ir_.times(task.chunk, tiling_.mc_tiles);
    Value* last_tile = ir_.smin(ir_.plus(first_tile, tiling_.mc_tiles), tiling_.tiles);
    ir_.plain_loop(ir_.number(0), ir_.number(tiling_.k_blocks), 1, [&](Value* block_number) {
      const BBlock block = prepare_b_block(task, block_number);
      ir_.plain_loop(first_tile, last_tile, 1, [&](Value* number) {
        const Tile tile = locate_tile(number, first_tile);
        if (a_packer_) {
          a_packer_->pack(tile.row_block, ir_.CreateICmpEQ(number, first_tile), [&](KStepVisitor body) {
            PrefetchSchedule none(ir_);
            for_each_k_step(task, block, {tile.origin.position, ir_.number(0)}, none, body);
          });
        }
        if (amx_) amx_->pack_a(operand(task, true), tile.origin, tile.is_full, block.range);
        emit_tile(task, block, tile);
        if (!reductions_.empty()) ir_.branch(block.is_last, [&] { write_reductions(task, number); });
      });
    });
  }

  /// If the tile ends a run of `reduction_tiles`, moves the sums to that run's row of partial results.
  void write_reductions(const Task& task, Value* tile) {
    Value* each = ir_.number(tiling_.reduction_tiles);
    Value* next = ir_.plus(tile, 1);
    Value* ends_run =
        ir_.CreateOr(ir_.CreateIsNull(ir_.CreateURem(next, each)), ir_.CreateICmpEQ(next, ir_.number(tiling_.tiles)));
    ir_.branch(ends_run, [&] {
      Value* row = ir_.plus(ir_.times(task.matrix, tiling_.reduction_rows), ir_.CreateUDiv(tile, each));
      for_each_reduction_vector(task, [&](size_t i, Value* column, Value* mask) {
        Value* address = reduction_address(i, column);
        outside_.at(kernel_.rank() - 1, ir_.plus(task.column, column), mask)
            .write(reductions_[i], ir_.load_vector(vector_type_, address, nullptr), ir_.times(row, gemm_.n));
        ir_.store_vector(llvm::Constant::getNullValue(vector_type_), address, nullptr);
      });
    });
  }

  void emit_tile(const Task& task, const BBlock& block, const Tile& tile) {
    for_each_micro_panel(task, [&](const MicroPanel& micro_panel) {
      PrefetchSchedule prefetches = schedule_prefetches(task, block, tile, micro_panel);
      if (amx_) {
        amx_->multiply(tile.origin, block.range, b_of(block, micro_panel), micro_panel.columns,
                       ir_.floats(tile.c_buffer, micro_panel.column), block.is_first, prefetches);
      } else {
        ir_.branch(
            tile.is_full, [&] { emit_micro_kernel(task, block, tile, micro_panel, tiling_.mr, prefetches); },
            [&] { emit_micro_kernel(task, block, tile, micro_panel, tiling_.mr - 1, prefetches); });
      }
      ir_.branch(block.is_last, [&] { emit_epilogue(task, tile, micro_panel); });
    });
  }

  Value* b_of(const BBlock& block, const MicroPanel& micro_panel) {
    return ir_.floats(block.rows, ir_.times(micro_panel.number, block.micro_panel_stride));
  }

  Tile locate_tile(Value* number, Value* first_tile) {
    // Neighbouring positions read mostly the same pixels, so they vary fastest. But with A transposed the row blocks
    // do, because they share cache lines.
    const bool is_position_major = gemm_.a_transposed;
    const std::vector<Value*> pair =
        ir_.unflatten(number, is_position_major ? Shape{gemm_.positions(), tiling_.row_blocks}
                                                : Shape{tiling_.row_blocks, gemm_.positions()});
    Value* row_block = pair[is_position_major ? 1 : 0];
    Tile tile{.origin = {pair[is_position_major ? 0 : 1], first_row_of(ir_, tiling_, row_block)},
              .in_chunk = ir_.CreateSub(number, first_tile),
              .row_block = row_block,
              .is_full = ir_.getTrue(),
              .rows = ir_.number(tiling_.mr),
              .c_buffer = ir_.floats(ir_.scratch(), tiling_.c_buffer_offset)};
    if (tiling_.full_row_blocks < tiling_.row_blocks) {
      tile.is_full = ir_.CreateICmpSLT(row_block, ir_.number(tiling_.full_row_blocks));
      tile.rows = ir_.CreateSelect(tile.is_full, tile.rows, ir_.number(tiling_.mr - 1));
    }
    if (tiling_.k_blocks > 1)
      tile.c_buffer = ir_.floats(tile.c_buffer, ir_.times(tile.in_chunk, tiling_.mr * tiling_.nc));
    return tile;
  }

  BBlock prepare_b_block(const Task& task, Value* number) {
    Value* start = ir_.times(ir_.plus(ir_.times(task.k_split, tiling_.k_blocks), number), tiling_.kc);
    Value* kc = ir_.number(tiling_.kc);
    if (gemm_.k_splits * tiling_.k_blocks * tiling_.kc != k_per_tap_)
      kc = ir_.smin(ir_.CreateSub(ir_.number(k_per_tap_), start), kc);
    const int64_t stride = gemm_.b_stride();
    Value* corner = gemm_.b_transposed ? ir_.plus(ir_.times(task.column, stride), start)
                                       : ir_.plus(ir_.times(start, stride), task.column);
    const OperandPointer source = operand(task, false).plus(ir_, corner);
    BBlock block{.is_first = ir_.CreateIsNull(number),
                 .is_last = ir_.CreateICmpEQ(number, ir_.number(tiling_.k_blocks - 1)),
                 .range = {start, kc},
                 .source = source,
                 .rows = source.address,
                 .row_stride = gemm_.n,
                 .tap_stride = k_per_tap_ * gemm_.n,
                 .micro_panel_stride = tiling_.nr};
    if (tiling_.packed_b_rows == 0) return block;
    const int64_t packed_tap_floats = tiling_.packed_b_rows * tiling_.nr;
    block.micro_panel_stride = gemm_.k_taps() * packed_tap_floats;
    const auto [packed, must_pack] = place_of_packed_block(task, number);
    ir_.branch(must_pack, [&, to = packed] { pack_b_block(task, block, to); });
    block.rows = packed;
    block.row_stride = tiling_.nr;
    block.tap_stride = packed_tap_floats;
    return block;
  }

  Value* is_b_kept() { return ir_.CreateIsNotNull(ir_.buffer(kernel_.argument_count() - 1)); }

  /// Where the micro-kernel reads the task's block of B, and whether the task must first pack it there.
  std::pair<Value*, Value*> place_of_packed_block(const Task& task, Value* number) {
    if (!gemm_.may_keep_b) return {ir_.scratch(), ir_.getTrue()};
    Value* kept = ir_.buffer(kernel_.argument_count() - 2);
    Value* matrix = ir_.plus(ir_.times(task.k_split, gemm_.batch), task.matrix);
    Value* panel = ir_.plus(ir_.times(matrix, tiling_.n_panels), ir_.CreateUDiv(task.column, ir_.number(tiling_.nc)));
    Value* block =
        ir_.floats(kept, ir_.times(ir_.plus(ir_.times(panel, tiling_.k_blocks), number), tiling_.packed_b_floats()));
    // The tasks of the first M chunk fill the kept memory. The others may run at the same time, so they pack their own.
    Value* fills = ir_.CreateAnd(ir_.CreateIsNotNull(kept), ir_.CreateIsNull(task.chunk));
    return {ir_.CreateSelect(ir_.CreateOr(is_b_kept(), fills), block, ir_.scratch()), ir_.CreateNot(is_b_kept())};
  }

  /// `block.rows` and `block.tap_stride` must still be those of the source.
  void pack_b_block(const Task& task, const BBlock& block, Value* to) {
    const OperandPointer& source = block.source;
    ir_.plain_loop(ir_.number(0), ir_.number(gemm_.k_taps()), 1, [&](Value* tap) {
      const BPacking packing{
          .from = {ir_.floats(block.rows, ir_.times(tap, block.tap_stride)), source.pair_distance, source.end},
          .from_stride = gemm_.b_stride(),
          .to = ir_.floats(to, ir_.times(tap, tiling_.packed_b_rows * tiling_.nr)),
          .nr = tiling_.nr,
          .micro_panel_stride = block.micro_panel_stride,
          .kc = block.range.count,
          .columns = task.columns,
          .lanes = tiling_.lanes};
      (gemm_.b_transposed ? pack_b_transposed : pack_b)(ir_, packing);
      if (amx_) clear_b_rows(ir_, packing, tiling_.packed_b_rows);
    });
  }

  /// Calls `body(address in A, offset in a micro-panel of B)` for each of the tile's steps along K within the block.
  void for_each_k_step(const Task& task, const BBlock& block, const TileOrigin& tile, PrefetchSchedule& prefetches,
                       KStepVisitor body) {
    const bool may_merge_taps = block.tap_stride == k_per_tap_ * block.row_stride && tiling_.kc == k_per_tap_;
    for_each_k_segment(ir_, gemm_, tile, block.range, may_merge_taps, [&](const KSegment& segment) {
      const OperandPointer a = operand(task, true).plus(ir_, segment.a);
      Value* offset = ir_.plus(ir_.times(segment.tap, block.tap_stride), ir_.times(segment.first, block.row_stride));
      prefetches.loop(segment.count, [&](Value* k) {
        body(a.plus(ir_, ir_.times(k, gemm_.a_k_stride())), ir_.plus(offset, ir_.times(k, block.row_stride)));
      });
    });
  }

  PrefetchSchedule schedule_prefetches(const Task& task, const BBlock& block, const Tile& tile,
                                       const MicroPanel& micro_panel) {
    Value* row = row_of(task, tile, ir_.number(0));
    const TilePosition here{.a = operand(task, true),
                            .b = block.source,
                            .result = ir_.plus(ir_.times(row, gemm_.n), ir_.plus(task.column, micro_panel.column)),
                            .block_start = block.range.start,
                            .is_last_block = block.is_last,
                            .tile_in_chunk = tile.in_chunk,
                            .row_block = tile.row_block,
                            .micro_panel = micro_panel.number,
                            .micro_panel_columns = micro_panel.columns,
                            .panel_columns = task.columns,
                            .is_b_kept = gemm_.may_keep_b ? is_b_kept() : nullptr,
                            .kept_b = block.rows};
    // Many of a convolution's K steps may fall on padding and be skipped, so its prefetches go in the first half.
    int64_t steps = gemm_.k_taps() * tiling_.kc / (gemm_.conv ? 2 : 1);
    if (amx_) steps = steps / amx_side * PrefetchSchedule::fewest_steps;
    return PrefetchSchedule(ir_, prefetch_regions(ir_, kernel_, gemm_, tiling_, here), steps, tiling_.unroll);
  }

  /// Adds one K block's product to a tile of `rows` rows in the C buffer.
  void emit_micro_kernel(const Task& task, const BBlock& block, const Tile& tile, const MicroPanel& micro_panel,
                         int64_t rows, PrefetchSchedule& prefetches) {
    const int64_t vectors = ceil_div(micro_panel.columns, tiling_.lanes);
    Accumulators accumulators(rows * vectors);
    for (llvm::AllocaInst*& sum : accumulators) sum = ir_.variable(llvm::Constant::getNullValue(vector_type_));

    Value* b = b_of(block, micro_panel);
    const auto step = [&](const OperandPointer& a, Value* offset) {
      for (const LanePart part : parts_)
        emit_rank_1_update(part, a.address, ir_.floats(b, offset), micro_panel, accumulators);
    };
    if (a_packer_) {
      a_packer_->for_each_k_step(tile.row_block, block.range.count, block.row_stride, prefetches, step);
    } else {
      for_each_k_step(task, block, tile.origin, prefetches, [&](const OperandPointer& a, Value* offset) {
        if (gemm_.a_transposed && exceeds_cache(gemm_.m * gemm_.k)) ir_.prefetch(ir_.floats(a.address, line_floats));
        step(a, offset);
      });
    }

    Value* c_buffer = ir_.floats(tile.c_buffer, micro_panel.column);
    const auto store_tile = [&](bool adds) {
      for (int64_t n = 0; n < std::ssize(accumulators); ++n) {
        Value* address = ir_.floats(c_buffer, (n / vectors * tiling_.nc) + (n % vectors * tiling_.lanes));
        Value* sum = ir_.read(accumulators[n]);
        if (adds) sum = ir_.CreateFAdd(sum, ir_.load_vector(vector_type_, address, nullptr));
        ir_.store_vector(sum, address, nullptr);
      }
    };
    ir_.branch(block.is_first, [&] { store_tile(false); }, [&] { store_tile(true); });
  }

  void emit_rank_1_update(LanePart part, Value* a, Value* b, const MicroPanel& micro_panel,
                          const Accumulators& accumulators) {
    // No registers are free to hold a pair between its two halves, so the fence makes LLVM load the operands again.
    if (part != parts_.front()) ir_.CreateFence(llvm::AtomicOrdering::Acquire, llvm::SyncScope::SingleThread);
    std::vector<Value*> b_row;
    for (int64_t j = 0; j < micro_panel.columns; j += tiling_.lanes) {
      Value* mask = tiling_.packed_b_rows > 0 ? nullptr : mask_of(micro_panel.columns - j);
      b_row.push_back(take_part(ir_, part, ir_.load_vector(vector_type_, ir_.floats(b, j), mask)));
    }
    const int64_t vectors = std::ssize(b_row);
    for (int64_t i = 0; i < std::ssize(accumulators) / vectors; ++i) {
      Value* a_element = ir_.CreateLoad(ir_.getFloatTy(), ir_.floats(a, i * gemm_.a_row_stride()));
      a_element = take_part(ir_, part, ir_.splat(a_element, tiling_.lanes));
      for (int64_t j = 0; j < vectors; ++j) {
        llvm::AllocaInst* sum = accumulators[(i * vectors) + j];
        ir_.CreateStore(multiply_accumulate(ir_, part, a_element, b_row[j], ir_.read(sum)), sum);
      }
    }
  }

  /// The row of C that row `i` of the tile computes, counted over all K splits and the whole batch.
  Value* row_of(const Task& task, const Tile& tile, Value* i) {
    Value* first = ir_.times(ir_.plus(ir_.times(task.k_split, gemm_.batch), task.matrix), gemm_.m + gemm_.gap_rows);
    return ir_.plus(first, result_row(ir_, gemm_, tile.origin, i));
  }

  void emit_epilogue(const Task& task, const Tile& tile, const MicroPanel& micro_panel) {
    ir_.plain_loop(ir_.number(0), tile.rows, 1, [&](Value* i) {
      const ElementalEmitter row = outside_.at_row(row_of(task, tile, i));
      Value* c_buffer = ir_.floats(tile.c_buffer, ir_.times(i, tiling_.nc));
      ir_.interleave(ceil_div(micro_panel.columns, tiling_.lanes), [&](int64_t vector) {
        const int64_t j = vector * tiling_.lanes;
        Value* column = ir_.plus(micro_panel.column, j);
        const ElementalEmitter point =
            row.at(kernel_.rank() - 1, ir_.plus(task.column, column), mask_of(micro_panel.columns - j))
                .with_product(ir_.load_vector(vector_type_, ir_.floats(c_buffer, column), nullptr));
        point.write_elements();
        for (size_t n = 0; n < reductions_.size(); ++n) {
          Value* total = ir_.load_vector(vector_type_, reduction_address(n, column), nullptr);
          total = ir_.CreateFAdd(total, point.vector(kernel_.stores[reductions_[n]].value));
          ir_.store_vector(total, reduction_address(n, column), nullptr);
        }
      });
    });
  }

  FunctionBuilder& ir_;
  const Kernel& kernel_;
  const Gemm& gemm_;
  GemmTiling tiling_;
  int64_t k_per_tap_;
  std::vector<LanePart> parts_;
  llvm::Type* vector_type_;
  ElementalEmitter outside_;
  std::optional<APacker> a_packer_;
  std::optional<AmxMicroKernel> amx_;
  /// The indices of the kernel's stores that are reductions.
  std::vector<size_t> reductions_;
};

}  // namespace

void emit_gemm(FunctionBuilder& ir, const Kernel& kernel, const Gemm& gemm, const Target& target) {
  GemmEmitter(ir, kernel, gemm, target).emit();
}

}  // namespace fulltilt::cpu

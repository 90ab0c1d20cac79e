// A register-tiled matrix product. The kernel's instructions run on each tile as soon as its sums are complete.
#include "backend/cpu/codegen/emit.h"
#include "backend/cpu/codegen/float_functions.h"
#include "backend/cpu/codegen/strand.h"
#include "backend/cpu/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

/// Transposes a square of vectors. Interleaving the top half with the bottom half log2(n) times does it.
std::vector<Value*> transposed(FunctionBuilder& ir, std::vector<Value*> rows) {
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

class ProductEmitter {
 public:
  ProductEmitter(FunctionBuilder& ir, const Kernel& kernel, const Matrices& product, const Target& target)
      : ir_(ir),
        kernel_(kernel),
        product_(product),
        tiling_(tile_product(kernel, product, target)),
        vector_type_(FunctionBuilder::vector_of(ir.getFloatTy(), tiling_.lanes)),
        outside_(ir, kernel, tiling_.lanes) {}

  void emit() {
    ir_.loop(ir_.first_task(), ir_.last_task(), 1, [&](Value* number) {
      const std::vector<Value*> place = ir_.unflatten(number, {product_.batch, tiling_.panels, tiling_.chunks});
      const int64_t width = tiling_.panel_width();
      const int64_t last_width = product_.columns - ((tiling_.panels - 1) * width);
      const auto emit_with = [&](int64_t columns) {
        emit_task({place[0], ir_.times(place[1], width), columns, ir_.times(place[2], tiling_.chunk_rows)});
      };
      Value* is_whole =
          last_width == width ? ir_.getTrue() : ir_.CreateICmpNE(place[1], ir_.number(tiling_.panels - 1));
      ir_.branch(is_whole, [&] { emit_with(width); }, [&] { emit_with(last_width); });
    });
  }

 private:
  struct Task {
    Value* matrix;
    Value* column;
    int64_t columns;
    Value* first_row;
  };
  /// A block of the right operand's panel, as rows of consecutive floats.
  struct Block {
    Value* start;
    Value* depth;
    Value* rows;
    int64_t row_stride;
  };

  Value* floats(Value* base, Value* offset) { return ir_.CreateGEP(ir_.getFloatTy(), base, offset); }
  Value* floats(Value* base, int64_t offset) { return floats(base, ir_.number(offset)); }
  Value* operand(int64_t number, const Task& task, int64_t matrix_size) {
    return floats(ir_.buffer(std::ssize(kernel_.input_sizes) + number), ir_.times(task.matrix, matrix_size));
  }
  Value* column_mask(const Task& task, int64_t column) {
    return ir_.first_lanes(ir_.number(task.columns - column), tiling_.lanes);
  }

  void emit_task(const Task& task) {
    Value* last_row = ir_.smaller(ir_.plus(task.first_row, tiling_.chunk_rows), product_.rows);
    ir_.loop(ir_.number(0), ir_.number(product_.depth), tiling_.block_depth, [&](Value* start) {
      const Block block = prepare_block(task, start);
      ir_.loop(task.first_row, last_row, tiling_.tile_rows, [&](Value* row) {
        Value* sums = floats(ir_.scratch(), tiling_.packed_size);
        if (tiling_.blocks > 1)
          sums = floats(sums, ir_.times(ir_.CreateSub(row, task.first_row), tiling_.panel_width()));
        const int64_t short_rows = product_.rows % tiling_.tile_rows;
        Value* is_whole =
            short_rows == 0 ? ir_.getTrue() : ir_.CreateICmpNE(row, ir_.number(product_.rows - short_rows));
        ir_.branch(
            is_whole, [&] { multiply_tile(task, block, row, tiling_.tile_rows, sums); },
            [&] { multiply_tile(task, block, row, short_rows, sums); });
        Value* is_complete = ir_.CreateICmpSGE(start, ir_.number(product_.depth - tiling_.block_depth));
        ir_.branch(is_complete, [&] { finish_tile(task, row, sums); });
      });
    });
  }

  Block prepare_block(const Task& task, Value* start) {
    Value* depth = ir_.number(tiling_.block_depth);
    if (product_.depth % tiling_.block_depth != 0) {
      depth = ir_.smaller(ir_.CreateSub(ir_.number(product_.depth), start), tiling_.block_depth);
    }
    Value* rhs = operand(1, task, product_.depth * product_.columns);
    const Block packed{start, depth, ir_.scratch(), tiling_.panel_width()};
    if (product_.rhs_transposed) {
      pack_transposed(task, floats(rhs, ir_.plus(ir_.times(task.column, product_.depth), start)), depth);
      return packed;
    }
    Value* source = floats(rhs, ir_.plus(ir_.times(start, product_.columns), task.column));
    if (!tiling_.packs) return {start, depth, source, product_.columns};
    ir_.loop(ir_.number(0), depth, 1, [&](Value* k) {
      Value* from = floats(source, ir_.times(k, product_.columns));
      Value* to = floats(packed.rows, ir_.times(k, packed.row_stride));
      for (int64_t j = 0; j < task.columns; j += tiling_.lanes) {
        ir_.store_vector(ir_.load_vector(vector_type_, floats(from, j), column_mask(task, j)), floats(to, j), nullptr);
      }
    });
    return packed;
  }

  void pack_transposed(const Task& task, Value* source, Value* depth) {
    const int64_t lanes = tiling_.lanes;
    const bool is_ragged = tiling_.block_depth % lanes != 0 || product_.depth % lanes != 0;
    ir_.loop(ir_.number(0), ir_.number(task.columns), lanes, [&](Value* j) {
      ir_.loop(ir_.number(0), depth, lanes, [&](Value* k) {
        Value* mask = is_ragged ? ir_.first_lanes(ir_.CreateSub(depth, k), lanes) : nullptr;
        std::vector<Value*> square;
        for (int64_t i = 0; i < lanes; ++i) {
          // Beyond the last column, that one is read again. Its sums are never used.
          Value* column = task.columns % lanes == 0 ? ir_.plus(j, i) : ir_.smaller(ir_.plus(j, i), task.columns - 1);
          square.push_back(
              ir_.load_vector(vector_type_, floats(source, ir_.plus(ir_.times(column, product_.depth), k)), mask));
        }
        square = transposed(ir_, square);
        Value* corner = floats(ir_.scratch(), ir_.plus(ir_.times(k, tiling_.panel_width()), j));
        for (int64_t i = 0; i < lanes; ++i)
          ir_.store_vector(square[i], floats(corner, i * tiling_.panel_width()), nullptr);
      });
    });
  }

  /// Adds one block's share to the sums of `rows` rows.
  void multiply_tile(const Task& task, const Block& block, Value* row, int64_t rows, Value* sums) {
    const int64_t vectors = ceil_div(task.columns, tiling_.lanes);
    const auto sum_address = [&](int64_t n) {
      return floats(sums, (n / vectors * tiling_.panel_width()) + (n % vectors * tiling_.lanes));
    };
    std::vector<llvm::AllocaInst*> tile(rows * vectors);
    for (llvm::AllocaInst*& sum : tile) sum = ir_.variable(llvm::Constant::getNullValue(vector_type_));

    const int64_t row_stride = product_.lhs_transposed ? 1 : product_.depth;
    const int64_t depth_stride = product_.lhs_transposed ? product_.rows : 1;
    Value* lhs = floats(operand(0, task, product_.rows * product_.depth),
                        ir_.plus(ir_.times(row, row_stride), ir_.times(block.start, depth_stride)));
    const FloatFunctions math(ir_, vector_type_);
    ir_.loop(ir_.number(0), block.depth, 1, [&](Value* k) {
      Value* left = floats(lhs, ir_.times(k, depth_stride));
      Value* right = floats(block.rows, ir_.times(k, block.row_stride));
      std::vector<Value*> across;
      for (int64_t j = 0; j < task.columns; j += tiling_.lanes) {
        across.push_back(
            ir_.load_vector(vector_type_, floats(right, j), tiling_.packs ? nullptr : column_mask(task, j)));
      }
      for (int64_t i = 0; i < rows; ++i) {
        Value* factor = ir_.spread(ir_.CreateLoad(ir_.getFloatTy(), floats(left, i * row_stride)), tiling_.lanes);
        for (int64_t j = 0; j < vectors; ++j) {
          llvm::AllocaInst* sum = tile[(i * vectors) + j];
          ir_.CreateStore(math.multiply_add(factor, across[j], ir_.read(sum)), sum);
        }
      }
    });

    const auto store_tile = [&](bool adds) {
      for (int64_t n = 0; n < std::ssize(tile); ++n) {
        Value* sum = ir_.read(tile[n]);
        if (adds) sum = ir_.CreateFAdd(sum, ir_.load_vector(vector_type_, sum_address(n), nullptr));
        ir_.store_vector(sum, sum_address(n), nullptr);
      }
    };
    ir_.branch(ir_.CreateIsNull(block.start), [&] { store_tile(false); }, [&] { store_tile(true); });
  }

  void finish_tile(const Task& task, Value* row, Value* sums) {
    const int64_t last = kernel_.rank() - 1;
    const Shape row_extents(kernel_.extents.begin(), kernel_.extents.end() - 1);
    Value* rows = ir_.smaller(ir_.CreateSub(ir_.number(product_.rows), row), tiling_.tile_rows);
    Value* first = ir_.plus(ir_.times(task.matrix, product_.rows), row);
    ir_.loop(ir_.number(0), rows, 1, [&](Value* i) {
      const std::vector<Value*> coordinates = ir_.unflatten(ir_.plus(first, i), row_extents);
      Strand strand = outside_;
      for (int64_t axis = 0; axis < last; ++axis) strand = strand.at(axis, coordinates[axis]);
      Value* row_sums = floats(sums, ir_.times(i, tiling_.panel_width()));
      for (int64_t j = 0; j < task.columns; j += tiling_.lanes) {
        strand.at(last, ir_.plus(task.column, j), column_mask(task, j))
            .with_product(ir_.load_vector(vector_type_, floats(row_sums, j), nullptr))
            .write_elements();
      }
    });
  }

  FunctionBuilder& ir_;
  const Kernel& kernel_;
  const Matrices& product_;
  ProductTiling tiling_;
  llvm::Type* vector_type_;
  Strand outside_;
};

}  // namespace

void emit_product(FunctionBuilder& ir, const Kernel& kernel, const Matrices& product, const Target& target) {
  ProductEmitter(ir, kernel, product, target).emit();
}

}  // namespace fulltilt::cpu

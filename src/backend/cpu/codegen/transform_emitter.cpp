// The tile transforms of Winograd's convolution, for one vector of channels at a time.
#include "backend/cpu/codegen/elemental_emitter.h"
#include "backend/cpu/codegen/emit.h"
#include "backend/cpu/codegen/float_functions.h"
#include "backend/cpu/codegen/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

class TransformEmitter {
 public:
  TransformEmitter(FunctionBuilder& ir, const Kernel& kernel, const TileTransform& transform, const Target& target)
      : ir_(ir),
        kernel_(kernel),
        transform_(transform),
        matrix_(transform.matrix()),
        lanes_(target.lanes),
        vector_type_(FunctionBuilder::vector_of(ir.getFloatTy(), lanes_)),
        outside_(ir, kernel, lanes_) {
    for (size_t i = 0; i < kernel.stores.size(); ++i) {
      if (kernel.stores[i].reduction) reductions_.push_back(i);
    }
  }

  void emit() {
    const int64_t width = transform_.group_channels;
    const bool is_ragged = width % lanes_ != 0;
    const int64_t groups = transform_.channels / width;
    const Shape extents{groups, transform_.tasks() / groups / transform_.panels(), transform_.panels()};
    ir_.plain_loop(ir_.first_task(), ir_.last_task(), 1, [&](Value* task) {
      const std::vector<Value*> index = ir_.unflatten(task, extents);
      Value* first = ir_.times(index[2], TileTransform::panel_channels);
      Value* last = ir_.CreateSelect(ir_.CreateICmpEQ(index[2], ir_.number(transform_.panels() - 1)), ir_.number(width),
                                     ir_.plus(first, TileTransform::panel_channels));
      const auto channel_at = [&](Value* in_group) {
        return Channel{in_group, ir_.plus(ir_.times(index[0], width), in_group)};
      };
      if (transform_.is_inverse()) {
        // A mask that varies costs less than a second copy of the epilogue.
        ir_.plain_loop(first, last, lanes_, [&](Value* i) {
          Value* mask = is_ragged ? ir_.first_lanes(ir_.CreateSub(last, i), lanes_) : nullptr;
          emit_inverse(index[1], channel_at(i), mask);
        });
        return;
      }
      for_each_tile(index[1], round_up(transform_.tiles(), transform_.group_tiles), [&](const Tile& tile) {
        // The last vector overlaps the one before, if need be.
        ir_.plain_loop(first, last, lanes_,
                       [&](Value* i) { emit_forward(tile, channel_at(is_ragged ? ir_.smin(i, width - lanes_) : i)); });
      });
    });
  }

 private:
  struct Channel {
    Value* in_group;
    Value* in_image;
  };
  struct Tile {
    Value* number;
    Value* image;
    /// The tile's first row and first column in the image.
    std::array<Value*, 2> corner;
  };
  /// A square of vectors, in which null stands for zero.
  using Square = std::vector<std::vector<Value*>>;

  void for_each_tile(Value* chunk, int64_t limit, llvm::function_ref<void(const Tile&)> body) {
    const auto& [rows, columns] = transform_.axes;
    Value* first = ir_.times(chunk, TileTransform::chunk_tiles);
    ir_.plain_loop(first, ir_.smin(ir_.plus(first, TileTransform::chunk_tiles), limit), 1, [&](Value* number) {
      const std::vector<Value*> index = ir_.unflatten(number, {transform_.images, rows.tiles, columns.tiles});
      body({number,
            index[0],
            {ir_.plus(ir_.times(index[1], tile_side), -rows.padding),
             ir_.plus(ir_.times(index[2], tile_side), -columns.padding)}});
    });
  }

  /// The number of a pixel among all those of the images.
  Value* pixel_number(Value* image, Value* y, Value* x) {
    const auto& [rows, columns] = transform_.axes;
    Value* pixel = ir_.plus(ir_.times(y, columns.extent), x);
    return transform_.is_of_filters() ? ir_.plus(ir_.times(pixel, transform_.images), image)
                                      : ir_.plus(ir_.times(image, rows.extent * columns.extent), pixel);
  }

  bool is_large() const {
    return exceeds_cache(transform_.images * transform_.axes[0].extent * transform_.axes[1].extent *
                         transform_.channels);
  }
  /// In elements, to the same pixel of a tile that comes soon. A tile has too many rows for the hardware prefetcher.
  int64_t distance_ahead() const {
    const auto& [rows, columns] = transform_.axes;
    constexpr int64_t filters_ahead = 8;
    const int64_t pixels = transform_.is_of_filters() ? filters_ahead
                           : rows.tiles > 2           ? tile_side * columns.extent
                                                      : rows.extent * columns.extent;
    return pixels * transform_.channels;
  }

  Value* operand(int64_t number) { return ir_.buffer(std::ssize(kernel_.input_sizes) + number); }

  Value* spectrum_address(const Tile& tile, int64_t i, int64_t j, const Channel& channel) {
    Value* row = ir_.CreateURem(tile.number, ir_.number(transform_.group_tiles));
    Value* first = ir_.floats(operand(1), ir_.plus(ir_.times(row, transform_.group_channels), channel.in_group));
    return ir_.floats(first, ((i * spectrum_side) + j) * transform_.point_stride());
  }

  /// L times a column.
  std::vector<Value*> multiplied(const std::vector<Value*>& column) {
    const FloatFunctions math(ir_, vector_type_);
    std::vector<Value*> result;
    for (const std::vector<double>& row : matrix_) {
      Value* sum = nullptr;
      // The terms with a factor of one come first, because one of them starts the sum at no cost.
      for (const bool of_ones : {true, false}) {
        for (size_t k = 0; k < row.size(); ++k) {
          if (column[k] == nullptr || row[k] == 0 || (row[k] == 1) != of_ones) continue;
          Value* factor = math.number(row[k]);
          sum = sum != nullptr ? math.multiply_add(column[k], factor, sum) : ir_.CreateFMul(column[k], factor);
        }
      }
      result.push_back(sum);
    }
    return result;
  }

  /// Calls `write(i, j, vector)` for each element of L X Lt, where `read(i, j)` is an element of X.
  void transform_square(llvm::function_ref<Value*(int64_t, int64_t)> read,
                        llvm::function_ref<void(int64_t, int64_t, Value*)> write) {
    const int64_t side = std::ssize(matrix_[0]);
    Square half(matrix_.size());
    for (int64_t i = 0; i < side; ++i) {
      std::vector<Value*> row(side);
      for (int64_t j = 0; j < side; ++j) row[j] = read(i, j);
      row = multiplied(row);
      for (size_t j = 0; j < row.size(); ++j) half[j].push_back(row[j]);
    }
    for (int64_t j = 0; j < std::ssize(half); ++j) {
      const std::vector<Value*> column = multiplied(half[j]);
      for (int64_t i = 0; i < std::ssize(column); ++i)
        write(i, j, column[i] != nullptr ? column[i] : llvm::Constant::getNullValue(vector_type_));
    }
  }

  /// A row or a column of a tile's pixels.
  struct Line {
    /// Clamped to the image. Null if the line is outside the image in every tile.
    Value* position = nullptr;
    /// Null if the line is inside the image in every tile.
    Value* is_inside = nullptr;
  };

  Line line_of(const Tile& tile, size_t axis, int64_t cell) {
    const auto& [extent, tiles, padding] = transform_.axes.at(axis);
    const int64_t lowest = cell - padding;
    const int64_t highest = lowest + ((tiles - 1) * tile_side);
    if (highest < 0 || lowest >= extent) return {};
    Value* position = ir_.plus(tile.corner.at(axis), cell);
    if (lowest >= 0 && highest < extent) return {position};
    Value* is_inside = ir_.CreateICmpULT(position, ir_.number(extent));
    return {ir_.CreateSelect(is_inside, position, ir_.number(0)), is_inside};
  }

  /// `vector` where `condition` is null or true, and otherwise zero. Unlike a select, this never becomes a branch.
  Value* kept_if(Value* condition, Value* vector) {
    if (condition == nullptr) return vector;
    Value* mask = ir_.splat(ir_.CreateSExt(condition, ir_.getInt32Ty()), lanes_);
    return ir_.CreateBitCast(ir_.CreateAnd(ir_.CreateBitCast(vector, mask->getType()), mask), vector_type_);
  }

  void emit_forward(const Tile& tile, const Channel& channel) {
    const bool is_narrow = transform_.dtype == DType::bfloat16;
    llvm::Type* element = is_narrow ? ir_.getInt16Ty() : ir_.getFloatTy();
    const auto read = [&](int64_t i, int64_t j) -> Value* {
      const Line row = line_of(tile, 0, i);
      const Line column = line_of(tile, 1, j);
      if (row.position == nullptr || column.position == nullptr) return nullptr;
      Value* pixel = pixel_number(tile.image, row.position, column.position);
      Value* address =
          ir_.CreateGEP(element, operand(0), ir_.plus(ir_.times(pixel, transform_.channels), channel.in_image));
      if (is_large() && i < tile_side && j < tile_side)
        ir_.prefetch(ir_.CreateGEP(element, address, ir_.number(distance_ahead())));
      Value* stored = ir_.load_vector(FunctionBuilder::vector_of(element, lanes_), address, nullptr);
      return kept_if(row.is_inside, kept_if(column.is_inside, is_narrow ? ir_.widened(stored) : stored));
    };
    const auto write = [&](int64_t i, int64_t j, Value* vector) {
      ir_.store_vector(vector, spectrum_address(tile, i, j, channel), nullptr);
    };
    Value* exists = transform_.tiles() % transform_.group_tiles == 0
                        ? ir_.getTrue()
                        : ir_.CreateICmpSLT(tile.number, ir_.number(transform_.tiles()));
    ir_.branch(
        exists, [&] { transform_square(read, write); },
        [&] { transform_square([](int64_t, int64_t) -> Value* { return nullptr; }, write); });
  }

  void emit_inverse(Value* chunk, const Channel& channel, Value* mask) {
    const int64_t side = std::ssize(matrix_);
    Value* pixels = ir_.floats_on_stack(side * side * lanes_);
    std::vector<llvm::AllocaInst*> sums(reductions_.size());
    for (llvm::AllocaInst*& sum : sums) sum = ir_.variable(llvm::Constant::getNullValue(vector_type_));
    const ElementalEmitter columns = outside_.at(kernel_.rank() - 1, channel.in_image, mask);
    for_each_tile(chunk, transform_.tiles(), [&](const Tile& tile) {
      transform_square(
          [&](int64_t i, int64_t j) {
            return ir_.load_vector(vector_type_, spectrum_address(tile, i, j, channel), mask);
          },
          [&](int64_t i, int64_t j, Value* vector) {
            ir_.store_vector(vector, ir_.floats(pixels, ((i * side) + j) * lanes_), nullptr);
          });
      for_each_cell(tile, 0, [&](Value* i) {
        for_each_cell(tile, 1, [&](Value* j) {
          Value* pixel = pixel_number(tile.image, ir_.plus(tile.corner[0], i), ir_.plus(tile.corner[1], j));
          Value* address = ir_.floats(pixels, ir_.times(ir_.plus(ir_.times(i, side), j), lanes_));
          const ElementalEmitter point =
              columns.at_row(pixel).with_product(ir_.load_vector(vector_type_, address, nullptr));
          if (is_large()) point.prefetch_elements(distance_ahead());
          point.write_elements();
          for (size_t n = 0; n < sums.size(); ++n) {
            Value* term = point.vector(kernel_.stores[reductions_[n]].value);
            ir_.CreateStore(ir_.CreateFAdd(ir_.read(sums[n]), term), sums[n]);
          }
        });
      });
    });
    // Each chunk writes its partial reductions to a row of its own.
    for (size_t n = 0; n < sums.size(); ++n)
      columns.write(reductions_[n], ir_.read(sums[n]), ir_.times(chunk, transform_.channels));
  }

  /// Visits the rows or the columns of an inverse transform's tile that lie inside the image.
  void for_each_cell(const Tile& tile, size_t axis, llvm::function_ref<void(Value*)> body) {
    const int64_t side = std::ssize(matrix_);
    const int64_t extent = transform_.axes.at(axis).extent;
    Value* count =
        extent % side == 0 ? ir_.number(side) : ir_.smin(ir_.CreateSub(ir_.number(extent), tile.corner.at(axis)), side);
    ir_.loop(ir_.number(0), count, 1, body);
  }

  FunctionBuilder& ir_;
  const Kernel& kernel_;
  const TileTransform& transform_;
  std::vector<std::vector<double>> matrix_;
  int64_t lanes_;
  llvm::Type* vector_type_;
  ElementalEmitter outside_;
  /// The indices of the kernel's stores that are reductions.
  std::vector<size_t> reductions_;
};

}  // namespace

void emit_transform(FunctionBuilder& ir, const Kernel& kernel, const TileTransform& transform, const Target& target) {
  TransformEmitter(ir, kernel, transform, target).emit();
}

}  // namespace fulltilt::cpu

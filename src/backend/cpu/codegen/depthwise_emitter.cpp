// A depthwise convolution or one of its gradients, a tile at a time; see `DepthwiseTiling`. Each row of the window is
// unrolled, so a pixel of the source is loaded once for all the taps that it meets, and padding is never multiplied.
#include "backend/cpu/codegen/depthwise_tiling.h"
#include "backend/cpu/codegen/elemental_emitter.h"
#include "backend/cpu/codegen/emit.h"
#include "backend/cpu/codegen/float_functions.h"
#include "backend/cpu/codegen/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(FunctionBuilder& ir, const Kernel& kernel, const Depthwise& depthwise, const Target& target)
      : ir_(ir),
        kernel_(kernel),
        depthwise_(depthwise),
        tiling_(tile_depthwise(kernel, depthwise, target)),
        source_(depthwise.source()),
        swept_(depthwise.swept()),
        channels_(depthwise.channels()),
        cells_(depthwise.spec.axes[1].size),
        sums_taps_(depthwise.op == Op::ConvKernelGrad),
        vector_type_(FunctionBuilder::vector_of(ir.getFloatTy(), tiling_.lanes)),
        outside_(ir, kernel, tiling_.lanes) {
    for (size_t i = 0; i < kernel.stores.size(); ++i) {
      if (kernel.stores[i].reduction) reductions_.push_back(i);
    }
    find_streams();
  }

  void emit() {
    ir_.loop(ir_.first_task(), ir_.last_task(), 1, [&](Value* number) {
      const std::vector<Value*> index = ir_.unflatten(number, {tiling_.chunks, tiling_.panels});
      Value* first_vector = ir_.times(index[1], tiling_.panel_vectors);
      const Task task{index[0], first_vector, ir_.smin(ir_.plus(first_vector, tiling_.panel_vectors), tiling_.vectors)};
      ir_.loop(ir_.number(0), ir_.number(tiling_.sums_size), tiling_.lanes, [&](Value* offset) {
        store(llvm::Constant::getNullValue(vector_type_), ir_.floats(ir_.scratch(), offset));
      });
      Value* first = ir_.times(task.chunk, tiling_.chunk_tiles);
      ir_.loop(first, ir_.smin(ir_.plus(first, tiling_.chunk_tiles), tiling_.tiles), 1, [&](Value* position) {
        const std::vector<Value*> place = ir_.unflatten(position, {swept_[0], swept_[1], tiling_.row_tiles});
        Value* row = ir_.plus(ir_.times(place[0], swept_[1]), place[1]);
        const Tile tile{place[0], place[1], place[2],
                        ir_.plus(ir_.times(row, swept_[2]), ir_.times(place[2], tiling_.width))};
        emit_runs(task, tile, tiling_.runs);
        if (!sums_taps_) emit_epilogue(tile);
      });
      if (sums_taps_) write_filter_gradient(task);
      write_reductions(task);
    });
  }

 private:
  struct Task {
    Value* chunk;
    Value* first_vector;
    Value* last_vector;
  };
  struct Tile {
    Value* image;
    Value* row;
    Value* in_row;
    /// Counted over the whole batch.
    Value* first_pixel;
  };
  /// A buffer that the tiles pass through from its start to its end.
  struct Stream {
    int64_t argument;
    int64_t image_bytes;
    int64_t bytes_ahead;
  };

  int64_t operand(int64_t number) const { return std::ssize(kernel_.input_sizes) + number; }
  Value* channel_of(Value* vector) { return ir_.smin(ir_.times(vector, tiling_.lanes), channels_ - tiling_.lanes); }
  Value* load(Value* address) { return ir_.load_vector(vector_type_, address, nullptr); }
  void store(Value* value, Value* address) { ir_.store_vector(value, address, nullptr); }
  Value* multiply_add(Value* a, Value* b, Value* c) { return FloatFunctions(ir_, vector_type_).multiply_add(a, b, c); }

  /// The vector that lies `pixels` beyond element `offset` of an operand.
  Value* load_operand(int64_t number, Value* offset, int64_t pixels) {
    const bool is_half = depthwise_.dtype == DType::bfloat16;
    llvm::Type* element = is_half ? ir_.getInt16Ty() : ir_.getFloatTy();
    Value* address = ir_.CreateConstGEP1_64(element, ir_.CreateGEP(element, ir_.buffer(operand(number)), offset),
                                            pixels * channels_);
    Value* loaded = ir_.load_vector(vector_type_->getWithNewType(element), address, nullptr);
    return is_half ? ir_.widened(loaded) : loaded;
  }

  void find_streams() {
    if (tiling_.panels > 1) return;
    const auto add = [&](int64_t argument, DType dtype, const Shape& shape, int64_t pixels_ahead) {
      const int64_t pixel_bytes = channels_ * static_cast<int64_t>(byte_size(dtype));
      if (exceeds_cache(element_count(shape)))
        streams_.push_back({argument, shape[1] * shape[2] * pixel_bytes, pixels_ahead * pixel_bytes});
    };
    const WindowAxis& rows = depthwise_.spec.axes[0];
    add(operand(0), depthwise_.dtype, source_, ((rows.span() / 2) + rows.stride + 1) * source_[2]);
    if (sums_taps_) {
      add(operand(1), depthwise_.dtype, swept_, 2 * tiling_.width);
      return;
    }
    for (const Instruction& load : kernel_.instructions) {
      if (load.kind == Instruction::Kind::load && load.affine == kernel_.offset_of({0}))
        add(load.buffer, load.dtype, swept_, tiling_.width / 2);
    }
    for (int64_t i = 0; i < std::ssize(kernel_.stores); ++i) {
      if (!kernel_.stores[i].reduction)
        add(kernel_.first_store_argument() + i, kernel_.instructions[kernel_.stores[i].value].dtype, swept_,
            tiling_.width / 2);
    }
  }

  /// A tile is read a vector of each pixel at a time, which the processor cannot foresee. So with each vector, an even
  /// share of each stream is fetched in the order of memory.
  void prefetch_streams(const Tile& tile, Value* vector) {
    for (const auto& [argument, image_bytes, bytes_ahead] : streams_) {
      const int64_t row_bytes = image_bytes / swept_[1];
      const int64_t tile_bytes = row_bytes * tiling_.width / swept_[2];
      const int64_t share = ceil_div(tile_bytes, tiling_.vectors);
      Value* offset = ir_.plus(ir_.plus(ir_.times(tile.image, image_bytes), ir_.times(tile.row, row_bytes)),
                               ir_.plus(ir_.times(tile.in_row, tile_bytes), ir_.times(vector, share)));
      Value* start = ir_.bytes(ir_.buffer(argument), offset);
      constexpr int64_t most_bytes = 64 * cache_line;
      for (int64_t i = 0; i < std::min(share, most_bytes); i += cache_line)
        ir_.prefetch(ir_.bytes(start, ir_.number(bytes_ahead + i)));
    }
  }

  void emit_runs(const Task& task, const Tile& tile, llvm::ArrayRef<TileRun> runs) {
    const auto emit_first = [&] {
      ir_.loop(task.first_vector, task.last_vector, 1, [&](Value* vector) {
        prefetch_streams(tile, vector);
        if (sums_taps_) {
          add_to_filter_gradient(task, tile, runs[0], vector);
        } else {
          convolve(tile, runs[0], channel_of(vector));
        }
      });
    };
    Value* is_first = runs.size() == 1 ? ir_.getTrue() : ir_.CreateICmpSLE(tile.in_row, ir_.number(runs[0].last_tile));
    ir_.branch(is_first, emit_first, [&] { emit_runs(task, tile, runs.drop_front()); });
  }

  /// Calls `body(row of the window, offset of the tile's origin in the source)` for each row that is not padding.
  void for_each_window_row(const Tile& tile, Value* channel, llvm::function_ref<void(Value*, Value*)> body) {
    const WindowAxis& axis = depthwise_.spec.axes[0];
    ir_.loop(ir_.number(0), ir_.number(axis.size), 1, [&](Value* cell) {
      Value* shift = ir_.plus(ir_.times(cell, axis.dilation), -axis.pad_before);
      Value* row = ir_.plus(ir_.times(tile.row, axis.stride), shift);
      Value* is_met = ir_.getTrue();
      if (depthwise_.op == Op::ConvInputGrad) {
        Value* strided = ir_.CreateSub(tile.row, shift);
        row = ir_.CreateSDiv(strided, ir_.number(axis.stride));
        is_met = ir_.CreateICmpEQ(ir_.times(row, axis.stride), strided);
      }
      ir_.branch(ir_.CreateAnd(ir_.CreateICmpULT(row, ir_.number(source_[1])), is_met), [&] {
        Value* pixel = ir_.plus(ir_.times(ir_.plus(ir_.times(tile.image, source_[1]), row), source_[2]),
                                ir_.times(tile.in_row, tiling_.source_step));
        body(cell, ir_.plus(ir_.times(pixel, channels_), channel));
      });
    });
  }

  void for_each_tap(const TileRun& run, Value* origin, llvm::function_ref<void(const RowTap&, Value*)> body) {
    Value* pixel = nullptr;
    for (size_t i = 0; i < run.taps.size(); ++i) {
      if (i == 0 || run.taps[i].source != run.taps[i - 1].source) pixel = load_operand(0, origin, run.taps[i].source);
      body(run.taps[i], pixel);
    }
  }

  Value* result_address(Value* pixel, Value* channel) {
    return ir_.floats(ir_.scratch(), ir_.plus(ir_.plus(ir_.times(pixel, tiling_.vectors * tiling_.lanes), channel),
                                              tiling_.sums_size));
  }

  void convolve(const Tile& tile, const TileRun& run, Value* channel) {
    std::vector<llvm::AllocaInst*> sums(run.width);
    for (llvm::AllocaInst*& sum : sums) sum = ir_.variable(llvm::Constant::getNullValue(vector_type_));
    for_each_window_row(tile, channel, [&](Value* row, Value* origin) {
      Value* first_weight = ir_.plus(ir_.times(row, cells_ * channels_), channel);
      std::vector<Value*> weights(cells_);
      for_each_tap(run, origin, [&](const RowTap& tap, Value* pixel) {
        if (weights[tap.cell] == nullptr) weights[tap.cell] = load_operand(1, first_weight, tap.cell);
        ir_.CreateStore(multiply_add(pixel, weights[tap.cell], ir_.read(sums[tap.pixel])), sums[tap.pixel]);
      });
    });
    Value* first = result_address(ir_.number(0), channel);
    for (int64_t i = 0; i < run.width; ++i)
      store(ir_.read(sums[i]), ir_.floats(first, i * tiling_.vectors * tiling_.lanes));
  }

  Value* tap_sum_address(const Task& task, Value* vector, Value* tap) {
    Value* position = ir_.plus(ir_.times(ir_.CreateSub(vector, task.first_vector), depthwise_.taps()), tap);
    return ir_.floats(ir_.scratch(), ir_.times(position, tiling_.lanes));
  }

  void add_to_filter_gradient(const Task& task, const Tile& tile, const TileRun& run, Value* vector) {
    Value* channel = channel_of(vector);
    Value* first = ir_.plus(ir_.times(tile.first_pixel, channels_), channel);
    std::vector<Value*> gradients(run.width);
    for (int64_t i = 0; i < run.width; ++i) gradients[i] = load_operand(1, first, i);
    for_each_window_row(tile, channel, [&](Value* row, Value* origin) {
      std::vector<Value*> sums(cells_, llvm::Constant::getNullValue(vector_type_));
      for_each_tap(run, origin, [&](const RowTap& tap, Value* pixel) {
        sums[tap.cell] = multiply_add(pixel, gradients[tap.pixel], sums[tap.cell]);
      });
      Value* totals = tap_sum_address(task, vector, ir_.times(row, cells_));
      for (int64_t cell = 0; cell < cells_; ++cell) {
        Value* total = ir_.floats(totals, cell * tiling_.lanes);
        store(ir_.CreateFAdd(load(total), sums[cell]), total);
      }
    });
  }

  /// Such a kernel has no epilogue, and its one store has a row for each chunk.
  void write_filter_gradient(const Task& task) {
    ir_.loop(ir_.number(0), ir_.number(depthwise_.taps()), 1, [&](Value* tap) {
      Value* row = ir_.times(ir_.plus(ir_.times(task.chunk, depthwise_.taps()), tap), channels_);
      ir_.loop(task.first_vector, task.last_vector, 1, [&](Value* vector) {
        Value* address = ir_.floats(ir_.buffer(kernel_.first_store_argument()), ir_.plus(row, channel_of(vector)));
        store(load(tap_sum_address(task, vector, tap)), address);
      });
    });
  }

  /// Calls `body(channel, mask)` for each vector of a pixel. These do not overlap.
  void for_each_vector(llvm::function_ref<void(Value*, Value*)> body) {
    const int64_t block = 4 * tiling_.lanes;
    const auto emit_block = [&](Value* start, int64_t count) {
      ir_.interleave(ceil_div(count, tiling_.lanes), [&](int64_t i) {
        body(ir_.plus(start, i * tiling_.lanes),
             ir_.first_lanes(ir_.number(count - (i * tiling_.lanes)), tiling_.lanes));
      });
    };
    Value* whole = ir_.number(channels_ / block * block);
    ir_.loop(ir_.number(0), whole, block, [&](Value* start) { emit_block(start, block); });
    emit_block(whole, channels_ % block);
  }

  Value* reduction_address(size_t reduction, Value* channel) {
    return ir_.floats(ir_.scratch(),
                      ir_.plus(channel, static_cast<int64_t>(reduction) * tiling_.vectors * tiling_.lanes));
  }

  void emit_epilogue(const Tile& tile) {
    Value* width = ir_.smin(ir_.CreateSub(ir_.number(swept_[2]), ir_.times(tile.in_row, tiling_.width)), tiling_.width);
    ir_.loop(ir_.number(0), width, 1, [&](Value* i) {
      const std::vector<Value*> coordinates =
          ir_.unflatten(ir_.plus(tile.first_pixel, i), {kernel_.extents.begin(), kernel_.extents.end() - 1});
      ElementalEmitter pixel = outside_;
      for (int64_t axis = 0; axis < std::ssize(coordinates); ++axis) pixel = pixel.at(axis, coordinates[axis]);
      for_each_vector([&](Value* channel, Value* mask) {
        const ElementalEmitter point =
            pixel.at(kernel_.rank() - 1, channel, mask).with_product(load(result_address(i, channel)));
        point.write_elements();
        for (size_t n = 0; n < reductions_.size(); ++n) {
          Value* total = reduction_address(n, channel);
          store(ir_.CreateFAdd(load(total), point.vector(kernel_.stores[reductions_[n]].value)), total);
        }
      });
    });
  }

  void write_reductions(const Task& task) {
    for (size_t n = 0; n < reductions_.size(); ++n) {
      for_each_vector([&](Value* channel, Value* mask) {
        outside_.at(kernel_.rank() - 1, channel, mask)
            .write(reductions_[n], load(reduction_address(n, channel)), ir_.times(task.chunk, channels_));
      });
    }
  }

  FunctionBuilder& ir_;
  const Kernel& kernel_;
  const Depthwise& depthwise_;
  DepthwiseTiling tiling_;
  Shape source_;
  Shape swept_;
  int64_t channels_;
  /// In a row of the window.
  int64_t cells_;
  /// Whether the result is the gradient of the filters.
  bool sums_taps_;
  llvm::Type* vector_type_;
  ElementalEmitter outside_;
  /// The indices of the kernel's stores that are reductions.
  std::vector<size_t> reductions_;
  std::vector<Stream> streams_;
};

}  // namespace

void emit_depthwise(FunctionBuilder& ir, const Kernel& kernel, const Depthwise& depthwise, const Target& target) {
  DepthwiseEmitter(ir, kernel, depthwise, target).emit();
}

}  // namespace fulltilt::cpu

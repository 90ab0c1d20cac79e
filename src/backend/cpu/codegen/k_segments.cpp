#include "backend/cpu/codegen/k_segments.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

class ConvSegments {
 public:
  ConvSegments(FunctionBuilder& ir, const Gemm& gemm, const WindowSpec& spec, const TileOrigin& tile,
               const KRange& range, llvm::function_ref<void(const KSegment&)> body)
      : ir_(ir),
        vertical_(spec.axes[0]),
        horizontal_(spec.axes[1]),
        input_(spec.input),
        output_(spec.output(gemm.k / gemm.k_taps())),
        tile_(tile),
        range_(range),
        body_(body) {}

  /// Visits the taps of one window that lie inside the image. A row of taps is one segment if its pixels are
  /// contiguous.
  void forward(bool may_merge_taps) {
    const std::vector<Value*> pixel = ir_.unflatten(tile_.position, {output_[1], output_[2]});
    Value* top = ir_.plus(ir_.times(pixel[0], vertical_.stride), -vertical_.pad_before);
    Value* left = ir_.plus(ir_.times(pixel[1], horizontal_.stride), -horizontal_.pad_before);
    const Interval rows = inside(top, vertical_.dilation, vertical_.size, input_[1]);
    const Interval columns = inside(left, horizontal_.dilation, horizontal_.size, input_[2]);
    ir_.plain_loop(rows.first, rows.last, 1, [&](Value* i) {
      const auto segment = [&](Value* j, Value* count) {
        Value* y = ir_.plus(top, ir_.times(i, vertical_.dilation));
        Value* x = ir_.plus(left, ir_.times(j, horizontal_.dilation));
        body_({offset(input_, {tile_.row, y, x, range_.start}), tap(i, j), ir_.number(0), count});
      };
      if (may_merge_taps && horizontal_.dilation == 1) {
        segment(columns.first, ir_.times(ir_.CreateSub(columns.last, columns.first), input_[3]));
      } else {
        ir_.plain_loop(columns.first, columns.last, 1, [&](Value* j) { segment(j, range_.count); });
      }
    });
  }

  /// Visits the windows that cover one input pixel.
  void input_gradient() {
    const std::vector<Value*> pixel = ir_.unflatten(tile_.position, {input_[1], input_[2]});
    over_windows(vertical_, pixel[0], output_[1], [&](Value* i, Value* y) {
      over_windows(horizontal_, pixel[1], output_[2], [&](Value* j, Value* x) {
        body_({offset(output_, {tile_.row, y, x, range_.start}), tap(i, j), ir_.number(0), range_.count});
      });
    });
  }

  /// Visits a segment for each row of output pixels in the K block: the pixels for which the tile's tap lies inside the
  /// image.
  void kernel_gradient() {
    const std::vector<Value*> cell = ir_.unflatten(tile_.position, {vertical_.size, horizontal_.size});
    Value* top = ir_.plus(ir_.times(cell[0], vertical_.dilation), -vertical_.pad_before);
    Value* left = ir_.plus(ir_.times(cell[1], horizontal_.dilation), -horizontal_.pad_before);
    const int64_t width = output_[2];
    const Interval columns = inside(left, horizontal_.stride, width, input_[2]);
    Value* first_line = ir_.CreateUDiv(range_.start, ir_.number(width));
    ir_.plain_loop(first_line, steps_to(ir_.plus(range_.start, range_.count), width), 1, [&](Value* line) {
      const std::vector<Value*> image_row = ir_.unflatten(line, {output_[0], output_[1]});
      Value* y = ir_.plus(top, ir_.times(image_row[1], vertical_.stride));
      ir_.branch(ir_.CreateICmpULT(y, ir_.number(input_[1])), [&] {
        Value* skipped = ir_.CreateSub(range_.start, ir_.times(line, width));
        Value* first = ir_.smax(columns.first, skipped);
        Value* last = ir_.smin(columns.last, ir_.plus(skipped, range_.count));
        Value* x = ir_.plus(left, ir_.times(first, horizontal_.stride));
        body_({offset(input_, {image_row[0], y, x, tile_.row}), ir_.number(0), ir_.CreateSub(first, skipped),
               ir_.CreateSub(last, first)});
      });
    });
  }

 private:
  struct Interval {
    Value* first;
    Value* last;
  };

  Value* steps_to(Value* distance, int64_t step) {
    return ir_.CreateUDiv(ir_.plus(ir_.smax(distance, ir_.number(0)), step - 1), ir_.number(step));
  }

  /// The i below `count` for which origin + i * step is in [0, extent).
  Interval inside(Value* origin, int64_t step, int64_t count, int64_t extent) {
    return {steps_to(ir_.CreateNeg(origin), step),
            ir_.smin(steps_to(ir_.CreateSub(ir_.number(extent), origin), step), count)};
  }

  /// Calls `body(cell, window)` wherever that cell of that window lies at `position`.
  void over_windows(const WindowAxis& axis, Value* position, int64_t windows,
                    llvm::function_ref<void(Value*, Value*)> body) {
    ir_.plain_loop(ir_.number(0), ir_.number(axis.size), 1, [&](Value* cell) {
      Value* start = ir_.CreateSub(ir_.plus(position, axis.pad_before), ir_.times(cell, axis.dilation));
      Value* stride = ir_.number(axis.stride);
      Value* exists = ir_.CreateAnd(ir_.CreateICmpULT(start, ir_.number(windows * axis.stride)),
                                    ir_.CreateIsNull(ir_.CreateURem(start, stride)));
      ir_.branch(exists, [&] { body(cell, ir_.CreateUDiv(start, stride)); });
    });
  }

  Value* tap(Value* i, Value* j) { return ir_.plus(ir_.times(i, horizontal_.size), j); }

  Value* offset(const Shape& shape, const std::array<Value*, 4>& index) {
    Value* total = index[0];
    for (size_t axis = 1; axis < index.size(); ++axis) total = ir_.plus(ir_.times(total, shape[axis]), index.at(axis));
    return total;
  }

  FunctionBuilder& ir_;
  WindowAxis vertical_;
  WindowAxis horizontal_;
  Shape input_;
  Shape output_;
  TileOrigin tile_;
  KRange range_;
  llvm::function_ref<void(const KSegment&)> body_;
};

}  // namespace

void for_each_k_segment(FunctionBuilder& ir, const Gemm& gemm, const TileOrigin& tile, const KRange& range,
                        bool may_merge_taps, llvm::function_ref<void(const KSegment&)> body) {
  if (!gemm.conv) {
    Value* a = ir.plus(ir.times(tile.row, gemm.a_row_stride()), ir.times(range.start, gemm.a_k_stride()));
    body({a, ir.number(0), ir.number(0), range.count});
    return;
  }
  ConvSegments segments(ir, gemm, gemm.conv->spec, tile, range, body);
  switch (gemm.conv->op) {
    case Op::Conv: segments.forward(may_merge_taps); break;
    case Op::ConvInputGrad: segments.input_gradient(); break;
    default: segments.kernel_gradient();
  }
}

Value* result_row(FunctionBuilder& ir, const Gemm& gemm, const TileOrigin& tile, Value* i) {
  Value* row = ir.plus(tile.row, i);
  return gemm.a_transposed ? ir.plus(ir.times(tile.position, gemm.rows_per_position()), row)
                           : ir.plus(ir.times(row, gemm.positions()), tile.position);
}

}  // namespace fulltilt::cpu

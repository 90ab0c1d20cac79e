#include "backend/reference/window_kernels.h"

#include <cmath>

namespace fulltilt::reference {
namespace {

/// Calls `body(pixel, cell)` for each cell inside the image of the window at `output`, in row-major order. `pixel`
/// numbers the pixels of the whole batch, and `cell` those of the window.
template <class Body>
void for_each_cell(const WindowSpec& spec, const Shape& output, const Body& body) {
  const auto& [rows, columns] = spec.axes;
  for (int64_t i = 0; i < rows.size; ++i) {
    for (int64_t j = 0; j < columns.size; ++j) {
      const int64_t row = rows.input_position(output[1], i);
      const int64_t column = columns.input_position(output[2], j);
      if (row < 0 || row >= spec.input[1] || column < 0 || column >= spec.input[2]) continue;
      body((((output[0] * spec.input[1]) + row) * spec.input[2]) + column, (i * columns.size) + j);
    }
  }
}

}  // namespace

Value convolution(const Node& node, const std::vector<Value>& operands) {
  const auto& spec = node.get<WindowSpec>();
  const Value& a = operands[0];
  const Value& b = operands[1];
  const int64_t filters = b.shape()[3];
  const int64_t depth = spec.input[3] / spec.groups;
  Value result(node.types[0]);
  int64_t y = 0;
  for_each_index(spec.output(filters), [&](const Shape& output) {
    const int64_t group = output[3] / (filters / spec.groups);
    for_each_cell(spec, output, [&](int64_t pixel, int64_t cell) {
      for (int64_t channel = 0; channel < depth; ++channel) {
        const int64_t x = (pixel * spec.input[3]) + (group * depth) + channel;
        const int64_t w = (((cell * depth) + channel) * filters) + output[3];
        if (node.op == Op::Conv) result[y] += a[x] * b[w];
        if (node.op == Op::ConvInputGrad) result[x] += a[w] * b[y];
        if (node.op == Op::ConvKernelGrad) result[w] += a[x] * b[y];
      }
    });
    ++y;
  });
  return result;
}

Value pooling(const Node& node, const std::vector<Value>& operands) {
  const auto& spec = node.get<WindowSpec>();
  const Value& a = operands[0];
  Value result(node.types[0]);
  int64_t y = 0;
  for_each_index(spec.output(spec.input[3]), [&](const Shape& output) {
    int64_t largest = -1;
    for_each_cell(spec, output, [&](int64_t pixel, int64_t /*cell*/) {
      const int64_t x = (pixel * spec.input[3]) + output[3];
      if (node.op == Op::SumPool) {
        result[y] += a[x];
      } else if (node.op == Op::SumPoolGrad) {
        result[x] += a[y];
      } else if (largest < 0 || a[x] > a[largest] || std::isnan(a[x])) {
        largest = x;
      }
    });
    if (node.op == Op::MaxPool) result[y] = a[largest];
    if (node.op == Op::MaxPoolGrad) result[largest] += operands[1][y];
    ++y;
  });
  return result;
}

}  // namespace fulltilt::reference

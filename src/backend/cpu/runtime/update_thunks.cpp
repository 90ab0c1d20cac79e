#include "backend/cpu/runtime/update_thunks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "backend/cpu/codegen/tiling.h"
#include "backend/cpu/lowering/loop_outputs.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/check.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

int64_t clamped_position(const std::byte* indices, int64_t i, int64_t extent) {
  return std::clamp<int64_t>(reinterpret_cast<const int32_t*>(indices)[i], 0, extent - 1);
}

class UpdateRowThunk final : public UpdateThunk {
 public:
  explicit UpdateRowThunk(const Node& node)
      : UpdateThunk(node), rows_(node.types[0].shape[0]), row_bytes_(byte_size(node.operands[2].type())) {}

 private:
  void update() override {
    std::memcpy(result(0) + (clamped_position(operand(1), 0, rows_) * row_bytes_), operand(2), row_bytes_);
  }

  int64_t rows_;
  size_t row_bytes_;
};

/// A task is one cache line of every row, for one position of the outer axes. So no two threads add to one cell.
class ScatterAddThunk final : public UpdateThunk {
 public:
  ScatterAddThunk(const Node& node, int threads) : UpdateThunk(node), indices_(node.operands[1].size()) {
    const Shape& shape = node.types[0].shape;
    const auto axis = shape.begin() + node.get<int64_t>();
    extent_ = *axis;
    inner_ = element_count({axis + 1, shape.end()});
    lines_ = ceil_div(inner_, line_floats);
    const int64_t tasks = element_count({shape.begin(), axis}) * lines_;
    constexpr int64_t cycles_per_line = 4;
    work_ = partition_work(tasks, tasks * indices_ * cycles_per_line, threads);
    // The fewer chunks, the longer are the contiguous runs.
    work_.chunks = work_.workers;
    team_size_ = work_.workers > 1 ? threads : 1;
  }

  int team_size() const override { return team_size_; }

 private:
  void update() override {
    run_tasks(work_, [this](int /*worker*/, int64_t first, int64_t last) {
      for (int64_t outer = first / lines_; outer * lines_ < last; ++outer) {
        const auto column = [&](int64_t task) {
          return std::clamp<int64_t>((task - (outer * lines_)) * line_floats, 0, inner_);
        };
        add_columns(outer, column(first), column(last));
      }
    });
  }

  void add_columns(int64_t outer, int64_t first, int64_t last) {
    const float* updates = reinterpret_cast<const float*>(operand(2)) + (outer * indices_ * inner_);
    for (int64_t i = 0; i < indices_; ++i, updates += inner_) {
      const int64_t row = (outer * extent_) + clamped_position(operand(1), i, extent_);
      float* const totals = reinterpret_cast<float*>(result(0)) + (row * inner_);
#pragma omp simd
      for (int64_t j = first; j < last; ++j) totals[j] += updates[j];
    }
  }

  int64_t indices_;
  int64_t extent_;
  int64_t inner_;
  int64_t lines_;
  WorkPartition work_;
  int team_size_;
};

/// `T` is unsigned where the combiner wraps round.
template <class T>
class ScatterThunk final : public UpdateThunk {
 public:
  explicit ScatterThunk(const Node& node) : UpdateThunk(node), combiner_(node.get<ScatterSpec>().combiner) {
    const Shape& shape = node.types[0].shape;
    const auto axis = shape.begin() + node.get<ScatterSpec>().batch_axes;
    batch_ = element_count({shape.begin(), axis});
    indices_ = node.operands[1].size() / batch_;
    extent_ = *axis;
    inner_ = element_count({axis + 1, shape.end()});
  }

 private:
  void update() override {
    // The comparisons keep a NaN from either side.
    if (!combiner_) combine([](T /*old*/, T given) { return given; });
    if (combiner_ == Op::Add) combine(std::plus<T>());
    if (combiner_ == Op::Multiply) combine(std::multiplies<T>());
    if (combiner_ == Op::Maximum) combine([](T old, T given) { return std::isnan(old) || old > given ? old : given; });
    if (combiner_ == Op::Minimum) combine([](T old, T given) { return std::isnan(old) || old < given ? old : given; });
  }

  template <class Combine>
  void combine(const Combine& combined) {
    const auto* positions = reinterpret_cast<const int32_t*>(operand(1));
    const auto* updates = reinterpret_cast<const T*>(operand(2));
    for (int64_t i = 0; i < batch_ * indices_; ++i, updates += inner_) {
      if (positions[i] < 0 || positions[i] >= extent_) continue;
      T* const cells = reinterpret_cast<T*>(result(0)) + (((i / indices_ * extent_) + positions[i]) * inner_);
      for (int64_t j = 0; j < inner_; ++j) cells[j] = combined(cells[j], updates[j]);
    }
  }

  std::optional<Op> combiner_;
  int64_t batch_;
  /// For each member of the batch.
  int64_t indices_;
  int64_t extent_;
  int64_t inner_;
};

std::unique_ptr<Thunk> make_scatter_thunk(const Node& node) {
  const DType dtype = node.types[0].dtype;
  const std::optional<Op> combiner = node.get<ScatterSpec>().combiner;
  if (dtype == DType::float32) return std::make_unique<ScatterThunk<float>>(node);
  if (byte_size(dtype) == 1) return std::make_unique<ScatterThunk<uint8_t>>(node);
  if (dtype == DType::int32 && (combiner == Op::Maximum || combiner == Op::Minimum))
    return std::make_unique<ScatterThunk<int32_t>>(node);
  return std::make_unique<ScatterThunk<uint32_t>>(node);
}

}  // namespace

UpdateThunk::UpdateThunk(const Node& node) {
  const std::vector<bool> is_unread =
      node.op == Op::Loop ? write_only_results(node) : std::vector<bool>(node.types.size());
  for (size_t i = 0; i < node.types.size(); ++i) copied_bytes_.push_back(is_unread[i] ? 0 : byte_size(node.types[i]));
}

void UpdateThunk::bind(std::vector<std::byte*> buffers, std::byte* /*scratch*/) { buffers_ = std::move(buffers); }

void UpdateThunk::run() {
  for (size_t i = 0; i < copied_bytes_.size(); ++i) {
    if (result(i) != operand(i)) std::memcpy(result(i), operand(i), copied_bytes_[i]);
  }
  update();
}

std::unique_ptr<Thunk> make_update_thunk(const Node& node, int threads) {
  if (node.op == Op::UpdateRow) return std::make_unique<UpdateRowThunk>(node);
  if (node.op == Op::ScatterAdd) return std::make_unique<ScatterAddThunk>(node, threads);
  if (node.op == Op::Scatter) return make_scatter_thunk(node);
  ensure(node.op == Op::Barrier, "the cpu back end has no step for a primitive");
  return std::make_unique<UpdateThunk>(node);
}

}  // namespace fulltilt::cpu

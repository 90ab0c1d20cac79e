#include "backend/cpu/runtime/attention_thunk.h"

#include <cstring>

#include "backend/cpu/lowering/passes.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/integers.h"
#include "core/memory.h"
#include "graph/attention.h"
#include "graph/primitives.h"

namespace fulltilt::cpu {
namespace {

/// Where one head of one example lies in an operand or a result. Strides and offsets are in bytes.
struct HeadSlice {
  TensorType type;
  size_t example_stride;
  size_t head_stride;
  size_t row_stride;
  size_t row_bytes;
  /// The offset of the slice's contiguous copy in a thread's scratch memory.
  size_t offset = 0;
  size_t rows = byte_size(type) / row_bytes;
};

/// For a tensor of [batch, positions, heads, depth].
HeadSlice strided_slice(const TensorType& whole) {
  const Shape& shape = whole.shape;
  const size_t row = byte_size({whole.dtype, {shape[3]}});
  return {{whole.dtype, {1, 1, shape[1], shape[3]}}, byte_size(whole) / shape[0], row, shape[2] * row, row};
}

/// For the mask, which may differ between heads, and for dropout's random state.
HeadSlice dense_slice(const TensorType& whole) {
  const bool has_heads = whole.shape.size() == 4 && whole.shape[1] > 1;
  TensorType type = whole;
  std::fill_n(type.shape.begin(), has_heads ? 2 : 1, 1);
  const size_t bytes = byte_size(type);
  return {type, byte_size(whole) / whole.shape[0], has_heads ? bytes : 0, bytes, bytes};
}

void copy_rows(const std::byte* from, size_t from_stride, std::byte* to, size_t to_stride, const HeadSlice& slice) {
  // The hardware prefetcher does not follow short rows that are far apart.
  constexpr size_t rows_ahead = 8;
  for (size_t row = 0; row < slice.rows; ++row) {
    for (size_t i = 0; row + rows_ahead < slice.rows && i < slice.row_bytes; i += cache_line) {
      __builtin_prefetch(from + ((row + rows_ahead) * from_stride) + i);
      __builtin_prefetch(to + ((row + rows_ahead) * to_stride) + i);
    }
    std::memcpy(to + (row * to_stride), from + (row * from_stride), slice.row_bytes);
  }
}

/// How many of dropout's counters a head takes. See `AttentionSpec::padded_length`.
int64_t drawn_scores(const Node& node) {
  const int64_t queries = node.operands[0].extent(1);
  const int64_t padded = node.get<AttentionSpec>().padded_length;
  if (padded == 0) return queries * node.operands[1].extent(1);
  return queries > 1 ? padded * padded : padded;
}

/// The work on one head is an ordinary thunk sequence, of which each thread runs its own copy.
class AttentionThunk final : public Thunk {
 public:
  AttentionThunk(const Node& node, const RuntimeContext& context)
      : single_thread_{context.library, 1, context.exchange, untimed},
        operands_(node.operands.size()),
        has_dropout_(node.get<AttentionSpec>().dropout > 0),
        heads_(node.operands[0].extent(2)),
        tasks_(node.operands[0].extent(0) * heads_),
        scores_(drawn_scores(node)),
        work_(partition_work(tasks_, tasks_ * scores_ * node.operands[0].extent(3) / 4, context.threads)),
        workers_(work_.workers),
        team_size_(workers_ > 1 ? context.threads : 1) {
    for (const Tensor& x : node.operands) {
      slices_.push_back(slices_.size() < attention_floats(node.op) ? strided_slice(x.type()) : dense_slice(x.type()));
      head_.parameters.push_back(parameter(slices_.back().type));
    }
    for (const TensorType& type : node.types) slices_.push_back(strided_slice(type));
    head_.results = attention_by_heads(node.op, head_.parameters, node.get<AttentionSpec>());
    head_ = lower(head_);
    sequences_.push_back(std::make_unique<ThunkSequence>(head_, 0, single_thread_));
    for (HeadSlice& slice : slices_) slice.offset = reserve(byte_size(slice.type));
    arena_offset_ = reserve(sequences_[0]->arena_bytes());
  }

  size_t scratch_bytes() const override { return workers_ * scratch_per_thread_; }
  int team_size() const override { return team_size_; }

  void prepare() override {
    while (std::ssize(sequences_) < workers_)
      sequences_.push_back(std::make_unique<ThunkSequence>(head_, 0, single_thread_));
    for (const auto& sequence : sequences_) sequence->prepare();
  }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    buffers_ = std::move(buffers);
    scratch_ = scratch;
    for (int worker = 0; worker < workers_; ++worker) {
      std::byte* const own = scratch + (worker * scratch_per_thread_);
      std::vector<std::byte*> slices(slices_.size());
      std::ranges::transform(slices_, slices.begin(), [&](const HeadSlice& slice) { return own + slice.offset; });
      sequences_[worker]->bind(std::span(slices).first(operands_), std::span(slices).subspan(operands_),
                               own + arena_offset_);
    }
  }

  void run() override {
    run_tasks(work_, [this](int worker, int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) run_head(worker, task / heads_, task % heads_);
    });
  }

 private:
  size_t reserve(size_t bytes) {
    return std::exchange(scratch_per_thread_, scratch_per_thread_ + round_up(static_cast<int64_t>(bytes), cache_line));
  }

  void run_head(int worker, int64_t example, int64_t head) {
    std::byte* const own = scratch_ + (worker * scratch_per_thread_);
    const auto address = [&](size_t i) {
      return buffers_[i] + (example * slices_[i].example_stride) + (head * slices_[i].head_stride);
    };
    for (size_t i = 0; i < operands_; ++i)
      copy_rows(address(i), slices_[i].row_stride, own + slices_[i].offset, slices_[i].row_bytes, slices_[i]);
    if (has_dropout_)
      reinterpret_cast<uint32_t*>(own + slices_[operands_ - 1].offset)[place_word] +=
          static_cast<uint32_t>(head * scores_);
    sequences_[worker]->run();
    for (size_t i = operands_; i < slices_.size(); ++i)
      copy_rows(own + slices_[i].offset, slices_[i].row_bytes, address(i), slices_[i].row_stride, slices_[i]);
  }

  /// The attention thunk is timed as a whole, so the thunks within it are not.
  static constexpr LayerTimes* untimed = nullptr;

  RuntimeContext single_thread_;
  size_t operands_;
  bool has_dropout_;
  int64_t heads_;
  int64_t tasks_;
  int64_t scores_;
  WorkPartition work_;
  int workers_;
  int team_size_;
  /// The slices of the operands, and then those of the results.
  std::vector<HeadSlice> slices_;
  Graph head_;
  std::vector<std::unique_ptr<ThunkSequence>> sequences_;
  size_t arena_offset_ = 0;
  size_t scratch_per_thread_ = 0;
  std::vector<std::byte*> buffers_;
  std::byte* scratch_ = nullptr;
};

}  // namespace

std::unique_ptr<Thunk> make_attention_thunk(const Node& node, const RuntimeContext& context) {
  return std::make_unique<AttentionThunk>(node, context);
}

}  // namespace fulltilt::cpu

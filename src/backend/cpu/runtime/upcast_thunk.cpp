#include "backend/cpu/runtime/upcast_thunk.h"

#include <span>

#include "backend/cpu/runtime/threads.h"
#include "core/bfloat16.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {
namespace {

void widen(const uint16_t* from, float* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = from_bfloat16(from[i]);
}

void narrow(const float* from, uint16_t* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = to_bfloat16(from[i]);
}

class UpcastThunk final : public Thunk {
 public:
  UpcastThunk(const Node& node, std::unique_ptr<Thunk> inner)
      : inner_(std::move(inner)), scratch_bytes_(round_up(static_cast<int64_t>(inner_->scratch_bytes()), cache_line)) {
    for (const Tensor& x : join(node.operands, node.results())) {
      if (x.dtype() != DType::bfloat16) continue;
      copies_.push_back({x.size(), scratch_bytes_});
      scratch_bytes_ += round_up(x.size() * static_cast<int64_t>(sizeof(float)), cache_line);
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  int team_size() const override { return inner_->team_size(); }
  bool opens_parallel_region() const override { return team_size() > 1; }
  void prepare() override { inner_->prepare(); }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    for (size_t i = 0; i < copies_.size(); ++i) {
      copies_[i].narrow = reinterpret_cast<uint16_t*>(std::exchange(buffers[i], scratch + copies_[i].offset));
      copies_[i].wide = reinterpret_cast<float*>(buffers[i]);
    }
    inner_->bind(std::move(buffers), scratch);
  }

  std::optional<PackedInput> packed_input() const override { return inner_->packed_input(); }
  void keep_packed(std::byte* memory) override {
    inner_->keep_packed(memory);
    kept_ = memory != nullptr ? &copies_[packed_input().value().position] : nullptr;
    unread_ = nullptr;
  }

  void run() override {
    run_on_team(team_size(), team_size(), [this](int worker) {
      for (const Copy& copy : std::span(copies_).first(2)) {
        if (&copy == unread_) continue;
        const auto [first, count] = part_of(copy, worker);
        widen(copy.narrow + first, copy.wide + first, count);
      }
    });
    inner_->run();
    unread_ = kept_;
    if (copies_.size() == 2) return;
    run_on_team(team_size(), team_size(), [this](int worker) {
      const auto [first, count] = part_of(copies_[2], worker);
      narrow(copies_[2].wide + first, copies_[2].narrow + first, count);
    });
  }

 private:
  struct Copy {
    int64_t count;
    size_t offset;
    uint16_t* narrow = nullptr;
    float* wide = nullptr;
  };

  std::pair<int64_t, int64_t> part_of(const Copy& copy, int worker) const {
    const int64_t first = copy.count * worker / team_size();
    return {first, (copy.count * (worker + 1) / team_size()) - first};
  }

  std::unique_ptr<Thunk> inner_;
  size_t scratch_bytes_;
  /// The float32 copies of the two operands, and of the result if it is bfloat16 too.
  std::vector<Copy> copies_;
  /// The operand that the inner thunk keeps packed, and the same once it has been packed.
  const Copy* kept_ = nullptr;
  const Copy* unread_ = nullptr;
};

}  // namespace

std::unique_ptr<Thunk> make_upcast_thunk(const Node& node, std::unique_ptr<Thunk> in_float32) {
  return std::make_unique<UpcastThunk>(node, std::move(in_float32));
}

}  // namespace fulltilt::cpu

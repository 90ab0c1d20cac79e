#include "backend/cpu/kernel_step.h"

#include <algorithm>

#include "backend/cpu/threads.h"
#include "backend/cpu/tiling.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {
namespace {

size_t whole_lines(size_t bytes) { return round_up(static_cast<int64_t>(bytes), cache_line); }

/// Shares a kernel's tasks evenly among as many threads as it is worth.
class KernelStep final : public Step {
 public:
  KernelStep(const KernelFunction& function, int64_t tasks, int64_t cycles, size_t scratch_per_thread, int threads)
      : function_(function),
        tasks_(tasks),
        members_(static_cast<int>(std::min<int64_t>(useful_threads(cycles, threads), tasks))),
        team_(members_ > 1 ? threads : 1),
        scratch_per_thread_(whole_lines(scratch_per_thread)) {}

  size_t scratch_bytes() const override { return members_ * scratch_per_thread_; }
  int team() const override { return team_; }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    buffers_ = std::move(buffers);
    scratch_ = scratch;
  }

  void run() override {
    if (members_ == 1) {
      function_(buffers_.data(), scratch_, 0, tasks_);
      return;
    }
    run_on_team(team_, members_, [this](int member) {
      function_(buffers_.data(), scratch_ + (member * scratch_per_thread_), tasks_ * member / members_,
                tasks_ * (member + 1) / members_);
    });
  }

 private:
  const KernelFunction& function_;
  int64_t tasks_;
  int members_;
  int team_;
  size_t scratch_per_thread_;
  std::vector<std::byte*> buffers_;
  std::byte* scratch_ = nullptr;
};

std::unique_ptr<Step> make_loop_step(const Kernel& kernel, const LoopTiling& tiling, KernelLibrary& library,
                                     int threads) {
  return std::make_unique<KernelStep>(library.request(kernel), tiling.tasks, tiling.cycles, 0, threads);
}

/// Runs a kernel whose reductions are split into chunks, and then one that combines the chunks' results.
class SplitReductionStep final : public Step {
 public:
  SplitReductionStep(const Kernel& kernel, const LoopTiling& tiling, KernelLibrary& library, int threads)
      : chunks_(make_loop_step(kernel, tiling, library, threads)) {
    const int64_t kept = kernel.kept_count();
    Kernel combine{{tiling.chunks, kept}, {true, false}, {}, {}, {}};
    const Affine offset = row_major_offset(identity_index(combine.extents), combine.extents);
    for (size_t i = 0; i < kernel.stores.size(); ++i) {
      const Store& store = kernel.stores[i];
      if (!store.reduction) continue;
      const auto number = static_cast<int>(partials_.size());
      const DType dtype = kernel.instructions[store.value].dtype;
      combine.input_sizes.push_back(tiling.chunks * kept);
      combine.instructions.push_back(
          {.kind = Instruction::Kind::load, .dtype = dtype, .affine = offset, .buffer = number});
      combine.stores.push_back({number, store.reduction});
      partials_.push_back({kernel.first_store_argument() + i, scratch_bytes_});
      scratch_bytes_ += whole_lines(byte_size({dtype, combine.extents}));
    }
    collapse_axes(combine);
    combine_ = make_kernel_step(combine, library, threads);
  }

  size_t scratch_bytes() const override { return scratch_bytes_ + combine_->scratch_bytes(); }
  int team() const override { return std::max(chunks_->team(), combine_->team()); }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    std::vector<std::byte*> combined(2 * partials_.size());
    for (size_t i = 0; i < partials_.size(); ++i) {
      combined[i] = scratch + partials_[i].offset;
      combined[partials_.size() + i] = std::exchange(buffers[partials_[i].argument], combined[i]);
    }
    chunks_->bind(std::move(buffers), nullptr);
    combine_->bind(std::move(combined), scratch + scratch_bytes_);
  }

  void run() override {
    chunks_->run();
    combine_->run();
  }

 private:
  struct Partial {
    size_t argument;
    size_t offset;
  };

  std::unique_ptr<Step> chunks_;
  std::unique_ptr<Step> combine_;
  std::vector<Partial> partials_;
  size_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_kernel_step(const Kernel& kernel, KernelLibrary& library, int threads) {
  if (kernel.product) {
    const ProductTiling tiling = tile_product(kernel, *kernel.product, library.target());
    return std::make_unique<KernelStep>(library.request(kernel), tiling.tasks, tiling.cycles,
                                        tiling.scratch_size * sizeof(float), threads);
  }
  const LoopTiling tiling = tile_loop(kernel, library.target());
  if (tiling.partial) return std::make_unique<SplitReductionStep>(kernel, tiling, library, threads);
  return make_loop_step(kernel, tiling, library, threads);
}

}  // namespace fulltilt::cpu

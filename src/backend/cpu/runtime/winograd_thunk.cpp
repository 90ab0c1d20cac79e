#include "backend/cpu/runtime/winograd_thunk.h"

#include "backend/cpu/runtime/kernel_thunk.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {
namespace {

/// Runs a transform's kernel on one group at a time.
class TransformStage {
 public:
  /// `epilogue` is used by an inverse transform only. The spectra lie at `offset` in the scratch memory.
  TransformStage(const TileTransform& transform, const Kernel& epilogue, size_t offset, KernelLibrary& library,
                 int threads)
      : function_(library.request(kernel_of(transform, epilogue))),
        operands_(transform.is_inverse() ? epilogue.input_sizes.size() : 0),
        offset_(offset),
        tasks_(transform.tasks()),
        work_(partition_work(transform.group_tasks(),
                             transform.group_tiles * tile_cycles(transform, library.target()) *
                                 transform.group_channels / transform.channels,
                             threads)) {}

  /// `arguments` are the epilogue's, or else the images alone. Returns the address of the spectra.
  std::byte* bind(const std::vector<std::byte*>& arguments, std::byte* scratch) {
    arguments_ = arguments;
    arguments_.resize(std::max(arguments_.size(), operands_ + 2));
    return arguments_[operands_ + 1] = scratch + offset_;
  }

  void run(int64_t group) const {
    const int64_t start = group * work_.tasks;
    run_tasks(work_, [&](int /*worker*/, int64_t first, int64_t last) {
      if (start + first < tasks_) function_(arguments_.data(), nullptr, start + first, std::min(start + last, tasks_));
    });
  }

 private:
  static Kernel kernel_of(const TileTransform& transform, const Kernel& epilogue) {
    Kernel kernel = transform.is_inverse() ? epilogue : Kernel{{1}, {false}, {}, {}, {}};
    kernel.gemm.reset();
    kernel.transform = transform;
    return kernel;
  }

  const KernelFunction& function_;
  /// The position of the transform's two operands among the arguments.
  size_t operands_;
  size_t offset_;
  int64_t tasks_;
  WorkPartition work_;
  std::vector<std::byte*> arguments_;
};

/// The product of the spectra. If it accumulates, its inputs are the total so far, and whether there is one yet.
Kernel spectra_product(const Gemm& gemm, bool accumulates) {
  using enum Instruction::Kind;
  Kernel kernel{.extents = {gemm.batch * (gemm.m + gemm.gap_rows), gemm.n},
                .reduced = {false, false},
                .instructions = {{.kind = product, .dtype = DType::float32}},
                .stores = {{0}},
                .gemm = gemm};
  if (!accumulates) return kernel;
  kernel.input_sizes = {element_count(kernel.extents), 1};
  kernel.instructions = {kernel.instructions[0],
                         {.kind = load, .dtype = DType::float32, .affine = kernel.offset_of({0})},
                         {.kind = load, .dtype = DType::boolean, .buffer = 1},
                         {.kind = apply, .dtype = DType::float32, .op = Op::Add, .operands = {0, 1}},
                         {.kind = apply, .dtype = DType::float32, .op = Op::Select, .operands = {2, 3, 0}}};
  kernel.stores = {{4}};
  return kernel;
}

class WinogradThunk final : public Thunk {
 public:
  WinogradThunk(const Kernel& kernel, const WinogradTiling& tiling, KernelLibrary& library, int threads)
      : whole_(tiling.whole), groups_(tiling.groups), operands_(kernel.input_sizes.size()), threads_(threads) {
    if (tiling.has_private_groups)
      work_ = partition_work(groups_, groups_ * tiling.gemm.multiply_adds() / library.target().lanes, threads);
    const int each = tiling.has_private_groups ? 1 : threads;
    const auto reserve_spectra = [&](const TileTransform& transform) {
      return reserve(byte_size({DType::float32, {spectrum_points, transform.point_stride()}}));
    };
    const size_t shared = reserve_spectra(tiling.transforms.at(whole_));
    of_workers_.resize(work_.workers);
    for (Stages& own : of_workers_) {
      for (const TileTransform& transform : tiling.transforms) {
        const bool is_whole = own.transforms.size() == whole_;
        own.transforms.emplace_back(transform, kernel, is_whole ? shared : reserve_spectra(transform), library,
                                    is_whole ? threads : each);
      }
      own.product = make_kernel_thunk(spectra_product(tiling.gemm, accumulates()), library, each);
      own.product_scratch = reserve(own.product->scratch_bytes());
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  int team_size() const override { return threads_; }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    for (Stages& own : of_workers_) {
      std::vector<std::byte*> arguments;
      for (size_t i = 0; i <= inverse; ++i)
        arguments.push_back(
            own.transforms[i].bind(i == inverse ? buffers : std::vector{buffers[operands_ + i]}, scratch));
      if (accumulates()) arguments = join({arguments[inverse], reinterpret_cast<std::byte*>(&has_total_)}, arguments);
      own.product->bind(arguments, scratch + own.product_scratch);
    }
  }

  void run() override {
    const TransformStage& whole = of_workers_[0].transforms[whole_];
    if (whole_ != inverse) whole.run(0);
    if (work_.workers == 1) {
      run_groups(of_workers_[0], 0, groups_);
    } else {
      run_tasks(work_,
                [this](int worker, int64_t first, int64_t last) { run_groups(of_workers_[worker], first, last); });
    }
    if (whole_ == inverse) whole.run(0);
  }

 private:
  /// The index of C's transform.
  static constexpr size_t inverse = 2;

  struct Stages {
    std::vector<TransformStage> transforms;
    std::unique_ptr<Thunk> product;
    size_t product_scratch = 0;
  };

  bool accumulates() const { return whole_ == inverse && groups_ > 1; }
  size_t reserve(size_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + round_up(static_cast<int64_t>(bytes), cache_line));
  }

  void run_groups(const Stages& own, int64_t first, int64_t last) {
    for (int64_t group = first; group < last; ++group) {
      if (accumulates()) has_total_ = group > 0;
      for (size_t i = 0; i <= inverse; ++i) {
        if (i == inverse) own.product->run();
        if (i != whole_) own.transforms[i].run(group);
      }
    }
  }

  size_t whole_;
  int64_t groups_;
  size_t operands_;
  int threads_;
  WorkPartition work_;
  std::vector<Stages> of_workers_;
  size_t scratch_bytes_ = 0;
  bool has_total_ = false;
};

}  // namespace

std::unique_ptr<Thunk> make_winograd_thunk(const Kernel& kernel, const WinogradTiling& tiling, KernelLibrary& library,
                                           int threads) {
  return std::make_unique<WinogradThunk>(kernel, tiling, library, threads);
}

}  // namespace fulltilt::cpu

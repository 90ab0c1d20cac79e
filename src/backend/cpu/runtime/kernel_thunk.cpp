#include "backend/cpu/runtime/kernel_thunk.h"

#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/codegen/depthwise_tiling.h"
#include "backend/cpu/codegen/tiling.h"
#include "backend/cpu/runtime/threads.h"
#include "backend/cpu/runtime/winograd_thunk.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {
namespace {

using Kind = Instruction::Kind;

size_t round_to_cache_lines(size_t bytes) { return round_up(static_cast<int64_t>(bytes), cache_line); }

/// Shares a kernel's tasks among as many threads as its cost justifies.
class KernelThunk : public Thunk {
 public:
  KernelThunk(const KernelFunction& function, int64_t tasks, int64_t cycles, size_t scratch_per_thread, int threads)
      : function_(function),
        work_(partition_work(tasks, cycles, threads)),
        team_size_(work_.workers > 1 ? threads : 1),
        scratch_per_thread_(round_to_cache_lines(scratch_per_thread)) {}

  size_t scratch_bytes() const override { return work_.workers * scratch_per_thread_; }
  int team_size() const override { return team_size_; }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    buffers_ = std::move(buffers);
    scratch_ = scratch;
  }

  void run() override {
    if (work_.workers == 1) {
      function_(buffers_.data(), scratch_, 0, work_.tasks);
      return;
    }
    run_tasks(work_, [this](int worker, int64_t first, int64_t last) {
      function_(buffers_.data(), scratch_ + (worker * scratch_per_thread_), first, last);
    });
  }

 protected:
  std::byte*& last_argument() { return buffers_.back(); }

 private:
  const KernelFunction& function_;
  WorkPartition work_;
  int team_size_;
  size_t scratch_per_thread_;
  std::vector<std::byte*> buffers_;
  std::byte* scratch_ = nullptr;
};

/// Gives a GEMM's kernel the two arguments of `Gemm::may_keep_b`.
class KeepingGemmThunk final : public KernelThunk {
 public:
  KeepingGemmThunk(const Kernel& kernel, const Gemm& gemm, const GemmTiling& tiling, KernelLibrary& library,
                   int threads)
      : KernelThunk(library.request(kernel), tiling.tasks, tiling.cycles, tiling.scratch_size * sizeof(float), threads),
        packed_{
            kernel.input_sizes.size() + 1,
            tiling.tasks / tiling.m_chunks * tiling.k_blocks * tiling.packed_b_floats() * sizeof(float),
            fmt::format("blocks {}", fulltilt::to_string(Shape{
                                         gemm.k_splits, gemm.batch, gemm.k, gemm.n, gemm.k_taps(), gemm.b_stride(),
                                         gemm.b_pair_distance(), gemm.b_transposed ? 1 : 0, tiling.uses_amx ? 1 : 0,
                                         tiling.nr, tiling.nc, tiling.k_blocks, tiling.kc, tiling.packed_b_rows}))} {}

  std::optional<PackedInput> packed_input() const override { return packed_; }
  void keep_packed(std::byte* memory) override {
    kept_ = memory;
    filled_ = nullptr;
  }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    KernelThunk::bind(join(std::move(buffers), {kept_, filled_}), scratch);
  }

  void run() override {
    KernelThunk::run();
    last_argument() = filled_ = kept_;
  }

 private:
  PackedInput packed_;
  std::byte* kept_ = nullptr;
  std::byte* filled_ = nullptr;
};

/// Thunks that run one after the other, and pass intermediate results in scratch memory.
class SequentialThunk final : public Thunk {
 public:
  /// The index of one of the sequential thunk's buffers, or an offset in its scratch memory.
  struct BufferRef {
    size_t position;
    bool is_scratch = false;
  };

  static std::vector<BufferRef> arguments_of(const Kernel& kernel) {
    std::vector<BufferRef> refs(kernel.first_store_argument() + kernel.stores.size());
    for (size_t i = 0; i < refs.size(); ++i) refs[i].position = i;
    return refs;
  }
  BufferRef reserve(const TensorType& type) {
    return {std::exchange(reserved_, reserved_ + round_to_cache_lines(byte_size(type))), true};
  }
  void add(std::unique_ptr<Thunk> thunk, std::vector<BufferRef> arguments) {
    stages_.push_back({std::move(thunk), std::move(arguments)});
  }

  size_t scratch_bytes() const override {
    size_t largest = 0;
    for (const Stage& stage : stages_) largest = std::max(largest, stage.thunk->scratch_bytes());
    return reserved_ + largest;
  }
  int team_size() const override {
    int largest = 1;
    for (const Stage& stage : stages_) largest = std::max(largest, stage.thunk->team_size());
    return largest;
  }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    for (const Stage& stage : stages_) {
      std::vector<std::byte*> own(stage.arguments.size());
      std::ranges::transform(stage.arguments, own.begin(), [&](const BufferRef& ref) {
        return ref.is_scratch ? scratch + ref.position : buffers[ref.position];
      });
      stage.thunk->bind(std::move(own), scratch + reserved_);
    }
  }

  void run() override {
    for (const Stage& stage : stages_) stage.thunk->run();
  }

  /// Any product is the first stage.
  std::optional<PackedInput> packed_input() const override {
    std::optional<PackedInput> packed = stages_[0].thunk->packed_input();
    if (packed) packed->position = stages_[0].arguments[packed->position].position;
    return packed;
  }
  void keep_packed(std::byte* memory) override { stages_[0].thunk->keep_packed(memory); }

 private:
  struct Stage {
    std::unique_ptr<Thunk> thunk;
    std::vector<BufferRef> arguments;
  };

  std::vector<Stage> stages_;
  size_t reserved_ = 0;
};

using BufferRef = SequentialThunk::BufferRef;

Instruction own_element(const Shape& extents, DType dtype, size_t buffer) {
  return {.kind = Kind::load,
          .dtype = dtype,
          .affine = row_major_offset(identity_index(extents), extents),
          .buffer = static_cast<int>(buffer)};
}

/// Adds an input with the kernel's extents, [parts, results], and a store that reduces it over the parts.
void add_partial_reduction(Kernel& kernel, Op reduction, DType dtype) {
  const size_t number = kernel.input_sizes.size();
  kernel.input_sizes.push_back(element_count(kernel.extents));
  kernel.instructions.push_back(own_element(kernel.extents, dtype, number));
  kernel.stores.push_back({static_cast<ValueId>(number), reduction});
}

/// `in_parts` runs `kernel`, and leaves `parts` rows of partial results for each reduction. This adds a second kernel
/// that reduces those rows.
std::unique_ptr<Thunk> with_final_reduction(std::unique_ptr<Thunk> in_parts, int64_t parts, const Kernel& kernel,
                                            KernelLibrary& library, int threads) {
  if (parts == 1) return in_parts;
  auto sequence = std::make_unique<SequentialThunk>();
  std::vector<BufferRef> arguments = SequentialThunk::arguments_of(kernel);
  std::vector<BufferRef> partials;
  std::vector<BufferRef> totals;
  Kernel combine{{parts, kernel.kept_count()}, {true, false}, {}, {}, {}};
  for (size_t i = 0; i < kernel.stores.size(); ++i) {
    const Store& store = kernel.stores[i];
    if (!store.reduction) continue;
    const DType dtype = kernel.instructions[store.value].dtype;
    add_partial_reduction(combine, *store.reduction, dtype);
    partials.push_back(sequence->reserve({dtype, combine.extents}));
    totals.push_back(std::exchange(arguments[kernel.first_store_argument() + i], partials.back()));
  }
  if (partials.empty()) return in_parts;
  collapse_axes(combine);
  sequence->add(std::move(in_parts), arguments);
  sequence->add(make_kernel_thunk(combine, library, threads), join(partials, totals));
  return sequence;
}

std::unique_ptr<Thunk> make_gemm_thunk(Kernel kernel, const Gemm& gemm, KernelLibrary& library, int threads) {
  Gemm& own = kernel.gemm.emplace(gemm);
  const GemmTiling tiling = tile_gemm(kernel, gemm, library.target());
  own.may_keep_b = gemm.may_keep_b && tiling.packed_b_rows > 0;
  std::unique_ptr<Thunk> thunk =
      own.may_keep_b ? std::make_unique<KeepingGemmThunk>(kernel, gemm, tiling, library, threads)
                     : std::make_unique<KernelThunk>(library.request(kernel), tiling.tasks, tiling.cycles,
                                                     tiling.scratch_size * sizeof(float), threads);
  return with_final_reduction(std::move(thunk), gemm.batch * tiling.reduction_rows, kernel, library, threads);
}

std::unique_ptr<Thunk> make_depthwise_thunk(Kernel kernel, const Depthwise& depthwise, KernelLibrary& library,
                                            int threads) {
  kernel.depthwise = depthwise;
  const DepthwiseTiling tiling = tile_depthwise(kernel, depthwise, library.target());
  auto thunk = std::make_unique<KernelThunk>(library.request(kernel), tiling.tasks, tiling.cycles,
                                             tiling.scratch_size * sizeof(float), threads);
  return with_final_reduction(std::move(thunk), tiling.chunks, kernel, library, threads);
}

/// A kernel with no epilogue that stacks `parts` partial products of `kernel`.
Kernel partial_products(const Kernel& kernel, int64_t parts) {
  const int64_t columns = kernel.extents.back();
  return {.extents = {parts * element_count(kernel.extents) / columns, columns},
          .reduced = {false, false},
          .instructions = {{.kind = Kind::product, .dtype = DType::float32}},
          .stores = {{0}}};
}

/// Split-K: runs `multiply`, adds up its partial products, and then runs the epilogue as a plain loop.
std::unique_ptr<Thunk> make_split_k_thunk(std::unique_ptr<Thunk> multiply, int64_t parts, const Kernel& kernel,
                                          KernelLibrary& library, int threads) {
  auto sequence = std::make_unique<SequentialThunk>();
  const int64_t size = element_count(kernel.extents);
  const BufferRef partials = sequence->reserve({DType::float32, {parts, size}});
  const BufferRef sums = sequence->reserve({DType::float32, {size}});
  std::vector<BufferRef> arguments = SequentialThunk::arguments_of(kernel);
  const auto operands = arguments.begin() + std::ssize(kernel.input_sizes);
  sequence->add(std::move(multiply), {operands[0], operands[1], partials});

  Kernel add_up{{parts, size}, {true, false}, {}, {}, {}};
  add_partial_reduction(add_up, Op::ReduceSum, DType::float32);
  collapse_axes(add_up);
  sequence->add(make_kernel_thunk(add_up, library, threads), {partials, sums});

  Kernel finish = kernel;
  finish.gemm.reset();
  finish.depthwise.reset();
  for (Instruction& instruction : finish.instructions) {
    if (instruction.kind == Kind::product)
      instruction = own_element(kernel.extents, DType::float32, kernel.input_sizes.size());
  }
  finish.input_sizes.push_back(size);
  collapse_axes(finish);
  *arguments.erase(operands) = sums;
  sequence->add(make_kernel_thunk(finish, library, threads), arguments);
  return sequence;
}

}  // namespace

std::unique_ptr<Thunk> make_kernel_thunk(const Kernel& kernel, KernelLibrary& library, int threads) {
  if (kernel.gemm) {
    if (const auto tiling = tile_winograd(*kernel.gemm, library.target(), threads)) {
      return with_final_reduction(make_winograd_thunk(kernel, *tiling, library, threads),
                                  tiling->transforms.back().chunks(), kernel, library, threads);
    }
    Gemm gemm = *kernel.gemm;
    gemm.threads = useful_threads(gemm.multiply_adds() / library.target().lanes, threads);
    gemm.k_splits = useful_k_splits(gemm, library.target());
    if (gemm.k_splits == 1) return make_gemm_thunk(kernel, gemm, library, threads);
    return make_split_k_thunk(make_gemm_thunk(partial_products(kernel, gemm.k_splits), gemm, library, threads),
                              gemm.k_splits, kernel, library, threads);
  }
  if (const auto& depthwise = kernel.depthwise) {
    if (depthwise->op != Op::ConvKernelGrad) return make_depthwise_thunk(kernel, *depthwise, library, threads);
    const int64_t parts = tile_depthwise(kernel, *depthwise, library.target()).chunks;
    return make_split_k_thunk(make_depthwise_thunk(partial_products(kernel, parts), *depthwise, library, threads),
                              parts, kernel, library, threads);
  }
  const LoopTiling tiling = tile_loop(kernel, library.target());
  auto thunk = std::make_unique<KernelThunk>(library.request(kernel), tiling.tasks, tiling.cycles, 0, threads);
  return with_final_reduction(std::move(thunk), tiling.partial ? tiling.chunks : 1, kernel, library, threads);
}

}  // namespace fulltilt::cpu

#include "backend/cpu/runtime/bfloat16_trials.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <system_error>

#include "backend/cpu/runtime/kernel_thunk.h"
#include "core/bfloat16.h"
#include "core/memory.h"
#include "core/stopwatch.h"

namespace fulltilt::cpu {
namespace {

/// The small whole number that an operand of a trial has at this row-major position.
int trial_element(int64_t position) { return static_cast<int>(position * position % 7) - 3; }

/// An M x K by K x N product, compiled for one thread and bound to operands of its own.
class TrialProduct {
 public:
  TrialProduct(KernelLibrary& library, DType dtype, int64_t m, int64_t k, int64_t n) {
    const bool is_paired = dtype == DType::bfloat16;
    const Kernel kernel{.extents = {m, n},
                        .reduced = {false, false},
                        .instructions = {{.kind = Instruction::Kind::product, .dtype = DType::float32}},
                        .stores = {{0}},
                        .gemm = Gemm{.m = m, .n = n, .k = is_paired ? k / 2 : k, .paired = is_paired}};
    thunk_ = make_kernel_thunk(kernel, library, 1);
    library.compile_requested(1);
    memory_ = {operand(dtype, m * k), operand(dtype, k * n), allocate_zeroed(m * n * sizeof(float)),
               allocate_zeroed(thunk_->scratch_bytes())};
    thunk_->bind({memory_[0].get(), memory_[1].get(), memory_[2].get()}, memory_[3].get());
  }

  double seconds_to_run() {
    const Stopwatch stopwatch;
    thunk_->run();
    return stopwatch.seconds();
  }
  float result(int64_t position) const { return reinterpret_cast<const float*>(memory_[2].get())[position]; }

 private:
  static std::shared_ptr<std::byte> operand(DType dtype, int64_t size) {
    std::shared_ptr<std::byte> memory = allocate_zeroed(size * byte_size(dtype));
    for (int64_t i = 0; i < size; ++i) {
      const auto value = static_cast<float>(trial_element(i));
      if (dtype == DType::bfloat16) {
        reinterpret_cast<uint16_t*>(memory.get())[i] = to_bfloat16(value);
      } else {
        reinterpret_cast<float*>(memory.get())[i] = value;
      }
    }
    return memory;
  }

  std::unique_ptr<Thunk> thunk_;
  std::array<std::shared_ptr<std::byte>, 4> memory_;
};

}  // namespace

std::string obstacle_to_amx(const Target& target) {
#ifdef __x86_64__
  // These are Linux's ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  if (target.amx == Amx::native && syscall(SYS_arch_prctl, request_permission, tile_data) != 0)
    return "the system does not grant its registers: " + std::generic_category().message(errno);
#endif
  // These sizes use all eight registers, partly filled ones, and two blocks of K.
  constexpr int64_t m = 45;
  constexpr int64_t k = 602;
  constexpr int64_t n = 41;
  KernelLibrary library(target);
  TrialProduct product(library, DType::bfloat16, m, k, n);
  product.seconds_to_run();
  for (int64_t position = 0; position < m * n; ++position) {
    int sum = 0;
    for (int64_t i = 0; i < k; ++i)
      sum += trial_element((position / n * k) + i) * trial_element((i * n) + (position % n));
    if (product.result(position) != static_cast<float>(sum)) return "a trial product was wrong";
  }
  return {};
}

double measure_bfloat16_speedup(const Target& target, ProductSize size) {
  const int64_t rows = size == ProductSize::large ? 192 : 32;
  const int64_t side = size == ProductSize::large ? 256 : 64;
  KernelLibrary library(target);
  std::array products{TrialProduct(library, DType::float32, rows, side, side),
                      TrialProduct(library, DType::bfloat16, rows, side, side)};
  // They take turns, so that a busy spell slows both. Interruptions only add time, so each one's least time counts.
  constexpr int rounds = 12;
  std::array<double, 2> least{INFINITY, INFINITY};
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < products.size(); ++i) least.at(i) = std::min(least.at(i), products.at(i).seconds_to_run());
  }
  return least[0] / least[1];
}

}  // namespace fulltilt::cpu

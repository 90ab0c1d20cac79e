#include "cost/roofline.h"

#include "core/integers.h"

namespace fulltilt {

double Roofline::seconds(const Work& work) const {
  const auto growth = [&](int64_t side) {
    return side == 0 ? 1 : static_cast<double>(round_up(side, matrix_unit)) / static_cast<double>(side);
  };
  return std::max(work.flops * growth(work.depth) * growth(work.width) / flops_per_second,
                  (work.batch_bytes + work.weight_bytes) / bytes_per_second);
}

double Roofline::seconds(const std::vector<Work>& step) const {
  double total = 0;
  for (const Work& work : step) total += seconds(work);
  return total;
}

Roofline roofline_of(const Chip& chip, Precision precision, MatmulPrecision matmul) {
  const Teraflops& rates = chip.teraflops;
  double teraflops = matmul == MatmulPrecision::highest ? rates.float32 : rates.tf32;
  if (precision == Precision::bfloat16) teraflops = rates.bfloat16;
  if (precision == Precision::float16) teraflops = rates.float16;
  return {1e12 * teraflops, 1e9 * chip.gigabytes_per_second, std::max<int64_t>(chip.matrix_unit, 1)};
}

Roofline roofline_of_host(double flops_per_second, double speedup) {
  // A typical ratio of arithmetic to bandwidth, for the outer caches and main memory together.
  constexpr double flops_per_byte = 4;
  return {flops_per_second * speedup, flops_per_second / flops_per_byte};
}

}  // namespace fulltilt

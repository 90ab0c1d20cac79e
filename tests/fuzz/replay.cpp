// Runs a fuzz target without libFuzzer: its seeds must be accepted, and damaged copies accepted or refused.
#include <cstdio>

#include "core/random.h"
#include "fuzz/fuzz_target.h"

int main() try {
  fulltilt::Random random(0, "replay");
  for (const std::string& seed : fulltilt::test::seeds()) {
    fulltilt::test::read_input(seed);
    for (int trial = 0; trial < 40; ++trial) {
      std::vector<uint8_t> damaged(seed.begin(), seed.end());
      const int64_t position = random.below(std::ssize(seed));
      damaged[position] ^= 1 << random.below(8);
      LLVMFuzzerTestOneInput(damaged.data(), trial % 4 == 0 ? position : damaged.size());
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

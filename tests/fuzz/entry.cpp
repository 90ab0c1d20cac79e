// libFuzzer's entry points.
#include <cstdlib>

#include "core/check.h"
#include "core/files.h"
#include "fuzz/fuzz_target.h"

/// Puts the seeds in the folder that FULLTILT_FUZZ_CORPUS names, before libFuzzer reads it.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* const corpus = std::getenv("FULLTILT_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  fulltilt::create_folder(corpus);
  int number = 0;
  for (const std::string& seed : fulltilt::test::seeds()) {
    fulltilt::write_file(fmt::format("{}/seed-{}", corpus, number++), seed, fulltilt::Durability::cached);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const fulltilt::WarningScope silence([](const std::string&) {});
  try {
    fulltilt::test::read_input({reinterpret_cast<const char*>(data), size});
  } catch (const fulltilt::Error&) {
    return 0;
  }
  return 0;
}

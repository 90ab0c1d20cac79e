#include "core/dump.h"

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/check.h"

namespace fulltilt {

void dump(std::string_view name, const std::function<std::string()>& text) {
  const char* folder = std::getenv("FULLTILT_DUMP");
  if (folder == nullptr || *folder == '\0') return;
  static std::atomic<int> count = 0;
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  const auto path = std::filesystem::path(folder) / fmt::format("{:04}-{}", count++, name);
  std::ofstream file(path);
  if (!(file << text())) fail("cannot write {}; set FULLTILT_DUMP to a writable folder, or unset it", path.string());
}

}  // namespace fulltilt

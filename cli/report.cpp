#include <fmt/core.h>

#include "commands.h"
#include "printing.h"

namespace fulltilt::cli {

int report(const Arguments& arguments) {
  const std::string path = write_report(arguments.out).string();
  if (arguments.json) {
    print_json({{"report", path}});
  } else {
    fmt::print("{}\n", path);
  }
  return 0;
}

}  // namespace fulltilt::cli

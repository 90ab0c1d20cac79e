#include <fmt/core.h>

#include "commands.h"
#include "report.h"

namespace fulltilt::cli {

int list_devices(const Arguments& arguments) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices()) {
    list.push_back({{"name", device.name}, {"usable", device.usable}, {"description", device.description}});
    if (!arguments.json)
      fmt::print("{:<11}{}{}\n", device.name, device.usable ? "" : "not usable: ", device.description);
  }
  if (arguments.json) print_json({{"devices", list}});
  return 0;
}

}  // namespace fulltilt::cli

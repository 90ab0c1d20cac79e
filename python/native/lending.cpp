// What the engine borrows from Python, and telling whether a command will need any of it.
#include "bindings.h"
#include "flags/arguments.h"

namespace fulltilt::python {
namespace {

bool command_needs_python(const std::vector<nb::bytes>& given) try {
  const TrainOptions options = cli::parse_arguments(words_of(given)).options;
  return (!options.data.paths.empty() && holds_parquet(options.data.paths)) ||
         (!options.validation.paths.empty() && holds_parquet(options.validation.paths)) || options.lora_rank ||
         (!options.model.empty() && needs_model_library(options.model));
} catch (const std::exception&) {
  // The command reports the mistake itself.
  return false;
}

}  // namespace

void bind_lending(nb::module_& module) {
  lend_parquet_reader();
  lend_model_library();
  module.def("command_needs_python", &command_needs_python);
  module.def("find_pretrained", [](const std::string& name) -> nb::object {
    const std::optional<std::filesystem::path> folder = find_pretrained(name);
    if (!folder) return nb::none();
    return nb::bytes(folder->c_str(), folder->native().size());
  });
}

}  // namespace fulltilt::python

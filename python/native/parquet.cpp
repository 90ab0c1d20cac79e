// Lending pyarrow to the engine as its reader of Parquet files.
#include <exception>

#include "flags/arguments.h"
#include "python_calls.h"

namespace fulltilt::python {
namespace {

/// Calls `read` of `_parquet.py`.
void read_with_pyarrow(const std::filesystem::path& file, const std::function<void(ArrowArrayStream&)>& consume) {
  // The engine's errors go around Python, as they need not be valid UTF-8.
  std::exception_ptr failure;
  const auto consume_capsule = [&](const nb::capsule& capsule) {
    auto* stream = static_cast<ArrowArrayStream*>(capsule.data("arrow_array_stream"));
    const nb::gil_scoped_release unlocked;
    try {
      consume(*stream);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  with_python([&] {
    const nb::bytes name(file.c_str(), file.native().size());
    nb::module_::import_("fulltilt._parquet").attr("read")(name, nb::cpp_function(consume_capsule));
  });
  if (failure) std::rethrow_exception(failure);
}

bool command_names_parquet(const std::vector<nb::bytes>& given) try {
  const TrainOptions options = cli::parse_arguments(words_of(given)).options;
  return (!options.data.paths.empty() && holds_parquet(options.data.paths)) ||
         (!options.validation.paths.empty() && holds_parquet(options.validation.paths));
} catch (const std::exception&) {
  // The command reports the mistake itself.
  return false;
}

}  // namespace

void bind_parquet(nb::module_& module) {
  set_parquet_reader(read_with_pyarrow);
  module.def("command_names_parquet", &command_names_parquet);
}

}  // namespace fulltilt::python

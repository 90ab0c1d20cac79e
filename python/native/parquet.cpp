// Lending pyarrow to the engine as its reader of Parquet files.
#include <exception>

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

}  // namespace

void lend_parquet_reader() { set_parquet_reader(read_with_pyarrow); }

}  // namespace fulltilt::python

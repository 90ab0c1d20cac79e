// The extension fulltilt._native. Its interface is described in _native.pyi.
#include "bindings.h"

NB_MODULE(_native, module) {
  namespace python = fulltilt::python;
  // A traced function may refer to its own model, in a cycle that lasts until the interpreter ends.
  nanobind::set_leak_warnings(false);
  module.attr("version") = FULLTILT_VERSION;
  nanobind::exception<fulltilt::Error>(module, "Error", PyExc_ValueError).attr("__module__") = "fulltilt";
  python::bind_data(module);
  python::bind_tracing(module);
  python::bind_model(module);
  python::bind_exported(module);
  python::bind_runtime(module);
  python::bind_training(module);
  python::bind_runs(module);
  python::bind_jobs(module);
  python::bind_lending(module);
}

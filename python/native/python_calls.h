// Holding and calling Python objects from the engine's threads, which do not have the interpreter's lock.
#pragma once

#include "bindings.h"

namespace fulltilt::python {

/// Any thread may let go of it. The object then waits for `return_borrowed`.
using Held = std::shared_ptr<nb::object>;
Held hold(nb::object object);

/// Calls `call` with the lock, and turns Python's errors into ours, which any thread can carry.
template <class Call>
auto with_python(const Call& call) {
  const nb::gil_scoped_acquire lock;
  return_borrowed();
  try {
    return call();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string message = nb::str(error.value()).c_str();
    throw Error(error.matches(PyExc_ValueError) || error.matches(PyExc_RuntimeError) ? message : error.what());
  }
}

/// For a call that can be repeated. Ctrl-C is put off until it has succeeded, so that no variable is lost on its way.
template <class Call>
auto with_python_uninterrupted(const Call& call) {
  return with_python([&] {
    for (bool was_interrupted = false;; was_interrupted = true) {
      try {
        auto result = call();
        if (was_interrupted) PyErr_SetInterrupt();
        return result;
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      }
    }
  });
}

/// A `Resident` of `_jax/resident.py`.
class ResidentSource final : public ArraySource {
 public:
  explicit ResidentSource(nb::object resident) : resident_(hold(std::move(resident))) {}

  /// Null for any other source.
  static const nb::object* resident_of(const ArraySource* source);

  Array fetch() const override;
  bool is_spread() const override;
  void gather(const std::string& folder) const override;

 private:
  Held resident_;
};

}  // namespace fulltilt::python

// The parts of the extension, and how arrays cross between NumPy and Fulltilt.
#pragma once

#include <fulltilt/fulltilt.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace fulltilt::python {

namespace nb = nanobind;

using NumpyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// Reads the values where they lie.
Array borrow(const NumpyArray& values);
Array copy_of(const NumpyArray& values);
/// Takes over the array's memory, unless that is shared.
nb::object to_numpy(Array array);
nb::list to_numpy(std::vector<Array> arrays);
/// Read-only, and in the array's own memory.
nb::object numpy_view(const Array& array);
/// In Python, a variable's value is a NumPy array or a `Resident`.
Array variable_from(const nb::handle& value);
nb::object variable_to_python(Array value);
/// Lets go of the NumPy arrays and other objects that the engine no longer holds.
void return_borrowed();

/// Wraps a Python function of a step, its inputs, its targets and its sample weights. Empty for None.
StepFunction step_function(const nb::object& function);

/// A time limit of which some seconds have been used already.
TimeLimit begun_earlier(double seconds, double seconds_used);

/// A command line crosses as bytes, since a path need not be UTF-8.
std::vector<std::string> words_of(const std::vector<nb::bytes>& given);

/// Wraps an `ImportedCode` of `_torch/imported_code.py`.
Imported imported_layer(const nb::object& code);

void bind_data(nb::module_& module);
void bind_tracing(nb::module_& module);
void bind_model(nb::module_& module);
void bind_exported(nb::module_& module);
void bind_training(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_runs(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_lending(nb::module_& module);

void lend_parquet_reader();
void lend_model_library();

}  // namespace fulltilt::python

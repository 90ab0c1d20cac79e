// Tensors, their operations, and the step that a Python function is traced with.
#include "bindings.h"

namespace fulltilt::python {
namespace {

using Tensors = std::vector<Tensor>;

int64_t whole_number(nb::handle value) {
  int64_t number = 0;
  if (!nb::try_cast(value, number))
    throw Error(std::string(nb::repr(value).c_str()) + " is not a whole number of at most 64 bits");
  return number;
}

Argument argument_of(nb::handle value) {
  if (value.is_none()) return {};
  if (value.is(nb::ellipsis())) return {Ellipsis{}};
  if (nb::isinstance<nb::bool_>(value)) return {nb::cast<bool>(value)};
  if (nb::isinstance<nb::int_>(value)) return {whole_number(value)};
  if (nb::isinstance<nb::float_>(value)) return {nb::cast<double>(value)};
  if (nb::isinstance<nb::str>(value)) return {nb::cast<std::string>(value)};
  if (nb::isinstance<Tensor>(value)) return {nb::cast<Tensor>(value)};
  if (nb::isinstance<nb::slice>(value)) {
    const auto bound = [&](const char* name) {
      return value.attr(name).is_none() ? std::nullopt : std::optional(whole_number(value.attr(name)));
    };
    return {Slice{bound("start"), bound("stop"), bound("step")}};
  }
  if (!nb::isinstance<nb::list>(value)) return {constant(copy_of(nb::cast<NumpyArray>(value)))};
  std::vector<Argument> items;
  for (const nb::handle item : value) items.push_back(argument_of(item));
  return {items};
}

nb::object object_of(const Argument& result) {
  if (const auto* tensor = std::get_if<Tensor>(&result.value)) return nb::cast(*tensor);
  nb::list list;
  for (const Argument& item : std::get<std::vector<Argument>>(result.value)) list.append(object_of(item));
  return list;
}

nb::object call_op(const std::string& name, const nb::list& positional, const nb::dict& named) {
  std::map<std::string, Argument> arguments;
  for (const auto [key, value] : named) arguments.emplace(nb::cast<std::string>(key), argument_of(value));
  return object_of(call_keras_op(name, std::get<std::vector<Argument>>(argument_of(positional).value), arguments));
}

/// Python may keep it after the trace, when the step is gone.
struct StepHandle {
  Step& get() const {
    if (step == nullptr) throw Error("a step can be used only while its function is being traced");
    return *step;
  }

  Step* step;
};

Batch batch_of(const Tensors& targets, const Tensors& weights) {
  return {.y = targets.empty() ? Tensor{} : targets[0],
          .sample_weight = weights.empty() ? Tensor{} : weights[0],
          .targets = targets,
          .sample_weights = weights};
}

}  // namespace

StepFunction step_function(const nb::object& function) {
  if (function.is_none()) return {};
  using PythonStep = std::function<void(nb::object, Tensors, Tensors, Tensors)>;
  return [call = nb::cast<PythonStep>(function)](Step& step, const Batch& batch) {
    const nb::gil_scoped_acquire lock;
    const nb::object handle = nb::cast(StepHandle{&step});
    const auto end = [](StepHandle* ended) { ended->step = nullptr; };
    const std::unique_ptr<StepHandle, decltype(end)> ending(nb::inst_ptr<StepHandle>(handle), end);
    call(handle, batch.inputs, batch.targets, batch.sample_weights);
  };
}

void bind_tracing(nb::module_& module) {
  nb::class_<Tensor>(module, "Value")
      .def_prop_ro("shape", [](const Tensor& x) { return x.shape(); })
      .def_prop_ro("dtype", [](const Tensor& x) { return to_string(x.dtype()); });
  module.def("call_op", &call_op);
  module.def("op_parameters", [] {
    std::map<std::string, std::vector<std::string>> parameters;
    for (const KerasOp& op : keras_ops()) parameters.emplace(op.name, op.parameters);
    return parameters;
  });
  module.def("grad", [](const Tensor& loss, const Tensors& sources) { return grad(loss, sources); });

  using S = const StepHandle&;
  nb::class_<StepHandle>(module, "Step")
      .def_prop_ro("training", [](S s) { return s.get().mode() == Mode::training; })
      .def("forward",
           [](S s, const Tensors& inputs, bool training) {
             return s.get().forward(inputs, training ? Mode::training : Mode::inference);
           })
      .def("loss", [](S s, const Tensors& targets, const Tensors& weights,
                      const Tensors& outputs) { return s.get().loss(batch_of(targets, weights), outputs); })
      .def("log_metrics", [](S s, const Tensors& targets, const Tensors& weights,
                             const Tensors& outputs) { s.get().log_metrics(batch_of(targets, weights), outputs); })
      .def("parameters", [](S s) { return s.get().parameters(); })
      .def("apply", [](S s, const Tensors& gradients) { s.get().apply(gradients); })
      .def("log", [](S s, const std::string& name, const Tensor& value) { s.get().log(name, value); })
      .def("random_uniform", [](S s, const Shape& shape) { return s.get().random_uniform(shape); });
}

}  // namespace fulltilt::python

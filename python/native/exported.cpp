// A model whose steps Python exports.
#include <nanobind/stl/tuple.h>

#include "bindings.h"

namespace fulltilt::python {
namespace {

using Variables = std::map<std::string, nb::handle>;

std::map<std::string, Array> arrays_of(const Variables& values) {
  std::map<std::string, Array> arrays;
  for (const auto& [name, value] : values) arrays.emplace(name, variable_from(value));
  return arrays;
}

nb::tuple specs_of(const std::vector<TensorType>& types) {
  nb::list specs;
  for (const auto& [dtype, shape] : types) specs.append(nb::make_tuple(to_string(dtype), nb::tuple(nb::cast(shape))));
  return nb::tuple(specs);
}

/// Reads the class of the same name in `_export/exported_step.py`.
ExportedStep step_of(const nb::object& given) {
  using Names = std::vector<std::string>;
  const auto module = nb::cast<nb::bytes>(given.attr("module"));
  ExportedStep step{.module = std::string(module.c_str(), module.size()),
                    .read = nb::cast<Names>(given.attr("read")),
                    .written = nb::cast<Names>(given.attr("written")),
                    .new_variables = arrays_of(nb::cast<Variables>(given.attr("new_variables"))),
                    .outputs = nb::cast<size_t>(given.attr("outputs")),
                    .running_logs = nb::cast<Names>(given.attr("running_logs")),
                    .final_logs = nb::cast<Names>(given.attr("final_logs")),
                    .scopes = {},
                    .locate = nb::cast<decltype(ExportedStep::locate)>(given.attr("locate"))};
  for (const nb::handle scope : given.attr("scopes")) {
    const auto [layer, is_update, keeps_float32] = nb::cast<std::tuple<std::string, bool, bool>>(scope);
    step.scopes.push_back({layer, is_update, keeps_float32});
  }
  return step;
}

const char* task_name(Task task) { return std::array{"train", "test", "predict"}.at(static_cast<size_t>(task)); }

/// `function` takes the task's name, the specs of the inputs, the targets and the sample weights, and the rate's scale.
Model model_of(const std::function<nb::object(const char*, nb::tuple, nb::tuple, nb::tuple, double)>& function,
               const std::string& policy) {
  const auto export_step = [function](const ExportRequest& request) {
    const nb::gil_scoped_acquire lock;
    return step_of(function(task_name(request.task), specs_of(request.inputs), specs_of(request.targets),
                            specs_of(request.sample_weights), request.learning_rate_scale));
  };
  return exported_model(export_step, policy == "mixed_bfloat16"  ? Policy::mixed_bfloat16
                                     : policy == "mixed_float16" ? Policy::mixed_float16
                                                                 : Policy::float32);
}

using Values = std::vector<Tensor>;

/// `function` takes a builder, which it must not keep, the task's name, the inputs, the targets and the rate's scale.
Model built_by(const std::function<Values(StepBuilder*, const char*, Values, Values, double)>& function) {
  return built_model([function](StepBuilder& builder, const ExportRequest& request, const Batch& batch) {
    return function(&builder, task_name(request.task), batch.inputs, batch.targets, request.learning_rate_scale);
  });
}

}  // namespace

void bind_exported(nb::module_& module) {
  nb::class_<StepBuilder>(module, "StepBuilder")
      .def("read", &StepBuilder::read)
      .def("write", &StepBuilder::write)
      .def("log", &StepBuilder::log)
      .def("enter", [](StepBuilder& builder, const std::string& layer, bool is_update,
                       bool keeps_float32) { builder.enter({layer, is_update, keeps_float32}); })
      .def("call",
           [](StepBuilder& builder, const std::string& name, const std::string& options, const Values& operands) {
             nb::list results;
             for (const Tensor& result : builder.call(name, options, operands))
               results.append(result.defined() ? nb::cast(result) : nb::none());
             return results;
           });
  module.def("built_model", &built_by);
  module.def("exported_model", &model_of);
  module.def("set_exported_variables",
             [](const Model& model, const Variables& values) { set_exported_variables(model, arrays_of(values)); });
  module.def("lend_exported_variable", [](const Model& model, const std::string& name, const NumpyArray& values) {
    set_exported_variables(model, {{name, borrow(values)}});
  });
  module.def("written_variables", [](const Model& model) {
    nb::dict values;
    for (auto& [name, value] : written_variables(model)) values[name.c_str()] = variable_to_python(std::move(value));
    return values;
  });
}

}  // namespace fulltilt::python

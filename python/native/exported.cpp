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

/// `function` takes the task's name, the specs of the inputs, the targets and the sample weights, and the rate's scale.
Model model_of(const std::function<nb::object(const char*, nb::tuple, nb::tuple, nb::tuple, double)>& function,
               const std::string& policy) {
  const auto export_step = [function](const ExportRequest& request) {
    constexpr std::array tasks{"train", "test", "predict"};
    const nb::gil_scoped_acquire lock;
    return step_of(function(tasks.at(static_cast<size_t>(request.task)), specs_of(request.inputs),
                            specs_of(request.targets), specs_of(request.sample_weights), request.learning_rate_scale));
  };
  return exported_model(export_step, policy == "mixed_bfloat16"  ? Policy::mixed_bfloat16
                                     : policy == "mixed_float16" ? Policy::mixed_float16
                                                                 : Policy::float32);
}

}  // namespace

void bind_exported(nb::module_& module) {
  module.def("exported_model", &model_of);
  module.def("set_exported_variables",
             [](const Model& model, const Variables& values) { set_exported_variables(model, arrays_of(values)); });
  module.def("written_variables", [](const Model& model) {
    nb::dict values;
    for (auto& [name, value] : written_variables(model)) values[name.c_str()] = variable_to_python(std::move(value));
    return values;
  });
}

}  // namespace fulltilt::python

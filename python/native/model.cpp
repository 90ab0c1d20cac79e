// A model, and its variables.
#include "bindings.h"

namespace fulltilt::python {
namespace {

Model import_model(const std::string& config, const std::string& keras_version, const std::vector<Score>& scores,
                   const std::optional<std::function<Tensor(const Tensor&)>>& schedule,
                   const std::vector<size_t>& undecayed, const std::vector<nb::object>& layers) {
  KerasCode code{scores, schedule.value_or(nullptr), undecayed};
  std::ranges::transform(layers, std::back_inserter(code.layers), imported_layer);
  return model_from_keras(config, keras_version, code);
}

nb::list weights_at(const Model& model, const std::vector<size_t>& positions) {
  nb::list values;
  for (const size_t position : positions)
    values.append(variable_to_python(model.weight(model.weights().at(position).name)));
  return values;
}

/// `loss_scale` is the scale and its counter, or empty.
void set_optimizer(const Model& model, int64_t iterations, const std::vector<nb::handle>& slots,
                   const std::vector<double>& loss_scale) {
  OptimizerState state{iterations};
  if (!loss_scale.empty()) state.loss_scale = {loss_scale.at(0), static_cast<int64_t>(loss_scale.at(1))};
  state.slots.reserve(slots.size());
  for (const nb::handle& slot : slots) state.slots.push_back(variable_from(slot));
  set_optimizer_state(model, state);
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<WeightInfo>(module, "WeightInfo")
      .def_ro("name", &WeightInfo::name)
      .def_ro("shape", &WeightInfo::shape)
      .def_ro("trainable", &WeightInfo::trainable)
      .def_ro("updated_by_layer", &WeightInfo::updated_by_layer);
  nb::class_<Model>(module, "Model")
      .def_static("from_keras", &import_model, nb::arg("config"), nb::arg("keras_version"), nb::arg("scores"),
                  nb::arg("schedule").none(), nb::arg("undecayed"), nb::arg("layers"))
      .def("weights", [](const Model& model) { return model.weights(); })
      .def("unsupported_settings", &unsupported_settings)
      .def("outputs_with_loss",
           [](const Model& model) {
             std::vector<size_t> outputs;
             for (const LossTerm& term : model.settings().loss_terms) outputs.push_back(term.output);
             return outputs;
           })
      .def("metric_names",
           [](const Model& model) {
             std::vector<std::string> names;
             for (const Metric& metric : model.settings().metrics) names.push_back(metric.name);
             return names;
           })
      .def("get_weights", &weights_at)
      .def("set_weight",
           [](Model& model, size_t position, const nb::handle& value) {
             model.set_weight(model.weights().at(position).name, variable_from(value));
           })
      .def("get_optimizer",
           [](const Model& model) {
             OptimizerState state = optimizer_state(model);
             std::vector<double> loss_scale;
             if (const std::optional<LossScaleState>& own = state.loss_scale)
               loss_scale = {own->dynamic_scale, static_cast<double>(own->step_counter)};
             nb::list slots;
             for (Array& slot : state.slots) slots.append(variable_to_python(std::move(slot)));
             return nb::make_tuple(state.iterations, slots, loss_scale);
           })
      .def("set_optimizer", &set_optimizer);
}

}  // namespace fulltilt::python

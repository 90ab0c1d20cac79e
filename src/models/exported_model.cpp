// A model that has only exported steps, and its variables.
#include "core/check.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

ModelContents& exported_contents(const Model& model) {
  if (!model.contents().exported) fail("the model is not one whose steps are exported");
  return model.contents();
}

}  // namespace

Model exported_model(ExportFunction export_step, Policy policy) {
  Model model(std::make_shared<ModelContents>(Architecture{}, ModelOptions{}));
  model.contents().exported = ExportedCode{std::move(export_step), policy};
  return model;
}

Model built_model(BuildFunction build_step) {
  Model model = exported_model({}, Policy::float32);
  model.contents().exported.value().build_step = std::move(build_step);
  return model;
}

void set_exported_variables(const Model& model, const std::map<std::string, Array>& values) {
  exported_contents(model).set_exported_variables(values);
}

Array exported_variable(const Model& model, const std::string& name) {
  const std::map<std::string, Array>& values = exported_contents(model).exported_variables();
  if (!values.contains(name)) fail("the model has no variable '{}'", name);
  return values.at(name);
}

std::map<std::string, Array> take_exported_variables(const Model& model) {
  return exported_contents(model).take_exported_variables();
}

std::map<std::string, Array> written_variables(const Model& model) {
  ModelContents& contents = exported_contents(model);
  std::map<std::string, Array> values;
  for (const std::string& name : contents.exported.value().written)
    values.emplace(name, contents.exported_variables().at(name));
  return values;
}

void require_layers(const Model& model, std::string_view action) {
  if (model.contents().exported)
    fail("Fulltilt cannot {}, as the model is Python code that its framework exports", action);
}

}  // namespace fulltilt

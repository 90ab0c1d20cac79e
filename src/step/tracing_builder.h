// The StepBuilder through which Python adds operations to a step that is being traced.
#pragma once

#include "core/check.h"
#include "step/graph_functions.h"

namespace fulltilt {

class TracingBuilder final : public StepBuilder {
 public:
  TracingBuilder(const ModelContents& model, StepTracer& step) : model_(model), step_(step) {}

  Tensor read(const std::string& name) override { return step_.state().read(name, model_.exported_type(name)); }
  void write(const std::string& name, const Tensor& value) override {
    if (const TensorType type = read(name).type(); value.type() != type)
      fail("the variable '{}' is {}, and cannot be set to {}", name, to_string(type), to_string(value.type()));
    step_.state().write(name, value);
  }
  void log(const std::string& name, const Tensor& value) override { step_.log(name, value); }
  void enter(const ExportedScope& scope) override {
    origin_.emplace(Origin{scope.layer, scope.is_update ? Phase::update : Phase::forward, scope.keeps_float32});
  }
  Tensors call(const std::string& function, const std::string& options, const Tensors& operands) override {
    return call_graph_function(step_, function, parse_json(options), operands);
  }

 private:
  const ModelContents& model_;
  StepTracer& step_;
  std::optional<OriginScope> origin_;
};

}  // namespace fulltilt

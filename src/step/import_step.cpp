#include "step/import_step.h"

#include <charconv>

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "hlo/import.h"
#include "step/native_calls.h"
#include "step/tracing_builder.h"

namespace fulltilt {
namespace {

std::vector<TensorType> types_of_each(const Tensors& tensors) {
  std::vector<TensorType> types(tensors.size());
  std::ranges::transform(tensors, types.begin(), &Tensor::type);
  return types;
}

/// The innermost of the scopes that an operation's name lists. Null if it lists none.
const ExportedScope* innermost_scope(std::string_view name, const std::vector<ExportedScope>& scopes) {
  for (size_t at = name.rfind("ft"); at != std::string_view::npos; at = name.substr(0, at).rfind("ft")) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(name.data() + at + 2, name.data() + name.size(), number);
    const bool starts_a_word = at == 0 || name[at - 1] == '/' || name[at - 1] == '(';
    if (starts_a_word && error == std::errc() && name.substr(end - name.data()).starts_with('x') &&
        number < scopes.size())
      return &scopes[number];
  }
  return nullptr;
}

/// `keeps_gradients` is for float16 with no loss scaling, where small gradients would be rounded to zero.
Origin origin_of(std::string_view name, Origin origin, const std::vector<ExportedScope>& scopes, bool keeps_gradients) {
  if (const ExportedScope* scope = innermost_scope(name, scopes)) {
    origin.layer = scope->layer;
    origin.keep_float32 = scope->keeps_float32;
    if (scope->is_update) origin.phase = Phase::update;
  }
  // This is how JAX and TensorFlow name what they make for a gradient.
  if (name.find("transpose(") != std::string_view::npos || name.find("gradient_tape") != std::string_view::npos)
    origin.phase = Phase::backward;
  if (origin.phase == Phase::backward && keeps_gradients) origin.keep_float32 = true;
  return origin;
}

void describe_logs(const ExportedStep& exported, const Tensors& outputs, std::vector<LogColumn>& logs) {
  const auto add = [&](const std::string& name, LogColumn::Kind kind) {
    logs.push_back({name, std::ssize(logs), 1, kind});
  };
  add("loss", LogColumn::Kind::step_loss);
  for (const std::string& name : exported.running_logs) add(name, LogColumn::Kind::running);
  for (const std::string& name : exported.final_logs) add(name, LogColumn::Kind::final);
  if (types_of_each(outputs) != std::vector<TensorType>{{DType::float32, {std::ssize(logs)}}})
    fail("an exported step must have one output, with a float32 for each of its {} logs", logs.size());
}

ExportRequest request_for(const TrainerConfig& trainer, Task task, const Batch& batch) {
  return {task, types_of_each(batch.inputs), types_of_each(batch.targets), types_of_each(batch.sample_weights),
          task == Task::train ? trainer.run_constants().learning_rate_scale : 1};
}

}  // namespace

std::vector<Tensor> build_step(const TrainerConfig& trainer, Task task, StepTracer& step, const Batch& batch) {
  ModelContents& model = trainer.model().contents();
  TracingBuilder builder(model, step);
  return model.exported.value().build_step(builder, request_for(trainer, task, batch), batch);
}

std::vector<Tensor> import_step(const TrainerConfig& trainer, Task task, StepTracer& step, const Batch& batch,
                                const Tensor& example_offsets, std::vector<LogColumn>& logs) {
  ModelContents& model = trainer.model().contents();
  ExportedCode& code = model.exported.value();
  const ExportedStep exported = code.export_step(request_for(trainer, task, batch));
  model.set_exported_variables(exported.new_variables);

  const OriginScope scope({.layer = "step", .keep_float32 = true});
  TracedState& state = step.state();
  Tensors arguments = join(join(batch.inputs, batch.targets), batch.sample_weights);
  const Tensor examples_before = reshape(slice(example_offsets, {0}, {1}), {});
  arguments.push_back(state.read(begins_pass_name, {DType::boolean, {}}) & equal(examples_before, 0));
  for (const std::string& name : exported.read) arguments.push_back(state.read(name, model.exported_type(name)));
  std::vector<std::optional<TensorType>> result_types(exported.outputs);
  for (const std::string& name : exported.written) result_types.emplace_back(model.exported_type(name));

  const bool keeps_gradients = trainer.device().precision == Precision::float16 && code.policy != Policy::mixed_float16;
  NativeCalls calls;
  Tensors results = hlo::import_module(
      exported.module, arguments, result_types,
      {.has_mixed_policy = code.policy != Policy::float32,
       .origin_of = [&](std::string_view name,
                        const Origin& outer) { return origin_of(name, outer, exported.scopes, keeps_gradients); },
       .random_key = [&] { return step.next_key(); },
       .native_call = [&](std::string_view config, const Tensors& operands) { return calls.call(config, operands); },
       .locate = exported.locate});
  for (size_t i = 0; i < exported.written.size(); ++i) {
    const std::string& name = exported.written[i];
    state.write(name, results[exported.outputs + i]);
    if (const TracedState::Entry& entry = state.entries().at(name); !same(entry.before, entry.after))
      code.written.insert(name);
  }
  results.resize(exported.outputs);
  if (task != Task::predict) describe_logs(exported, results, logs);
  return results;
}

}  // namespace fulltilt

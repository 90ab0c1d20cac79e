// A model whose steps a Python framework exports, as the Python package does with code that has no native form.
#pragma once

#include <functional>
#include <map>

#include "fulltilt/model.h"
#include "fulltilt/step.h"

namespace fulltilt {

#pragma GCC visibility push(default)

enum class Task : uint8_t { train, test, predict };

/// Asks for one step, on a batch of these types.
struct ExportRequest {
  Task task;
  std::vector<TensorType> inputs;
  std::vector<TensorType> targets;
  std::vector<TensorType> sample_weights;
  /// Every optimizer's learning rate is to be multiplied by this.
  double learning_rate_scale = 1;
};

/// A part of the user's code. The names of its operations contain "ft", its position in `ExportedStep::scopes`, and
/// "x".
struct ExportedScope {
  std::string layer;
  /// Whether it is an optimizer's update.
  bool is_update = false;
  bool keeps_float32 = false;
};

/// Files and lines, from the innermost call outwards.
using CallStack = std::vector<std::pair<std::string, int64_t>>;

/// Variables go by name. A trainable one's starts with "weights/", an optimizer's with "optimizer/", and any other's
/// with "state/". A 64-bit integer, among them or in the batch, may be held as uint32 with a last axis for its two
/// halves.
struct ExportedStep {
  /// A serialized HloModuleProto. Its arguments are the batch's arrays, then a bool for whether the step is the first
  /// of an epoch or a pass, then the variables in `read`. Its results are its outputs, then the variables in `written`.
  std::string module;
  std::vector<std::string> read;
  std::vector<std::string> written;
  /// The values of those variables that no earlier step has named.
  std::map<std::string, Array> new_variables;
  /// The number of outputs of a prediction. Any other step has one, a float32 vector: the step's own loss, then the
  /// `running_logs`, then the `final_logs`.
  size_t outputs = 1;
  /// The metrics of the epoch or the pass so far.
  std::vector<std::string> running_logs;
  /// The metrics to report if this step is the last.
  std::vector<std::string> final_logs;
  std::vector<ExportedScope> scopes;
  /// Says where the operation with this name is in the user's code, for an error.
  std::function<std::string(const std::string& operation, const CallStack& stack)> locate;
};

using ExportFunction = std::function<ExportedStep(const ExportRequest&)>;

/// The model has no layers, weights or compile settings of its own: all that is in its steps. A trainer asks for a step
/// for each batch shape. The model cannot be saved, as only the framework knows its code.
Model exported_model(ExportFunction export_step, Policy policy);

/// For a step that is built from tensors, as the Python package builds one from the graph of a PyTorch module.
class StepBuilder {
 public:
  virtual ~StepBuilder() = default;

  /// The latest value of a variable that `set_exported_variables` has given the model. See `ExportedStep` for names.
  virtual Tensor read(const std::string& name) = 0;
  virtual void write(const std::string& name, const Tensor& value) = 0;
  /// As `Step::log`.
  virtual void log(const std::string& name, const Tensor& value) = 0;
  /// The operations from now on belong to this scope.
  virtual void enter(const ExportedScope& scope) = 0;
  /// One of the functions in src/step/graph_functions.cpp, which `keras.ops` has no form of. `options` is JSON.
  virtual std::vector<Tensor> call(const std::string& function, const std::string& options,
                                   const std::vector<Tensor>& operands) = 0;
};

/// Returns the outputs of a prediction. Any other step logs instead.
using BuildFunction = std::function<std::vector<Tensor>(StepBuilder&, const ExportRequest&, const Batch&)>;

/// An exported model whose steps are built, and not imported from HLO.
Model built_model(BuildFunction build_step);

/// Changes variables that a step has named, or adds some. It takes effect at the next step, during training too.
void set_exported_variables(const Model& model, const std::map<std::string, Array>& values);
/// The current value of a variable that a step has named.
Array exported_variable(const Model& model, const std::string& name);
/// Takes every variable out of the model. After `Trainer::restart`, nothing else shares their memory.
std::map<std::string, Array> take_exported_variables(const Model& model);
/// The current values of the variables that any step may have changed.
std::map<std::string, Array> written_variables(const Model& model);

#pragma GCC visibility pop

}  // namespace fulltilt

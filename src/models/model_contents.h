// What the copies of one Model share: its architecture, its compile settings and its variables on the host.
#pragma once

#include <map>
#include <set>

#include "fulltilt/exported.h"
#include "fulltilt/model.h"
#include "models/new_head.h"
#include "models/run_recipe.h"
#include "nn/model_trace.h"

namespace fulltilt {

struct HubOrigin;

/// Why each of a file's compile settings could not be read, or empty. It is an error only once the setting is needed.
struct UnsupportedSettings {
  std::string optimizer;
  std::string loss;
  std::string metrics;
};

/// A loss term for each output that has a loss.
std::vector<LossTerm> loss_terms(const CompileSettings& settings, size_t outputs);

/// What an exported model has in place of layers.
struct ExportedCode {
  ExportFunction export_step;
  Policy policy;
  /// The variables that the steps so far change.
  std::set<std::string> written{};
  /// Takes the place of `export_step`.
  BuildFunction build_step{};
};

/// Throws for an exported model. `action` is what cannot be done, such as "save it".
void require_layers(const Model& model, std::string_view action);

/// What holds a model's variables while they are being trained. See `TrainingState`.
class StateOwner {
 public:
  virtual ~StateOwner() = default;
  /// Stores the newest values in the model, which no longer has an owner when this is called.
  virtual void return_to_model() = 0;
  /// Changes one variable, and leaves the others where they are.
  virtual void change(const std::string& name, const Array& value) = 0;
};

/// While a `StateOwner` holds the variables, those here are stale. Reading or setting any of them reclaims them first.
class ModelContents {
 public:
  ModelContents(Architecture wiring, ModelOptions model_options);

  const Architecture architecture;
  const ModelOptions options;
  const Outline outline;
  const std::vector<WeightInfo> weights;

  bool is_sequential = false;
  bool is_from_file = false;
  /// The configuration that the model was read from, which is written back as it was.
  std::string keras_config;
  /// The version of Keras whose rules that configuration follows.
  std::string keras_version = "3.16.0";

  /// Null unless it is stored as a Hugging Face folder.
  std::shared_ptr<const HubOrigin> hub;

  /// If it is set, the architecture, the weights and the settings are empty.
  std::optional<ExportedCode> exported;
  bool is_built() const { return exported && exported->build_step; }
  /// Whether only the framework that the model came from knows its code, and so can save it.
  bool is_python_code() const { return exported || (!hub && has_imported_layers(architecture)); }
  /// Whether a weight is one that adapters leave as it is. Checkpoints leave those out.
  bool is_fixed(const WeightInfo& weight) const;

  CompileSettings settings;
  UnsupportedSettings unsupported;
  /// For a built-in model, or one that is being fine-tuned. It is not saved.
  RunRecipe recipe;
  /// Set by `fine_tuning`. It is not saved.
  std::optional<NewHead> new_head;

  /// A weight is given its initial value only when that is asked for. Weights are `offloaded`.
  const Array& value(std::string_view name);
  bool has_value(std::string_view name) const { return values_[position(name)].has_value(); }
  void set_value(std::string_view name, const Array& value);
  /// The optimizer's variables, by their names in a step's state. A missing one has its initial value.
  const std::map<std::string, Array>& optimizer_state();
  bool has_optimizer_state() const { return !optimizer_state_.empty(); }
  void set_optimizer_state(std::map<std::string, Array> state);
  /// All the variables of an exported model, by their names in a step's state.
  const std::map<std::string, Array>& exported_variables();
  std::map<std::string, Array> take_exported_variables();
  /// For the owner. It reads no values, which may be on the disk.
  void replace_exported_variables(std::map<std::string, Array> values);
  /// Adds or replaces some of them.
  void set_exported_variables(const std::map<std::string, Array>& values);
  /// Reclaims nothing, as no step changes a type.
  const TensorType& exported_type(const std::string& name) const;
  /// The size of the exported variables that are known so far, but for the optimizers'.
  uint64_t exported_weight_bytes() const;
  /// Rises whenever a weight or an exported variable changes, or the optimizer's state is set.
  uint64_t version() const { return version_; }

  /// Null unless a trainer has newer variables and settings than those here.
  const StateOwner* owner() const { return owner_; }
  void set_owner(StateOwner* owner) { owner_ = owner; }
  /// Has any owner return the variables and the settings.
  void reclaim();

 private:
  size_t position(std::string_view name) const;

  std::map<std::string, size_t, std::less<>> positions_;
  std::vector<std::optional<Array>> values_;
  std::map<std::string, Array> optimizer_state_;
  std::map<std::string, Array> exported_variables_;
  uint64_t version_ = 0;
  StateOwner* owner_ = nullptr;
};

}  // namespace fulltilt

// A model: layers, their weights, and the settings and optimizer state that it was last trained with.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fulltilt/data.h"
#include "fulltilt/layers.h"
#include "fulltilt/metrics.h"
#include "fulltilt/optimizers.h"

namespace fulltilt {

// Private to the library, and so declared outside the exported region.
class ModelContents;

#pragma GCC visibility push(default)

struct WeightInfo {
  /// The layer's name and the weight's, such as "dense_1/kernel", after those of any models that it is nested in.
  std::string name;
  Shape shape;
  bool trainable = true;
  /// Whether its layer updates it in training, with no gradient, as batch normalisation does its moving statistics.
  bool updated_by_layer = false;
  DType dtype = DType::float32;
  std::optional<Constraint> constraint{};
};

/// What Keras's `compile` sets. A trainer takes from here whatever it is not given.
struct CompileSettings {
  std::optional<Optimizer> optimizer{};
  /// The loss of every output, unless there are `loss_terms`.
  Score loss{};
  std::vector<Metric> metrics{};
  int64_t steps_per_execution = automatic;
  std::vector<LossTerm> loss_terms{};
};

struct ModelOptions {
  std::string name = "model";
  /// Seeds the initial weights.
  uint64_t seed = 0;
};

/// Copies of a model are the same model, as in Keras: training one trains them all. Use it from one thread at a time.
class Model {
 public:
  Model(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs, const ModelOptions& options = {});

  /// Private to the library.
  explicit Model(std::shared_ptr<ModelContents> contents) : contents_(std::move(contents)) {}

  const std::string& name() const;
  /// In the order of Keras's `model.weights`.
  const std::vector<WeightInfo>& weights() const;
  /// The number of values in the trainable weights.
  int64_t parameter_count() const;

  /// The shape of each input without the batch axis, with `any_extent` where the model takes any.
  std::vector<Shape> input_shapes() const;
  /// The last activation before the first output, if no layer with weights comes after it; else `linear`.
  Activation output_activation() const;

  /// The current value, during training too.
  Array weight(std::string_view name) const;
  /// Takes effect at the next step, during training too.
  void set_weight(std::string_view name, const Array& value);

  const CompileSettings& settings() const;

  /// Writes a `.keras` file, with the settings and the optimizer's state. It replaces any old file in one step.
  void save(const std::filesystem::path& path) const;

  /// Private to the library.
  ModelContents& contents() const { return *contents_; }

 private:
  std::shared_ptr<ModelContents> contents_;
};

/// `example` is the input's shape without the batch axis.
Model sequential(const Shape& example, const std::vector<Layer>& layers, const ModelOptions& options = {});

/// Reads a `.keras` file, a Keras 2 HDF5 file, a Hugging Face folder or cached name, or the trained model of a run.
Model load_model(const std::filesystem::path& path);
/// Reads what `load_model` does, but may skip the stored weights. The result is enough for `plan_training`.
Model load_architecture(const std::filesystem::path& path);

struct BuiltinOptions {
  /// Decides the model's last layer. By default it is chosen from the targets.
  Score loss{};
  uint64_t seed = 0;
};

std::vector<std::string> builtin_model_names();
/// A model with random weights, sized from `data`, that scales its own input. It comes with a loss, metrics, and Adam
/// with cosine decay from 1e-3. Open the data with `needs_of_builtin`.
Model builtin_model(std::string_view name, const Dataset& data, const BuiltinOptions& options = {});
/// Fits the scaling of a built-in model's input to other data.
void adapt_builtin_model(Model& model, const Dataset& data);

#pragma GCC visibility pop

}  // namespace fulltilt

// A layer whose code another framework has.
#include "nn/layers/computations.h"

namespace fulltilt {

std::vector<Masked> compute(const Imported& layer, const LayerCall& call) {
  using enum ImportedWeight::Role;
  ImportedCall own{{}, {}, {}, {}, call.mode, layer.keeps_statistics};
  for (const Masked& input : call.inputs) {
    own.inputs.push_back(input.tensor);
    own.masks.push_back(input.mask);
  }
  std::vector<std::string> names;
  for (const ImportedWeight& weight : layer.weights) {
    const std::string& owner = weight.layer.empty() ? call.name : weight.layer;
    const WeightRequest request{.layer = owner,
                                .name = names.emplace_back(owner + "/" + weight.name),
                                .shape = weight.type.shape,
                                .initializer = weight.initializer,
                                .trainable = weight.role == trained && !weight.is_frozen,
                                .regularizer = {},
                                .updated_by_layer = weight.role == statistic,
                                .dtype = weight.type.dtype};
    own.weights.push_back(cast(call.environment.weight(request), DType::float32));
    own.are_frozen.push_back(weight.is_frozen);
  }
  const ImportedResults results = call.environment.build(layer, own);
  if (results.outputs.size() != layer.results)
    fail("it gives {} results, and was said to give {}", results.outputs.size(), layer.results);
  for (size_t i = 0; i < results.updates.size(); ++i) {
    if (results.updates[i].defined()) call.environment.update(names.at(i), results.updates[i]);
  }
  for (const Tensor& penalty : results.penalties) call.environment.penalize(penalty);
  std::vector<Masked> outputs(results.outputs.begin(), results.outputs.end());
  for (size_t i = 0; i < results.masks.size(); ++i) outputs.at(i).mask = results.masks[i];
  return outputs;
}

}  // namespace fulltilt

// Augmenting a step's batch: finding its images, and keeping its targets, its weights and the losses true to them.
#pragma once

#include "fulltilt/model.h"
#include "fulltilt/step.h"
#include "graph/graph.h"
#include "nn/augmentation/augment.h"

namespace fulltilt {

struct AugmentedBatch {
  Batch batch;
  /// They take the targets as they are now.
  std::vector<LossTerm> terms;
  /// For each target or sample weight that was mixed or smoothed: that of the example with the larger share, as it was.
  TensorMap<Tensor> unmixed{};
};

/// Throws if the batch or a loss does not suit the augmentation.
AugmentedBatch augment_batch(const Augmentation& augmentation, const Model& model, const Batch& batch,
                             const std::vector<LossTerm>& terms, const Draw& draw);

/// Augmented float32 pixels, rounded if the type has only whole numbers.
Tensor as_pixels(const Tensor& images, DType dtype);

}  // namespace fulltilt

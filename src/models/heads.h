// A model's last layer, its loss and its metrics, made from the data's targets.
#pragma once

#include "data/selection.h"
#include "fulltilt/model.h"

namespace fulltilt {

struct Head {
  Dense layer;
  Score loss;
};

/// By default, the loss is chosen from the targets too.
Head head_for(const Selection& data, const Score& loss);
/// The same without its activation, which the loss takes over. Throws if it cannot.
Head of_logits(Head head);

std::vector<Metric> metrics_for(const Score& loss);

}  // namespace fulltilt

// The loss of a causal language model.
#pragma once

#include "fulltilt/ops.h"

namespace fulltilt {

/// The model's output is the summed cross-entropy of a row of tokens, and the target is how many tokens a row of the
/// data set has to learn on average. So the mean over any pass is the mean over its tokens, however they are batched.
inline Tensor loss_per_token(const Tensor& tokens_per_row, const Tensor& row_losses) {
  return reshape(row_losses / tokens_per_row, {-1});
}

}  // namespace fulltilt

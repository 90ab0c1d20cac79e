// Keras's names for the losses and metrics, and what their definitions share.
#pragma once

#include "core/names.h"
#include "fulltilt/metrics.h"
#include "fulltilt/ops.h"

namespace fulltilt {

/// Keras's, which keeps logarithms and quotients finite.
inline constexpr double score_epsilon = 1e-7;

/// Each score's full name comes before its short ones.
const NameTable<Score>& loss_names();
/// The losses too.
const NameTable<Score>& metric_names();
/// With their default options.
const NameTable<Statistic>& statistic_names();

/// Whether the targets of this score are class numbers.
bool takes_class_numbers(const Score& score);

inline Tensor as_number(const Tensor& truth) { return cast(truth, DType::float32); }
/// As float32. Throws unless the shapes are the same, but for a last axis of one position.
Tensor like_outputs(const Tensor& targets, const Tensor& outputs);
/// For each element.
Tensor binary_crossentropy(const Tensor& targets, const Tensor& outputs, bool from_logits);

}  // namespace fulltilt

// What each layer computes, by the file that has it. A layer that returns a bare tensor drops its input's mask.
#pragma once

#include "nn/layers/layer_call.h"

namespace fulltilt {

// features.cpp
Masked compute(Activation layer, const LayerCall& call);
Masked compute(const Dense& layer, const LayerCall& call);
Masked compute(const Embedding& layer, const LayerCall& call);
Masked compute(const Masking& layer, const LayerCall& call);
Masked compute(const ReLU& layer, const LayerCall& call);
Masked compute(const LeakyReLU& layer, const LayerCall& call);
Masked compute(const PReLU& layer, const LayerCall& call);
Masked compute(const ELU& layer, const LayerCall& call);
Masked compute(const Softmax& layer, const LayerCall& call);
Masked compute(const Rescaling& layer, const LayerCall& call);
Masked compute(const Identity& layer, const LayerCall& call);
Masked compute(const Lambda& layer, const LayerCall& call);

// imported.cpp
std::vector<Masked> compute(const Imported& layer, const LayerCall& call);

// noise.cpp
Masked compute(const Dropout& layer, const LayerCall& call);
template <int rank>
Masked compute(const SpatialDropout<rank>& layer, const LayerCall& call);
Masked compute(const GaussianNoise& layer, const LayerCall& call);
/// Whether dropout does anything in this call. Throws if the rate is out of range.
bool drops(double rate, const LayerCall& call);
/// Dropout of `x`, with a mask of the given shape.
Tensor drop(const Tensor& x, double rate, const Shape& shape, std::optional<int64_t> seed, const LayerCall& call);
/// Samples from the standard normal distribution.
Tensor gaussian(const Shape& shape, std::optional<int64_t> seed, const LayerCall& call);

// resizing.cpp
Masked compute(const Resizing& layer, const LayerCall& call);
Masked compute(const CenterCrop& layer, const LayerCall& call);

// random_images.cpp
Masked compute(const RandomFlip& layer, const LayerCall& call);
Masked compute(const RandomRotation& layer, const LayerCall& call);
Masked compute(const RandomZoom& layer, const LayerCall& call);
Masked compute(const RandomTranslation& layer, const LayerCall& call);
Masked compute(const RandomShear& layer, const LayerCall& call);
Masked compute(const RandomCrop& layer, const LayerCall& call);
Masked compute(const RandomBrightness& layer, const LayerCall& call);
Masked compute(const RandomContrast& layer, const LayerCall& call);
Masked compute(const RandomSaturation& layer, const LayerCall& call);
Masked compute(const RandomHue& layer, const LayerCall& call);
Masked compute(const RandomGrayscale& layer, const LayerCall& call);
Masked compute(const RandomInvert& layer, const LayerCall& call);
Masked compute(const RandomErasing& layer, const LayerCall& call);

// windows.cpp
template <int rank>
Masked compute(const Conv<rank>& layer, const LayerCall& call);
template <int rank>
Masked compute(const DepthwiseConv<rank>& layer, const LayerCall& call);
template <int rank>
Masked compute(const SeparableConv<rank>& layer, const LayerCall& call);
template <int rank>
Masked compute(const ConvTranspose<rank>& layer, const LayerCall& call);
template <Pool kind, int rank>
Masked compute(const Pooling<kind, rank>& layer, const LayerCall& call);
template <Pool kind, int rank>
Masked compute(const GlobalPooling<kind, rank>& layer, const LayerCall& call);

// volumes.cpp
Masked compute(const Conv3D& layer, const LayerCall& call);
Masked compute(const Conv3DTranspose& layer, const LayerCall& call);
Masked compute(const MaxPooling3D& layer, const LayerCall& call);
Masked compute(const AveragePooling3D& layer, const LayerCall& call);

// normalizations.cpp
Masked compute(const BatchNormalization& layer, const LayerCall& call);
Masked compute(const LayerNormalization& layer, const LayerCall& call);
Masked compute(const GroupNormalization& layer, const LayerCall& call);
Masked compute(const UnitNormalization& layer, const LayerCall& call);
Masked compute(const Normalization& layer, const LayerCall& call);

// reshaping.cpp
Masked compute(const Flatten& layer, const LayerCall& call);
Masked compute(const Reshape& layer, const LayerCall& call);
Masked compute(const Permute& layer, const LayerCall& call);
Masked compute(const RepeatVector& layer, const LayerCall& call);
Masked compute(const UpSampling1D& layer, const LayerCall& call);
Masked compute(const UpSampling2D& layer, const LayerCall& call);
Masked compute(const UpSampling3D& layer, const LayerCall& call);
template <int rank>
Masked compute(const ZeroPadding<rank>& layer, const LayerCall& call);
template <int rank>
Masked compute(const Cropping<rank>& layer, const LayerCall& call);

// merging.cpp
template <Merging kind>
Masked compute(const Merge<kind>& layer, const LayerCall& call);
Masked compute(const Concatenate& layer, const LayerCall& call);
Masked compute(const Dot& layer, const LayerCall& call);

// attention.cpp
Masked compute(const MultiHeadAttention& layer, const LayerCall& call);

// plain_attention.cpp
Masked compute(const Attention& layer, const LayerCall& call);
Masked compute(const AdditiveAttention& layer, const LayerCall& call);

// recurrent.cpp
std::vector<Masked> compute(const SimpleRNN& layer, const LayerCall& call);
std::vector<Masked> compute(const GRU& layer, const LayerCall& call);
std::vector<Masked> compute(const LSTM& layer, const LayerCall& call);
std::vector<Masked> compute(const Bidirectional& layer, const LayerCall& call);

}  // namespace fulltilt

// The activation functions that take arguments, or that losses use too.
#pragma once

#include "core/names.h"
#include "fulltilt/layers.h"

namespace fulltilt {

const NameTable<Activation>& activation_names();

Tensor leaky_relu(const Tensor& x, double negative_slope);
Tensor elu(const Tensor& x, double alpha);
Tensor softplus(const Tensor& x);

}  // namespace fulltilt

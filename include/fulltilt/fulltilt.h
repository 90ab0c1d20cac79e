// All of Fulltilt's public interface.
#pragma once

#include "fulltilt/array.h"
#include "fulltilt/callbacks.h"
#include "fulltilt/data.h"
#include "fulltilt/device.h"
#include "fulltilt/error.h"
#include "fulltilt/keras.h"
#include "fulltilt/keras_ops.h"
#include "fulltilt/layers.h"
#include "fulltilt/losses.h"
#include "fulltilt/metrics.h"
#include "fulltilt/model.h"
#include "fulltilt/ops.h"
#include "fulltilt/optimizers.h"
#include "fulltilt/step.h"
#include "fulltilt/tensor.h"
#include "fulltilt/trainer.h"

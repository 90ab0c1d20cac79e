// Recurrent layers. Each lists the options that they share, as a designated initialiser cannot name a base's member.
#pragma once

#include <optional>
#include <variant>

#include "fulltilt/layers/activations.h"
#include "fulltilt/layers/weights.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// A recurrent layer takes sequences of [batch, steps, features], and perhaps its initial state as further inputs. A
/// masked step leaves the state as it was. As in Keras, a call with an initial state skips steps only if its
/// `CallOptions` have a mask.
struct SimpleRNN {
  int64_t units;
  Activation activation = Activation::tanh;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
  Initializer recurrent_initializer = Initializer::orthogonal;
  /// The rates for the inputs and for the state. An example drops the same features at every step.
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<int64_t> seed{};
  /// Gives every step's output, and not only the last one's.
  bool return_sequences = false;
  /// Gives the last state too, as further results; see `Layer::results`.
  bool return_state = false;
  /// Reads the steps from the last to the first, and gives the outputs in that order.
  bool go_backwards = false;
  /// Makes a masked step's output zero. Otherwise it repeats the output before it.
  bool zero_output_for_mask = false;
};

/// See `SimpleRNN` for the options that they share.
struct GRU {
  int64_t units;
  Activation activation = Activation::tanh;
  Activation recurrent_activation = Activation::sigmoid;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
  Initializer recurrent_initializer = Initializer::orthogonal;
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool zero_output_for_mask = false;
  /// Whether the reset gate applies after the recurrent kernel, or before it.
  bool reset_after = true;
};

/// Its state is two tensors: the output and the memory cell. See `SimpleRNN` for the options that they share.
struct LSTM {
  int64_t units;
  Activation activation = Activation::tanh;
  Activation recurrent_activation = Activation::sigmoid;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
  Initializer recurrent_initializer = Initializer::orthogonal;
  /// Starts the forget gate's bias at 1.
  bool unit_forget_bias = true;
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool zero_output_for_mask = false;
};

using RecurrentConfig = std::variant<SimpleRNN, GRU, LSTM>;

/// With `none`, the two directions' outputs are two results.
enum class MergeMode : uint8_t { concat, sum, mul, ave, none };

/// Its state is the forward layer's and then the backward layer's. The roles of its regularizers and constraints start
/// with the direction, as in "forward_kernel" and "backward_recurrent".
struct Bidirectional {
  RecurrentConfig layer;
  MergeMode merge_mode = MergeMode::concat;
  /// By default, it is `layer` in the other direction.
  std::optional<RecurrentConfig> backward_layer{};
};

#pragma GCC visibility pop

}  // namespace fulltilt

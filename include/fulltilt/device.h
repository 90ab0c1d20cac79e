// Choosing the hardware that a model runs on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fulltilt {

#pragma GCC visibility push(default)

/// For a setting that Fulltilt should choose by itself.
inline constexpr int64_t automatic = 0;

/// bfloat16 and float16 are for products and activations. Weights, the optimizer, statistics, softmax and the loss stay
/// in float32. With float16 the loss is scaled. `mixed` asks for whichever of the three is fastest on the device.
enum class Precision : uint8_t { float32, bfloat16, float16, mixed };
std::string to_string(Precision precision);
Precision precision_named(const std::string& name);

/// How an accelerator multiplies float32. `standard`, whose name is "default", is what Keras gets there: TF32 on a GPU
/// that has it, and one bfloat16 pass on a TPU. `highest` keeps every digit. A CPU always keeps every digit.
enum class MatmulPrecision : uint8_t { standard, highest };
std::string to_string(MatmulPrecision precision);
MatmulPrecision matmul_precision_named(const std::string& name);

struct HardwareOptions {
  /// The name of one of `devices()`; "pjrt:PATH" for a plugin's file; or "auto" for a TPU, else a GPU, else the CPU.
  std::string device = "auto";
  /// The cpu device's threads. By default, one for each core that the process may use.
  int64_t threads = automatic;
  /// How many batches one launch on the device works through. It changes the speed, never the result.
  /// By default it is the model's setting, which by default is `automatic`.
  std::optional<int64_t> steps_per_execution{};
  /// Whether to warn, on standard error, of a TPU or a GPU that goes unused.
  bool warn_of_unused = true;
  /// Folders of Python packages in which to look for a plugin first.
  std::vector<std::string> package_folders{};
  /// The number of replicas that share each batch, which changes the result only by rounding. The default is all of an
  /// accelerator's devices, or the ranks that mpirun started, or else 1. With 1, each of mpirun's ranks works alone.
  int64_t replicas = automatic;
  /// Where no batch size is given, the batch size is this number times the number of replicas.
  std::optional<int64_t> batch_size_per_replica{};
  /// Multiplies the learning rate by the number of replicas, which is the linear scaling rule.
  bool scale_lr = false;
  /// By default the precision follows the dtype policies of the model's layers.
  std::optional<Precision> precision{};
  /// The most bytes that training may take on each device, by default and at most all that it has. On the cpu the limit
  /// covers the input's queues and caches too, but not the program itself or the caller's own arrays.
  std::optional<uint64_t> memory_limit{};
  MatmulPrecision matmul_precision = MatmulPrecision::standard;
};

struct DeviceInfo {
  std::string name;
  bool usable = true;
  /// What the device is, or why it cannot be used.
  std::string description;
  /// Whether the hardware is on this machine, usable or not.
  bool present = true;
  int64_t replicas = 1;
  /// Whether the device has fast instructions for bfloat16. Without them, bfloat16 saves memory but no time.
  bool has_bfloat16 = false;
  /// The precision that a trainer computes in on this device.
  Precision precision = Precision::float32;
  /// Whether the device multiplies float16 faster than float32.
  bool has_float16 = false;
  /// How float32 is multiplied. It is `highest` on a device that has no faster mode, whatever was asked for.
  MatmulPrecision matmul_precision = MatmulPrecision::highest;
};

/// The device as a run announces it, such as "cpu, 2 threads (AVX-512), 1 replica, float32".
std::string to_string(const DeviceInfo& device);

/// One of the processes that mpirun started, or one of the hosts of a distributed runtime.
struct Rank {
  int64_t number = 0;
  int64_t count = 1;
};

/// Starts MPI if mpirun started this process and others, and divides the host's cores and memory among its ranks. A
/// trainer does so itself; call this first for the division to cover opening the data too.
Rank join_ranks();
/// Waits for the other ranks to end. After a failure it waits a few seconds, and the job is aborted when this process
/// exits. Returns whether rank 0 has failed too, and so has reported the cause. Exiting without this call also waits.
bool leave_ranks(bool has_failed);

/// Probes every kind of device, and lists them with the best first.
std::vector<DeviceInfo> devices();

/// Probes one device, by any name that `HardwareOptions::device` takes except "auto".
DeviceInfo find_device(const std::string& name);

struct DeviceCheck {
  /// The number of test cases of primitives and their gradients that were run.
  int64_t cases = 0;
  /// The largest difference from the reference in a short training run's losses and weights.
  double training_difference = 0;
  /// Everything that is off by more than rounding.
  std::vector<std::string> failures;
  /// The step time of a small dense model, at one and at automatic steps per execution.
  double seconds_per_step_at_one = 0;
  double seconds_per_step_at_auto = 0;
  int64_t auto_steps_per_execution = 0;
};

/// Compares a device with the reference, and times it at one and at automatic steps per execution.
DeviceCheck check_device(const std::string& name);

#pragma GCC visibility pop

}  // namespace fulltilt

// Running on the devices, and across the hosts, of an XLA runtime that another library has open. The Python package
// lends JAX's in this way.
#pragma once

#include <functional>
#include <map>
#include <variant>

#include "fulltilt/array.h"
#include "fulltilt/device.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// The devices that a trainer gets. Each is one replica.
struct RuntimeDevices {
  /// "cpu", "cuda", "tpu" or another.
  std::string platform;
  /// Such as "TPU v5 lite".
  std::string kind;
  std::string description;
  /// Text that changes whenever a compiled program could no longer be loaded.
  std::string cache_key;
  /// For CUDA devices, major * 10 + minor.
  int64_t compute_capability = 0;
  /// Whether the runtime can run a loop as one CUDA graph, given a recent driver.
  bool has_graph_loops = false;
  /// Whether the independent kernels of its CUDA graphs can safely run side by side.
  bool has_concurrent_kernels = false;
  /// Of all the replicas, this process has `local` consecutive ones, from number `first`.
  int64_t replicas = 1;
  int64_t first = 0;
  int64_t local = 1;
  /// How many more devices the runtime has.
  int64_t spare = 0;
  /// What each device has for the trainer, the model's own variables included.
  std::optional<uint64_t> memory_bytes{};
};

struct RuntimeProgram {
  std::string stablehlo;
  std::map<std::string, std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>> xla_flags;
  /// Each replica's results.
  std::vector<TensorType> results;
  bool takes_tuple = false;
  /// Whether it is for this process's first device alone.
  bool is_on_one_device = false;
};

/// A buffer has an array on each replica. Any thread may call these functions, and release a handle.
class Runtime {
 public:
  /// A buffer or an executable.
  using Handle = std::shared_ptr<void>;
  using Source = std::shared_ptr<const ArraySource>;

  virtual ~Runtime() = default;
  virtual RuntimeDevices devices() = 0;

  /// Takes one array for all of this process's replicas, or one for each.
  virtual Handle upload(std::span<const Array> arrays) = 0;
  /// Each buffer's array on this process's first replica.
  virtual std::vector<Array> download(std::span<const Handle> buffers) = 0;
  virtual std::vector<Array> download_each(const Handle& buffer) = 0;

  virtual Handle compile(const RuntimeProgram& program) = 0;
  virtual std::string serialize(const Handle& executable) = 0;
  virtual Handle deserialize(const RuntimeProgram& program, const std::string& bytes) = 0;
  /// What a run takes on each device, arguments included.
  virtual std::optional<uint64_t> device_bytes(const Handle& executable) = 0;
  virtual std::vector<Handle> execute(const Handle& executable, std::span<const Handle> arguments) = 0;
  /// Returns once the buffer has been computed or donated.
  virtual void wait(const Handle& buffer) = 0;
  /// Calls `wait`, and meanwhile lets other threads into the runtime. Python must release its lock for that.
  virtual void while_blocked(const std::function<void()>& wait) = 0;

  // These let a variable cross between a model and a trainer without leaving the device. If it is sharded, a buffer has
  // the replica's part of the variable's elements.

  /// A source that shares the buffer's memory.
  virtual Source share(const Handle& buffer, const TensorType& whole, bool is_sharded) = 0;
  /// A buffer that may share the source's memory. Null if the source is not this runtime's.
  virtual Handle place(const ArraySource& source, bool is_sharded) = 0;
  /// Buffers that can be donated without harm to the sources that they share with. They are copies if `may_copy`.
  /// Otherwise the sources move their values to the host.
  virtual std::vector<Handle> unshare(std::span<const Handle> buffers, std::span<const Source> sources,
                                      bool may_copy) = 0;
  /// For each source, whether this host's part of it is finite. Nothing for one that is not this runtime's.
  virtual std::vector<std::optional<bool>> are_finite(std::span<const Source> sources) = 0;
};

/// Is asked first whenever a device is opened. It returns null to leave the device to Fulltilt, which it may not do for
/// the device "jax".
using RuntimeLender = std::function<std::shared_ptr<Runtime>(const HardwareOptions&)>;
void set_runtime_lender(RuntimeLender lender);

/// The processes of a distributed runtime. Each must make the same calls in the same order.
class Hosts {
 public:
  virtual ~Hosts() = default;
  virtual Rank rank() = 0;
  /// Every host's `own`, in order. Throws if a host has ended.
  virtual std::vector<std::string> all_gather(const std::string& own) = 0;
  /// Gives every host the first one's bytes.
  virtual void broadcast(std::span<std::byte> bytes) = 0;
};

/// From now on these hosts are the ranks, as mpirun's processes would be.
void join_hosts(std::shared_ptr<Hosts> hosts);

#pragma GCC visibility pop

}  // namespace fulltilt

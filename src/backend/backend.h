// What a back end must do: hold buffers on its device, compile graphs, and run them.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "backend/footprint.h"
#include "core/shares.h"
#include "core/stopwatch.h"
#include "fulltilt/device.h"
#include "fulltilt/error.h"
#include "fulltilt/plan.h"
#include "graph/graph.h"

namespace fulltilt {

/// An array on a device, in whatever form its back end likes.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual const TensorType& type() const = 0;
};
using BufferPtr = std::shared_ptr<Buffer>;

struct Program {
  Graph graph;
  /// The first `donated` parameters are state: result i has the type of parameter i, and may take over its memory.
  size_t donated = 0;
  /// The numbers of the parameters that mostly get the same buffers from one run to the next, such as the weights in a
  /// pass. A back end may keep what it computes from those alone, for as long as they have the same values.
  std::vector<size_t> steady{};
};

class OutOfDeviceMemory : public Error {
 public:
  using Error::Error;
};

/// What planning needs to know of a device.
struct DeviceTraits {
  /// Whether the device's memory is the process's own.
  bool is_host = true;
  /// The plugin's name for the device, such as "TPU v5 lite".
  std::string kind{};
  std::optional<uint64_t> memory_bytes{};
  /// How many of an accelerator's devices have no replica.
  int64_t spare_devices = 0;
  /// Whether the device can compute in float16 at all, fast or not.
  bool takes_float16 = true;
  /// Whether `Backend::share` works.
  bool shares_buffers = false;
  /// Whether the compiler mostly computes an element-wise function of one activation again for each of its users.
  bool recomputes_activations = false;
  /// Whether a step compiles in about the time that a few steps take.
  bool compiles_quickly = false;
};

/// A small product has sides of some tens, and a large one of hundreds.
enum class ProductSize : uint8_t { small, large };

/// In seconds, by layer and phase.
using LayerTimes = std::map<std::pair<std::string, Phase>, double>;

/// The trip count of a program that is one loop. The program's arguments hold the same facts, but with this copy a back
/// end need not read them back from the device.
struct Trips {
  int64_t count;
  /// If the loop's body is a case, the branch of each trip.
  std::vector<int32_t> branches{};
};

class Executable {
 public:
  explicit Executable(const Program& program);
  virtual ~Executable() = default;

  /// Donated arguments must be distinct, and must not be used again. The results may not have been computed yet.
  std::vector<BufferPtr> run(std::span<const BufferPtr> arguments, const std::optional<Trips>& trips = {});
  /// The memory that a run takes on each device, arguments included, if the compiler reports it.
  virtual std::optional<uint64_t> device_bytes() const { return std::nullopt; }
  /// For a program that is a loop, the compiler's statistics on one step, if it reports them.
  virtual std::optional<CompiledStep> compiled_step() const { return std::nullopt; }
  /// For a program that is a loop, runs are fastest if their trips are a multiple of this.
  virtual int64_t preferred_trips() const { return 1; }

 private:
  virtual std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) = 0;
  virtual std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& /*trips*/) {
    return execute(arguments);
  }

  std::vector<TensorType> parameter_types_;
};

/// A back end must outlive its executables, and runs only one at a time. With several replicas, a buffer has a copy on
/// each replica, a program runs on all of them, and `download` reads the first replica's copy.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo device() const = 0;
  virtual Replicas replicas() const { return {}; }
  virtual BufferPtr upload(const Array& array) = 0;
  /// Uploads a different array to each of this process's replicas. The arrays must have one type.
  virtual BufferPtr upload_each(std::span<const Array> arrays) { return upload(arrays[0]); }
  /// Blocks until the buffer's value has been computed and copied.
  virtual Array download(const Buffer& buffer) = 0;
  /// Downloads several buffers, whose transfers may overlap.
  virtual std::vector<Array> download_all(std::span<const BufferPtr> buffers);
  /// Downloads the buffer's copy from each of this process's replicas.
  virtual std::vector<Array> download_each(const Buffer& buffer) { return {download(buffer)}; }
  /// A deferred array with the value of a variable, which stays on the device. Donating the buffer leaves it intact.
  virtual Array share(const BufferPtr& /*buffer*/, const TensorType& /*whole*/, bool /*is_sharded*/) {
    throw Error("this device cannot share its buffers");
  }
  /// Makes the array that `share` has given for an uploaded buffer keep its values on the host.
  virtual void move_to_host(const BufferPtr& /*buffer*/) {}
  /// The buffer for a deferred array, if the back end can make one without fetching the values. Otherwise null.
  virtual BufferPtr place(const Array& /*deferred*/, bool /*is_sharded*/) { return nullptr; }
  /// For each deferred array, whether this host's part of it is finite, if the back end can tell without fetching it.
  virtual std::vector<std::optional<bool>> are_finite(std::span<const Array> deferred) {
    return std::vector<std::optional<bool>>(deferred.size());
  }
  /// How much of each device's memory the plan leaves unused. Copies of shared buffers may go there.
  virtual void set_spare_bytes(uint64_t /*bytes*/) {}
  /// Marks the start of a fit, an evaluation or a prediction; borrowed arrays may have changed since the last. To keep
  /// what it computes from `Program::steady`, the back end may let its memory for programs grow up to
  /// `most_kept_bytes`. With 0, it frees what it had added, and keeps values only in memory that a larger program has
  /// left unused.
  virtual void begin_call(uint64_t /*most_kept_bytes*/) {}
  /// The total time for which executions have waited while shared values, with no room for a copy, moved to the host.
  virtual double parking_seconds() const { return 0; }
  /// May throw OutOfDeviceMemory.
  virtual std::unique_ptr<Executable> compile(const Program& program) = 0;

  virtual DeviceTraits traits() const { return {}; }
  /// The program after those of the back end's rewrites that change what is kept in memory, for estimating its memory.
  virtual Program lowered(const Program& program) { return program; }
  /// The program's exact memory on one replica, if the back end assigns buffers itself. Nothing is compiled or
  /// allocated.
  virtual std::optional<Footprint> footprint(const Program& /*program*/) { return std::nullopt; }
  /// One replica's peak rate in float32, if the back end can measure it.
  virtual std::optional<double> peak_flops_per_second() { return std::nullopt; }
  /// How many times as fast as float32 a product in bfloat16 is, if the back end can measure it.
  virtual std::optional<double> bfloat16_speedup(ProductSize /*size*/) const { return std::nullopt; }
  /// Makes later executions add to `times`, if the back end can time layers. Null stops the timing.
  virtual void time_layers(LayerTimes* /*times*/) {}

  /// Whether `Executable::run` may return before the device has finished.
  virtual bool is_asynchronous() const { return false; }
  /// On an asynchronous back end, waits for the execution that computes `result`, and returns the time at which it
  /// ended.
  virtual std::optional<Clock::time_point> wait_for(const Buffer& /*result*/) { return std::nullopt; }
  /// A thread that waits for another to use the back end must do so within this call; see `Runtime::while_blocked`.
  virtual void while_blocked(const std::function<void()>& wait) { wait(); }
};

}  // namespace fulltilt

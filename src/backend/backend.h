// What a back end must do: hold buffers on its device, compile graphs, and run them.
#pragma once

#include <memory>
#include <span>

#include "core/shares.h"
#include "core/stopwatch.h"
#include "fulltilt/device.h"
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
  /// The first so many parameters are state: result i has the type of parameter i, and may take over its memory.
  size_t donated = 0;
};

class Executable {
 public:
  explicit Executable(const Program& program);
  virtual ~Executable() = default;

  /// Donated arguments must be distinct, and must not be used again. The results may still be on their way.
  std::vector<BufferPtr> run(std::span<const BufferPtr> arguments);

 private:
  virtual std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) = 0;

  std::vector<TensorType> parameter_types_;
};

/// A back end must outlive its executables, and runs one of them at a time. With several replicas, a buffer has a copy
/// on each, a program runs on all, and a download is of the first one's copy.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual DeviceInfo device() const = 0;
  virtual Replicas replicas() const { return {}; }
  virtual BufferPtr upload(const Array& array) = 0;
  /// An array of one type for each of this process's replicas.
  virtual BufferPtr upload_each(std::span<const Array> arrays) { return upload(arrays[0]); }
  /// Waits for the value.
  virtual Array download(const Buffer& buffer) = 0;
  /// The same for several, whose transfers may overlap.
  virtual std::vector<Array> download_all(std::span<const BufferPtr> buffers);
  virtual std::unique_ptr<Executable> compile(const Program& program) = 0;

  /// Whether `Executable::run` may return before the device has finished.
  virtual bool is_asynchronous() const { return false; }
  /// If so, waits for the execution that computes `result`, and returns when that ended.
  virtual std::optional<Clock::time_point> wait_for(const Buffer& /*result*/) { return std::nullopt; }
};

}  // namespace fulltilt

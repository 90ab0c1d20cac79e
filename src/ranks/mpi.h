// Open MPI, which is loaded only when its launcher started the process. So it is needed neither to build nor to run on
// one host.
#pragma once

#include <optional>

#include "backend/exchange.h"

namespace fulltilt {

/// There can be one in a process's life. An error in MPI aborts the job, with MPI's own message.
class Mpi final : public Exchange {
 public:
  Mpi();

  Replicas replicas() const override { return {count_, number_}; }
  void reduce(std::span<std::byte> values, DType dtype, Op reduction) override;
  void gather(std::span<const std::byte> own, std::span<std::byte> all) override;
  /// From rank 0.
  void broadcast(std::span<std::byte> bytes);

  /// The sum of every rank's `own`, if they all call this in time. Other calls may be under way on other ranks.
  std::optional<int> last_sum(int own, double seconds);
  void finalize();
  void abort(int status);

 private:
  /// In Open MPI's ABI, which has not changed since its version 3, every handle is a pointer.
  using Handle = void*;

  Handle symbol(const char* name) const;
  template <class... Args>
  void call(const char* function, Args... args) const;

  void* library_;
  Handle world_ = nullptr;
  /// Another communicator, for `last_sum` alone.
  Handle ending_ = nullptr;
  int number_ = 0;
  int count_ = 1;
  int last_sum_ = 0;
};

}  // namespace fulltilt

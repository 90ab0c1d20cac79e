// Open MPI, which is loaded only when its launcher started the process. So it is needed neither to build nor to run on
// one host.
#pragma once

#include <optional>
#include <vector>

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

  /// A word from one rank's host code to the others'.
  struct Note {
    uint64_t topic;
    int64_t value;
  };
  /// Every rank's next note, whatever else they are doing. With a limit it waits idly, and may give up and return none.
  std::vector<Note> swap_notes(const Note& own, std::optional<double> most_seconds = {});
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
  /// Another communicator, for notes alone.
  Handle notes_ = nullptr;
  int number_ = 0;
  int count_ = 1;
  /// MPI may still write here after a wait was given up.
  std::vector<Note> received_;
};

}  // namespace fulltilt

// How the ranks of one host divide its cores.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>

namespace fulltilt {

/// Where a rank runs. It crosses between ranks as bytes.
struct Seat {
  using Cores = std::bitset<1024>;

  uint64_t host = 0;
  Cores allowed;
  /// Those of the process that started it, which is not pinned.
  Cores of_launcher;

  static Seat current();
};

struct HostShare {
  int64_t ranks = 1;
  /// Of those that it may run on, what falls to this rank.
  int64_t cores = 1;
  /// The launcher's cores that no rank may run on.
  int64_t idle_cores = 0;
};

HostShare share_of(const Seat& own, std::span<const Seat> all);
/// Without asking the others: it takes each of the host's ranks to be allowed as many cores, spread evenly.
HostShare likely_share_of(const Seat& own, int64_t ranks);

}  // namespace fulltilt

// The processes that mpirun started, or the hosts of a distributed runtime, and keeping them in step. Every rank must
// make the same calls in the same order.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "fulltilt/array.h"

namespace fulltilt {

class Exchange;

/// How many processes mpirun started, or 1. Throws if another launcher started several. This does not start MPI.
int64_t launched_ranks();
/// Starts MPI if need be, and returns the collectives between the ranks. mpirun must have started several.
std::shared_ptr<Exchange> exchange_of_ranks();
/// Limits a process that mpirun started, but that works alone, to its share of the host's cores and memory.
void share_host_without_joining();
/// Whether this process has started MPI, or has joined hosts.
bool has_joined_ranks();
bool has_joined_hosts();
/// Whether this process has joined ranks and is not rank 0, and so leaves the writing of files to rank 0.
bool is_follower();

// In a process that has not joined ranks, the functions below act as if it were the only rank.

/// The minimum of every rank's `own`. Throws if another rank has ended, or has made a call with another topic.
int64_t min_over_ranks(std::string_view topic, int64_t own);
bool on_any_rank(std::string_view topic, bool own);
/// Calls `action` on rank 0 alone. Every rank gets the action's result, or throws its Error.
std::string on_first_rank(const std::function<std::string()>& action);
/// Rank 0's `array`, which has the same type on every rank. The others' values are not read.
Array array_of_first_rank(const Array& array);
/// Throws if any of the named facts differs between ranks, and lists their names.
void require_ranks_agree(const std::map<std::string, std::string>& facts);

}  // namespace fulltilt

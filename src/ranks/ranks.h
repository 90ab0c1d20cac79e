// The processes that mpirun started, and how they stay of one mind. Each must make the same calls in the same order.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace fulltilt {

class Exchange;

/// How many processes mpirun started, or 1. Throws if another launcher started several. It does not start MPI.
int64_t launched_ranks();
/// Joins the ranks, of which there must be several.
std::shared_ptr<Exchange> exchange_of_ranks();
/// For a process that joins none. If mpirun started it, it still takes only its share of the host.
void settle_alone();
/// Whether this process has joined ranks; and whether it is one that leaves writing files to rank 0.
bool has_joined_ranks();
bool is_follower();

// In a process that has joined no ranks, these do what they would for a single one.

/// Throws if another rank has ended, or asks about another topic.
int64_t least_of_ranks(std::string_view topic, int64_t own);
bool on_any_rank(std::string_view topic, bool own);
/// Calls `action` on rank 0 alone. Every rank gets its result, or its Error.
std::string on_first_rank(const std::function<std::string()>& action);
/// Throws, with the names of those that differ between ranks.
void require_ranks_agree(const std::map<std::string, std::string>& facts);

}  // namespace fulltilt

#include "ranks/ranks.h"

#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "core/check.h"
#include "core/offload.h"
#include "core/parallel.h"
#include "core/random.h"
#include "fulltilt/runtime.h"
#include "ranks/affinity.h"
#include "ranks/mpi.h"

namespace fulltilt {
namespace {

/// Long enough for ranks that all meet one error to end together, and for rank 0 to write what it must.
constexpr double grace_seconds = 5;

/// Set once MPI has started. It is never freed, because the exit handler needs it.
std::atomic<Mpi*> joined = nullptr;

/// Never freed either, as the library that serves it may end first.
std::shared_ptr<Hosts>& joined_hosts() {
  static auto& hosts = *new std::shared_ptr<Hosts>();
  return hosts;
}

std::vector<Mpi::Message> exchange_messages(const Mpi::Message& own) {
  if (!joined_hosts()) return joined.load()->exchange_messages(own);
  std::vector<Mpi::Message> messages;
  for (const std::string& bytes : joined_hosts()->all_gather({reinterpret_cast<const char*>(&own), sizeof own}))
    std::memcpy(&messages.emplace_back(), bytes.data(), std::min(bytes.size(), sizeof own));
  return messages;
}

void broadcast(std::span<std::byte> bytes) {
  joined_hosts() ? joined_hosts()->broadcast(bytes) : joined.load()->broadcast(bytes);
}

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
}

constexpr std::string_view ending = "ending";

std::vector<int64_t> from_each_rank(std::string_view topic, int64_t own) {
  std::vector<int64_t> values;
  for (const Mpi::Message& message : exchange_messages({stable_hash(topic), own})) {
    if (message.topic == stable_hash(ending)) fail("rank {} has ended before the others", values.size());
    if (message.topic != stable_hash(topic))
      fail("rank {} is out of step; each must make the same calls", values.size());
    values.push_back(message.value);
  }
  return values;
}

void warn_of_pinning(int64_t rank, const Affinity& affinity, int64_t idle) {
  warn("mpirun has pinned rank {} to {} core(s), and {} on its host are idle; pass --bind-to none to mpirun", rank,
       affinity.allowed.count(), idle);
}

void divide_host(Mpi& mpi) {
  const Affinity affinity = Affinity::current();
  std::vector<Affinity> affinities(mpi.replicas().count);
  mpi.gather(std::as_bytes(std::span(&affinity, 1)), std::as_writable_bytes(std::span(affinities)));
  const HostShare own = share_of(affinity, affinities);
  share_host(own.ranks, own.cores);
  for (size_t rank = 0; mpi.replicas().first == 0 && rank < affinities.size(); ++rank) {
    const int64_t idle = share_of(affinities[rank], affinities).idle_cores;
    if (idle == 0) continue;
    warn_of_pinning(static_cast<int64_t>(rank), affinities[rank], idle);
    return;
  }
}

/// Tells the other ranks that this rank is ending. Returns whether rank 0 has failed, or nothing if not all the ranks
/// are ending. Later calls return the first call's answer.
std::optional<bool> announce_exit(Mpi& mpi, bool has_failed) {
  static const std::vector<Mpi::Message> messages =
      mpi.exchange_messages({stable_hash(ending), has_failed ? 1 : 0}, has_failed ? grace_seconds : INFINITY);
  const auto has_ended = [](const Mpi::Message& message) { return message.topic == stable_hash(ending); };
  return !messages.empty() && std::ranges::all_of(messages, has_ended) ? std::optional(messages[0].value != 0)
                                                                       : std::nullopt;
}

/// The exit handler. If the other ranks are not ending too, they may be waiting for this rank in a collective, which
/// only an abort can end.
void end_mpi(int status, void* /*argument*/) {
  Mpi& mpi = *joined;
  std::fflush(nullptr);
  if (announce_exit(mpi, status != 0).has_value()) {
    mpi.finalize();
    return;
  }
  if (status == 0) std::fputs("error: this rank has ended before the others\n", stderr);
  mpi.abort(status == 0 ? 1 : status);
}

Mpi& join() {
  static Mpi* const mpi = [] {
    auto* const started = new Mpi();
    joined = started;
    on_exit(end_mpi, nullptr);
    divide_host(*started);
    return started;
  }();
  // A library that cannot reach the launcher starts each rank as a job of its own.
  if (const int64_t count = mpi->replicas().count; count != launched_ranks()) {
    fail(
        "mpirun started {} ranks, but libmpi.so.40 finds {}; it is probably from another installation of Open MPI. Put "
        "the libraries of that mpirun first on LD_LIBRARY_PATH",
        launched_ranks(), count);
  }
  return *mpi;
}

std::string from_first_rank(std::string text) {
  uint64_t size = text.size();
  broadcast(std::as_writable_bytes(std::span(&size, 1)));
  text.resize(size);
  broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace

int64_t launched_ranks() {
  if (const int64_t count = number_in("OMPI_COMM_WORLD_SIZE"); count > 0) return count;
  if (number_in("PMI_SIZE") > 1 || number_in("SLURM_STEP_NUM_TASKS") > 1) {
    fail(
        "several ranks were started, but not by Open MPI's mpirun; use that, or pass --replicas 1 for each to work "
        "alone");
  }
  return 1;
}

void join_hosts(std::shared_ptr<Hosts> hosts) {
  if (joined != nullptr) fail("this process is one of mpirun's ranks already, and cannot join other hosts");
  joined_hosts() = std::move(hosts);
  set_offloading(has_joined_hosts());
}

Rank join_ranks() {
  if (joined_hosts()) return joined_hosts()->rank();
  if (launched_ranks() == 1) return {};
  const Replicas replicas = join().replicas();
  return {replicas.first, replicas.count};
}

void share_host_without_joining() {
  static std::atomic<bool> is_settled = false;
  const int64_t ranks = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (ranks <= 0 || has_joined_ranks() || is_settled.exchange(true)) return;
  const Affinity affinity = Affinity::current();
  const HostShare own = estimate_share_of(affinity, ranks);
  share_host(own.ranks, own.cores);
  if (own.idle_cores > 0) warn_of_pinning(number_in("OMPI_COMM_WORLD_RANK"), affinity, own.idle_cores);
}

bool leave_ranks(bool has_failed) { return joined != nullptr && announce_exit(*joined, has_failed).value_or(false); }

std::shared_ptr<Exchange> exchange_of_ranks() { return {std::shared_ptr<void>(), &join()}; }

bool has_joined_ranks() { return joined != nullptr || has_joined_hosts(); }

bool has_joined_hosts() { return joined_hosts() != nullptr; }

bool is_follower() { return has_joined_ranks() && join_ranks().number != 0; }

int64_t min_over_ranks(std::string_view topic, int64_t own) {
  return has_joined_ranks() ? std::ranges::min(from_each_rank(topic, own)) : own;
}

bool on_any_rank(std::string_view topic, bool own) { return min_over_ranks(topic, own ? 0 : 1) == 0; }

std::string on_first_rank(const std::function<std::string()>& action) {
  if (!has_joined_ranks()) return action();
  std::string result;
  std::string error;
  try {
    if (!is_follower()) result = action();
  } catch (const Error& thrown) {
    error = thrown.what();
  }
  if (on_any_rank("failure", !error.empty())) throw Error(from_first_rank(error));
  return from_first_rank(std::move(result));
}

Array array_of_first_rank(const Array& array) {
  if (!has_joined_ranks()) return array;
  Array values = is_follower() ? Array(array.type()) : array;
  broadcast(values.mutable_bytes());
  return values;
}

void require_ranks_agree(const std::map<std::string, std::string>& facts) {
  if (!has_joined_ranks()) return;
  std::vector<std::string> different;
  for (const auto& [name, text] : facts) {
    const auto [least, most] = std::ranges::minmax(from_each_rank(name, static_cast<int64_t>(stable_hash(text))));
    if (least != most) different.push_back(name);
  }
  if (different.empty()) return;
  fail("the ranks differ in their {}; each needs the same files, settings and seeds", fmt::join(different, ", "));
}

}  // namespace fulltilt

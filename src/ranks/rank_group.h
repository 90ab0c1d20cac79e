// The processes that train one model together. For a trainer that runs alone, each call does what it would for one
// rank.
#pragma once

#include <optional>

#include "ranks/ranks.h"

namespace fulltilt {

class RankGroup {
 public:
  explicit RankGroup(bool has_others) : has_others_(has_others) {}

  bool has_others() const { return has_others_; }
  /// Whether the ranks are the hosts of a distributed runtime, and not mpirun's processes.
  bool are_hosts() const { return has_others_ && has_joined_hosts(); }
  bool any(std::string_view topic, bool own) const { return has_others_ ? on_any_rank(topic, own) : own; }
  int64_t min(std::string_view topic, int64_t own) const { return has_others_ ? min_over_ranks(topic, own) : own; }
  void barrier(std::string_view topic) const { any(topic, true); }

  /// Calls `action` on rank 0 alone, and gives every rank its result or its Error.
  std::string on_first(const std::function<std::string()>& action) const {
    return has_others_ ? on_first_rank(action) : action();
  }
  /// As above, for an optional value that crosses between the ranks as the bytes that `write` makes and `read` takes.
  template <class Action, class Write, class Read>
  auto on_first(const Action& action, const Write& write, const Read& read) const -> decltype(action()) {
    if (!has_others_) return action();
    const std::string bytes = on_first_rank([&] {
      const auto value = action();
      return value ? write(*value) : "";
    });
    if (bytes.empty()) return std::nullopt;
    return read(bytes);
  }

  /// Throws if the ranks' `facts()` differ. A lone trainer does not call it, as facts may be slow to find.
  template <class Facts>
  void require_agreement(const Facts& facts) const {
    if (has_others_) require_ranks_agree(facts());
  }

 private:
  bool has_others_;
};

}  // namespace fulltilt

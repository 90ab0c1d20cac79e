// Splitting examples by their time, so that training sees only the past.
#pragma once

#include "data/records/records.h"

namespace fulltilt {

/// Whether the data has a column for `DataOptions::time`.
bool is_in_time_order(const Dataset& data);

/// The period of each time, from 0. `cuts` says how many times should come before each period but the first. A cut
/// moves as little as it must to keep equal times together and every period in use. Nothing if there are too few
/// distinct times for that.
std::optional<std::vector<int32_t>> periods_of(const std::vector<double>& times, const std::vector<int64_t>& cuts);

/// The `earlier` positions, without those that would leak the `held` ones: identical examples, examples of the same
/// group if the user has named the group, and the augmented copies of both.
std::vector<int32_t> without_leaks(const Selection& data, const SplitKeys& keys, std::vector<int32_t> earlier,
                                   const std::vector<int32_t>& held);
/// Warns that `without_leaks` has left out `count` examples of `train`, or throws if it has `kept` none.
void report_leaks(const std::string& train, int64_t count, int64_t kept);

/// Throws if `train` is in time order, and `validation` starts before it ends.
void require_later(const Dataset& train, const Dataset& validation);

/// The first and the last time as the data spells them, such as "2021-01-01 to 2021-10-19".
std::string describe_period(const Dataset& data);

}  // namespace fulltilt

// A plan and a profile, as the commands print them.
#pragma once

#include "printing.h"

namespace fulltilt::cli {

/// "batch 256 (32 on each of 8 replicas)".
std::string describe_batch(const Plan& plan);
/// "71 MiB planned of 22 GiB".
std::string describe_memory(const Plan& plan);

/// Why the batch has its size, if it was chosen, and the remedies.
void announce_choices(const Plan& plan);
/// The speed, the layers' times if there are any, and the advice.
void announce_profile(const Profile& profile);

Json json_of(const std::vector<Advice>& advice);

}  // namespace fulltilt::cli

// The training state on the hosts of a distributed runtime. Every host must call these at the same points.
#pragma once

#include "store/checkpoint.h"
#include "train/trainer_parts.h"

namespace fulltilt {

/// If any variable differs between the hosts, such as one that a trace has made with no seed, all take the first's.
void take_first_hosts_variables(TrainerParts& parts);

/// Lets the first host read the sharded variables, and the callbacks' copies of them. They cross one at a time, into
/// temporary files in `folder`.
void gather_on_first_host(TrainerParts& parts, const RunState& run, const std::filesystem::path& folder);

/// Calls `open` on the first rank, and gives every rank its checkpoint, one variable at a time. A host keeps only its
/// shards of the variables that `config` shards.
std::optional<Checkpoint> checkpoint_of_first_rank(TrainerParts& parts, const RankGroup& ranks,
                                                   const std::optional<ExecutionConfig>& config,
                                                   const std::function<std::optional<Checkpoint>()>& open);

}  // namespace fulltilt

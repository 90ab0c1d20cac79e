// Showing examples to a person: as small pictures, or as the cells that their table has.
#pragma once

#include "fulltilt/data.h"
#include "profile/assessment.h"

namespace fulltilt::recipes {

/// Gives each of `assessment.worst` its id and its inputs. `examples` are those examples, in that order.
void add_inputs(const Dataset& examples, Assessment& assessment);

}  // namespace fulltilt::recipes

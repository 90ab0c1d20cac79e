#include "backend/cpu/lowering.h"

#include "backend/cpu/matrices.h"
#include "backend/cpu/thin_convolutions.h"
#include "transforms/transforms.h"

namespace fulltilt::cpu {

Graph lower(const Graph& graph) {
  return run_passes(graph, {
                               {"expand-composites", expand_composites},
                               {"expand-pooling", expand_pooling},
                               {"thin-convolutions", thin_convolutions_to_dots},
                               {"matrices", dots_to_matrices},
                               {"widened", widen_generated_products},
                               {"lowered", simplify},
                           });
}

}  // namespace fulltilt::cpu

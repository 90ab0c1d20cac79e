#include "backend/cpu/lowering/passes.h"

#include "backend/cpu/lowering/common_factors.h"
#include "backend/cpu/lowering/gemm.h"
#include "backend/cpu/lowering/im2col.h"
#include "backend/cpu/lowering/recompute.h"
#include "backend/cpu/lowering/sparse_rows.h"
#include "transforms/rewrite.h"
#include "transforms/transforms.h"

namespace fulltilt::cpu {

Graph lower(const Graph& graph) {
  return run_passes(graph, {
                               {"expand-scans", expand_scans},
                               {"expand-cases", expand_cases},
                               {"expand-composites", expand_composites},
                               {"expand-pooling", expand_pooling},
                               {"common-factors", take_out_common_factors},
                               {"sparse-rows", compact_scattered_rows},
                               {"thin-convolutions", im2col_thin_convolutions},
                               {"matrices", canonicalize_dots},
                               {"widened", widen_unpaired_products},
                               {"simplified", simplify},
                               {"lowered", in_loops_too(recompute_activations)},
                           });
}

}  // namespace fulltilt::cpu

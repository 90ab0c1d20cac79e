#include "transforms/transforms.h"

#include "core/dump.h"
#include "graph/print.h"
#include "graph/verify.h"

namespace fulltilt {

Graph run_passes(Graph graph, std::initializer_list<TransformPass> passes) {
  for (const TransformPass& pass : passes) {
    graph = pass.transform(graph);
    verify(graph);
    dump(std::string(pass.name) + ".txt", [&] { return to_string(graph); });
  }
  return graph;
}

Graph optimize(const Graph& graph) {
  return run_passes(graph, {
                               {"trace", [](const Graph& traced) { return traced; }},
                               {"simplify", simplify},
                           });
}

}  // namespace fulltilt

#include "backend/pjrt/segmented_loop.h"

#include "backend/pjrt/attention_ops.h"
#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/work.h"
#include "transforms/rewrite.h"

namespace fulltilt::pjrt {
namespace {

constexpr int64_t trips_of_long_segment = 16;
/// A step with this much work takes the fastest GPU longer than the host needs to launch the next step. Sharing a
/// launch among several such steps would gain nothing, and would cost a second compilation.
constexpr double multiply_adds_of_heavy_step = 1e11;
/// For a step with more work than this, launching a CUDA graph for each step costs nothing, and unlike a graph of the
/// whole loop it can be cached.
constexpr double most_multiply_adds_in_graph_loop = 1e10;

const Node& loop_of(const Program& program) { return program.graph.results.at(0).node(); }

bool is_whole_result(const Node& node, const Graph& graph) {
  return std::ranges::equal(node.results(), graph.results, same);
}

/// One body for each branch, if the body is a case.
std::vector<Graph> bodies_of(const Graph& body) {
  const Node& last = body.results[0].node();
  if (last.op != Op::Case || !is_whole_result(last, body)) return {body};
  std::vector<Graph> bodies;
  for (const auto& branch : last.subgraphs())
    bodies.push_back({body.parameters, inlined(*branch, {last.operands.begin(), last.operands.end() - 1})});
  return bodies;
}

double multiply_adds_in(const Graph& body) {
  double total = 0;
  for (const Node* node : body.nested_nodes()) total += multiply_adds(*node);
  return total;
}

/// Without `trips`, the body runs once, and is not in a loop.
Program segment_of(const Program& program, const Graph& body, std::optional<int64_t> trips) {
  const Node& loop = loop_of(program);
  std::vector<Tensor> carried(loop.types.size());
  std::ranges::transform(loop.types, carried.begin(), [](const TensorType& type) { return parameter(type); });
  const Tensor first = parameter({DType::int32, {}}, "first trip");
  const std::vector operands =
      join(join(carried, {loop.operands.begin() + std::ssize(carried), loop.operands.end() - 1}), {first});

  std::vector<Tensor> results;
  if (trips) {
    std::vector<Tensor> inner(operands.size());
    std::ranges::transform(operands, inner.begin(), [](const Tensor& x) { return parameter(x.type()); });
    const Tensor trip = parameter(first.type(), "trip");
    std::vector<Tensor> arguments = inner;
    arguments.back() = inner.back() + trip;
    results = counted_loop({join(inner, {trip}), inlined(body, arguments)},
                           join(operands, {scalar(static_cast<double>(*trips), DType::int32)}));
  } else {
    results = inlined(body, operands);
  }
  results.push_back(first + trips.value_or(1));
  const std::vector<Tensor>& all = program.graph.parameters;
  return {{join(join(carried, {first}), {all.begin() + static_cast<int64_t>(program.donated), all.end()}), results},
          results.size()};
}

class SegmentedExecutable final : public Executable {
 public:
  SegmentedExecutable(const Program& program, const SegmentedLoop& loop, const Compile& compile)
      : Executable(program), donated_(program.donated), start_(compile(loop.start)) {
    for (const std::vector<Segment>& segments : loop.branches) {
      std::vector<Compiled>& own = branches_.emplace_back();
      for (const Segment& segment : segments) own.push_back({segment.trips, compile(segment.program)});
    }
  }

  std::optional<uint64_t> device_bytes() const override {
    std::optional<uint64_t> most;
    for (const std::vector<Compiled>& segments : branches_)
      most = std::max(most, segments[0].executable->device_bytes());
    return most;
  }
  int64_t preferred_trips() const override { return branches_[0][0].trips; }

 private:
  struct Compiled {
    int64_t trips;
    std::unique_ptr<Executable> executable;
  };

  std::vector<BufferPtr> execute(std::span<const BufferPtr> /*arguments*/) override {
    fault("a loop in segments was not told its trips");
  }

  std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& trips) override {
    const auto others = arguments.begin() + static_cast<int64_t>(donated_);
    std::vector<BufferPtr> carried = join({arguments.begin(), others}, start_->run({}));
    for (int64_t done = 0; done < trips.count;) {
      const std::vector<Compiled>& segments = branches_.at(branches_.size() > 1 ? trips.branches.at(done) : 0);
      const Compiled& segment =
          *std::ranges::find_if(segments, [&](const Compiled& own) { return own.trips <= trips.count - done; });
      carried.insert(carried.end(), others, arguments.end());
      carried = segment.executable->run(carried);
      done += segment.trips;
    }
    carried.pop_back();
    return carried;
  }

  size_t donated_;
  std::unique_ptr<Executable> start_;
  std::vector<std::vector<Compiled>> branches_;
};

}  // namespace

bool is_dynamic_loop(const Program& program) {
  const Node& loop = loop_of(program);
  if (loop.op != Op::Loop || !is_whole_result(loop, program.graph) || uniform_value(loop.operands.back())) return false;
  if (loop.get<LoopSpec>().is_conditional) return false;
  const std::span state = std::span(program.graph.parameters).first(program.donated);
  const std::span carried = std::span(loop.operands).first(loop.types.size());
  const auto is_state = [&](const Node* node) {
    return std::ranges::any_of(state, [&](const Tensor& x) { return &x.node() == node; });
  };
  return std::ranges::equal(state, carried.first(state.size()), same) &&
         std::ranges::all_of(carried.subspan(state.size()),
                             [](const Tensor& x) { return uniform_value(x).has_value(); }) &&
         std::ranges::none_of(nodes_behind({loop.operands.begin() + std::ssize(carried), loop.operands.end()}),
                              is_state);
}

bool fits_one_cuda_graph(const Graph& graph, const Target& target) {
  // XLA keeps NCCL's collectives out of its graphs. A graph's loop takes only some kinds of node, and cuDNN may choose
  // a convolution that needs others.
  const auto stays_out = [](const Node* node) { return is_convolution(node->op) || is_collective(node->op); };
  // cuDNN's attention is ruled out because its trial does not cover a loop.
  return target.fast_paths.graph_loops && std::ranges::none_of(graph.nested_nodes(), stays_out) &&
         multiply_adds_in(graph) <= most_multiply_adds_in_graph_loop && !fused_attention_type(graph, target);
}

std::optional<SegmentedLoop> in_segments(const Program& program, const Target& target) {
  if (target.platform != Platform::cuda || !is_dynamic_loop(program) || fits_one_cuda_graph(program.graph, target))
    return std::nullopt;
  const Node& loop = loop_of(program);
  const std::vector<Tensor> tables(loop.operands.begin() + static_cast<int64_t>(program.donated),
                                   loop.operands.begin() + std::ssize(loop.types));
  SegmentedLoop segmented{{{{}, join(tables, {scalar(0, DType::int32)})}}, {}};
  const std::vector<Graph> bodies = bodies_of(*loop.get<LoopSpec>().body);
  for (const Graph& body : bodies) {
    std::vector<Segment>& segments = segmented.branches.emplace_back();
    if (bodies.size() > 1 || multiply_adds_in(body) >= multiply_adds_of_heavy_step) {
      segments.push_back({1, segment_of(program, body, std::nullopt)});
      continue;
    }
    // A single trip is a loop too, so that the compiler sees the same body, and rounds alike.
    for (const int64_t trips : {trips_of_long_segment, int64_t{1}})
      segments.push_back({trips, segment_of(program, body, trips)});
  }
  return segmented;
}

std::unique_ptr<Executable> compile_segments(const Program& program, const SegmentedLoop& loop,
                                             const Compile& compile) {
  return std::make_unique<SegmentedExecutable>(program, loop, compile);
}

}  // namespace fulltilt::pjrt

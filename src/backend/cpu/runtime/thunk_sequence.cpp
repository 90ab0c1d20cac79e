#include "backend/cpu/runtime/thunk_sequence.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/runtime/attention_thunk.h"
#include "backend/cpu/runtime/collective_thunk.h"
#include "backend/cpu/runtime/kernel_thunk.h"
#include "backend/cpu/runtime/onednn_thunk.h"
#include "backend/cpu/runtime/sort_thunk.h"
#include "backend/cpu/runtime/update_thunks.h"
#include "backend/cpu/runtime/worker_team.h"
#include "core/check.h"
#include "core/dump.h"
#include "graph/primitives.h"

namespace fulltilt::cpu {
namespace {

class LoopThunk final : public UpdateThunk {
 public:
  LoopThunk(const Node& node, const RuntimeContext& context, const Invariants& outside)
      : UpdateThunk(node),
        carried_(node.types.size()),
        operands_(node.operands.size()),
        is_conditional_(node.get<LoopSpec>().is_conditional),
        body_(*node.get<LoopSpec>().body, carried_, context, outside.inside(node)) {}

  size_t scratch_bytes() const override { return body_.arena_bytes(); }
  int team_size() const override { return body_.team_size(); }
  bool opens_parallel_region() const override { return body_.opens_parallel_region(); }
  void prepare() override { body_.prepare(); }
  ThunkSequence& body() { return body_; }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    UpdateThunk::bind(std::move(buffers), scratch);
    std::vector<std::byte*> parameters;
    for (size_t i = 0; i + 1 < operands_; ++i) parameters.push_back(i < carried_ ? result(i) : operand(i));
    parameters.push_back(reinterpret_cast<std::byte*>(&iteration_));
    body_.bind(parameters, std::span(parameters).first(carried_), scratch);
  }

 private:
  void update() override {
    const int32_t trips = *reinterpret_cast<const int32_t*>(operand(operands_ - 1));
    const auto goes_on = [&] { return !is_conditional_ || *result(0) != std::byte{0}; };
    for (iteration_ = 0; iteration_ < trips && goes_on(); ++iteration_) body_.run();
  }

  size_t carried_;
  size_t operands_;
  bool is_conditional_;
  ThunkSequence body_;
  int32_t iteration_ = 0;
};

std::unique_ptr<Thunk> make_thunk(const FusionGroup& group, const RuntimeContext& context,
                                  const Invariants& invariants) {
  if (group.kernel) {
    Kernel kernel = *group.kernel;
    if (kernel.gemm)
      kernel.gemm->may_keep_b = invariants.id_of(group.inputs[kernel.input_sizes.size() + 1].tensor).has_value();
    return make_kernel_thunk(kernel, context.library, context.threads);
  }
  const Node& node = *group.node;
  if (node.op == Op::Loop) return std::make_unique<LoopThunk>(node, context, invariants);
  if (is_product(node.op)) return make_onednn_thunk(node, context.threads);
  if (is_attention(node.op)) return make_attention_thunk(node, context);
  if (is_collective(node.op)) return make_collective_thunk(node, context.exchange);
  if (node.op == Op::ArgSort) return make_sort_thunk(node, context.threads);
  return make_update_thunk(node, context.threads);
}

/// A result that is another donated parameter, as in a swap, must be copied before that parameter is overwritten.
void copy_out_old_state(Graph& graph, size_t donated) {
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const Tensor source = under_reshapes(graph.results[i]);
    for (size_t j = 0; j < donated; ++j) {
      if (j != i && same(source, graph.parameters[j])) graph.results[i] = barrier({graph.results[i]})[0];
    }
  }
}

}  // namespace

ThunkSequence::ThunkSequence(Graph graph, size_t donated, const RuntimeContext& context, Invariants invariants)
    : times_(context.times) {
  copy_out_old_state(graph, donated);
  const std::vector<FusionGroup> groups = fuse(graph, donated);
  dump("fusion.txt", [&] { return to_string(groups); });
  std::vector<size_t> scratch_bytes;
  for (const FusionGroup& group : groups) {
    thunks_.push_back(make_thunk(group, context, invariants));
    const bool is_invariant = invariants.add(group, graph);
    hoistings_.emplace_back(group, is_invariant, *thunks_.back(), invariants);
    scratch_bytes.push_back(thunks_.back()->scratch_bytes());
    const Origin origin = is_collective(group.node->op) ? Origin{exchange_layer, Phase::update} : group.node->origin;
    time_keys_.push_back(group.node->op == Op::Loop ? std::nullopt
                                                    : std::optional(std::pair(origin.layer, origin.phase)));
  }
  assignment_ = assign_buffers(graph, donated, groups, scratch_bytes);
  for (const FusionGroup& group : groups) {
    std::vector<Location>& buffers = thunk_buffers_.emplace_back();
    for (const KernelInput& input : group.inputs) buffers.push_back(assignment_.locations.at(input.tensor));
    for (const Tensor& output : group.outputs) buffers.push_back(assignment_.locations.at(output));
  }
  for (const Tensor& result : graph.results) {
    results_.emplace_back(assignment_.locations.at(under_reshapes(result)), byte_size(result.type()));
  }
  assignment_.locations.clear();

  const ValueRoles roles(graph);
  for (const Tensor& value : std::exchange(assignment_.peak_values, {}))
    live_buffers_.push_back(roles.live_buffer(value));
  if (const size_t peak = assignment_.peak_group; peak < groups.size()) {
    auto* loop = dynamic_cast<LoopThunk*>(thunks_[peak].get());
    const Node& node = *groups[peak].node;
    const LiveBuffer scratch = is_collective(node.op)
                                   ? LiveBuffer{exchange_layer, Role::gradient, scratch_bytes[peak]}
                                   : LiveBuffer{node.origin.layer, Role::activation, scratch_bytes[peak]};
    live_buffers_ = join(live_buffers_, loop != nullptr ? loop->body().live_buffers() : std::vector{scratch});
  }
}

void ThunkSequence::prepare() {
  for (size_t i = 0; i < thunks_.size(); ++i) {
    Thunk& thunk = *thunks_[i];
    thunk.prepare();
    if (i == 0 || thunk.opens_parallel_region() || thunks_[i - 1]->opens_parallel_region())
      segments_.push_back({i, i, 1});
    Segment& segment = segments_.back();
    segment.last = i + 1;
    if (!thunk.opens_parallel_region()) segment.team_size = std::max(segment.team_size, thunk.team_size());
  }
}

void ThunkSequence::hoist(KeptValues& kept) {
  std::set<Invariants::Id> needed;
  for (size_t i = thunks_.size(); i-- > 0;) {
    if (auto* loop = dynamic_cast<LoopThunk*>(thunks_[i].get())) loop->body().hoist(kept);
    hoistings_[i].plan(kept, needed);
  }
  kept_ = &kept;
  has_run_since_hoisting_ = false;
}

bool ThunkSequence::opens_parallel_region() const {
  return std::ranges::any_of(thunks_, &Thunk::opens_parallel_region);
}

int ThunkSequence::team_size() const {
  int largest = 1;
  for (const auto& thunk : thunks_) largest = std::max(largest, thunk->team_size());
  return largest;
}

void ThunkSequence::bind(std::span<std::byte* const> parameters, std::span<std::byte* const> results,
                         std::byte* arena) {
  const auto address = [&](const Location& location) -> std::byte* {
    switch (location.area) {
      case Location::Area::parameter: return parameters[location.position];
      case Location::Area::result: return results[location.position];
      case Location::Area::constant:
        return const_cast<std::byte*>(assignment_.constants[location.position].bytes().data());
      case Location::Area::arena: return arena + location.position;
    }
    fault("unknown area");
  };
  for (size_t i = 0; i < thunks_.size(); ++i) {
    std::vector<std::byte*> buffers(thunk_buffers_[i].size());
    std::ranges::transform(thunk_buffers_[i], buffers.begin(), address);
    if (kept_ != nullptr) hoistings_[i].redirect(buffers, *kept_);
    thunks_[i]->bind(std::move(buffers), arena + assignment_.scratch_offsets[i]);
  }
  final_copies_.clear();
  for (size_t i = 0; i < results_.size(); ++i) {
    const std::byte* from = address(results_[i].first);
    if (from != results[i]) final_copies_.push_back({from, results[i], results_[i].second});
  }
}

void ThunkSequence::run() {
  for (const Segment& segment : segments_) with_worker_team(segment.team_size, [&] { run_segment(segment); });
  for (const Copy& copy : final_copies_) std::memcpy(copy.to, copy.from, copy.bytes);
  has_run_since_hoisting_ = true;
}

void ThunkSequence::run_segment(const Segment& segment) {
  for (size_t i = segment.first; i < segment.last; ++i) {
    if (has_run_since_hoisting_ && hoistings_[i].runs_once()) continue;
    if (times_ == nullptr) {
      thunks_[i]->run();
      continue;
    }
    const Stopwatch stopwatch;
    thunks_[i]->run();
    const double seconds = stopwatch.seconds();
    if (const auto& owner = time_keys_[i]) (*times_)[*owner] += seconds;
  }
}

}  // namespace fulltilt::cpu

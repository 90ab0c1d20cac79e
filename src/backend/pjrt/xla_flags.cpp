#include "backend/pjrt/xla_flags.h"

#include <algorithm>
#include <cstdlib>

#include "backend/pjrt/segmented_loop.h"
#include "graph/work.h"

namespace fulltilt::pjrt {
namespace {

constexpr const char* command_buffer_flag = "xla_gpu_enable_command_buffer";
constexpr const char* scheduling_flag = "xla_gpu_command_buffer_scheduling_mode";

/// Whether no operation has enough work to repay handing it to other threads.
bool is_small(const Graph& graph) {
  constexpr int64_t most_elements = int64_t{1} << 16;
  constexpr double most_multiply_adds = 1 << 20;
  return std::ranges::all_of(graph.nested_nodes(), [](const Node* node) {
    if (!node->subgraphs().empty() || node->op == Op::Parameter || node->op == Op::UpdateRow) return true;
    return !is_convolution(node->op) && node->result().size() <= most_elements &&
           multiply_adds(*node) <= most_multiply_adds;
  });
}

Settings cpu_flags(const Graph& graph) {
  Settings flags{{"xla_cpu_prefer_vector_width", 512}};
  // XLA's CPU compiler takes a gather of a few rows for a pass over the whole data set, and spreads it over threads.
  if (is_small(graph))
    flags.insert({{"xla_disable_hlo_passes", "cpu-parallel-task-assigner"}, {"xla_cpu_multi_thread_eigen", false}});
  return flags;
}

/// Kernels that may run at once cannot reuse each other's memory, so a step may need several times as much. Only a step
/// that fits easily with no reuse at all pays that price. A larger one has kernels that fill the GPU by themselves.
bool has_room_for_concurrency(const Graph& graph, const Target& target) {
  uint64_t bytes = 0;
  for (const Node* node : graph.nested_nodes()) {
    const bool is_view = node->op == Op::Parameter || node->op == Op::Reshape || node->op == Op::Broadcast;
    if (is_view || !node->subgraphs().empty()) continue;
    for (const TensorType& type : node->types) bytes += byte_size(type);
  }
  return bytes <= target.memory_bytes / 4;
}

/// On an H100, a step with five convolutions gained from having them in its graph, and ResNet-50's took half as
/// long again.
bool has_few_convolutions(const Graph& graph) {
  constexpr int64_t most_convolutions = 8;
  return std::ranges::count_if(graph.nested_nodes(), is_convolution, &Node::op) <= most_convolutions;
}

Settings cuda_flags(const Graph& graph, const Target& target) {
  // Otherwise XLA drops a rounding to 16 bits that is widened again, and then stores the value in float32.
  Settings flags{{"xla_allow_excess_precision", false}};
  std::string commands;
  if (std::ranges::count(graph.nodes(), Op::Loop, &Node::op) > 0 && fits_one_cuda_graph(graph, target))
    commands += ",WHILE,CONDITIONAL";
  if (target.fast_paths.concurrent_kernels && has_few_convolutions(graph) && has_room_for_concurrency(graph, target)) {
    flags.emplace(scheduling_flag, "CONCURRENT");
    commands += ",CONVOLUTION";
  }
  // The list replaces XLA's default, with which it begins.
  if (!commands.empty())
    flags.emplace(command_buffer_flag, "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION" + commands);
  return flags;
}

}  // namespace

Settings xla_flags_for(const Graph& graph, const Target& target) {
  if (target.platform == Platform::cpu) return cpu_flags(graph);
  return target.platform == Platform::cuda ? cuda_flags(graph, target) : Settings{};
}

bool asks_for_graph_loops(const Settings& flags) {
  const auto commands = flags.find(command_buffer_flag);
  return commands != flags.end() && std::get<std::string>(commands->second).find("WHILE") != std::string::npos;
}

bool user_chooses_command_buffers() {
  const char* flags = std::getenv("XLA_FLAGS");
  const auto is_set = [&](const char* flag) { return std::string_view(flags).find(flag) != std::string_view::npos; };
  return flags != nullptr && (is_set(command_buffer_flag) || is_set(scheduling_flag));
}

}  // namespace fulltilt::pjrt

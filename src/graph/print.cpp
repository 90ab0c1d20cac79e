#include "graph/print.h"

#include <fmt/format.h>

#include <unordered_map>

namespace fulltilt {
namespace {

struct AttributeText {
  std::string operator()(std::monostate /*none*/) const { return ""; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(const Axes& values) const { return to_string(values); }
  std::string operator()(DType dtype) const { return to_string(dtype); }
  std::string operator()(const Array& /*values*/) const { return "..."; }
  std::string operator()(const ParameterSpec& spec) const { return spec.name; }
  std::string operator()(const ScalarSpec& spec) const { return fmt::format("{}", spec.value); }
  std::string operator()(const BroadcastSpec& spec) const { return "axes=" + to_string(spec.axes); }
  std::string operator()(const SliceSpec& spec) const { return "start=" + to_string(spec.start); }
  std::string operator()(const PadSpec& spec) const {
    return fmt::format("before={} after={} value={}", to_string(spec.before), to_string(spec.after), spec.value);
  }
  std::string operator()(const ScatterSpec& spec) const {
    return fmt::format("batch_axes={} {}", spec.batch_axes, spec.combiner ? name(*spec.combiner) : "replace");
  }
  std::string operator()(const DotSpec& spec) const {
    std::string text =
        fmt::format("contracting={}x{}", to_string(spec.lhs_contracting), to_string(spec.rhs_contracting));
    if (spec.is_exact) text += " exact";
    if (spec.is_rounded) text += " rounded";
    if (spec.lhs_batch.empty()) return text;
    return fmt::format("{} batch={}x{}", text, to_string(spec.lhs_batch), to_string(spec.rhs_batch));
  }
  std::string operator()(const WindowSpec& spec) const {
    const auto& [h, w] = spec.axes;
    return fmt::format("size={}x{} stride={}x{} dilation={}x{} pad={},{}x{},{} groups={}", h.size, w.size, h.stride,
                       w.stride, h.dilation, w.dilation, h.pad_before, h.pad_after, w.pad_before, w.pad_after,
                       spec.groups);
  }
  std::string operator()(const NormalizeSpec& spec) const {
    return fmt::format("axes={} epsilon={}", to_string(spec.axes), spec.epsilon);
  }
  std::string operator()(const WarpSpec& spec) const { return fmt::format("stretch={}", spec.stretch); }
  std::string operator()(const AttentionSpec& spec) const {
    return fmt::format("dropout={}{}{}", spec.dropout, spec.is_causal ? " causal" : "",
                       spec.padded_length > 0 ? fmt::format(" padded_length={}", spec.padded_length) : "");
  }
  std::string operator()(const CollectiveSpec& spec) const {
    return fmt::format("{}={} {}", spec.is_over_microbatches ? "microbatches" : "replicas", spec.replicas,
                       name(spec.reduction));
  }
  std::string operator()(const LoopSpec& spec) const { return spec.is_conditional ? "conditional" : ""; }
  std::string operator()(const ScanSpec& spec) const {
    return fmt::format("carried={} sequences={}{}", spec.carried, spec.sequences, spec.is_reversed ? " reversed" : "");
  }
  std::string operator()(const CaseSpec& /*spec*/) const { return ""; }
};

std::string origin_text(const Origin& origin) {
  std::vector<std::string> words;
  if (!origin.layer.empty()) words.push_back(origin.layer);
  if (origin.phase != Phase::forward) words.emplace_back(origin.phase == Phase::backward ? "backward" : "update");
  if (origin.keep_float32) words.emplace_back("float32");
  return words.empty() ? "" : fmt::format("  # {}", fmt::join(words, ", "));
}

class Printer {
 public:
  std::string print(const Graph& graph, const std::string& indent) {
    std::string text;
    for (const Tensor& parameter : graph.parameters) text += line(parameter.node(), indent);
    for (const Node* node : graph.nodes()) {
      if (node->op != Op::Parameter) text += line(*node, indent);
    }
    return text + fmt::format("{}return {}\n", indent, names(graph.results));
  }

 private:
  std::string names(const std::vector<Tensor>& tensors) {
    std::vector<std::string> list;
    for (const Tensor& tensor : tensors) {
      const size_t number = numbers_.try_emplace(&tensor.node(), numbers_.size()).first->second;
      list.push_back(tensor.node().types.size() == 1 ? fmt::format("%{}", number)
                                                     : fmt::format("%{}.{}", number, tensor.index()));
    }
    return fmt::format("{}", fmt::join(list, ", "));
  }

  std::string line(const Node& node, const std::string& indent) {
    std::string text = fmt::format("{}{} = {}", indent, names(node.results()), name(node.op));
    if (!node.operands.empty()) text += " " + names(node.operands);
    if (const std::string attributes = describe(node.attributes); !attributes.empty()) text += " {" + attributes + "}";
    text += " :";
    for (const TensorType& type : node.types) text += " " + to_string(type);
    text += origin_text(node.origin) + "\n";
    for (const auto& inner : node.subgraphs()) text += print(*inner, indent + "  ");
    return text;
  }

  std::unordered_map<const Node*, size_t> numbers_;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer().print(graph, ""); }

std::string describe(const Attributes& attributes) { return std::visit(AttributeText{}, attributes); }

}  // namespace fulltilt

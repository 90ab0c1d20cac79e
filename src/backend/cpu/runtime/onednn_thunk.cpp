#include "backend/cpu/runtime/onednn_thunk.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "backend/cpu/codegen/target.h"
#include "backend/cpu/lowering/gemm.h"
#include "backend/cpu/runtime/threads.h"
#include "backend/cpu/runtime/upcast_thunk.h"
#include "core/check.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

/// oneDNN is given no other type. Operands in bfloat16 are widened first.
constexpr auto element = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine instance = [] {
#ifdef __x86_64__
    // The cap keeps oneDNN from using AMX, whatever its environment variables ask for. With AMX, version 2.6 gets some
    // strided and dilated convolutions wrong.
    using enum dnnl::cpu_isa;
    const int64_t lanes = host_target().lanes;
    dnnl::set_max_cpu_isa(lanes == 16 ? avx512_core : lanes == 8 ? avx2 : sse41);
#endif
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return instance;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attr;
}

/// oneDNN 2 describes the operation first, and oneDNN 3 takes the same arguments directly.
template <class Primitive, class Hint, class... Args>
Primitive::primitive_desc describe(const Hint& hint, const Args&... args) {
  constexpr bool has_hint = !std::is_null_pointer_v<Hint>;
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (has_hint) {
    return typename Primitive::primitive_desc(engine(), args..., hint, attributes());
  } else {
    return typename Primitive::primitive_desc(engine(), args..., attributes());
  }
#else
  if constexpr (has_hint) {
    return typename Primitive::primitive_desc(typename Primitive::desc(args...), attributes(), engine(), hint);
  } else {
    return typename Primitive::primitive_desc(typename Primitive::desc(args...), attributes(), engine());
  }
#endif
}

/// One of the thunk's three buffers: its role, its layout in the graph, and the layout that the primitive wants.
struct Argument {
  int role;
  Layout given;
  Layout wanted;
};

/// A oneDNN primitive, with reorders before and after it for the arguments that need another layout.
class OnednnThunk final : public Thunk {
 public:
  OnednnThunk(const dnnl::primitive_desc_base& description, const std::array<Argument, 3>& arguments, int threads)
      : stream_(engine()), threads_(threads) {
    Call main{description, {{DNNL_ARG_SCRATCHPAD, in_scratch(description.scratchpad_desc())}}};
    std::vector<Call> after;
    for (const Argument& argument : arguments) {
      const dnnl::memory& given = buffers_.emplace_back(argument.given, engine(), nullptr);
      const bool is_result = &argument == &arguments.back();
      const dnnl::memory wanted = argument.given == argument.wanted ? given : in_scratch(argument.wanted);
      main.arguments.emplace(argument.role, wanted);
      if (wanted == given) continue;
      if (argument.role == DNNL_ARG_WEIGHTS) {
        // Layouts cannot be told apart by a text in every version of oneDNN, so each thunk's counts as its own.
        static std::atomic<uint64_t> layouts = 0;
        weights_ = {{buffers_.size() - 1, argument.wanted.get_size(), fmt::format("oneDNN {}", ++layouts)},
                    wanted,
                    calls_.size()};
      }
      (is_result ? after : calls_).push_back(is_result ? reorder(wanted, given) : reorder(given, wanted));
    }
    calls_.push_back(std::move(main));
    calls_ = join(calls_, after);
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }
  int team_size() const override { return threads_; }
  bool opens_parallel_region() const override { return threads_ > 1; }

  void prepare() override {
    const ScopedTeamSize size(threads_);
    try {
      for (Call& call : calls_) call.primitive = dnnl::primitive(call.description.get());
    } catch (const dnnl::error& error) {
      fail("oneDNN cannot make a kernel: {}", error.what());
    }
  }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].set_data_handle(buffers[i]);
    for (const auto& [memory, offset] : scratch_) memory.set_data_handle(scratch + offset);
    if (weights_ && kept_ != nullptr) weights_->memory.set_data_handle(kept_);
  }

  std::optional<PackedInput> packed_input() const override {
    return weights_ ? std::optional(weights_->input) : std::nullopt;
  }
  void keep_packed(std::byte* memory) override {
    kept_ = memory;
    is_filled_ = false;
  }

  void run() override {
    const ScopedTeamSize size(threads_);
    for (size_t i = 0; i < calls_.size(); ++i) {
      const bool is_done = is_filled_ && weights_ && i == weights_->call;
      if (!is_done) calls_[i].primitive.execute(stream_, calls_[i].arguments);
    }
    stream_.wait();
    is_filled_ = kept_ != nullptr;
  }

 private:
  struct Call {
    dnnl::primitive_desc_base description;
    std::unordered_map<int, dnnl::memory> arguments;
    dnnl::primitive primitive{};
  };

  struct ReorderedWeights {
    PackedInput input;
    dnnl::memory memory;
    /// The position of the reorder among the calls.
    size_t call;
  };

  dnnl::memory in_scratch(const Layout& layout) {
    scratch_.emplace_back(dnnl::memory(layout, engine(), nullptr), scratch_bytes_);
    scratch_bytes_ += round_up(static_cast<int64_t>(layout.get_size()), cache_line);
    return scratch_.back().first;
  }

  Call reorder(const dnnl::memory& from, const dnnl::memory& to) {
    const dnnl::reorder::primitive_desc description(from, to, attributes());
    return {
        description,
        {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}, {DNNL_ARG_SCRATCHPAD, in_scratch(description.scratchpad_desc())}}};
  }

  dnnl::stream stream_;
  int threads_;
  std::vector<dnnl::memory> buffers_;
  std::vector<std::pair<dnnl::memory, size_t>> scratch_;
  size_t scratch_bytes_ = 0;
  std::vector<Call> calls_;
  std::optional<ReorderedWeights> weights_;
  std::byte* kept_ = nullptr;
  bool is_filled_ = false;
};

std::unique_ptr<Thunk> thunk_of(const dnnl::primitive_desc_base& description, const std::array<Argument, 3>& arguments,
                                int threads) {
  return std::make_unique<OnednnThunk>(description, arguments, threads);
}

std::unique_ptr<Thunk> make_matmul(const Gemm& p, int threads) {
  const Layout lhs({p.batch, p.m, p.k}, element, p.a_transposed ? Tag::acb : Tag::abc);
  const Layout rhs({p.batch, p.k, p.n}, element, p.b_transposed ? Tag::acb : Tag::abc);
  const Layout result({p.batch, p.m, p.n}, element, Tag::abc);
  return thunk_of(describe<dnnl::matmul>(nullptr, lhs, rhs, result),
                  {{{DNNL_ARG_SRC, lhs, lhs}, {DNNL_ARG_WEIGHTS, rhs, rhs}, {DNNL_ARG_DST, result, result}}}, threads);
}

Layout channels_last(const Shape& shape) { return {{shape[0], shape[3], shape[1], shape[2]}, element, Tag::nhwc}; }

std::unique_ptr<Thunk> make_convolution(const Node& node, int threads) {
  const auto& spec = node.get<WindowSpec>();
  const auto& [h, w] = spec.axes;
  const int64_t filters = node.operands[1].extent(3);
  const Layout images = channels_last(spec.input);
  const Layout output = channels_last(spec.output(filters));
  Dims kernel_dims{filters / spec.groups, spec.input[3] / spec.groups, h.size, w.size};
  if (spec.groups > 1) kernel_dims.insert(kernel_dims.begin(), spec.groups);
  const Layout kernel(kernel_dims, element, spec.groups > 1 ? Tag::hwigo : Tag::hwio);
  const Layout any_kernel(kernel_dims, element, Tag::any);

  const auto described = [&]<class Primitive>(std::type_identity<Primitive>, const auto& hint, auto... kind) {
    return describe<Primitive>(hint, kind..., dnnl::algorithm::convolution_direct, images, any_kernel, output,
                               Dims{h.stride, w.stride}, Dims{h.dilation - 1, w.dilation - 1},
                               Dims{h.pad_before, w.pad_before}, Dims{h.pad_after, w.pad_after});
  };
  using Forward = dnnl::convolution_forward;
  const auto forward = described(std::type_identity<Forward>(), nullptr, dnnl::prop_kind::forward_training);
  if (node.op == Op::Conv) {
    return thunk_of(forward,
                    {{{DNNL_ARG_SRC, images, images},
                      {DNNL_ARG_WEIGHTS, kernel, forward.weights_desc()},
                      {DNNL_ARG_DST, output, output}}},
                    threads);
  }
  const Argument output_gradient{DNNL_ARG_DIFF_DST, output, output};
  if (node.op == Op::ConvInputGrad) {
    using Backward = dnnl::convolution_backward_data;
    const auto backward = described(std::type_identity<Backward>(), forward);
    return thunk_of(
        backward,
        {{{DNNL_ARG_WEIGHTS, kernel, backward.weights_desc()}, output_gradient, {DNNL_ARG_DIFF_SRC, images, images}}},
        threads);
  }
  using Backward = dnnl::convolution_backward_weights;
  const auto backward = described(std::type_identity<Backward>(), forward);
  return thunk_of(backward,
                  {{{DNNL_ARG_SRC, images, images},
                    output_gradient,
                    {DNNL_ARG_DIFF_WEIGHTS, kernel, backward.diff_weights_desc()}}},
                  threads);
}

int64_t multiply_adds(const Node& node) {
  if (node.op == Op::Dot) return as_gemm(node).multiply_adds();
  const auto& spec = node.get<WindowSpec>();
  return element_count(spec.output(node.operands[1].extent(3))) * element_count(spec.kernel(1));
}

}  // namespace

std::unique_ptr<Thunk> make_onednn_thunk(const Node& node, int threads) {
  // oneDNN fixes its thread count when a primitive is made.
  const int team_size = useful_threads(multiply_adds(node) / host_target().lanes, threads) > 1 ? threads : 1;
  const ScopedTeamSize size(team_size);
  try {
    std::unique_ptr<Thunk> thunk =
        node.op == Op::Dot ? make_matmul(as_gemm(node), team_size) : make_convolution(node, team_size);
    return node.operands[0].dtype() == DType::float32 ? std::move(thunk) : make_upcast_thunk(node, std::move(thunk));
  } catch (const dnnl::error& error) {
    fail("oneDNN cannot compute the {} of {} and {} in '{}': {}", name(node.op), to_string(node.operands[0].type()),
         to_string(node.operands[1].type()), node.origin.layer, error.what());
  }
}

}  // namespace fulltilt::cpu

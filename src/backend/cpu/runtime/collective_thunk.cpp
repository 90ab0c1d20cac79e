#include "backend/cpu/runtime/collective_thunk.h"

#include <cstring>
#include <numeric>

#include "core/check.h"

namespace fulltilt::cpu {
namespace {

class CollectiveThunk final : public Thunk {
 public:
  CollectiveThunk(const Node& node, Exchange& exchange)
      : exchange_(exchange), op_(node.op), spec_(node.get<CollectiveSpec>()), dtype_(node.types[0].dtype) {
    ensure(spec_.replicas == exchange.replicas().count, "a program is for another number of replicas");
    for (const Tensor& operand : node.operands) bytes_.push_back(byte_size(operand.type()));
  }

  size_t scratch_bytes() const override {
    return is_in_place() ? 0 : std::accumulate(bytes_.begin(), bytes_.end(), size_t{0});
  }

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override {
    buffers_ = std::move(buffers);
    packed_ = is_in_place() ? std::span(buffers_[1], bytes_[0]) : std::span(scratch, scratch_bytes());
  }

  void run() override {
    if (op_ == Op::AllGather) {
      exchange_.gather({buffers_[0], bytes_[0]}, {buffers_[1], bytes_[0] * spec_.replicas});
      return;
    }
    for_each_part([&](size_t i, std::byte* part) { copy(buffers_[i], part, bytes_[i]); });
    exchange_.reduce(packed_, dtype_, spec_.reduction);
    if (op_ == Op::ReduceScatter) {
      const size_t row = bytes_[0] / spec_.replicas;
      copy(&packed_[row * exchange_.replicas().first], buffers_[1], row);
      return;
    }
    for_each_part([&](size_t i, std::byte* part) { copy(part, buffers_[bytes_.size() + i], bytes_[i]); });
  }

 private:
  bool is_in_place() const { return bytes_.size() == 1 && op_ != Op::ReduceScatter; }

  static void copy(const std::byte* from, std::byte* to, size_t bytes) {
    if (from != to) std::memcpy(to, from, bytes);
  }

  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (size_t i = 0, offset = 0; i < bytes_.size(); offset += bytes_[i++]) visit(i, &packed_[offset]);
  }

  Exchange& exchange_;
  Op op_;
  CollectiveSpec spec_;
  DType dtype_;
  /// The size of each operand.
  std::vector<size_t> bytes_;
  std::vector<std::byte*> buffers_;
  /// The operands, concatenated for one all-reduce. A single operand is reduced in its result's buffer instead.
  std::span<std::byte> packed_;
};

}  // namespace

std::unique_ptr<Thunk> make_collective_thunk(const Node& node, Exchange& exchange) {
  return std::make_unique<CollectiveThunk>(node, exchange);
}

}  // namespace fulltilt::cpu

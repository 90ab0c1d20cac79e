// The thunks whose results are their operands, changed in a few elements or not at all. They work in place if they can.
#pragma once

#include <memory>

#include "backend/cpu/runtime/thunk.h"
#include "graph/graph.h"

namespace fulltilt::cpu {

/// Starts each result as a copy of the operand with the same index, unless the two share a buffer, or it is one of a
/// loop's `write_only_results`.
class UpdateThunk : public Thunk {
 public:
  explicit UpdateThunk(const Node& node);

  void bind(std::vector<std::byte*> buffers, std::byte* scratch) override;
  void run() final;

 protected:
  std::byte* operand(size_t i) const { return buffers_[i]; }
  std::byte* result(size_t i) const { return buffers_[buffers_.size() - copied_bytes_.size() + i]; }

 private:
  virtual void update() {}

  std::vector<size_t> copied_bytes_;
  std::vector<std::byte*> buffers_;
};

/// `node` is a Barrier, an UpdateRow, a ScatterAdd or a Scatter.
std::unique_ptr<Thunk> make_update_thunk(const Node& node, int threads);

}  // namespace fulltilt::cpu

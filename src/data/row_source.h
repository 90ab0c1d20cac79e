// One input of a data set, whose examples can be read in any order and from any thread.
#pragma once

#include "data/input_budget.h"
#include "data/spool.h"
#include "fulltilt/array.h"

namespace fulltilt {

using Rows = std::span<const int32_t>;

class RowSource {
 public:
  RowSource(TensorType example, int64_t count) : example_(std::move(example)), count_(count) {}
  virtual ~RowSource() = default;

  const TensorType& example() const { return example_; }
  int64_t count() const { return count_; }
  /// The type of a batch of `examples` examples.
  TensorType type(int64_t examples) const;

  /// Writes the examples end to end.
  virtual void read(Rows rows, std::span<std::byte> into) const = 0;
  /// For sequences of several lengths: how much of each row a step needs. `read` pads every row to the longest.
  virtual std::span<const int32_t> lengths() const { return {}; }
  /// The few of those lengths, in rising order, that the others are rounded up to where compilation is slow.
  virtual std::span<const int32_t> padded_lengths() const { return {}; }
  /// The cost of reading one example, as the approximate number of bytes that must be processed.
  virtual uint64_t effort() const { return byte_size(example_); }
  /// A hash of each row's stored bytes.
  virtual std::vector<uint64_t> fingerprints(Rows rows) const;

  /// The bytes that caching every example would take. `limit_cache` sets how many the cache may take from now on.
  virtual uint64_t wanted_cache_bytes() const { return 0; }
  virtual void limit_cache(uint64_t /*bytes*/) const {}
  /// Whether the cache has had to leave out examples for lack of room.
  virtual bool is_cache_full() const { return false; }

  Array gather(Rows rows) const;

 private:
  TensorType example_;
  int64_t count_;
};

using RowSourcePtr = std::shared_ptr<const RowSource>;

/// Reads `rows` in small blocks, and calls `visit` with each block and the position in `rows` at which it starts.
void for_each_block(const RowSource& source, Rows rows, const std::function<void(int64_t, const Array&)>& visit);

RowSourcePtr array_source(const Array& array);
/// `spool` holds the examples end to end.
RowSourcePtr spooled_source(const TensorType& example, int64_t count, Spool spool);
/// Wraps `source` in a cache that keeps examples for as long as the budget has room. It never evicts: under a uniform
/// shuffle, no other policy would have more hits.
RowSourcePtr cached(const RowSourcePtr& source, const InputBudget& budget);

}  // namespace fulltilt

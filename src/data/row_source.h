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
  /// With an axis of so many examples.
  TensorType type(int64_t examples) const;

  /// Writes the examples end to end.
  virtual void read(Rows rows, std::span<std::byte> into) const = 0;
  /// For sequences of several lengths, how much of each row a step needs. All are padded to the longest.
  virtual std::span<const int32_t> lengths() const { return {}; }
  /// About how many bytes must be worked through for an example.
  virtual uint64_t effort() const { return byte_size(example_); }
  /// Equal for examples that are stored as the same bytes.
  virtual std::vector<uint64_t> fingerprints(Rows rows) const;

  /// What it would cache if it could, and the most that it may from now on.
  virtual uint64_t wanted_cache_bytes() const { return 0; }
  virtual void limit_cache(uint64_t /*bytes*/) const {}
  /// Whether it has read examples that it had no room to keep.
  virtual bool is_cache_full() const { return false; }

  Array gather(Rows rows) const;

 private:
  TensorType example_;
  int64_t count_;
};

using RowSourcePtr = std::shared_ptr<const RowSource>;

/// Visits the examples a few at a time, each time with the position in `rows` of the first.
void for_each_block(const RowSource& source, Rows rows, const std::function<void(int64_t, const Array&)>& visit);

RowSourcePtr array_source(const Array& array);
/// `spool` holds the examples end to end.
RowSourcePtr spooled_source(const TensorType& example, int64_t count, Spool spool);
/// Keeps the examples that it has read, for as long as the budget has room. It never replaces one: under a uniform
/// shuffle, no other choice would be hit more often.
RowSourcePtr cached(const RowSourcePtr& source, const InputBudget& budget);

}  // namespace fulltilt

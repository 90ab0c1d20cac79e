#include "data/row_source.h"

#include <cstring>
#include <mutex>
#include <optional>

#include "core/integers.h"
#include "data/values.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

class ArrayRows final : public RowSource {
 public:
  explicit ArrayRows(Array array)
      : RowSource({array.dtype(), example_shape(array)}, array.shape()[0]), array_(std::move(array)) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    const size_t size = byte_size(example());
    const std::byte* const from = array_.bytes().data();
    for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&into[i * size], from + (rows[i] * size), size);
  }

 private:
  Array array_;
};

class SpooledSource final : public RowSource {
 public:
  SpooledSource(const TensorType& example, int64_t count, Spool spool)
      : RowSource(example, count), spool_(std::move(spool)) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    const size_t size = byte_size(example());
    Spool::Window window(spool_);
    for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&into[i * size], window.at(rows[i] * size, size).data(), size);
  }

 private:
  Spool spool_;
};

class CachedSource final : public RowSource {
 public:
  CachedSource(const RowSourcePtr& source, const InputBudget& budget)
      : RowSource(source->example(), source->count()),
        source_(source),
        ceiling_(budget.cache_ceiling()),
        size_(byte_size(example())),
        page_rows_(std::clamp<size_t>(std::min<size_t>(budget.limit / 64, 8 << 20) / size_, 1, count())) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    const std::vector<const std::byte*> kept = find(rows);
    for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
      if (kept[first] != nullptr) {
        std::memcpy(&into[first * size_], kept[first], size_);
        continue;
      }
      while (end < rows.size() && kept[end] == nullptr) ++end;
      const std::span<std::byte> part = into.subspan(first * size_, (end - first) * size_);
      source_->read(rows.subspan(first, end - first), part);
      keep(rows.subspan(first, end - first), part);
    }
  }

  uint64_t effort() const override { return source_->effort(); }
  std::vector<uint64_t> fingerprints(Rows rows) const override { return source_->fingerprints(rows); }

  uint64_t wanted_cache_bytes() const override { return count() * size_; }
  void limit_cache(uint64_t bytes) const override {
    const std::scoped_lock lock(mutex_);
    planned_bytes_ = bytes;
    is_full_ = false;
  }
  bool is_cache_full() const override {
    const std::scoped_lock lock(mutex_);
    return is_full_;
  }

 private:
  std::byte* address(size_t slot) const { return pages_[slot / page_rows_].get() + (slot % page_rows_ * size_); }

  std::vector<const std::byte*> find(Rows rows) const {
    std::vector<const std::byte*> kept(rows.size());
    const std::scoped_lock lock(mutex_);
    slots_.resize(count(), -1);
    for (size_t i = 0; i < rows.size(); ++i) kept[i] = slots_[rows[i]] < 0 ? nullptr : address(slots_[rows[i]]);
    return kept;
  }

  /// A free slot's number and address, or nothing once the budget is spent.
  std::optional<std::pair<int32_t, std::byte*>> take_slot() const {
    const std::scoped_lock lock(mutex_);
    if (!is_full_ && used_ == pages_.size() * page_rows_) {
      is_full_ = planned_bytes_ ? std::min<size_t>(used_ + page_rows_, count()) * size_ > *planned_bytes_
                                : resident_bytes() + (page_rows_ * size_) > ceiling_;
      if (!is_full_) pages_.push_back(allocate_zeroed(page_rows_ * size_));
    }
    if (is_full_) return std::nullopt;
    const size_t slot = used_++;
    return std::pair(static_cast<int32_t>(slot), address(slot));
  }

  /// The copy faults pages in, so it is made outside the lock.
  void keep(Rows rows, std::span<const std::byte> examples) const {
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto slot = take_slot();
      if (!slot) return;
      std::memcpy(slot->second, &examples[i * size_], size_);
      const std::scoped_lock lock(mutex_);
      slots_[rows[i]] = slot->first;
    }
  }

  RowSourcePtr source_;
  uint64_t ceiling_;
  size_t size_;
  size_t page_rows_;
  mutable std::mutex mutex_;
  mutable std::vector<int32_t> slots_;
  mutable std::vector<std::shared_ptr<std::byte>> pages_;
  mutable size_t used_ = 0;
  mutable bool is_full_ = false;
  /// The limit from `limit_cache`, which replaces `ceiling_` once it is set.
  mutable std::optional<uint64_t> planned_bytes_;
};

}  // namespace

TensorType RowSource::type(int64_t examples) const { return {example_.dtype, join({examples}, example_.shape)}; }

Array RowSource::gather(Rows rows) const {
  Array array(type(std::ssize(rows)));
  read(rows, array.mutable_bytes());
  return array;
}

std::vector<uint64_t> RowSource::fingerprints(Rows rows) const {
  const size_t size = byte_size(example_);
  std::vector<uint64_t> prints(rows.size());
  for_each_block(*this, rows, [&](int64_t first, const Array& block) {
    for (int64_t i = 0; i < block.shape()[0]; ++i)
      prints[first + i] = fingerprint(block.bytes().subspan(i * size, size));
  });
  return prints;
}

void for_each_block(const RowSource& source, Rows rows, const std::function<void(int64_t, const Array&)>& visit) {
  const int64_t at_once = std::max<int64_t>((1 << 16) / element_count(source.example().shape), 1);
  for (int64_t first = 0; first < std::ssize(rows); first += at_once)
    visit(first, source.gather(rows.subspan(first, std::min(at_once, std::ssize(rows) - first))));
}

RowSourcePtr array_source(const Array& array) { return std::make_shared<ArrayRows>(array); }

RowSourcePtr spooled_source(const TensorType& example, int64_t count, Spool spool) {
  return std::make_shared<SpooledSource>(example, count, std::move(spool));
}

RowSourcePtr cached(const RowSourcePtr& source, const InputBudget& budget) {
  return std::make_shared<CachedSource>(source, budget);
}

}  // namespace fulltilt

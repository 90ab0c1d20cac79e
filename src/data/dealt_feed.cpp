#include "data/dealt_feed.h"

#include "data/values.h"

namespace fulltilt {
namespace {

/// Batches that lie one after another.
struct Stretch {
  int64_t first = 0;
  int64_t batch_size = 0;
  int64_t steps = 0;

  friend bool operator==(const Stretch&, const Stretch&) = default;
};

/// A short batch may start anywhere. Full ones are dealt all at once, and serve the chunks that follow too.
Stretch stretch_of(const Chunk& chunk) {
  return chunk.most_steps == 1 ? Stretch{chunk.first, chunk.batch_size, 1}
                               : Stretch{0, chunk.batch_size, chunk.source.count() / chunk.batch_size};
}

Array share_of(const Array& array, const Stretch& stretch, const Replicas& replica) {
  const int64_t size = share_size(stretch.batch_size, replica.count);
  const auto [begin, end] = own_rows(stretch.batch_size, replica);
  const size_t row_bytes = array.bytes().size() / array.shape()[0];
  Array share(TensorType{array.dtype(), join({stretch.steps * size}, example_shape(array))});
  for (int64_t step = 0; step < stretch.steps; ++step) {
    const int64_t from = stretch.first + (step * stretch.batch_size) + begin;
    std::ranges::copy(array.bytes().subspan(from * row_bytes, (end - begin) * row_bytes),
                      share.mutable_bytes().subspan(step * size * row_bytes).begin());
  }
  return share;
}

/// For each example, its row in the share of the replica that takes it.
Array order_of(const Stretch& stretch, int64_t replicas) {
  const int64_t size = share_size(stretch.batch_size, replicas);
  std::vector<int32_t> rows(stretch.steps * stretch.batch_size);
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    rows[i] = static_cast<int32_t>((i / stretch.batch_size * size) + (i % stretch.batch_size % size));
  return {{std::ssize(rows)}, rows};
}

class DealtFeed final : public Feed {
 public:
  DealtFeed(std::unique_ptr<Feed> staged, const Replicas& replicas) : staged_(std::move(staged)), replicas_(replicas) {}

  std::optional<int64_t> steps_per_epoch() const override { return staged_->steps_per_epoch(); }
  void start(const EpochStart& start) override { staged_->start(start); }
  bool has_next() override { return staged_->has_next(); }

  std::optional<Chunk> next(int64_t most_steps) override {
    std::optional<Chunk> chunk = staged_->next(most_steps);
    if (!chunk) return chunk;
    const Stretch stretch = stretch_of(*chunk);
    if (stretch != stretch_ || chunk->source.inputs[0].bytes().data() != dealt_.bytes().data())
      deal(chunk->source, stretch);
    chunk->source = shares_[0];
    chunk->other_shares.assign(shares_.begin() + 1, shares_.end());
    chunk->order = order_;
    chunk->first -= stretch.first;
    return chunk;
  }

  FeedOutline outline() override { return dealt_outline(staged_->outline(), replicas_); }
  void limit_staging(size_t bytes) override { staged_->limit_staging(bytes); }

 private:
  void deal(const Examples& source, const Stretch& stretch) {
    shares_.clear();
    for (int64_t i = 0; i < replicas_.local; ++i) {
      std::vector<Array> arrays = all_arrays(source);
      for (Array& array : arrays) array = share_of(array, stretch, {replicas_.count, replicas_.first + i});
      shares_.push_back(with_arrays(source, arrays));
    }
    if (stretch.batch_size != stretch_.batch_size || stretch.steps != stretch_.steps)
      order_ = order_of(stretch, replicas_.count);
    stretch_ = stretch;
    dealt_ = source.inputs[0];
  }

  std::unique_ptr<Feed> staged_;
  Replicas replicas_;
  /// Holding it keeps its address from being reused for other examples.
  Array dealt_;
  Stretch stretch_;
  std::vector<Examples> shares_;
  Array order_;
};

}  // namespace

std::unique_ptr<Feed> deal_to_replicas(std::unique_ptr<Feed> staged, const Replicas& replicas) {
  return replicas.count == 1 ? std::move(staged) : std::make_unique<DealtFeed>(std::move(staged), replicas);
}

FeedOutline dealt_outline(FeedOutline outline, const Replicas& replicas) {
  if (replicas.count == 1) return outline;
  Chunk& chunk = outline.chunk;
  const Stretch stretch = stretch_of(chunk);
  const int64_t rows = stretch.steps * share_size(stretch.batch_size, replicas.count);
  std::vector<Array> arrays = all_arrays(chunk.source);
  for (Array& array : arrays) array = placeholder({array.dtype(), join({rows}, example_shape(array))});
  chunk.source = with_arrays(chunk.source, arrays);
  chunk.order = placeholder({DType::int32, {stretch.steps * stretch.batch_size}});
  outline.host_bytes += 2 * replicas.local * byte_size(chunk.source);
  return outline;
}

std::pair<int64_t, int64_t> own_rows(int64_t batch_size, const Replicas& replicas) {
  const int64_t size = share_size(batch_size, replicas.count);
  return {std::min(replicas.first * size, batch_size), std::min((replicas.first + replicas.local) * size, batch_size)};
}

}  // namespace fulltilt

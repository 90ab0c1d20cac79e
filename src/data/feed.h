// The interface by which a data set is handed to executions, several batches at a time. `make_feed` chooses a feed.
#pragma once

#include <cmath>
#include <memory>

#include "core/shares.h"
#include "fulltilt/data.h"

namespace fulltilt {

/// Batches of one size: batch i is the rows of `source` that `order` lists from `first + i * batch_size`.
/// Arrays that have the same storage as in the chunk before have the same contents.
struct Chunk {
  Examples source;
  Array order;
  int64_t first = 0;
  int64_t batch_size = 0;
  int64_t steps = 0;
  /// No chunk with these types and this batch size has more steps.
  int64_t most_steps = 0;
  /// If the first target is standardised: its columns' means and then their deviations, as float32 [2, columns].
  std::optional<Array> target_scaling{};
  /// In a sharded feed, the shards of this process's replicas after the first. `source` is the first replica's shard.
  std::vector<Examples> other_shards{};
  /// If the first input's rows end in padding that may be cut off: every length that the feed's steps may cut them to,
  /// in rising order, and the length for each step of this chunk.
  std::vector<int32_t> lengths{};
  std::vector<int32_t> step_lengths{};
  /// The range that the step scales the first input's bytes to, or empty for no scaling; see `pixel_range_named`.
  std::string pixel_range{};
  /// See `RowSource::padded_lengths`. A step that is cut shorter draws the random numbers of the next of these lengths.
  std::vector<int32_t> padded_lengths{};
};

/// As many of the steps of `wanted` as lie between `position` and `end`, or else the short batch that is left.
Chunk take_chunk(Chunk wanted, int64_t& position, int64_t end);

struct FeedOptions {
  std::optional<int64_t> batch_size{};
  /// If set, the examples are shuffled, in an order that depends only on this seed and the epoch's number.
  std::optional<uint64_t> shuffle_seed{};
  /// No chunk will be asked for with more steps than this.
  int64_t most_steps = 1;
  /// A stream stages at most this many bytes for one chunk, unless `fewest_block_steps` batches take more.
  size_t most_staged_bytes = SIZE_MAX;
  /// Checks or changes examples before they are used: all the arrays at once, or each batch of a stream.
  /// For files it is first called with the targets and the inputs' types, and later with each block's inputs and no
  /// types.
  std::function<void(Examples&, const std::vector<TensorType>& inputs)> prepare{};
  /// An epoch ends after this many batches, or when the data does. The next epoch goes on from there, or starts the
  /// data again. For arrays without a batch size, the batch size is chosen so that they last this many steps.
  std::optional<int64_t> steps_per_epoch{};
  /// A slow stream's chunk is cut short once it has taken this long to read.
  double most_staging_seconds = INFINITY;
  Replicas replicas{};
  /// A limit in bytes on what is staged at a time. It overrules the other options, but one batch is always staged.
  size_t staging_limit = SIZE_MAX;
  /// Whether blocks are uploaded to an accelerator.
  bool is_uploaded = false;
  /// Whether steps take any of `RowSource::lengths`, and not only its `padded_lengths`.
  bool trims_padding = false;
};

/// The fewest batches of `batch_bytes` that a staged block should hold, whatever `most_staged_bytes` says.
int64_t fewest_block_steps(uint64_t batch_bytes, const FeedOptions& options);

/// An array that has a type and no values, and must never be read.
Array placeholder(TensorType type);

/// What a feed will need, before it has staged anything.
struct FeedOutline {
  /// A chunk like the feed's chunks of full batches, except that its arrays may be placeholders.
  Chunk chunk;
  /// Whether new arrays keep coming, so that a device holds several chunks at a time.
  bool is_staged = true;
  /// The host memory that the feed's own queues take.
  uint64_t host_bytes = 0;
  /// Where batches have several lengths, their mean length as a fraction of the longest.
  double mean_share = 1;
};

uint64_t byte_size(const Examples& examples);

struct EpochStart {
  int64_t epoch = 0;
  /// How many epochs of this run came before this epoch, and how many of this epoch's steps are already done.
  int64_t epochs_done = 0;
  int64_t steps_done = 0;

  friend bool operator==(const EpochStart&, const EpochStart&) = default;
};

class Feed {
 public:
  virtual ~Feed() = default;

  /// A stream may not know its length until a pass over it has ended.
  virtual std::optional<int64_t> steps_per_epoch() const = 0;
  virtual void start(const EpochStart& start) = 0;
  virtual bool has_next() = 0;
  /// Returns nothing at the end of the epoch.
  virtual std::optional<Chunk> next(int64_t most_steps) = 0;

  /// For a stream, this may be called only while `has_next` is true.
  virtual FeedOutline outline() = 0;
  /// Changes `FeedOptions::staging_limit`. Only a stream needs this, because any other feed can be made again.
  virtual void limit_staging(size_t /*bytes*/) {}
};

}  // namespace fulltilt

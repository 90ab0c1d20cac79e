#include "data/pipeline.h"

#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "data/epoch_order.h"
#include "data/prefetcher.h"
#include "data/selection.h"
#include "data/sharded_feed.h"
#include "data/values.h"

namespace fulltilt {
namespace {

constexpr size_t blocks_ahead = 2;
/// The sizes of a block and of a task, in the bytes of `RowSource::effort`. Training waits for a whole block, and so
/// does an interruption.
constexpr uint64_t usual_block_effort = uint64_t{16} << 20;
constexpr uint64_t task_effort = uint64_t{256} << 10;

struct Block {
  /// The positions of the block's examples in the selection.
  std::vector<int32_t> positions;
  std::vector<Array> arrays;
  std::shared_ptr<Prefetcher::Job> job;
};

class Pipeline final : public Feed {
 public:
  Pipeline(const Dataset& data, FeedOptions options)
      : name_(data.name()),
        selection_(data.selection()),
        options_(std::move(options)),
        order_(data, options_),
        labels_{{}, selection_->targets, selection_->sample_weights},
        sources_(selection_->inputs),
        prefetcher_(selection_->budget.threads) {
    std::vector<TensorType> types;
    types.reserve(sources_.size());
    for (const RowSourcePtr& input : sources_) types.push_back(input->type(data.count()));
    in_context(name_, [&] { options_.prepare(labels_, types); });
    for (const Array& array : all_arrays(labels_)) sources_.push_back(array_source(array));
    for (const RowSourcePtr& source : sources_)
      effort_ += std::max<uint64_t>(source->effort(), byte_size(source->example()));
    const std::span<const int32_t> usable =
        options_.trims_padding ? sources_[0]->lengths() : sources_[0]->padded_lengths();
    const std::set<int32_t> lengths(usable.begin(), usable.end());
    lengths_.assign(lengths.begin(), lengths.end());
    block_steps_ = choose_block_steps();
    block_order_ = in_order(block_steps_ * order_.batch_size());
  }

  std::optional<int64_t> steps_per_epoch() const override { return order_.steps_per_epoch(); }

  void start(const EpochStart& start) override {
    planned_ = order_.begin(start);
    left_ = planned_.end - planned_.first;
    position_ = std::ssize(current_.positions);
    // Blocks that were read ahead are kept, as long as they hold the examples that this epoch starts with.
    size_t kept = 0;
    for (; kept < coming_.size() && coming_[kept].positions == upcoming_positions(); ++kept)
      planned_.first += std::ssize(coming_[kept].positions);
    for (; coming_.size() > kept; coming_.pop_back()) prefetcher_.cancel(*coming_.back().job);
    // A single pass in order, such as a prediction's, has no next epoch.
    const bool may_repeat = std::exchange(has_started_, true) || options_.shuffle_seed;
    following_ = may_repeat
                     ? std::optional(EpochStart{start.epoch + 1, options_.shuffle_seed ? start.epochs_done + 1 : 0})
                     : std::nullopt;
    read_ahead();
  }

  bool has_next() override { return left_ > 0; }

  std::optional<Chunk> next(int64_t most_steps) override {
    if (!has_next()) return std::nullopt;
    if (position_ == std::ssize(current_.positions)) advance();
    Chunk chunk = take_chunk(chunk_of(current_.arrays, most_steps), position_, std::ssize(current_.positions));
    left_ -= chunk.steps * chunk.batch_size;
    if (!lengths_.empty()) add_step_lengths(chunk);
    return chunk;
  }

  FeedOutline outline() override {
    std::vector<Array> arrays;
    arrays.reserve(sources_.size());
    for (const RowSourcePtr& source : sources_) arrays.push_back(placeholder(source->type(block_order_.size())));
    const Chunk chunk = chunk_of(arrays, 1);
    const uint64_t orders = 3 * sizeof(int32_t) * selection_->rows.size();
    return {chunk, true, ((blocks_ahead + 2) * byte_size(chunk.source)) + orders, mean_share()};
  }

 private:
  int32_t rounded_up(int32_t length) const { return *std::ranges::lower_bound(lengths_, length); }

  double mean_share() const {
    const std::vector<int32_t>& each = order_.lengths();
    if (each.empty()) return 1;
    double tokens = 0;
    for (const int32_t length : each) tokens += rounded_up(length);
    return tokens / static_cast<double>(lengths_.back() * std::ssize(each));
  }

  void add_step_lengths(Chunk& chunk) const {
    chunk.step_lengths.resize(chunk.steps);
    for (int64_t i = 0; i < chunk.steps * chunk.batch_size; ++i) {
      int32_t& length = chunk.step_lengths[i / chunk.batch_size];
      length = std::max(length, rounded_up(order_.lengths()[current_.positions[chunk.first + i]]));
    }
    // A short batch has a program of its own, and nearly always the same length.
    if (chunk.batch_size < order_.batch_size()) chunk.lengths = chunk.step_lengths;
  }

  int64_t choose_block_steps() const {
    const int64_t batch_size = order_.batch_size();
    uint64_t batch_bytes = 0;
    for (const RowSourcePtr& source : sources_) batch_bytes += byte_size(source->type(batch_size));
    const auto within = [](uint64_t total, uint64_t each) {
      return std::max(static_cast<int64_t>(total / each), int64_t{1});
    };
    const int64_t most =
        within(std::min<uint64_t>(selection_->budget.block_bytes(), options_.staging_limit), batch_bytes);
    const int64_t usual = within(usual_block_effort, effort_ * batch_size);
    int64_t steps = std::min(std::max(usual, fewest_block_steps(batch_bytes, options_)), most);
    // A fixed steps_per_execution is honoured, as far as the memory limit allows.
    if (options_.most_staged_bytes == SIZE_MAX)
      steps = std::min(std::max<int64_t>(steps / options_.most_steps, 1) * options_.most_steps, most);
    return std::min(steps, ceil_div(sources_[0]->count(), batch_size));
  }

  std::vector<int32_t> upcoming_positions() const {
    const Rows rows = planned_.order.values<int32_t>().subspan(
        planned_.first, std::min(block_order_.size(), planned_.end - planned_.first));
    return {rows.begin(), rows.end()};
  }

  void read_ahead() {
    while (coming_.size() < blocks_ahead) {
      if (planned_.first == planned_.end) {
        if (!following_) return;
        planned_ = order_.stretch(*std::exchange(following_, std::nullopt));
      }
      coming_.push_back({upcoming_positions(), spare_arrays(), nullptr});
      planned_.first += std::ssize(coming_.back().positions);
      fill(coming_.back());
    }
  }

  /// Reuses an old block's arrays, but never the latest block's: the device may still hold those, so a write would copy
  /// them.
  std::vector<Array> spare_arrays() {
    std::vector<Array> arrays;
    if (spent_.size() > 1) {
      arrays = std::move(spent_.front());
      spent_.pop_front();
    }
    for (size_t i = arrays.size(); i < sources_.size(); ++i)
      arrays.emplace_back(sources_[i]->type(block_order_.size()));
    return arrays;
  }

  /// The first row and the count of each task. The rows that other processes take are not read.
  std::vector<std::pair<int64_t, int64_t>> tasks_for(int64_t rows) const {
    const auto at_once = static_cast<int64_t>(std::max<uint64_t>(task_effort / effort_, 1));
    const int64_t period = options_.replicas.spans_processes() ? order_.batch_size() : rows;
    std::vector<std::pair<int64_t, int64_t>> tasks;
    for (int64_t start = 0; start < rows; start += period) {
      const auto [begin, end] = own_rows(std::min(period, rows - start), options_.replicas);
      for (int64_t first = begin; first < end; first += at_once)
        tasks.emplace_back(start + first, std::min(at_once, end - first));
    }
    return tasks;
  }

  void fill(Block& block) {
    std::vector<std::span<std::byte>> spans(block.arrays.size());
    std::ranges::transform(block.arrays, spans.begin(), &Array::mutable_bytes);
    const Rows positions = block.positions;
    const auto tasks = tasks_for(std::ssize(positions));
    const auto run = [this, spans, positions, tasks](int64_t task) {
      const auto [first, count] = tasks[task];
      const Rows own = positions.subspan(first, count);
      const std::vector<int32_t> rows = pick(selection_->rows, std::vector(own.begin(), own.end()));
      for (size_t i = 0; i < sources_.size(); ++i) {
        const size_t size = byte_size(sources_[i]->example());
        sources_[i]->read(i < selection_->inputs.size() ? Rows(rows) : own,
                          spans[i].subspan(first * size, own.size() * size));
      }
    };
    block.job = std::make_shared<Prefetcher::Job>(std::ssize(tasks), run);
    prefetcher_.submit(block.job);
  }

  void advance() {
    prefetcher_.wait_for(*coming_.front().job);
    if (!current_.arrays.empty()) spent_.push_back(std::move(current_.arrays));
    current_ = std::move(coming_.front());
    coming_.pop_front();
    position_ = 0;
    read_ahead();
    Examples inputs{chunk_of(current_.arrays, 1).source.inputs};
    in_context("a batch of " + name_, [&] { options_.prepare(inputs, {}); });
  }

  Chunk chunk_of(const std::vector<Array>& arrays, int64_t steps) const {
    const auto targets = arrays.begin() + std::ssize(selection_->inputs);
    const auto weights = targets + std::ssize(labels_.targets);
    return {{{arrays.begin(), targets}, {targets, weights}, {weights, arrays.end()}},
            block_order_,
            0,
            order_.batch_size(),
            steps,
            std::min(options_.most_steps, block_steps_),
            labels_.targets.empty() ? std::nullopt : selection_->target_scaling,
            {},
            lengths_,
            {},
            selection_->pixel_range,
            {sources_[0]->padded_lengths().begin(), sources_[0]->padded_lengths().end()}};
  }

  std::string name_;
  SelectionPtr selection_;
  FeedOptions options_;
  EpochOrder order_;
  /// The targets and the sample weights, after `FeedOptions::prepare`.
  Examples labels_;
  /// The inputs, which are indexed by the selection's rows, and then the labels, which are indexed by position in it.
  std::vector<RowSourcePtr> sources_;
  /// See `Chunk::lengths`.
  std::vector<int32_t> lengths_;
  uint64_t effort_ = 0;
  int64_t block_steps_ = 1;
  Array block_order_;

  /// The examples for which no block has been started: the rest of this epoch, and then the epoch that is expected
  /// next.
  EpochOrder::Stretch planned_;
  std::optional<EpochStart> following_;
  bool has_started_ = false;
  std::deque<Block> coming_;
  Block current_;
  int64_t position_ = 0;
  int64_t left_ = 0;
  std::deque<std::vector<Array>> spent_;
  /// This member is last, so that its threads end before anything that they use is destroyed.
  Prefetcher prefetcher_;
};

}  // namespace

std::unique_ptr<Feed> make_pipeline(const Dataset& data, FeedOptions options) {
  return std::make_unique<Pipeline>(data, std::move(options));
}

}  // namespace fulltilt

// Data sets: arrays in memory, files, and streams of batches.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fulltilt/array.h"

namespace fulltilt {

// Private to the library, and so declared outside the exported region.
struct Selection;

#pragma GCC visibility push(default)

/// Arrays whose first axis runs over the same examples.
struct Examples {
  std::vector<Array> inputs;
  std::vector<Array> targets{};
  /// Empty, one array for all the targets, or one per target. An array has a weight per example or per position.
  std::vector<Array> sample_weights{};

  /// The number of examples. Throws if the arrays differ in length.
  int64_t count() const;
};

/// A matrix in compressed sparse rows: row i has `values` from `starts[i]` up to `starts[i + 1]`, and `columns` gives
/// the column of each. `values` is float32; `columns` and `starts` are int32. Duplicate entries are summed.
struct SparseMatrix {
  Array values;
  Array columns;
  Array starts;
  int64_t width = 0;
};

/// Gives the next batch of one pass, and nothing once the pass is over.
using BatchReader = std::function<std::optional<Examples>()>;

/// Arrays, examples that are read from files as they are needed, or a stream. Cheap to copy. `name` is what error
/// messages call the data set.
class Dataset {
 public:
  explicit Dataset(Array x) : Dataset(Examples{{std::move(x)}}) {}
  Dataset(Array x, Array y) : Dataset(Examples{{std::move(x)}, {std::move(y)}}) {}
  explicit Dataset(Examples examples, std::string name = "the data");
  /// Sparse inputs are made dense a few batches at a time.
  Dataset(const std::vector<std::variant<Array, SparseMatrix>>& inputs, std::vector<Array> targets,
          std::vector<Array> sample_weights, std::string name);
  /// A stream. `open` is called to start each pass. Its batches are used as they come: once each, in order, and at
  /// their own size. `batches` is how many a pass is expected to have, for showing progress and planning a schedule.
  explicit Dataset(std::function<BatchReader()> open, std::string name = "the stream",
                   std::optional<int64_t> batches = {});

  /// Private to the library.
  Dataset(std::shared_ptr<const Selection> selection, std::string name);

  const std::string& name() const { return name_; }
  bool is_stream() const { return static_cast<bool>(open_); }
  /// `count`, `has_targets` and `read` throw for a stream.
  int64_t count() const;
  bool has_targets() const;
  /// The examples at these positions, as a model gets them.
  Examples read(std::span<const int32_t> positions) const;
  /// Throws unless the data set is arrays.
  const Examples& examples() const;
  /// Throws unless this is a stream.
  BatchReader open() const;
  std::optional<int64_t> expected_batches() const { return batches_; }

  /// Private to the library. Null for arrays and streams.
  const std::shared_ptr<const Selection>& selection() const { return selection_; }

 private:
  std::string name_;
  std::shared_ptr<const Selection> selection_;
  Examples examples_;
  std::function<BatchReader()> open_;
  std::optional<int64_t> batches_;
};

struct Splits {
  std::optional<Dataset> train{};
  std::optional<Dataset> validation{};
  std::optional<Dataset> test{};
};

/// Opens every split, with the default options of `DataFiles`. Data that names no split is the training split.
Splits open_data(const std::filesystem::path& path);

/// Holds out a seeded random `fraction` of `data` for validation, stratified if the targets are classes.
/// Groups and identical examples stay together, augmented copies of held-out examples are dropped, and preprocessing is
/// fitted to the rest. Data that has a `DataOptions::time` holds out its latest examples instead.
Splits hold_out(const Dataset& data, double fraction, uint64_t seed = 0);

/// Holds out the last `fraction` of `data`, as Keras's `validation_split` does, and copies nothing. Warns of classes
/// that this leaves with no example to train on.
Splits hold_out_tail(const Dataset& data, double fraction);

/// For each class in `data`, the weight that gives it the same share of the loss as any other.
std::map<int64_t, double> balanced_class_weights(const Dataset& data);

void save_npy(const Array& array, const std::filesystem::path& path);

#pragma GCC visibility pop

}  // namespace fulltilt

// A subset of the examples in files or in larger arrays. Their inputs stay where they are until a batch needs them.
#pragma once

#include "data/row_source.h"
#include "fulltilt/data.h"

namespace fulltilt {

struct Encoding;
struct Records;

struct Selection {
  std::vector<RowSourcePtr> inputs;
  /// The rows of `inputs` that are selected.
  std::vector<int32_t> rows;
  /// The targets and the sample weights have one row for each entry of `rows`.
  std::vector<Array> targets{};
  std::vector<Array> sample_weights{};
  InputBudget budget{};

  /// Both pointers are null if the examples come from arrays.
  std::shared_ptr<const Records> records{};
  std::shared_ptr<const Encoding> encoding{};
  /// Whether the encoding was fitted to these rows, and so must be fitted again to a part of them.
  bool is_fitted_here = false;
  /// See the fields of the same names in `Chunk`.
  std::optional<Array> target_scaling{};
  std::string pixel_range{};
  /// Whether to split as runs stored in format 1 did, which let identical examples fall on both sides.
  bool is_of_format_1 = false;

  /// The examples at `positions` within this selection, with the same encoding.
  Selection subset(Rows positions) const;
  /// The length of each selected example; see `RowSource::lengths`. Empty if all examples have one shape.
  std::vector<int32_t> lengths() const;
  /// A hash of each example's inputs.
  std::vector<uint64_t> fingerprints() const;
};

using SelectionPtr = std::shared_ptr<const Selection>;

/// The data set's selection, or for arrays a selection of all their rows. Throws for a stream.
SelectionPtr selection_of(const Dataset& data);
Dataset dataset_of(Selection selection, std::string name);

/// A data set sorted from its longest example to its shortest, for a pass whose order does not matter, and each
/// example's original position.
struct SortedData {
  Dataset data;
  std::vector<int32_t> positions;
};
/// Returns nothing if all examples have one shape.
std::optional<SortedData> sorted_by_length(const Dataset& data);

/// A hash that changes with any input, target or sample weight, and with the preprocessing.
uint64_t fingerprint(const Selection& selection);

}  // namespace fulltilt

// Data sets, and balanced class weights for them.
#include <map>
#include <numeric>

#include "core/check.h"
#include "data/feed.h"
#include "data/selection.h"
#include "data/sparse_rows.h"
#include "data/values.h"

namespace fulltilt {
int64_t Examples::count() const {
  if (inputs.empty()) fail("there are no inputs");
  for (const Array& array : all_arrays(*this)) {
    if (is_half(array.dtype())) fail("data cannot be {}; use float32", to_string(array.dtype()));
    if (array.shape().empty()) fail("an array is a single number, with no axis of examples");
    if (array.shape()[0] != inputs[0].shape()[0]) {
      fail("the inputs, {}, have {} examples, but {} beside them has {}", to_string(inputs[0].type()),
           inputs[0].shape()[0], to_string(array.type()), array.shape()[0]);
    }
    if (example_size(array) == 0) fail("the examples of {} are empty", to_string(array.type()));
  }
  if (sample_weights.size() > 1 && sample_weights.size() != targets.size()) {
    fail("there are {} arrays of sample weights, for {} of targets", sample_weights.size(), targets.size());
  }
  return inputs[0].shape()[0];
}

Dataset::Dataset(Examples examples, std::string name) : name_(std::move(name)), examples_(std::move(examples)) {
  const int64_t count = in_context(name_, [&] { return examples_.count(); });
  if (count == 0) fail("{} has no examples", name_);
  if (count > INT32_MAX) fail("{} has {} examples, and the limit is 2^31 - 1", name_, count);
}

Dataset::Dataset(const std::vector<std::variant<Array, SparseMatrix>>& inputs, std::vector<Array> targets,
                 std::vector<Array> sample_weights, std::string name)
    : name_(std::move(name)) {
  Selection whole{{}, {}, std::move(targets), std::move(sample_weights)};
  Examples outline{{}, whole.targets, whole.sample_weights};
  for (const auto& input : inputs) {
    const auto* sparse = std::get_if<SparseMatrix>(&input);
    whole.inputs.push_back(sparse != nullptr ? in_context(name_, [&] { return sparse_source(*sparse); }) : nullptr);
    outline.inputs.push_back(sparse != nullptr ? placeholder(whole.inputs.back()->type(whole.inputs.back()->count()))
                                               : std::get<Array>(input));
  }
  whole.rows.resize(Dataset(outline, name_).count());
  std::iota(whole.rows.begin(), whole.rows.end(), 0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!whole.inputs[i]) whole.inputs[i] = array_source(outline.inputs[i]);
  }
  selection_ = std::make_shared<Selection>(std::move(whole));
}

Dataset::Dataset(std::function<BatchReader()> open, std::string name, std::optional<int64_t> batches)
    : name_(std::move(name)), open_(std::move(open)), batches_(batches) {
  if (batches && (*batches < 1 || *batches > INT32_MAX))
    fail("{} has {} batches, and must have from 1 to 2^31 - 1", name_, *batches);
  if (!open_) fail("{} was given no function to open it", name_);
}

Dataset::Dataset(std::shared_ptr<const Selection> selection, std::string name)
    : name_(std::move(name)), selection_(std::move(selection)) {}

int64_t Dataset::count() const { return selection_ ? std::ssize(selection_->rows) : examples().count(); }

bool Dataset::has_targets() const { return !(selection_ ? selection_->targets : examples().targets).empty(); }

Examples Dataset::read(std::span<const int32_t> positions) const {
  const int64_t examples = count();
  for (const int32_t position : positions) {
    if (position < 0 || position >= examples) fail("{} has {} examples, and none at {}", name_, examples, position);
  }
  const Selection part = selection_of(*this)->subset(positions);
  Examples read{{}, part.targets, part.sample_weights};
  for (const RowSourcePtr& input : part.inputs) read.inputs.push_back(input->gather(part.rows));
  return read;
}

const Examples& Dataset::examples() const {
  if (selection_) fail("{} is not held as arrays; Dataset::read gives any of its examples", name_);
  if (is_stream()) fail("{} gives a batch at a time, but this needs all the examples at once, as arrays", name_);
  return examples_;
}

BatchReader Dataset::open() const {
  if (!is_stream()) fail("{} is not a stream", name_);
  return open_();
}

std::map<int64_t, double> balanced_class_weights(const Dataset& data) {
  const SelectionPtr selection = selection_of(data);
  const auto classes = selection->targets.empty() ? std::nullopt : classes_of(selection->targets[0]);
  if (!classes) fail("{}: class weights need targets that are class numbers or one-hot rows", data.name());
  std::map<int64_t, double> weights;
  for (const int32_t label : *classes) ++weights[label];
  for (auto& entry : weights)
    entry.second = static_cast<double>(classes->size()) / (static_cast<double>(weights.size()) * entry.second);
  return weights;
}

}  // namespace fulltilt

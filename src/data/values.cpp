#include "data/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/integers.h"
#include "core/parallel.h"
#include "data/selection.h"

namespace fulltilt {
namespace {

constexpr size_t finite_block = 256;

/// Compilers vectorise a loop of a fixed length over integers.
bool are_finite(std::span<const float, finite_block> values) {
  constexpr uint32_t exponent = 0x7f80'0000;
  uint32_t bad = 0;
  for (const float value : values)
    bad |= static_cast<uint32_t>((std::bit_cast<uint32_t>(value) & exponent) == exponent);
  return bad == 0;
}

std::optional<std::vector<int32_t>> class_numbers(const Array& targets) {
  std::vector<int32_t> classes;
  for_each_value(targets, [&](int64_t /*position*/, double value) {
    if (value >= 0 && value <= INT32_MAX && value == std::floor(value)) classes.push_back(static_cast<int32_t>(value));
  });
  return std::ssize(classes) == targets.size() ? std::optional(classes) : std::nullopt;
}

std::optional<std::vector<int32_t>> likeliest_classes(const Array& targets) {
  std::vector<int32_t> classes;
  std::vector<double> row;
  const int64_t width = example_size(targets);
  for_each_value(targets, [&](int64_t /*position*/, double value) {
    row.push_back(value);
    if (std::ssize(row) < width) return;
    if (std::ranges::min(row) >= 0 && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < 1e-3) {
      classes.push_back(static_cast<int32_t>(std::ranges::max_element(row) - row.begin()));
    }
    row.clear();
  });
  return std::ssize(classes) == targets.shape()[0] ? std::optional(classes) : std::nullopt;
}

}  // namespace

Shape example_shape(const Array& array) { return {array.shape().begin() + 1, array.shape().end()}; }

int64_t example_size(const Array& array) { return element_count(example_shape(array)); }

std::vector<TensorType> types_of(const std::vector<Array>& arrays) {
  std::vector<TensorType> types(arrays.size());
  std::ranges::transform(arrays, types.begin(), &Array::type);
  return types;
}

std::vector<Array> all_arrays(const Examples& examples) {
  return join(join(examples.inputs, examples.targets), examples.sample_weights);
}

Examples with_arrays(const Examples& like, std::vector<Array> arrays) {
  const auto targets = arrays.begin() + std::ssize(like.inputs);
  const auto weights = targets + std::ssize(like.targets);
  return {{arrays.begin(), targets}, {targets, weights}, {weights, arrays.end()}};
}

std::optional<std::vector<int32_t>> classes_of(const Array& targets) {
  if (example_size(targets) == 1) return class_numbers(targets);
  return targets.shape().size() == 2 ? likeliest_classes(targets) : std::nullopt;
}

std::optional<int64_t> first_non_finite(const Array& array) {
  if (array.dtype() != DType::float32) return std::nullopt;
  const std::span<const float> values = array.values<float>();
  std::span<const float> rest = values;
  while (rest.size() >= finite_block && are_finite(rest.first<finite_block>())) rest = rest.subspan(finite_block);
  const auto found = std::ranges::find_if(rest, [](float value) { return !std::isfinite(value); });
  if (found == rest.end()) return std::nullopt;
  return array.shape().empty() ? 0 : (&*found - values.data()) / example_size(array);
}

std::optional<std::string> non_finite_among(const std::map<std::string, Array>& arrays, int64_t threads) {
  std::vector<const std::pair<const std::string, Array>*> entries;
  uint64_t bytes = 0;
  for (const auto& entry : arrays) {
    entries.push_back(&entry);
    bytes += entry.second.bytes().size();
  }
  parallel_for(std::ssize(entries), threads_for_bytes(bytes, threads), [&](int64_t i) {
    if (!first_non_finite(entries[i]->second)) entries[i] = nullptr;
  });
  std::erase(entries, nullptr);
  return entries.empty() ? std::nullopt : std::optional(entries[0]->first);
}

std::string describe_non_finite(const Dataset& data) {
  if (data.is_stream()) return {};
  std::optional<int64_t> found;
  const auto look = [&](int64_t first, const Array& array) {
    if (const std::optional<int64_t> row = found ? std::nullopt : first_non_finite(array)) found = first + *row;
  };
  const SelectionPtr selection = selection_of(data);
  for (const RowSourcePtr& input : selection->inputs) {
    if (input->example().dtype == DType::float32) for_each_block(*input, selection->rows, look);
  }
  for (const Array& array : join(selection->targets, selection->sample_weights)) look(0, array);
  if (!found) return {};
  return fmt::format("example {} of {} holds a NaN or an infinity; fill in or drop such values", *found, data.name());
}

}  // namespace fulltilt

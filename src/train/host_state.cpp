#include "train/host_state.h"

#include "core/integers.h"

namespace fulltilt {
namespace {

bool is_spread(const Array& array) { return array.source() && array.source()->is_spread(); }

/// A callback's arrays are named for the weights that they are copies of.
template <class Visit>
void for_each_array(Checkpoint& checkpoint, const Visit& visit) {
  for (auto& [name, array] : checkpoint.variables) visit(name, array);
  for (auto& [key, state] : checkpoint.run.callbacks) {
    for (auto& [name, array] : state.arrays) visit(weights_prefix + name, array);
  }
}

/// In an outline, each array is replaced by a list of its element type's number and its extents.
std::string outline_of(Checkpoint checkpoint) {
  for_each_array(checkpoint, [](const std::string& /*name*/, Array& array) {
    const Shape numbers = join({static_cast<int64_t>(array.dtype())}, array.shape());
    array = Array({std::ssize(numbers)}, std::vector<int32_t>(numbers.begin(), numbers.end()));
  });
  return checkpoint_bytes(checkpoint);
}

TensorType type_in_outline(const Array& entry) {
  const std::span<const int32_t> numbers = entry.values<int32_t>();
  return {static_cast<DType>(numbers[0]), {numbers.begin() + 1, numbers.end()}};
}

}  // namespace

void take_first_hosts_variables(TrainerParts& parts) {
  TrainingState& state = parts.state();
  if (!parts.ranks().are_hosts() || !parts.ranks().any("new variables", state.take_news())) return;
  VariableValues values = state.values();
  std::erase_if(values, [](const auto& entry) { return is_spread(entry.second); });
  std::vector<Array> arrays;
  for (const auto& entry : values) arrays.push_back(entry.second);
  std::string own = checksum(arrays);
  if (!parts.ranks().any("other variables", own != parts.ranks().on_first([&] { return own; }))) return;
  for (const auto& [name, value] : values) state.initialize(name, array_of_first_rank(value));
}

void gather_on_first_host(TrainerParts& parts, const RunState& run, const std::filesystem::path& folder) {
  if (!parts.ranks().are_hosts()) return;
  Checkpoint all{{.callbacks = run.callbacks}, parts.state().values()};
  for_each_array(all, [&](const std::string& /*name*/, const Array& array) {
    if (is_spread(array)) array.source()->gather(folder.string());
  });
}

std::optional<Checkpoint> checkpoint_of_first_rank(TrainerParts& parts, const RankGroup& ranks,
                                                   const std::optional<ExecutionConfig>& config,
                                                   const std::function<std::optional<Checkpoint>()>& open) {
  std::optional<Checkpoint> checkpoint;
  const bool has_others = ranks.has_others();
  const std::string outline = ranks.on_first([&] {
    checkpoint = open();
    return checkpoint && has_others ? outline_of(*checkpoint) : "";
  });
  const bool is_first = checkpoint.has_value();
  if (!is_first && outline.empty()) return std::nullopt;
  if (!is_first) checkpoint = parse_checkpoint(outline);
  const StepVariant variant =
      step_variant(Task::train, config.value_or(ExecutionConfig{}), parts.config().replicas().count);
  for_each_array(*checkpoint, [&](const std::string& name, Array& array) {
    array = is_first ? array.fetched() : Array(type_in_outline(array));
    if (has_others) array = array_of_first_rank(array);
    array = parts.state().held_for_device(array, is_to_be_sharded({name, array.type()}, variant));
  });
  return checkpoint;
}

}  // namespace fulltilt

#include "store/checkpoint.h"

#include <zlib.h>

#include <cmath>

#include "core/files.h"
#include "formats/json.h"
#include "formats/safetensors.h"

namespace fulltilt {
namespace {

const std::string checkpoint_version = "2";
const std::string callback_prefix = "callbacks/";
const std::string rows_prefix = "epoch_rows/";

// JSON has no NaN or infinity, so those are written as text.
Json write_numbers(const Logs& numbers) {
  Json json = Json::object();
  for (const auto& [name, value] : numbers)
    json[name] = std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
  return json;
}

Logs read_numbers(const Json& json) {
  Logs numbers;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    numbers[name] = value.is_string() ? std::strtod(value.get<std::string>().c_str(), nullptr) : value.get<double>();
  }
  return numbers;
}

template <class State, class Field>
void for_each_plain_field(State& run, const Field& field) {
  field("epoch", run.progress.epoch);
  field("steps_in_epoch", run.progress.steps_in_epoch);
  field("steps", run.progress.steps);
  field("executions", run.progress.executions);
  field("examples", run.progress.examples);
  field("seconds", run.progress.seconds);
  field("busy_seconds", run.progress.busy_seconds);
  field("first_iteration", run.first_iteration);
  field("first_epoch", run.first_epoch);
  field("epoch_examples", run.epoch_sums.examples);
  field("stopped", run.stopped);
}

/// Puts the metrics' rows into `arrays`, and the callbacks' arrays too: under numbers, as their names may be anything.
Json write_run(const RunState& run, std::map<std::string, Array>& arrays) {
  Json json{
      {"epoch_sums", write_numbers(run.epoch_sums.totals)}, {"epochs", Json::array()}, {"callbacks", Json::object()}};
  for_each_plain_field(run, [&](const char* key, const auto& value) { json[key] = value; });
  json["epoch_tallies"] = run.epoch_sums.tallies;
  json["epoch_running_logs"] = write_numbers(run.epoch_sums.latest_running);
  json["epoch_final_logs"] = write_numbers(run.epoch_sums.latest_final);
  json["rate_factor"] = run.learning_rate_scale.value_or(1);
  json["omitted_epochs"] = run.omitted_epochs;
  json["draws_by_names"] = run.draws_by_names;
  for (const auto& [name, rows] : run.epoch_sums.rows)
    arrays.emplace(rows_prefix + name, Array({std::ssize(rows)}, std::vector<float>(rows.begin(), rows.end())));
  for (const Logs& epoch : run.epochs) json["epochs"].push_back(write_numbers(epoch));
  if (run.validation)
    json["validation"] = {{"logs", write_numbers(run.validation->logs)}, {"examples", run.validation->examples}};
  for (const auto& [key, state] : run.callbacks) {
    Json& entry = json["callbacks"][key] = {{"numbers", write_numbers(state.numbers)}, {"arrays", Json::object()}};
    for (const auto& [name, array] : state.arrays) {
      entry["arrays"][name] = arrays.emplace(callback_prefix + std::to_string(arrays.size()), array).first->first;
    }
  }
  return json;
}

RunState read_run(const Json& json, std::map<std::string, Array>& arrays) {
  RunState run;
  for_each_plain_field(run, [&](const char* key, auto& value) { json.at(key).get_to(value); });
  run.learning_rate_scale = json.value("rate_factor", 1.0);
  run.omitted_epochs = json.value<int64_t>("omitted_epochs", 0);
  if (run.omitted_epochs < 0 || run.omitted_epochs > run.progress.epoch)
    fail("it has more epochs than it has trained for");
  run.draws_by_names = json.value("draws_by_names", true);
  run.epoch_sums.totals = read_numbers(json.at("epoch_sums"));
  run.epoch_sums.latest_running = read_numbers(json.value("epoch_running_logs", Json::object()));
  run.epoch_sums.latest_final = read_numbers(json.value("epoch_final_logs", Json::object()));
  for (const auto& [name, tally] : json.at("epoch_tallies").items()) {
    for (const Json& count : tally) run.epoch_sums.tallies[name].push_back(count.is_null() ? NAN : count.get<double>());
  }
  for (auto entry = arrays.lower_bound(rows_prefix); entry != arrays.end() && entry->first.starts_with(rows_prefix);
       entry = arrays.erase(entry)) {
    const std::span<const float> rows = entry->second.values<float>();
    run.epoch_sums.rows[entry->first.substr(rows_prefix.size())].assign(rows.begin(), rows.end());
  }
  for (const Json& epoch : json.at("epochs")) run.epochs.push_back(read_numbers(epoch));
  if (json.contains("validation"))
    run.validation = {read_numbers(json["validation"].at("logs")), json["validation"].at("examples")};
  for (const auto& [key, entry] : json.at("callbacks").items()) {
    run.callbacks[key].numbers = read_numbers(entry.at("numbers"));
    for (const auto& [name, stored] : entry.at("arrays").items()) {
      const auto array = arrays.extract(stored.get<std::string>());
      if (!array) fail("a callback's array is missing");
      run.callbacks[key].arrays.emplace(name, array.mapped());
    }
  }
  return run;
}

std::string checksum_of(const Safetensors& file) {
  std::vector<Array> arrays;
  std::string text = file.metadata.contains("run") ? file.metadata.at("run") : "";
  for (const auto& [name, array] : file.arrays) {
    text += name;
    arrays.push_back(array);
  }
  return checksum(arrays, text);
}

Checkpoint checkpoint_in(Safetensors file) {
  if (file.metadata["format_version"] != checkpoint_version && file.metadata["format_version"] != "1")
    fail("it is not a checkpoint that this version of Fulltilt can read");
  if (file.metadata["crc32"] != checksum_of(file)) fail("its checksum does not match, so it is damaged");
  RunState run = reading_json([&] { return read_run(parse_json(file.metadata["run"]), file.arrays); });
  return {std::move(run), std::move(file.arrays)};
}

Safetensors file_of(const Checkpoint& checkpoint) {
  Safetensors file{checkpoint.variables, {{"format_version", checkpoint_version}}};
  file.metadata["run"] = json_text(write_run(checkpoint.run, file.arrays));
  file.metadata["crc32"] = checksum_of(file);
  return file;
}

}  // namespace

RunState with_recent_epochs(RunState& run) {
  constexpr int64_t kept_epochs = 32;
  std::vector<Logs> epochs = std::move(run.epochs);
  RunState copy = run;
  copy.omitted_epochs = std::max<int64_t>(std::ssize(epochs) - kept_epochs, 0);
  copy.epochs.assign(epochs.begin() + copy.omitted_epochs, epochs.end());
  run.epochs = std::move(epochs);
  return copy;
}

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  write_safetensors(path, file_of(checkpoint));
}

std::string checkpoint_bytes(const Checkpoint& checkpoint) { return safetensors_bytes(file_of(checkpoint)); }

Checkpoint parse_checkpoint(std::string_view bytes) { return checkpoint_in(read_safetensors(*bytes_in_memory(bytes))); }

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  require_readable_file(path);
  return in_context(path.string(), [&] { return checkpoint_in(read_safetensors(*open_bytes(path))); });
}

Checkpoint defer_checkpoint(const std::filesystem::path& path) {
  require_readable_file(path);
  return in_context(path.string(), [&] { return checkpoint_in(defer_safetensors(path)); });
}

std::string checksum(const std::vector<Array>& arrays, const std::string& text) {
  uLong crc = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  add(std::as_bytes(std::span(text)));
  for (const Array& array : arrays) {
    const std::string type = to_string(array.type());
    add(std::as_bytes(std::span(type)));
    add(array.fetched().bytes());
  }
  return fmt::format("{:08x}", crc);
}

}  // namespace fulltilt

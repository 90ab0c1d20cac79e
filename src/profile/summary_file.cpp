#include "profile/summary_file.h"

#include <cmath>

#include "formats/json.h"

namespace fulltilt {
namespace {

constexpr int format_version = 1;

// Each `fields` lists a struct's keys once, for both writing and reading.

void fields(auto& field, DeviceInfo& device) {
  field("name", device.name);
  field("usable", device.usable);
  field("description", device.description);
  field("present", device.present);
  field("replicas", device.replicas);
  field("has_bfloat16", device.has_bfloat16);
  field("precision", device.precision);
}

void fields(auto& field, MemoryPart& part) {
  field("name", part.name);
  field("bytes", part.bytes);
}

void fields(auto& field, LayerMemory& layer) {
  field("layer", layer.layer);
  field("bytes", layer.bytes);
  field("padding_bytes", layer.padding_bytes);
}

void fields(auto& field, Advice& advice) {
  field("code", advice.code);
  field("message", advice.message);
  field("gain", advice.gain);
}

void fields(auto& field, Plan& plan) {
  field("device", plan.device);
  field("replicas", plan.replicas);
  field("batch_size", plan.batch_size);
  field("batch_reason", plan.batch_reason);
  field("fits", plan.fits);
  field("peak_bytes", plan.peak_bytes);
  field("is_estimate", plan.is_estimate);
  field("unaided_peak_bytes", plan.unaided_peak_bytes);
  field("limit_bytes", plan.limit_bytes);
  field("parts", plan.parts);
  field("layers", plan.layers);
  field("remedies", plan.remedies);
  field("diagnosis", plan.diagnosis);
  field("flops_per_step", plan.flops_per_step);
  field("seconds_per_step", plan.seconds_per_step);
  field("advice", plan.advice);
}

void fields(auto& field, TimeSpent& time) {
  field("activity", time.activity);
  field("seconds", time.seconds);
}

void fields(auto& field, LayerTime& layer) {
  field("layer", layer.layer);
  field("forward_seconds", layer.forward_seconds);
  field("backward_seconds", layer.backward_seconds);
  field("update_seconds", layer.update_seconds);
}

void fields(auto& field, Profile& profile) {
  field("time", profile.time);
  field("flops_per_second", profile.flops_per_second);
  field("peak_flops_per_second", profile.peak_flops_per_second);
  field("layers", profile.layers);
  field("layers_are_estimated", profile.layers_are_estimated);
  field("advice", profile.advice);
}

void fields(auto& field, Progress& progress) {
  field("epoch", progress.epoch);
  field("steps_in_epoch", progress.steps_in_epoch);
  field("steps", progress.steps);
  field("executions", progress.executions);
  field("examples", progress.examples);
  field("seconds", progress.seconds);
  field("busy_seconds", progress.busy_seconds);
  field("epochs", progress.epochs);
  field("steps_per_epoch", progress.steps_per_epoch);
  field("total_steps", progress.total_steps);
}

void fields(auto& field, RunSummary& summary) {
  field("model", summary.model);
  field("parameters", summary.parameters);
  field("device", summary.device);
  field("plan", summary.plan);
  field("profile", summary.profile);
  field("progress", summary.progress);
  field("steps_per_execution", summary.steps_per_execution);
}

template <class Value>
concept Plain = std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>;

/// A number that is not finite is written as null, as is an absent value.
struct Writer {
  Json& object;

  void operator()(const char* key, auto& value) { write(object[key], value); }

  template <class Value>
  static void write(Json& json, Value& value) {
    if constexpr (Plain<Value>) {
      json = value;
    } else {
      Writer writer{json};
      fields(writer, value);
    }
  }

  static void write(Json& json, Precision& precision) { json = to_string(precision); }

  template <class Value>
  static void write(Json& json, std::optional<Value>& value) {
    if (value) write(json, *value);
  }

  template <class Value>
  static void write(Json& json, std::vector<Value>& values) {
    json = Json::array();
    for (Value& value : values) write(json.emplace_back(), value);
  }
};

struct Reader {
  const Json& object;

  void operator()(const char* key, auto& value) { read(object.at(key), value); }

  template <class Value>
  void operator()(const char* key, std::optional<Value>& value) {
    if (object.contains(key) && !object.at(key).is_null()) read(object.at(key), value.emplace());
  }

  template <class Value>
  static void read(const Json& json, Value& value) {
    if constexpr (Plain<Value>) {
      json.get_to(value);
    } else {
      Reader reader{json};
      fields(reader, value);
    }
  }

  static void read(const Json& json, double& value) { value = json.is_null() ? NAN : json.get<double>(); }
  static void read(const Json& json, Precision& precision) { precision = precision_named(json.get<std::string>()); }

  static void read(const Json& json, uint64_t& bytes) {
    if (json.get<double>() < 0) fail("its JSON has {} where a number of bytes belongs", json.get<double>());
    json.get_to(bytes);
  }

  template <class Value>
  static void read(const Json& json, std::vector<Value>& values) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read(item, values.emplace_back());
  }
};

}  // namespace

std::string summary_json(const RunSummary& summary) {
  Json json;
  json["format_version"] = format_version;
  RunSummary copy = summary;
  Writer::write(json, copy);
  return json_text(json, 2) + "\n";
}

RunSummary parse_summary(std::string_view text) {
  const Json json = parse_json(text);
  return reading_json([&] {
    if (json.at("format_version").get<int64_t>() != format_version)
      fail("it was written by a newer Fulltilt; upgrade to open it");
    RunSummary summary;
    Reader::read(json, summary);
    return summary;
  });
}

}  // namespace fulltilt

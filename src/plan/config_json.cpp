#include "plan/config_json.h"

#include "core/check.h"

namespace fulltilt {

Json config_json(const ExecutionConfig& config) {
  const Remedies& remedies = config.remedies;
  Json json{{"batch_size", config.batch_size}, {"remedies", Json::object()}};
  if (remedies.staging_limit != UINT64_MAX) json["remedies"]["staging_bytes"] = remedies.staging_limit;
  if (remedies.rematerialization_fraction > 0)
    json["remedies"]["rematerialization"] = remedies.rematerialization_fraction;
  if (remedies.shards_optimizer) json["remedies"]["sharded_optimizer"] = true;
  if (remedies.microbatches > 1) json["remedies"]["accumulation"] = remedies.microbatches;
  if (remedies.shards_weights) json["remedies"]["sharded_weights"] = true;
  return json;
}

ExecutionConfig read_config(const Json& json) {
  const Json& remedies = json.at("remedies");
  const ExecutionConfig config{json.at("batch_size"),
                               {remedies.value<uint64_t>("staging_bytes", UINT64_MAX),
                                remedies.value("rematerialization", 0.0), remedies.value("sharded_optimizer", false),
                                remedies.value<int64_t>("accumulation", 1), remedies.value("sharded_weights", false)}};
  const auto is_count = [](int64_t number) { return number >= 1 && number <= INT32_MAX; };
  if (!is_count(config.batch_size) || !is_count(config.remedies.microbatches) ||
      config.remedies.rematerialization_fraction < 0 || config.remedies.rematerialization_fraction > 1)
    fail("its plan has a batch size or a remedy that is out of range");
  return config;
}

}  // namespace fulltilt

#include "train/choice_json.h"

#include "core/check.h"

namespace fulltilt {

Json choice_json(const Choice& choice) {
  const Remedies& remedies = choice.remedies;
  Json json{{"batch_size", choice.batch_size}, {"remedies", Json::object()}};
  if (remedies.staging_limit != UINT64_MAX) json["remedies"]["staging_bytes"] = remedies.staging_limit;
  if (remedies.thrift > 0) json["remedies"]["rematerialization"] = remedies.thrift;
  if (remedies.shards_optimizer) json["remedies"]["sharded_optimizer"] = true;
  if (remedies.turns > 1) json["remedies"]["accumulation"] = remedies.turns;
  return json;
}

Choice read_choice(const Json& json) {
  const Json& remedies = json.at("remedies");
  const Choice choice{json.at("batch_size"),
                      {remedies.value<uint64_t>("staging_bytes", UINT64_MAX), remedies.value("rematerialization", 0.0),
                       remedies.value("sharded_optimizer", false), remedies.value<int64_t>("accumulation", 1)}};
  const auto is_count = [](int64_t number) { return number >= 1 && number <= INT32_MAX; };
  if (!is_count(choice.batch_size) || !is_count(choice.remedies.turns) || choice.remedies.thrift < 0 ||
      choice.remedies.thrift > 1)
    fail("its plan has a batch size or a remedy that is out of range");
  return choice;
}

}  // namespace fulltilt

// The form that a column's encoding and its parts have in a run's JSON.
#pragma once

#include "data/records/feature_encoding.h"
#include "formats/json.h"

namespace fulltilt {

/// An object that has the names under `key`.
Json json_of(const Vocabulary& vocabulary, const char* key);
Vocabulary vocabulary_in(const Json& json, const char* key);

Json json_of(const Scaling& scaling);
Scaling scaling_in(const Json& json);

Json json_of(const FeatureEncoding& feature);
FeatureEncoding feature_in(const Json& json);

}  // namespace fulltilt

// A plan's choice, as run.json keeps it and as ranks pass it on.
#pragma once

#include "formats/json.h"
#include "plan/usage.h"

namespace fulltilt {

/// Without the precision, which is a setting.
Json choice_json(const Choice& choice);
Choice read_choice(const Json& json);

}  // namespace fulltilt

// Why a run does not fit, and what would make it.
#pragma once

#include "plan/fitter.h"

namespace fulltilt {

/// `choice` has every remedy that helps, and `plan` describes it.
std::string diagnose(Fitter& fitter, const Choice& choice, const Plan& plan);

}  // namespace fulltilt

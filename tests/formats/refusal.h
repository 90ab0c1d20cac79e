// The message with which a reader refuses its input.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fulltilt/error.h"

namespace fulltilt::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace fulltilt::test

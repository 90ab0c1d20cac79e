// What each fuzz target defines. entry.cpp gives them to libFuzzer, and replay.cpp runs them without it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fulltilt::test {

/// It may throw an Error. Any other exception is a finding.
void read_input(std::string_view bytes);
/// Inputs that it accepts.
std::vector<std::string> seeds();

}  // namespace fulltilt::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

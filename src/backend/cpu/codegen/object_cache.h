// Compiled kernels on disk, in FULLTILT_CACHE or the user's cache folder. A cache that is missing, damaged or
// read-only costs time and nothing else.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace fulltilt::cpu {

/// A 128-bit hash, in hexadecimal.
std::string digest(std::string_view bytes);

std::optional<std::string> cached_object(const std::string& key);
void cache_object(const std::string& key, const std::string& object);

}  // namespace fulltilt::cpu

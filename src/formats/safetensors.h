// The safetensors format: named arrays behind a JSON index.
#pragma once

#include <map>

#include "formats/byte_source.h"
#include "fulltilt/array.h"

namespace fulltilt {

struct Safetensors {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::string> metadata;
};

/// Floats of other widths become float32, and 64-bit integers become int32. The arrays are `offloaded`.
Safetensors read_safetensors(ByteSource& source);
/// For a file of our own. Its arrays are deferred, so that they can be read one at a time.
Safetensors defer_safetensors(const std::filesystem::path& path);
std::string safetensors_bytes(const Safetensors& contents);
/// Writes the file atomically, without copying the arrays.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace fulltilt

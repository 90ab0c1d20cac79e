// NumPy's format for one array.
#pragma once

#include "formats/byte_source.h"
#include "fulltilt/array.h"

namespace fulltilt {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Reads numbers and truth values of any width, byte order and axis order. Never unpickles.
Array read_npy(ByteSource& source);
std::string npy_bytes(const Array& array);

}  // namespace fulltilt

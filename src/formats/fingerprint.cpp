#include "formats/fingerprint.h"

#include <isa-l/crc64.h>

namespace fulltilt {

uint64_t fingerprint(std::span<const std::byte> bytes, uint64_t earlier) {
  return crc64_ecma_refl(earlier, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

}  // namespace fulltilt

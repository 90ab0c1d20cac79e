#include "formats/idx.h"

#include "core/check.h"

namespace fulltilt {
namespace {

[[noreturn]] void not_idx() { fail("it does not start as an IDX file does; if it was downloaded, download it again"); }

StoredType stored_type(char code) {
  using enum StoredType::Kind;
  switch (code) {
    case 0x08: return {unsigned_integer, 1, true};
    case 0x09: return {signed_integer, 1, true};
    case 0x0B: return {signed_integer, 2, true};
    case 0x0C: return {signed_integer, 4, true};
    case 0x0D: return {floating, 4, true};
    case 0x0E: return {floating, 8, true};
    default: not_idx();
  }
}

}  // namespace

ArrayHeader read_idx_header(ByteSource& source) {
  const std::string magic = source.read_text(4, "the header");
  if (magic[0] != 0 || magic[1] != 0) not_idx();
  const StoredType type = stored_type(magic[2]);
  Shape shape(static_cast<unsigned char>(magic[3]));
  for (int64_t& extent : shape) {
    for (const char byte : source.read_text(4, "the header"))
      extent = (extent * 256) + static_cast<unsigned char>(byte);
  }
  return {type, shape};
}

}  // namespace fulltilt

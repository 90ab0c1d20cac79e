// NumPy's arrays.
#include "formats/npy.h"

#include "formats/byte_order.h"
#include "formats/samples.h"
#include "fuzz/fuzz_target.h"

namespace fulltilt::test {
namespace {

std::string npy_file(char version, const std::string& header, size_t data_bytes) {
  return std::string(npy_magic) + version + '\0' + little_endian_bytes(header.size(), version == 1 ? 2 : 4) + header +
         std::string(data_bytes, '\0');
}

}  // namespace

void read_input(std::string_view bytes) { read_npy(*open_bytes(MemoryFile(bytes).path())); }

std::vector<std::string> seeds() {
  const std::string floats = npy_bytes(Array(TensorType{DType::float32, {2, 3}}));
  return {floats, gzip_bytes(floats),
          npy_file(1, "{'descr': '>i8', 'fortran_order': True, 'shape': (2, 1, 2), }\n", 32),
          npy_file(2, "{'descr': '<f2', 'fortran_order': False, 'shape': (), }\n", 2),
          npy_file(3, "{'descr': '|b1', 'fortran_order': False, 'shape': (3,), }\n", 3)};
}

}  // namespace fulltilt::test

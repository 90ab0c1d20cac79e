// MNIST's arrays.
#include "formats/idx.h"

#include "formats/samples.h"
#include "fuzz/fuzz_target.h"

namespace fulltilt::test {

void read_input(std::string_view bytes) { read_idx(*open_bytes(MemoryFile(bytes).path())); }

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  const std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x02wxyz"s;
  return {images, gzip_bytes(images), "\0\0\x0b\x01\0\0\0\x02wxyz"s, "\0\0\x0e\x01\0\0\0\x01\x3f\xf0\0\0\0\0\0\0"s};
}

}  // namespace fulltilt::test

#include "formats/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "core/integers.h"
#include "core/memory.h"

namespace fulltilt {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read on the assumption of a little-endian host");

struct Half {
  uint16_t bits;

  explicit operator float() const {
    const int exponent = (bits >> 10) & 31;
    const int fraction = bits & 1023;
    float size = std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 1024), std::max(exponent, 1) - 25);
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    return (bits >> 15) != 0 ? -size : size;
  }
};

template <class To, class From>
To narrowed(From value, size_t position) {
  if constexpr (std::is_same_v<To, int32_t>) {
    if (!std::in_range<int32_t>(value)) {
      fail("element {} is {}, which does not fit in 32 bits; store such numbers as floats", position, value);
    }
  }
  return static_cast<To>(value);
}

template <class From, class To>
Array read_as(ByteSource& source, bool big_endian, const Shape& shape) {
  const TensorType type{dtype_of<To>(), shape};
  const std::string what = fmt::format("the array of {}", to_string(shape));
  source.require_room(element_count(shape) * sizeof(From), what);
  require_memory(byte_size(type), what);
  Array array(type);
  if (std::is_same_v<From, To> && (!big_endian || sizeof(From) == 1)) {
    source.read(array.mutable_bytes(), what);
    return array;
  }
  const std::span<To> values = array.mutable_values<To>();
  std::vector<From> buffer(std::min<size_t>(values.size(), 1U << 14));
  for (size_t done = 0; done < values.size(); done += buffer.size()) {
    buffer.resize(std::min(buffer.size(), values.size() - done));
    source.read(std::as_writable_bytes(std::span(buffer)), what);
    for (size_t i = 0; i < buffer.size(); ++i) {
      if (big_endian) std::ranges::reverse(std::as_writable_bytes(std::span(&buffer[i], 1)));
      values[done + i] = narrowed<To>(buffer[i], done + i);
    }
  }
  return array;
}

Array from_column_major(const Array& stored) {
  if (stored.size() == 0) return stored;
  const Shape reversed(stored.shape().rbegin(), stored.shape().rend());
  const Shape strides = row_major_strides(stored.shape());
  const size_t bytes = byte_size(stored.dtype());
  Array array(stored.type());
  std::byte* const to = array.mutable_bytes().data();
  const std::byte* from = stored.bytes().data();
  Shape index(reversed.size(), 0);
  for (bool more = true; more; more = next_index(index, reversed), from += bytes) {
    std::memcpy(to + (std::inner_product(index.rbegin(), index.rend(), strides.begin(), int64_t{0}) * bytes), from,
                bytes);
  }
  return array;
}

}  // namespace

Array read_array(ByteSource& source, const ArrayHeader& header) {
  const Array array = read_elements(source, header.stored, header.shape);
  source.require_end();
  return header.is_column_major ? from_column_major(array) : array;
}

Array read_elements(ByteSource& source, StoredType stored, const Shape& shape) {
  using enum StoredType::Kind;
  struct Reader {
    StoredType::Kind kind;
    size_t bytes;
    Array (*read)(ByteSource&, bool, const Shape&);
  };
  const std::initializer_list<Reader> readers{
      {boolean, 1, read_as<uint8_t, bool>},
      {unsigned_integer, 1, read_as<uint8_t, uint8_t>},
      {unsigned_integer, 2, read_as<uint16_t, int32_t>},
      {unsigned_integer, 4, read_as<uint32_t, int32_t>},
      {unsigned_integer, 8, read_as<uint64_t, int32_t>},
      {signed_integer, 1, read_as<int8_t, int32_t>},
      {signed_integer, 2, read_as<int16_t, int32_t>},
      {signed_integer, 4, read_as<int32_t, int32_t>},
      {signed_integer, 8, read_as<int64_t, int32_t>},
      {floating, 2, read_as<Half, float>},
      {floating, 4, read_as<float, float>},
      {floating, 8, read_as<double, float>},
  };
  for (const Reader& reader : readers) {
    if (reader.kind == stored.kind && reader.bytes == stored.bytes)
      return reader.read(source, stored.big_endian, shape);
  }
  fail("its numbers have {} bytes each, which cannot be read; save them as float32 or int32", stored.bytes);
}

}  // namespace fulltilt

#include "fulltilt/array.h"

#include <fmt/format.h>

#include <cstring>

#include "core/check.h"
#include "core/half.h"
#include "core/memory.h"

namespace fulltilt {

size_t byte_size(DType dtype) { return dtype == DType::boolean || dtype == DType::uint8 ? 1 : is_half(dtype) ? 2 : 4; }

size_t byte_size(const TensorType& type) { return byte_size(type.dtype) * element_count(type.shape); }

int64_t element_count(const Shape& shape) {
  constexpr int64_t limit = int64_t{1} << 48;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", to_string(shape));
    if (__builtin_mul_overflow(count, extent, &count) || count > limit) {
      fail("the shape {} has too many elements", to_string(shape));
    }
  }
  return count;
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::boolean: return "bool";
    case DType::uint8: return "uint8";
    case DType::int32: return "int32";
    case DType::uint32: return "uint32";
    case DType::float32: return "float32";
    case DType::bfloat16: return "bfloat16";
    case DType::float16: return "float16";
  }
  fault("unknown element type");
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_string(const TensorType& type) { return to_string(type.dtype) + to_string(type.shape); }

Array::Array(TensorType type)
    : type_(std::move(type)), size_(element_count(type_.shape)), storage_(allocate_zeroed(byte_size(type_))) {}

Array::Array(TensorType type, std::shared_ptr<std::byte> storage, bool is_borrowed)
    : type_(std::move(type)),
      size_(element_count(type_.shape)),
      storage_(std::move(storage)),
      is_borrowed_(is_borrowed) {}

Array Array::borrow(TensorType type, const std::shared_ptr<const void>& values) {
  if (reinterpret_cast<uintptr_t>(values.get()) % byte_size(type.dtype) != 0) {
    fail("the values of {} are not aligned for their type", to_string(type));
  }
  return {std::move(type), {values, static_cast<std::byte*>(const_cast<void*>(values.get()))}, true};
}

Array Array::deferred(TensorType type, std::shared_ptr<const ArraySource> source) {
  Array array(std::move(type), nullptr, false);
  array.source_ = std::move(source);
  return array;
}

Array Array::fetched() const {
  if (!source_) return *this;
  const Array values = source_->fetch();
  ensure(values.dtype() == dtype(), "a deferred array's source has another element type");
  return values.reshaped(shape());
}

std::span<const std::byte> Array::bytes() const {
  if (!source_) return {storage_.get(), size_ * byte_size(dtype())};
  std::call_once(source_->is_read_, [this] { source_->values_ = fetched(); });
  return source_->values_.bytes();
}

std::span<std::byte> Array::mutable_bytes() {
  if (source_) *this = fetched();
  const size_t count = bytes().size();
  if (is_shared()) {
    auto copy = allocate_zeroed(count);
    std::memcpy(copy.get(), storage_.get(), count);
    storage_ = std::move(copy);
    is_borrowed_ = false;
  }
  return {storage_.get(), count};
}

double Array::at(int64_t position) const {
  if (position < 0 || position >= size_) fail("position {} is outside an array of {} elements", position, size_);
  switch (dtype()) {
    case DType::boolean: return values<bool>()[position] ? 1 : 0;
    case DType::uint8: return values<uint8_t>()[position];
    case DType::int32: return values<int32_t>()[position];
    case DType::uint32: return values<uint32_t>()[position];
    case DType::float32: return values<float>()[position];
    case DType::bfloat16:
    case DType::float16: {
      const uint16_t bits = reinterpret_cast<const uint16_t*>(bytes().data())[position];
      return dtype() == DType::bfloat16 ? from_bfloat16(bits) : from_float16(bits);
    }
  }
  fault("unknown element type");
}

Array Array::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail("cannot reshape {} to {}", to_string(type_), to_string(shape));
  Array result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Array Array::rows(std::span<const int32_t> positions) const {
  if (shape().empty()) fail("a scalar has no rows");
  TensorType type = type_;
  type.shape[0] = 1;
  const size_t row_bytes = byte_size(type);
  type.shape[0] = std::ssize(positions);
  Array result(type);
  std::byte* out = result.mutable_bytes().data();
  for (const int32_t row : positions) {
    if (row < 0 || row >= shape()[0]) fail("row {} is outside {}", row, to_string(type_));
    std::memcpy(out, bytes().data() + (row * row_bytes), row_bytes);
    out += row_bytes;
  }
  return result;
}

Array Array::row_range(int64_t first, int64_t count) const {
  if (shape().empty() || first < 0 || count < 1 || count > shape()[0] - first) {
    fail("{} has no {} rows from row {}", to_string(type_), count, first);
  }
  if (source_) return fetched().row_range(first, count);
  TensorType type = type_;
  type.shape[0] = count;
  return {type, {storage_, storage_.get() + (first * (bytes().size() / shape()[0]))}, is_borrowed_};
}

// GCC does not apply the header's visibility pragma to a function that is declared only as a friend.
[[gnu::visibility("default")]] bool operator==(const Array& a, const Array& b) {
  if (a.source_ || b.source_) return a.type_ == b.type_ && a.source_ == b.source_;
  return a.type_ == b.type_ &&
         (a.storage_ == b.storage_ || std::memcmp(a.storage_.get(), b.storage_.get(), a.bytes().size()) == 0);
}

void Array::require_dtype(DType dtype) const {
  if (dtype != type_.dtype) fail("an array of {} was read as {}", to_string(type_.dtype), to_string(dtype));
}

void Array::require_size(size_t count) const {
  if (std::cmp_not_equal(count, size_)) fail("{} values do not fill the shape {}", count, to_string(shape()));
}

}  // namespace fulltilt

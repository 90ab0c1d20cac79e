// Element types, shapes, and arrays of values on the host.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace fulltilt {

#pragma GCC visibility push(default)

/// bfloat16 and float16 are for compiled programs, and for weights that never change; see `Precision`.
enum class DType : uint8_t { boolean, uint8, int32, uint32, float32, bfloat16, float16 };

constexpr bool is_half(DType dtype) { return dtype == DType::bfloat16 || dtype == DType::float16; }

using Shape = std::vector<int64_t>;
using Axes = std::vector<int64_t>;

struct TensorType {
  DType dtype = DType::float32;
  Shape shape{};

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

size_t byte_size(DType dtype);
size_t byte_size(const TensorType& type);
/// Throws if an extent is negative or the product could not be addressed.
int64_t element_count(const Shape& shape);

std::string to_string(DType dtype);
std::string to_string(const Shape& shape);
std::string to_string(const TensorType& type);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::uint8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::int32;
  } else if constexpr (std::is_same_v<T, uint32_t>) {
    return DType::uint32;
  } else {
    static_assert(std::is_same_v<T, float>, "an Array holds bool, uint8_t, int32_t, uint32_t or float");
    return DType::float32;
  }
}

class ArraySource;

/// A row-major array with value semantics. Copies share their storage until one of them is written to.
class Array {
 public:
  /// A float32 scalar zero.
  Array() : Array(TensorType{}) {}
  /// An array of zeros.
  explicit Array(TensorType type);
  template <class T>
  Array(Shape shape, const std::vector<T>& values) : Array(TensorType{dtype_of<T>(), std::move(shape)}) {
    require_size(values.size());
    std::copy(values.begin(), values.end(), mutable_values<T>().begin());
  }
  template <class T>
  static Array scalar(T value) {
    return Array({}, std::vector<T>{value});
  }

  /// Wraps `values`, which are row-major and aligned for their type, without copying them. The array never writes to
  /// them, and they must not change during a call that was given the array.
  static Array borrow(TensorType type, const std::shared_ptr<const void>& values);
  bool is_borrowed() const { return is_borrowed_; }
  /// An array whose values stay where `source` has them, such as on a device, until they are first read.
  static Array deferred(TensorType type, std::shared_ptr<const ArraySource> source);
  /// Null unless the array is deferred.
  const std::shared_ptr<const ArraySource>& source() const { return source_; }
  /// The same values in an array that is not deferred. Unlike reading, this leaves no copy with a deferred array.
  Array fetched() const;
  /// Whether writing to the array would first copy its storage.
  bool is_shared() const { return is_borrowed_ || source_ || storage_.use_count() > 1; }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return size_; }

  std::span<const std::byte> bytes() const;
  /// Do not write through the span after the array has been copied: the copy shares the storage.
  std::span<std::byte> mutable_bytes();

  template <class T>
  std::span<const T> values() const {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes().data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_values() {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(mutable_bytes().data()), static_cast<size_t>(size_)};
  }

  /// The element at a row-major position, whatever its type.
  double at(int64_t position) const;
  Array reshaped(Shape shape) const;
  /// The given positions along the first axis, in the given order.
  Array rows(std::span<const int32_t> positions) const;
  /// `count` positions along the first axis, which share this array's storage.
  Array row_range(int64_t first, int64_t count) const;

  /// Arrays are equal if they have the same type and the same bits. A deferred array equals only its own copies.
  friend bool operator==(const Array& a, const Array& b);

 private:
  Array(TensorType type, std::shared_ptr<std::byte> storage, bool is_borrowed);

  void require_dtype(DType dtype) const;
  void require_size(size_t count) const;

  TensorType type_;
  int64_t size_;
  std::shared_ptr<std::byte> storage_;
  bool is_borrowed_ = false;
  std::shared_ptr<const ArraySource> source_;
};

/// Holds the values of a deferred array, which never change.
class ArraySource {
 public:
  virtual ~ArraySource() = default;

  /// Returns an array that is not deferred. For values that are spread, it throws unless they have been gathered here.
  virtual Array fetch() const = 0;
  /// Whether the values are spread over several hosts, so that each has only a part.
  virtual bool is_spread() const { return false; }
  /// Lets the first host fetch values that are spread, which it may keep in a file in `folder`. Every host must call
  /// it.
  virtual void gather(const std::string& /*folder*/) const {}

 private:
  friend class Array;

  mutable std::once_flag is_read_;
  mutable Array values_;
};

#pragma GCC visibility pop

}  // namespace fulltilt

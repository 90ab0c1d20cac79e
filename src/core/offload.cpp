#include "core/offload.h"

#include <atomic>

#include "core/temporary_file.h"

namespace fulltilt {
namespace {

/// Smaller variables are not sharded, so every host holds them anyway.
constexpr int64_t least_offloaded_values = 4096;

std::atomic<bool> offloading_is_on = false;

}  // namespace

void set_offloading(bool is_on) { offloading_is_on = is_on; }

bool is_offloading() { return offloading_is_on; }

Array offloaded(const Array& array) { return is_offloading() ? on_disk(array) : array; }

Array on_disk(const Array& array) {
  // A borrowed array's memory is its lender's, and would not be freed.
  if (array.size() < least_offloaded_values || array.source() || array.is_borrowed()) return array;
  TemporaryFile file;
  file.append({reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()});
  return Array::borrow(array.type(), file.map(array.bytes().size()));
}

}  // namespace fulltilt

// Bytes that are written once and then read in any order: in memory while they are few, and then in a temporary file.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/temporary_file.h"

namespace fulltilt {

class Spool {
 public:
  explicit Spool(uint64_t most_in_memory) : most_in_memory_(most_in_memory) {}

  uint64_t size() const { return written_ + tail_.size(); }
  /// Returns the position at which the bytes start.
  uint64_t append(std::string_view bytes);
  /// Any thread may read, once nothing more is appended.
  void read(uint64_t position, std::span<char> into) const;

  /// One thread's view, which reads ahead while it is moving forwards.
  class Window {
   public:
    explicit Window(const Spool& spool) : spool_(&spool) {}
    /// The view is valid until the next call.
    std::string_view at(uint64_t position, size_t size);

   private:
    const Spool* spool_;
    uint64_t start_ = 0;
    std::string bytes_;
  };

 private:
  void write_tail();

  uint64_t most_in_memory_;
  std::optional<TemporaryFile> file_;
  uint64_t written_ = 0;
  /// The bytes after those in the file, which are still in memory.
  std::string tail_;
};

}  // namespace fulltilt

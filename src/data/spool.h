// Bytes that are written once and then read in any order: in memory while they are few, and then in a temporary file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace fulltilt {

class Spool {
 public:
  explicit Spool(uint64_t most_in_memory) : most_in_memory_(most_in_memory) {}

  uint64_t size() const { return written_ + tail_.size(); }
  /// Returns where they start.
  uint64_t append(std::string_view bytes);
  /// Any thread may call it, once nothing more is appended.
  void read(uint64_t position, std::span<char> into) const;

  /// One thread's view, which reads ahead while it is moving forwards.
  class Window {
   public:
    explicit Window(const Spool& spool) : spool_(&spool) {}
    /// It lasts until the next call.
    std::string_view at(uint64_t position, size_t size);

   private:
    const Spool* spool_;
    uint64_t start_ = 0;
    std::string bytes_;
  };

 private:
  void write_tail();

  uint64_t most_in_memory_;
  /// It has no name, so it goes when the process does.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, &std::fclose};
  uint64_t written_ = 0;
  /// What comes after the file's bytes.
  std::string tail_;
};

}  // namespace fulltilt

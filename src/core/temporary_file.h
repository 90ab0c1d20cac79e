// A file for bytes that should not take memory. It has no name in any folder, so it disappears when the process ends.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace fulltilt {

class TemporaryFile {
 public:
  TemporaryFile();

  void append(std::string_view bytes);
  /// Any thread may read, once nothing more is appended.
  void read(uint64_t position, std::span<char> into) const;
  /// Maps the first `bytes` for reading. The mapping may outlive this object, and takes no file descriptor.
  std::shared_ptr<const void> map(size_t bytes) const;
  /// A path by which this process can open the file again.
  std::string path() const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, &std::fclose};
};

}  // namespace fulltilt

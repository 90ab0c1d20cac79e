// HDF5 files. Reading follows nothing that leads to another file or that loads a plugin.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/byte_source.h"
#include "fulltilt/array.h"

namespace fulltilt {

inline constexpr std::string_view hdf5_magic = "\x89HDF\r\n\x1a\n";

class Hdf5Reader {
 public:
  explicit Hdf5Reader(const std::string& bytes);
  /// Copies all of `source` to a temporary file, so that it takes no memory.
  explicit Hdf5Reader(ByteSource& source);
  Hdf5Reader(const Hdf5Reader&) = delete;
  Hdf5Reader& operator=(const Hdf5Reader&) = delete;
  ~Hdf5Reader();

  bool contains(const std::string& path) const;
  /// The number of members of a group; 0 if there is no such group.
  size_t count(const std::string& group) const;
  /// The one string or the list of strings in an attribute of a group, which is "/" for the file. Empty if there is
  /// none.
  std::vector<std::string> texts(const std::string& group, const std::string& attribute) const;
  /// Reads a dataset, converted to `type`, which is float32 or int32. The shape is checked before memory is allocated.
  Array read(const std::string& path, const TensorType& type) const;

 private:
  struct File;
  std::unique_ptr<File> file_;
};

/// Runs `read` in a child process, and throws if the child crashes or runs out of time; an exception from `read` is not
/// a failure. The HDF5 library can crash or loop on a damaged file, so call this first where no checksum vouches for
/// the file. `bytes` is the file's size, which sets the time limit.
void require_readable_hdf5(size_t bytes, const std::function<void()>& read);

/// Needs the memory for only one deferred array at a time. Each array's parent groups are created as needed, so
/// `groups` lists only empty ones. Errors do not name the file.
void write_hdf5(const std::filesystem::path& path, const std::map<std::string, Array>& arrays,
                const std::vector<std::string>& groups);

}  // namespace fulltilt

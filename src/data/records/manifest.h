// The file that describes a folder of prepared TFRecords.
#pragma once

#include <map>

#include "fulltilt/data_files.h"

namespace fulltilt {

inline constexpr const char* manifest_file = "prepared.json";
/// The feature that holds the fingerprint of the example that a record was made from.
inline constexpr const char* source_feature = "source";

struct Manifest {
  TargetKind task = TargetKind::classes;
  /// What `label` numbers, or what each of its values is.
  std::vector<std::string> names;
  /// With the number of records in each.
  std::map<std::string, int64_t> shards{};
  /// How it was made, for people to read.
  std::map<std::string, std::string> settings{};
};

/// Nothing if the folder has none.
std::optional<Manifest> read_manifest(const std::filesystem::path& folder);
void write_manifest(const std::filesystem::path& folder, const Manifest& manifest);

}  // namespace fulltilt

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
  /// The classes that the feature `label` numbers, or else the name of each of its values.
  std::vector<std::string> names;
  /// Each shard's file name and its number of records.
  std::map<std::string, int64_t> shards{};
  /// The settings that the folder was prepared with. All but "resize" are only for people to read.
  std::map<std::string, std::string> settings{};
};

/// Returns nothing if the folder has no manifest.
std::optional<Manifest> read_manifest(const std::filesystem::path& folder);
void write_manifest(const std::filesystem::path& folder, const Manifest& manifest);

}  // namespace fulltilt

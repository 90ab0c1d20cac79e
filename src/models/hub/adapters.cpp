#include "models/hub/adapters.h"

#include <zlib.h>

#include <set>

#include "core/check.h"
#include "core/files.h"

namespace fulltilt::hub {
namespace {

/// The CRC-32 of the folder's model*.safetensors, in the order of their names.
uint64_t checksum_of_weights(const std::filesystem::path& folder) {
  const std::set<std::filesystem::path> paths(std::filesystem::directory_iterator(folder), {});
  std::vector<char> block(size_t{1} << 22);
  uint64_t crc = 0;
  for (const std::filesystem::path& path : paths) {
    if (!path.filename().string().starts_with("model") || path.extension() != ".safetensors") continue;
    require_readable_file(path);
    const uint64_t size = file_size(path);
    for (uint64_t position = 0; position < size; position += block.size()) {
      const std::span part = std::span(block).first(std::min<uint64_t>(block.size(), size - position));
      read_file_part(path, position, part);
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
    }
  }
  return crc;
}

}  // namespace

Json lora_settings(const std::filesystem::path& folder, const std::string& name, const Json& saved,
                   const LoraOptions& lora) {
  constexpr int64_t largest_rank = 1024;
  if (lora.rank < 1 || lora.rank > largest_rank)
    fail("the rank of --lora must be from 1 to {}, not {}", largest_rank, lora.rank);
  if (lora.fixed_type != DType::float32 && !is_half(lora.fixed_type))
    fail("fixed weights cannot be held as {}", to_string(lora.fixed_type));
  if (!saved.is_null() && saved.at("rank") != lora.rank)
    fail("{} has adapters of the rank {} already; pass that to --lora", name, json_text(saved.at("rank")));
  Json settings = saved;
  if (saved.is_null()) {
    settings = {{"rank", lora.rank},
                {"base", path_exists(name) ? absolute(folder).lexically_normal().string() : name},
                {"base_checksum", lora.with_weights ? checksum_of_weights(folder) : 0}};
  }
  settings["fixed_type"] = to_string(lora.fixed_type);
  settings["merges"] = lora.merges;
  return settings;
}

}  // namespace fulltilt::hub

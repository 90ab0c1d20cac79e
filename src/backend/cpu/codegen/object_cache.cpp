#include "backend/cpu/codegen/object_cache.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/files.h"
#include "fulltilt/error.h"

namespace fulltilt::cpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t digest_bytes = 16;

/// Empty where there is to be no cache.
fs::path cache_root() {
  if (const char* chosen = std::getenv("FULLTILT_CACHE")) return chosen;
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches != nullptr && *caches != '\0') {
    return fs::path(caches) / "fulltilt";
  }
  const char* home = std::getenv("HOME");
  return home == nullptr ? fs::path() : fs::path(home) / ".cache" / "fulltilt";
}

/// The files are run as code, so the folder must be this user's alone.
std::optional<fs::path> private_folder() {
  const fs::path root = cache_root();
  if (root.empty()) return std::nullopt;
  fs::path folder = root / "kernels";
  std::error_code ignored;
  fs::create_directories(root, ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return std::nullopt;
  }
  return folder;
}

}  // namespace

std::string digest(std::string_view bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<digest_bytes>(llvm::arrayRefFromStringRef(bytes)), true);
}

// A file is the digest of its key and its object, then the object.
std::optional<std::string> cached_object(const std::string& key) {
  const std::optional<fs::path> folder = private_folder();
  if (std::error_code ignored; !folder || !fs::exists(*folder / key, ignored)) return std::nullopt;
  try {
    const std::string contents = read_file(*folder / key);
    const std::string object = contents.substr(std::min(2 * digest_bytes, contents.size()));
    return contents.starts_with(digest(key + object)) ? std::optional(object) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void cache_object(const std::string& key, const std::string& object) {
  try {
    if (const auto folder = private_folder())
      write_file(*folder / key, digest(key + object) + object, Durability::cached);
  } catch (const Error&) {
    return;
  }
}

}  // namespace fulltilt::cpu

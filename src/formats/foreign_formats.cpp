#include "formats/foreign_formats.h"

#include <strings.h>

#include <vector>

#include "core/check.h"
#include "core/files.h"
#include "formats/read_ahead.h"

namespace fulltilt {
namespace {

struct KnownFormat {
  std::string_view name;
  std::string_view advice;
  std::vector<const char*> extensions;
  std::vector<std::string_view> signatures{};
  size_t signature_position = 0;
};

constexpr std::string_view as_table = "save it as CSV";
constexpr std::string_view as_image = "convert it to JPEG or PNG";
constexpr std::string_view as_arrays = "save its arrays with numpy.savez";

const std::vector<KnownFormat>& known_formats() {
  static const std::vector<KnownFormat> formats{
      {"Arrow or Feather", as_table, {".arrow", ".feather"}, {"ARROW1"}},
      {"a spreadsheet", as_table, {".xlsx", ".xlsm", ".xls", ".ods"}, {"\xd0\xcf\x11\xe0"}},
      {"an SQLite database", as_table, {".sqlite"}, {"SQLite format"}},
      {"ARFF", as_table, {".arff"}},
      {"a web page or XML", "if a download failed, repeat it", {}, {"<!DOCTYPE", "<!doctype", "<html", "<?xml"}},
      {"a pickle", as_arrays, {".pkl", ".pickle", ".pt", ".pth"}},
      {"HDF5", as_arrays, {".h5", ".hdf5", ".mat"}, {"\x89HDF"}},
      {"an archive",
       "unpack it",
       {".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst"},
       {"BZh9", "\xfd\x37zXZ"}},
      {"sound or video", as_arrays, {".wav", ".mp3", ".flac", ".ogg", ".mp4", ".avi", ".mov"}},
      {"an HEIC or AVIF image", as_image, {".heic", ".heif", ".avif"}, {"ftyphei", "ftypmif1", "ftypavi"}, 4},
      {"a DICOM image", as_image, {".dcm", ".dicom"}, {"DICM"}, 128},
      {"a NIfTI image", as_image, {".nii"}},
      {"a JPEG 2000 or JPEG XL image", as_image, {".jp2", ".j2k", ".jxl"}},
      {"a camera's raw image", as_image, {".cr2", ".cr3", ".nef", ".arw", ".dng"}},
      {"an SVG, PSD, TGA, EXR, ICO or PBM image", as_image, {".svg", ".psd", ".tga", ".exr", ".ico", ".pbm"}}};
  return formats;
}

}  // namespace

std::optional<ForeignFormat> foreign_format(const std::filesystem::path& file) {
  constexpr size_t enough = 160;
  ReadAhead content(file, is_gzip(read_file(file, 3)));
  std::string_view start = content.peek(enough);
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  const std::string extension = (file.extension() == ".gz" ? file.stem() : file).extension().string();
  const auto has_signature = [&](const KnownFormat& format) {
    const std::string_view rest = start.substr(std::min(format.signature_position, start.size()));
    return std::ranges::any_of(format.signatures,
                               [&](std::string_view signature) { return rest.starts_with(signature); });
  };
  const auto has_extension = [&](const KnownFormat& format) {
    return std::ranges::any_of(format.extensions,
                               [&](const char* own) { return strcasecmp(own, extension.c_str()) == 0; });
  };
  auto found = std::ranges::find_if(known_formats(), has_signature);
  if (found == known_formats().end()) found = std::ranges::find_if(known_formats(), has_extension);
  if (found == known_formats().end()) return std::nullopt;
  return ForeignFormat{fmt::format("is {}, which is not read; {}", found->name, found->advice),
                       found->advice == as_image};
}

}  // namespace fulltilt

// Reading each kind of file into a table.
#pragma once

#include <map>

#include "data/records/manifest.h"
#include "data/records/table_builder.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

using Paths = std::vector<std::filesystem::path>;

/// The files of one split.
struct TableFiles {
  /// In the order in which a folder's files are preferred.
  enum class Format : uint8_t { tfrecord, csv, parquet, json, images };

  Format format;
  std::string name;
  Paths paths;
  /// For images: the folder that holds the classes' folders.
  std::filesystem::path root{};
  /// For TFRecords that `fulltilt prepare` wrote: their manifest.
  std::optional<Manifest> manifest{};
  /// For CSV, Parquet and JSON: how numbers and dates are written.
  Notation notation{};
  /// For a table that was found in a folder of images and is read in their place: the number of those images.
  int64_t images_beside = 0;
  /// The contents of a CSV table that is in memory. `paths` is then empty.
  std::optional<std::string_view> text{};
  /// For JSON: whether each column that a model was trained on as a quantity holds dates.
  std::map<std::string, bool> are_dates{};
};

/// Counts the items that are skipped, and reports them in one warning that names the first.
class Skipped {
 public:
  void add(const std::string& what) {
    if (count_++ == 0) first_ = what;
  }
  /// Throws, unless the options say to skip what is damaged.
  void add_damaged(const std::string& what, const DataOptions& options);
  void report(const std::string& data, std::string_view one, std::string_view several) const;

 private:
  int64_t count_ = 0;
  std::string first_;
};

/// The cell of a text that may spell a number, a date or no value.
Cell field_cell(std::string_view text, bool is_quoted, const DataOptions& options);
/// Whether bytes that have no type are text, as opposed to an image or the like.
bool is_plain_text(std::string_view bytes);

TablePtr read_tfrecords(const TableFiles& files, const DataOptions& options, const InputBudget& budget);
TablePtr read_csv_files(const TableFiles& files, const DataOptions& options, const InputBudget& budget);
/// Reads Parquet or JSON.
TablePtr read_typed_files(const TableFiles& files, const DataOptions& options, const InputBudget& budget);
/// The table has the columns "image" and "id". It also has "label" if the images are in folders, or "prefix" if their
/// names start with their classes.
TablePtr read_image_folder(const TableFiles& files, const DataOptions& options, const InputBudget& budget);

struct InspectedImage {
  /// The bytes of the image's table cell. Empty if the file is no image, or is damaged.
  std::string cell_bytes;
  std::string damage;
};
/// Reads the images' headers and fingerprints, in parallel.
std::vector<InspectedImage> inspect_images(std::span<const std::filesystem::path> paths, const DataOptions& options,
                                           const InputBudget& budget);
/// Throws unless the whole image decodes.
void verify_image(std::string_view file);

}  // namespace fulltilt

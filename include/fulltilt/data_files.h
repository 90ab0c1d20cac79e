// Data sets from files: arrays, TFRecords, folders of images and tables.
#pragma once

#include "fulltilt/data.h"
#include "fulltilt/device.h"
#include "fulltilt/ops.h"

namespace fulltilt {

// Private to the library, and so declared outside the exported region.
struct DataFilesAccess;
struct Encoding;
struct PreprocessorSpec;

#pragma GCC visibility push(default)

enum class Split : uint8_t { train, validation, test };

/// `soft` targets are a distribution over the classes, a column for each.
enum class TargetKind : uint8_t { classes, multi_label, soft, numeric };

/// Parses "classes", "multi-label", "soft" or "numeric".
TargetKind task_named(std::string_view name);

/// What a model asks of its data. See `needs_of`.
struct ModelNeeds {
  /// The shape of one example, with `any_extent` for a free axis. Empty if the model will be sized from the data.
  Shape input{};
  /// The number of outputs, or 0 for any.
  int64_t outputs = 0;
  std::optional<TargetKind> task{};
  /// Whether a class is given as a one-hot row, and not as its number.
  bool one_hot = false;
  bool standardize_targets = true;
  /// Whether the model is already trained, so that preprocessing fitted to new examples would not match its training.
  bool is_trained = false;
  /// The default side that images are resized to, if they differ in size or are more than twice this large.
  int64_t usual_image_size = 224;
  /// Private to the library: the model's tokenizer, or its way of framing images.
  std::shared_ptr<const PreprocessorSpec> preprocessor{};
  /// Whether the model came from a file and has no layer that scales pixels, so image files need a `pixel_range`.
  bool needs_pixel_range = false;
  /// Whether the model embeds a table's columns, and so takes each category as its number, and not one-hot.
  bool embeds_columns = false;
};

/// How records become a model's inputs and targets: the size of images, the tokenizer, each column's statistics or
/// categories, and the names of the classes. It is empty for arrays. Cheap to copy.
class Preprocessing {
 public:
  Preprocessing() = default;
  /// Private to the library.
  explicit Preprocessing(std::shared_ptr<const Encoding> encoding) : encoding_(std::move(encoding)) {}

  explicit operator bool() const { return encoding_ != nullptr; }
  /// The name of each class, label or regression target, in the order of the model's outputs.
  std::vector<std::string> output_names() const;
  /// Keeps only the preprocessing of the inputs, so that data for a new head can bring its own labels.
  Preprocessing without_targets() const;

  /// Private to the library.
  const std::shared_ptr<const Encoding>& encoding() const { return encoding_; }

 private:
  std::shared_ptr<const Encoding> encoding_;
};

/// The order of the parts of an ambiguous date, such as 01/02/2021. A date that starts with a four-digit year is clear.
enum class DateOrder : uint8_t { day_first, month_first, year_first };

/// Parses "dmy", "mdy" or "ymd".
DateOrder date_order_named(std::string_view name);

/// How an image gets a shape other than its own: by taking its middle, by filling in around it, or by distorting it.
enum class ResizeMode : uint8_t { crop, pad, stretch };

/// Parses "crop", "pad" or "stretch".
ResizeMode resize_mode_named(std::string_view name);

/// How a run in run-folder format 1 read its data. To resume such a run, the data is read and split in the same way.
struct Format1Run {
  /// Empty for arrays.
  Preprocessing preprocessing;
};

/// Whatever is left out is worked out from the files.
struct DataOptions {
  /// The roles of a table's columns or a TFRecord's features, by name.
  std::vector<std::string> labels{};
  std::string id{};
  std::string group{};
  std::vector<std::string> ignore{};
  std::vector<std::string> categorical{};
  std::optional<TargetKind> task{};

  std::optional<Size2> image_size{};
  /// The folder of the images that a CSV file names.
  std::filesystem::path images{};
  /// Leaves out damaged records and images, and warns of how many. Finding them costs one more decode of each image.
  bool skip_corrupt = false;

  /// The dialect of CSV files. `encoding` is an iconv name, and applies to files without a byte-order mark.
  std::optional<char> delimiter{};
  std::optional<char> decimal_mark{};
  std::string encoding{};

  /// The threads that read and decode. Neither they nor `memory_limit` change any result.
  int64_t threads = automatic;
  /// The most bytes that the whole process should take. By default, what the machine has free.
  std::optional<uint64_t> memory_limit{};

  ModelNeeds model{};

  /// For a model of text: its column, and the most tokens that are kept of each, by default all that the model takes.
  std::string text{};
  std::optional<int64_t> max_length{};

  /// Columns that are quantities, though they look like codes.
  std::vector<std::string> numeric{};
  /// The column of each example's weight in the loss.
  std::string weight{};
  std::optional<DateOrder> date_order{};
  /// What a CSV file writes for no value, in place of NA, null and the like. An empty field is always missing.
  std::optional<std::vector<std::string>> missing{};
  /// Whether labels, and categories, differ if only their case does.
  std::optional<bool> is_case_sensitive{};
  /// What the model takes pixels as: two numbers such as "-1,1", or "caffe" or "torch" as in Keras's
  /// `preprocess_input`.
  std::string pixel_range{};
  /// See `format_1_run`.
  std::optional<Format1Run> resumed{};

  /// For a model of text: the column of the second text of each pair.
  std::string text_pair{};
  /// The column that puts the examples in time order. What is held out is then later than what is trained on.
  std::string time{};
  /// By default, a model that comes with its own preprocessing follows that, and any other stretches.
  std::optional<ResizeMode> resize{};
};

/// Only training gets augmented copies, and only prediction gets rows that have no label.
enum class Purpose : uint8_t { training, evaluation, prediction };

/// The contents of a CSV file that is in memory.
struct CsvText {
  /// What messages call the table, such as "train.csv". No file of this name is read.
  std::string name;
  /// Not copied: the bytes must outlive the `DataFiles` or the call that is given them.
  std::string_view text;
};

/// Finds the splits in files, folders or glob patterns, and reads each when it is first asked for.
class DataFiles {
 public:
  explicit DataFiles(const std::vector<std::filesystem::path>& paths, DataOptions options = {});
  /// Reads a table in memory as the training split. It has no folder, so the images that it names must have absolute
  /// paths or be in `DataOptions::images`.
  static DataFiles from_csv(const CsvText& csv, DataOptions options = {});

  bool has(Split split) const;
  /// Given `like`, the split must have the label columns that `like` names, holding more than a constant placeholder.
  bool has_targets(Split split, const Preprocessing& like = {}) const;
  /// Without `like`, preprocessing is fitted to this split.
  Dataset open(Split split, Purpose purpose, const Preprocessing& like = {}) const;

 private:
  struct [[gnu::visibility("hidden")]] Contents;
  friend struct DataFilesAccess;

  DataFiles() = default;

  std::shared_ptr<Contents> contents_;
};

Preprocessing preprocessing_of(const Dataset& data);
/// What a run folder saved, given the folder or its model's file; or what a Hugging Face model asks for. Empty for any
/// other model.
Preprocessing load_preprocessing(const std::filesystem::path& model);

/// Returns a value only if the folder holds a run that began in format 1 and has taken a step.
std::optional<Format1Run> format_1_run(const std::filesystem::path& run);

/// What each column was taken for and why, as pairs of a topic and a sentence. Empty for arrays.
std::vector<std::pair<std::string, std::string>> describe_columns(const Dataset& data);
/// Each example's id, or else its number in its files, from 0.
std::vector<std::string> ids_of(const Dataset& data);

/// Drops each training example that has the same inputs and label as a validation example. Preprocessing is fitted to
/// the rest. A class that has only such examples keeps them, with a warning.
Splits without_copies(const Dataset& train, const Dataset& validation);

#pragma GCC visibility pop

}  // namespace fulltilt

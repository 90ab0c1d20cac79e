// Writing originals and their augmented copies into TFRecord shards.
#include "fulltilt/prepare.h"

#include <unistd.h>

#include <unordered_set>

#include "core/files.h"
#include "core/integers.h"
#include "core/random.h"
#include "data/records/manifest.h"
#include "data/records/records.h"
#include "data/time_order.h"
#include "data/values.h"
#include "formats/tfrecord.h"
#include "fulltilt/folds.h"
#include "recipes/pictures.h"
#include "step/example_checks.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

constexpr int64_t usual_folds = 5;
constexpr int64_t most_copies = 1000;
constexpr uint64_t shard_bytes = uint64_t{128} << 20;
/// Larger images are stored as JPEG, and the others without loss.
constexpr int64_t most_png_pixels = int64_t{128} * 128;
constexpr int jpeg_quality = 95;

/// A hidden folder that takes the place of another when it is whole, and is otherwise removed.
class Draft {
 public:
  explicit Draft(const fs::path& folder) : folder_(fs::weakly_canonical(fs::absolute(folder / "."))) {
    if (!folder_.has_filename()) folder_ = folder_.parent_path();
    path_ = folder_.parent_path() / fmt::format(".{}.{}.partial", folder_.filename().string(), getpid());
    create_folder(path_);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

  void publish() const {
    std::error_code error;
    const fs::path old = path_.string() + ".old";
    if (fs::exists(folder_)) fs::rename(folder_, old, error);
    if (!error) fs::rename(path_, folder_, error);
    if (error)
      fail("cannot put the shards in {}: {}; choose a new folder inside it", folder_.string(), error.message());
    fs::remove_all(old, error);
  }

 private:
  fs::path folder_;
  fs::path path_;
};

void require_free(const fs::path& folder, bool overwrite) {
  std::error_code error;
  if (!fs::exists(folder, error)) return;
  if (!fs::is_directory(folder, error)) fail("{} is a file; choose a folder", folder.string());
  const std::optional<Manifest> old = read_manifest(folder);
  if (old && !overwrite) fail("{} already holds prepared data; pass --overwrite to replace it", folder.string());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!old || (name != manifest_file && !old->shards.contains(name)))
      fail("{} holds {}, which was not prepared there; choose a new or an empty folder", folder.string(), name);
  }
}

void check(const PrepareOptions& options, const Selection& data, const std::string& name) {
  const Augmentation& augmentation = options.augmentation;
  if (options.copies < 0 || options.copies > most_copies)
    fail("there can be from 0 to {} copies, not {}", most_copies, options.copies);
  if (augmentation.mixup > 0 || augmentation.cutmix > 0 || augmentation.label_smoothing > 0)
    fail("mixup, cutmix and label_smoothing change labels, and a mixed copy would be in two folds; pass them to train");
  if ((options.copies > 0) == (augmentation == Augmentation{})) fail("--copies and --augment go together");
  if (data.inputs[0]->example().dtype != DType::uint8)
    fail("prepare stores images as bytes, but those of {} are {}; augment them in training", name,
         to_string(data.inputs[0]->example().dtype));
  if (data.targets.size() != 1 || data.targets[0].shape().size() > 2 || !data.sample_weights.empty())
    fail("prepare needs one label or one row of targets for each example of {}, and no sample weights", name);
  const bool are_numeric =
      data.encoding ? data.encoding->target.task == TargetKind::numeric : !are_labels(data.targets[0]);
  if (moves_pixels(augmentation) && are_numeric && example_size(data.targets[0]) > 1)
    fail_for_coordinates(example_size(data.targets[0]));
  for (const Scaling& scaling : data.encoding ? data.encoding->target.scalings : std::vector<Scaling>()) {
    if (std::abs(scaling.mean) > 1e4 * scaling.deviation)
      fail("the targets of {} differ only in digits that a record's float32 lacks; subtract {:.3g} from them", name,
           scaling.mean);
  }
}

Manifest manifest_for(const Selection& data) {
  if (data.encoding) return {data.encoding->target.task, data.encoding->target.names.names()};
  const Array& targets = data.targets[0];
  const auto classes = classes_of(targets);
  const int64_t width = example_size(targets);
  bool is_binary = width > 1;
  for_each_value(targets,
                 [&](int64_t /*position*/, double value) { is_binary = is_binary && (value == 0 || value == 1); });
  const bool has_classes =
      classes && width == 1 && std::ranges::max(*classes) < std::max<int64_t>(targets.size() / 2, 1000);
  Manifest manifest{has_classes ? TargetKind::classes : is_binary ? TargetKind::multi_label : TargetKind::numeric, {}};
  if (classes && width > 1) manifest.task = TargetKind::soft;
  for (int64_t i = 0; i < (has_classes ? std::ranges::max(*classes) + 1 : width); ++i)
    manifest.names.push_back(has_classes ? std::to_string(i) : fmt::format("y_{}", i));
  return manifest;
}

class ShardWriter {
 public:
  ShardWriter(fs::path folder, Manifest& manifest) : folder_(std::move(folder)), manifest_(manifest) {}

  void write(std::string_view record) {
    if (!file_ || in_shard_ + record.size() > shard_bytes) {
      finish();
      name_ = fmt::format("train-{:05}.tfrec", manifest_.shards.size());
      file_.emplace(folder_ / name_);
      in_shard_ = 0;
    }
    file_->append(record);
    in_shard_ += record.size();
    bytes += record.size();
    ++manifest_.shards[name_];
  }
  void finish() {
    if (file_) file_->sync();
  }

  uint64_t bytes = 0;

 private:
  fs::path folder_;
  Manifest& manifest_;
  std::string name_;
  std::optional<AppendedFile> file_;
  uint64_t in_shard_ = 0;
};

/// Makes every feature of a record except its image.
class RecordMaker {
 public:
  RecordMaker(const Folds& folds, const ImageShape& shape, TargetKind task)
      : data_(*folds.data().selection()),
        folds_(folds),
        shape_(shape),
        task_(task),
        ids_(ids_of(folds.data())),
        sources_(data_.fingerprints()) {
    if (std::unordered_set(ids_.begin(), ids_.end()).size() < ids_.size() || contains(ids_, "")) {
      warn("the ids of {} are missing or repeat, so each gets its example's number after it", folds.data().name());
      for (size_t i = 0; i < ids_.size(); ++i) ids_[i] += fmt::format("#{}", i);
    }
    if (data_.records && data_.records->roles.group) groups_ = texts_of(data_, *data_.records->roles.group);
  }

  std::string record(int32_t position, std::span<const uint8_t> pixels, bool is_copy) const {
    const std::string image = shape_.height * shape_.width <= most_png_pixels
                                  ? png_bytes(pixels, shape_)
                                  : jpeg_bytes(pixels, shape_, jpeg_quality);
    using Strings = std::vector<std::string_view>;
    using Integers = std::vector<int64_t>;
    std::vector<Feature> features{{"augmented", Integers{is_copy ? 1 : 0}},
                                  {"fold", Integers{folds_.numbers()[position]}},
                                  {"id", Strings{ids_[position]}},
                                  {"image", Strings{image}},
                                  label(position),
                                  {source_feature, Integers{static_cast<int64_t>(sources_[position])}}};
    if (!groups_.empty()) features.push_back({"group", Strings{groups_[position]}});
    return framed_record(example_bytes(features));
  }

 private:
  Feature label(int32_t position) const {
    const Array row = data_.targets[0].row_range(position, 1);
    if (task_ == TargetKind::classes) return {"label", std::vector<int64_t>{classes_of(row).value()[0]}};
    std::vector<float> values;
    for_each_value(row, [&](int64_t i, double value) {
      const std::optional<Array>& scaling = data_.target_scaling;
      values.push_back(static_cast<float>(scaling ? (value * scaling->at(row.size() + i)) + scaling->at(i) : value));
    });
    return {"label", values};
  }

  const Selection& data_;
  const Folds& folds_;
  ImageShape shape_;
  TargetKind task_;
  std::vector<std::string> ids_;
  std::vector<uint64_t> sources_;
  std::vector<std::string> groups_;
};

/// Data that was prepared before is prepared again from its originals.
Dataset originals_of(const Dataset& data) {
  const SelectionPtr selection = selection_of(data);
  const std::vector<bool> is_copy = split_keys_of(*selection).is_copy;
  std::vector<int32_t> positions;
  for (int32_t i = 0; i < data.count(); ++i) {
    if (is_copy.empty() || !is_copy[i]) positions.push_back(i);
  }
  return dataset_of(selection->subset(positions), data.name());
}

}  // namespace

std::optional<Prepared> prepare(const Dataset& data, const fs::path& folder, const PrepareOptions& options) {
  const ImageShape shape = picture_shape(data, "prepare");
  if (is_in_time_order(data))
    fail("prepared records have no time, so their folds could not keep its order; pass --time to train, with {}",
         data.name());
  const Dataset originals = originals_of(data);
  const Selection& selection = *originals.selection();
  check(options, selection, data.name());
  require_free(folder, options.overwrite);
  const bool has_own_folds = selection.records && selection.records->roles.fold;
  const Folds folds(originals, options.folds == automatic && !has_own_folds ? usual_folds : options.folds,
                    options.seed);
  Manifest manifest = manifest_for(selection);
  manifest.settings = {{"folds", std::to_string(folds.count())},
                       {"copies", std::to_string(options.copies)},
                       {"augment", to_string(options.augmentation)},
                       {"seed", std::to_string(options.seed)}};
  if (selection.encoding && selection.encoding->input.framing)
    manifest.settings["resize"] = to_string(selection.encoding->input.framing.value().mode);
  const RecordMaker maker(folds, shape, manifest.task);
  std::optional<Augmenter> augmenter;
  if (options.copies > 0) augmenter.emplace(options.augmentation, options.seed, options.hardware);

  // Readers that shuffle through a buffer need shards that are not sorted by class.
  std::vector<int32_t> order(originals.count());
  std::iota(order.begin(), order.end(), 0);
  Random(options.seed, "prepare").shuffle(order);
  const RowSource& source = *selection.inputs[0];
  const auto size = static_cast<int64_t>(byte_size(source.example()));
  const int64_t batch_size = std::clamp<int64_t>((4 << 20) / size, 1, 256);
  const Draft draft(folder);
  ShardWriter writer(draft.path(), manifest);
  int64_t step = 0;
  for (int64_t first = 0; first < std::ssize(order); first += batch_size) {
    const int64_t count = std::min(batch_size, std::ssize(order) - first);
    Array images(source.type(count));
    const std::span<std::byte> bytes = images.mutable_bytes();
    parallel_for(count, selection.budget.threads, [&](int64_t i) {
      source.read(Rows(selection.rows).subspan(order[first + i], 1), bytes.subspan(i * size, size));
    });
    for (int64_t copy = 0; copy <= options.copies; ++copy) {
      const Array pixels = copy == 0 ? images : augmenter.value()(images, step++);
      std::vector<std::string> records(count);
      parallel_for(count, selection.budget.threads, [&](int64_t i) {
        records[i] = maker.record(order[first + i], pixels.values<uint8_t>().subspan(i * size, size), copy > 0);
      });
      for (const std::string& record : records) writer.write(record);
    }
    if (options.on_progress && !options.on_progress(first + count)) return std::nullopt;
  }
  writer.finish();
  write_manifest(draft.path(), manifest);
  require_free(folder, options.overwrite);
  draft.publish();

  Prepared prepared{{}, originals.count() * (options.copies + 1), std::ssize(manifest.shards), writer.bytes};
  for (int64_t fold = 0; fold < folds.count(); ++fold) prepared.folds.push_back(std::ssize(folds.held_out(fold)));
  return prepared;
}

}  // namespace fulltilt

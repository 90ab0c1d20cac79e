// TFRecord files as a table, with a column for each feature.
#include <cmath>
#include <utility>

#include "core/check.h"
#include "data/records/packing.h"
#include "data/records/table_files.h"
#include "formats/csv_reader.h"
#include "formats/tfrecord.h"

namespace fulltilt {
namespace {

struct OwnedCell {
  Cell::Kind kind = Cell::Kind::missing;
  std::string bytes{};
};

template <class Number>
OwnedCell cell_of(const std::vector<Number>& values) {
  constexpr bool is_float = std::is_floating_point_v<Number>;
  if (values.empty() || (values.size() == 1 && std::isnan(values[0]))) return {};
  if (values.size() == 1 && std::isinf(values[0])) return {Cell::Kind::other, "is infinite"};
  if (values.size() == 1) return {Cell::Kind::number, fmt::format("{}", values[0])};
  OwnedCell list{is_float ? Cell::Kind::floats : Cell::Kind::integers};
  for (const Number value : values) {
    if constexpr (is_float) {
      pack(value, list.bytes);
    } else {
      if (!std::in_range<int32_t>(value)) return {Cell::Kind::other, "has a number that does not fit in 32 bits"};
      pack(static_cast<int32_t>(value), list.bytes);
    }
  }
  return list;
}

class RecordsReader {
 public:
  RecordsReader(const TableFiles& files, const DataOptions& options, const InputBudget& budget)
      : files_(files),
        options_(options),
        builder_(files.name, budget),
        has_numbered_classes_(files.manifest && std::ranges::all_of(files.manifest->names, [](const std::string& name) {
                                return parse_number(name, '.').has_value();
                              })) {}

  TablePtr read() {
    for (const std::filesystem::path& path : files_.paths) {
      builder_.start_file(path.string(), "record");
      path_ = absolute(path).string();
      int64_t records = 0;
      const auto on_damage = [&](const std::string& what) { damaged_.add_damaged(what, options_); };
      read_records(
          path,
          [&](const Record& record) {
            ++records;
            try {
              convert(record);
            } catch (const Error& error) {
              on_damage(fmt::format("{}, record {} (byte {}): {}", path.string(), record.number, record.position,
                                    error.what()));
              return;
            }
            add_row(path, record.number);
          },
          on_damage);
      const std::string name = path.filename().string();
      if (files_.manifest && !options_.skip_corrupt && files_.manifest->shards.at(name) != records) {
        on_damage(fmt::format("{} has {} records, and was prepared with {}", path.string(), records,
                              files_.manifest->shards.at(name)));
      }
    }
    damaged_.report(files_.name, "damaged record", "damaged records");
    return builder_.finish();
  }

 private:
  OwnedCell bytes_cell(const std::vector<std::string_view>& values, const Record& record) {
    if (values.empty() || (values.size() == 1 && values[0].empty())) return {};
    if (values.size() > 1) return {Cell::Kind::other, "holds several strings"};
    const std::string_view bytes = values[0];
    if (is_plain_text(bytes)) return {Cell::Kind::text, std::string(bytes)};
    if (!is_image(bytes))
      return {
          Cell::Kind::other,
          fmt::format("holds bytes that are not a {} file; encode images, as tf.io.encode_png does", image_formats)};
    if (options_.skip_corrupt) verify_image(bytes);
    ImagePlace place = describe_image(bytes);
    // A compressed file cannot be read from the middle.
    place.position = record.is_compressed ? builder_.keep_image(bytes)
                                          : record.bytes_position + (bytes.data() - record.bytes.data());
    return {Cell::Kind::image, image_cell_bytes(place, record.is_compressed ? "" : path_)};
  }

  void convert(const Record& record) {
    features_.clear();
    for (const Feature& feature : parse_example(record.bytes)) {
      OwnedCell cell;
      if (const auto* strings = std::get_if<std::vector<std::string_view>>(&feature.values))
        cell = bytes_cell(*strings, record);
      if (const auto* floats = std::get_if<std::vector<float>>(&feature.values)) cell = cell_of(*floats);
      if (const auto* integers = std::get_if<std::vector<int64_t>>(&feature.values)) cell = cell_of(*integers);
      features_.emplace_back(feature.name, std::move(cell));
    }
    if (files_.manifest) restore(*files_.manifest);
  }

  OwnedCell take_feature(std::string_view name) {
    const auto found = std::ranges::find(features_, name, &std::pair<std::string, OwnedCell>::first);
    if (found == features_.end())
      fail("it has no '{}', so it does not belong with the {} beside it", name, manifest_file);
    OwnedCell cell = std::move(found->second);
    features_.erase(found);
    return cell;
  }

  /// Gives a prepared record's labels their names back, and its image the identity of its source.
  void restore(const Manifest& manifest) {
    const OwnedCell image = take_feature("image");
    if (image.kind != Cell::Kind::image) fail("its image is damaged");
    ImagePlace place = place_in({image.kind, image.bytes});
    place.identity = std::strtoull(take_feature(source_feature).bytes.c_str(), nullptr, 10);
    features_.emplace_back("image",
                           OwnedCell{Cell::Kind::image, image_cell_bytes(place, image.bytes.substr(sizeof place))});
    const OwnedCell label = take_feature("label");
    const std::vector<std::string>& names = manifest.names;
    if (manifest.task == TargetKind::classes) {
      const uint64_t number = std::strtoull(label.bytes.c_str(), nullptr, 10);
      if (label.kind != Cell::Kind::number || number >= names.size())
        fail("its label is none of those in {}", manifest_file);
      features_.emplace_back("label",
                             OwnedCell{has_numbered_classes_ ? Cell::Kind::number : Cell::Kind::text, names[number]});
    } else if (names.size() == 1) {
      features_.emplace_back(names[0], label);
    } else {
      std::string_view values = label.bytes;
      if (label.kind != Cell::Kind::floats || values.size() != sizeof(float) * names.size())
        fail("its label does not have the {} values that {} names", names.size(), manifest_file);
      for (const std::string& name : names) features_.emplace_back(name, cell_of(std::vector{unpack<float>(values)}));
    }
  }

  void add_row(const std::filesystem::path& path, int64_t number) {
    const auto is_known = [&](const auto& feature) { return builder_.has_column(feature.first); };
    if (number == 0 && has_rows_ && std::ranges::none_of(features_, is_known)) {
      fail("{} has none of the features of {}, so they are not one data set; name the files that belong together",
           path.string(), files_.paths[0].string());
    }
    std::vector<Cell> cells;
    for (const auto& [name, cell] : features_) {
      const size_t column = builder_.column(name);
      cells.resize(std::max(cells.size(), column + 1));
      cells[column] = {cell.kind, cell.bytes};
    }
    builder_.add_row(cells, number);
    has_rows_ = true;
  }

  const TableFiles& files_;
  const DataOptions& options_;
  TableBuilder builder_;
  bool has_numbered_classes_;
  Skipped damaged_;
  std::string path_;
  std::vector<std::pair<std::string, OwnedCell>> features_;
  bool has_rows_ = false;
};

}  // namespace

TablePtr read_tfrecords(const TableFiles& files, const DataOptions& options, const InputBudget& budget) {
  return RecordsReader(files, options, budget).read();
}

}  // namespace fulltilt

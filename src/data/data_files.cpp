// Opening data: finding its splits, and reading each for a purpose.
#include "fulltilt/data_files.h"

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "data/array_files.h"
#include "data/array_names.h"
#include "data/input_files.h"
#include "data/pixel_range.h"
#include "data/records/discovery.h"
#include "data/records/texts.h"
#include "data/token_arrays.h"
#include "formats/quantities.h"

namespace fulltilt {
namespace {

InputBudget budget_of(const DataOptions& options) {
  constexpr int64_t most_threads = 1024;
  if (options.threads < 0 || options.threads > most_threads)
    fail("the input's threads must be from 1 to {}, or automatic, not {}", most_threads, options.threads);
  InputBudget budget;
  if (options.threads != automatic) budget.threads = options.threads;
  budget.limit = std::min(budget.limit, options.memory_limit.value_or(UINT64_MAX));
  return budget;
}

void refuse_column_options(const DataOptions& options, const std::string& name) {
  if (!options.labels.empty() || !options.id.empty() || !options.group.empty() || !options.ignore.empty() ||
      !options.categorical.empty() || !options.numeric.empty() || !options.weight.empty() || options.task ||
      !options.images.empty() || !options.time.empty())
    fail("{} holds arrays, which have no columns to choose from; their names give their parts, and --loss the task",
         name);
  if (!options.text.empty() || !options.text_pair.empty() || options.max_length)
    fail("{} holds arrays, and so no text for --text, --text-pair or --max-length", name);
  if (options.image_size || options.resize || !options.pixel_range.empty())
    fail("{} holds arrays, which reach the model as they are stored, and are not resized or scaled", name);
}

DataOptions with_manifest(DataOptions options, const Manifest& manifest, const Table& table) {
  if (options.labels.empty())
    options.labels = manifest.task == TargetKind::classes ? std::vector<std::string>{"label"} : manifest.names;
  if (options.group.empty() && table.find("group")) options.group = "group";
  if (!options.task) options.task = manifest.task;
  // The run must know how the images were resized, to do the same to those that it predicts on.
  const auto resize = manifest.settings.find("resize");
  const bool is_framed = resize != manifest.settings.end();
  const ResizeMode prepared = is_framed ? resize_mode_named(resize->second) : ResizeMode::stretch;
  if (options.resize.value_or(prepared) != prepared)
    fail("{} was prepared with --resize {}; leave out the flag, or prepare it again", table.name(),
         to_string(prepared));
  if (is_framed) options.resize = prepared;
  // The size of prepared images was chosen when they were prepared, so the default size must not shrink them.
  const ImageShape stored = table.columns()[table.find("image").value()].image;
  options.model.usual_image_size = std::max({options.model.usual_image_size, stored.height, stored.width});
  return options;
}

/// Throws if the options contradict preprocessing that was fitted earlier, which cannot change.
void require_agreement(const Records& records, const Encoding& encoding, Purpose purpose) {
  const DataOptions& options = records.options;
  const Shape& shape = encoding.input.example.shape;
  if (const std::optional<Size2> size = options.image_size;
      size && (shape.size() != 3 || shape[0] != size->height || shape[1] != size->width))
    fail("the model was trained on examples of {}, so images cannot be {} by {}", to_string(shape), size->height,
         size->width);
  if (options.task && options.task != encoding.target.task && encoding.target.names.size() > 0)
    fail("the model was trained for the task {}, and not {}", to_string(encoding.target.task),
         to_string(*options.task));
  const auto require_reading = [&](const std::string& name, bool is_category) {
    const auto is_it = [&](const FeatureEncoding& feature) {
      return feature.is_category == is_category && lower_case(feature.column) == lower_case(name);
    };
    if (std::ranges::none_of(encoding.input.features, is_it))
      fail("the model was not trained with '{}' as {}", name, is_category ? "categories" : "numbers");
  };
  for (const std::string& name : options.categorical) require_reading(name, true);
  for (const std::string& name : options.numeric) require_reading(name, false);
  if (const std::string& own = encoding.input.pixel_range;
      !options.pixel_range.empty() && pixel_range_named(options.pixel_range).name != own)
    fail("the model takes its pixels as {}, and not {}", own.empty() ? "0,255" : own, options.pixel_range);
  if (purpose == Purpose::training && !options.weight.empty() && !records.roles.weight)
    fail("{} has no column '{}' for --weight", records.table->name(), options.weight);
  if (purpose == Purpose::training && !options.group.empty() && !records.roles.group)
    fail("{} has no column '{}' for --group", records.table->name(), options.group);
}

/// The encoding of `like`, with any --max-length applied: texts may be truncated at another length than in training.
std::shared_ptr<const Encoding> with_max_length(const Preprocessing& like, const DataOptions& options) {
  if (!like || !like.encoding()->input.text) return like.encoding();
  Encoding encoding = *like.encoding();
  encoding.input = with_asked_length(encoding.input, options);
  return std::make_shared<Encoding>(std::move(encoding));
}

TablePtr read_table(const TableFiles& files, const DataOptions& options, const InputBudget& budget) {
  switch (files.format) {
    case TableFiles::Format::tfrecord: return read_tfrecords(files, options, budget);
    case TableFiles::Format::csv: return read_csv_files(files, options, budget);
    case TableFiles::Format::parquet:
    case TableFiles::Format::json: return read_typed_files(files, options, budget);
    case TableFiles::Format::images: return read_image_folder(files, options, budget);
  }
  fault("unknown format of a table");
}

}  // namespace

struct DataFiles::Contents {
  DataOptions options;
  InputBudget budget;
  std::string name;
  Paths given;
  std::map<Split, ArraySplit> arrays{};
  std::map<Split, TableFiles> files{};
  std::map<Split, TablePtr> tables{};

  Dataset open(Split split, Purpose purpose, const Preprocessing& like);
  Dataset open_arrays(Split split, Purpose purpose, const Preprocessing& like) const;

  /// The split's table, which is read on first use. The roles are left empty.
  Records records_of(Split split, const Preprocessing& like) {
    TableFiles& own = files.at(split);
    const Encoding unfitted{};
    const Encoding& trained = like ? *like.encoding() : unfitted;
    own.notation = {options.decimal_mark, trained.has_decimal_commas ? std::nullopt : std::optional('.'),
                    options.date_order, trained.date_order};
    for (const FeatureEncoding& feature : trained.input.features) {
      if (!feature.is_category) own.are_dates[feature.column] = feature.unit == date_unit;
    }
    if (!options.missing) options.missing = trained.missing;
    TablePtr& table = tables[split];
    if (!table) table = read_table(own, options, budget);
    if (table->rows() == 0) fail("{} has no examples", own.name);
    return {table, {}, own.manifest ? with_manifest(options, *own.manifest, *table) : options, budget};
  }
};

DataFiles::DataFiles(const std::vector<std::filesystem::path>& paths, DataOptions options) {
  const Paths found = existing_paths(paths);
  const InputBudget budget = budget_of(options);
  const std::string name =
      paths.size() == 1 ? paths[0].string() : fmt::format("{} and {} more", paths[0].string(), paths.size() - 1);
  contents_ = std::make_shared<Contents>(Contents{std::move(options), budget, name, found});
  if (auto arrays = find_arrays(found[0], budget, contents_->options.memory_limit.has_value())) {
    if (found.size() > 1)
      fail("{} holds arrays, which are named by one file or one folder, and not by several", found[0].string());
    refuse_column_options(contents_->options, name);
    contents_->arrays = std::move(*arrays);
    return;
  }
  contents_->files = find_tables(found, name, contents_->options.resumed ? FolderTables::csv : FolderTables::all);
  if (contents_->files.empty()) {
    fail(
        "{}: found no inputs; a folder must hold images, TFRecords, tables in CSV, JSON Lines or Parquet, or IDX files "
        "with names like "
        "train-images-idx3-ubyte.gz",
        name);
  }
}

DataFiles DataFiles::from_csv(const CsvText& csv, DataOptions options) {
  const InputBudget budget = budget_of(options);
  DataFiles data;
  data.contents_ = std::make_shared<Contents>(Contents{std::move(options), budget, csv.name, {}});
  data.contents_->files.emplace(
      Split::train, TableFiles{.format = TableFiles::Format::csv, .name = csv.name, .paths = {}, .text = csv.text});
  return data;
}

bool DataFiles::has(Split split) const { return contents_->arrays.contains(split) || contents_->files.contains(split); }

bool DataFiles::has_targets(Split split, const Preprocessing& like) const {
  if (!has(split)) return false;
  if (contents_->arrays.contains(split)) return contents_->arrays.at(split).has_targets;
  if (models_language(contents_->options)) return true;
  const Records records = contents_->records_of(split, like);
  if (!like) return seems_labelled(*records.table, records.options);
  const Encoding& encoding = *like.encoding();
  const std::vector<size_t> labels = match_roles(*records.table, records.options, encoding).labels;
  return std::ranges::any_of(labels, [&](size_t position) {
    const Column& column = records.column(position);
    if (column.kind == Column::Kind::list || column.distinct > 1) return true;
    // Unlabelled images are often in a folder named "unknown", or have the label 0 or -1.
    Table::Reader reader(*records.table);
    return column.present > 0 && split != Split::test &&
           (encoding.target.task != TargetKind::classes || encoding.target.names.find(reader.row(0)[position].bytes));
  });
}

struct DataFilesAccess {
  static const DataFiles::Contents& contents(const DataFiles& files) { return *files.contents_; }
};

void require_apart(const DataFiles& files, const std::filesystem::path& output) {
  if (!path_exists(output)) return;
  const auto& contents = DataFilesAccess::contents(files);
  const auto require_other = [&](const std::filesystem::path& input) {
    if (std::error_code ignored; equivalent(output, input, ignored))
      fail("{} is the data, and would be written over; choose another name", input.string());
  };
  std::ranges::for_each(contents.given, require_other);
  for (const auto& entry : contents.files) std::ranges::for_each(entry.second.paths, require_other);
}

Dataset DataFiles::open(Split split, Purpose purpose, const Preprocessing& like) const {
  if (!has(split)) fail("there is no {}", name_of_split(contents_->name, split, 0));
  const std::optional<Format1Run>& resumed = contents_->options.resumed;
  if (!resumed || purpose != Purpose::training) return contents_->open(split, purpose, like);
  const Dataset data = contents_->open(split, purpose, resumed->preprocessing);
  Selection selection = *selection_of(data);
  // The stored preprocessing was fitted to the run's training rows only, so it is refitted to all rows and split again.
  selection.is_fitted_here = selection.records && !like;
  if (selection.is_fitted_here)
    selection = reencoded(selection, std::make_shared<Encoding>(refitted(selection, selection.rows)));
  selection.is_of_format_1 = true;
  return dataset_of(std::move(selection), data.name());
}

Dataset DataFiles::Contents::open_arrays(Split split, Purpose purpose, const Preprocessing& like) const {
  if (models_language(options))
    fail("{} holds arrays, and a language model takes a table of texts; for a classifier, pass --new-head", name);
  if (like && !like.encoding()->input.features.empty())
    fail("{} holds arrays, but the model was trained on a table, whose columns it finds by name", name);
  Dataset data = with_token_types(arrays.at(split).open(), options.model, like);
  if (!like) return data;
  if (purpose != Purpose::prediction && !like.encoding()->target.scalings.empty())
    fail("{} holds arrays, but the model was trained on standardised targets; give it records like those", name);
  Selection selection = *selection_of(data);
  if (selection.inputs[0]->example().dtype == DType::uint8) selection.pixel_range = like.encoding()->input.pixel_range;
  return selection.pixel_range.empty() ? data : dataset_of(std::move(selection), data.name());
}

Dataset DataFiles::Contents::open(Split split, Purpose purpose, const Preprocessing& like) {
  if (arrays.contains(split)) return open_arrays(split, purpose, like);
  Records records = records_of(split, like);
  const Table& table = *records.table;
  if ((!options.text.empty() || options.max_length) && !takes_text(options) && !(like && like.encoding()->input.text))
    fail("--text and --max-length are for models of text: bert, or a pretrained one");
  if (models_language(options)) {
    records.roles = language_roles(table, records.options, like ? &like.encoding()->input.text.value() : nullptr);
    return dataset_of(select_rows(std::make_shared<Records>(records), purpose, with_max_length(like, options)),
                      table.name());
  }
  const bool needs_labels = purpose != Purpose::prediction;
  if (like && like.output_names().empty() && purpose == Purpose::training && records.options.labels.empty())
    records.options.labels = {records.column(guess_roles(table, records.options, true).labels[0]).name};
  // Data that a model is trained on further may bring weights of its own.
  if (const auto weight = table.find("sample_weight");
      weight && like && purpose == Purpose::training && !options.resumed && options.weight.empty() &&
      std::ranges::count(like.encoding()->input.features, records.column(*weight).name, &FeatureEncoding::column) ==
          0 &&
      !contains(options.ignore, records.column(*weight).name))
    records.options.weight = records.column(*weight).name;
  records.roles =
      like ? match_roles(table, records.options, *like.encoding()) : guess_roles(table, records.options, needs_labels);
  if (needs_labels && records.roles.labels.empty())
    fail("{} does not have the labels that the model was trained on; see --label", table.name());
  if (like) require_agreement(records, *like.encoding(), purpose);
  return dataset_of(select_rows(std::make_shared<Records>(records), purpose, with_max_length(like, options)),
                    table.name());
}

Splits open_data(const std::filesystem::path& path) {
  const DataFiles files({path});
  Preprocessing fitted;
  const auto open = [&](Split split, Purpose labelled) -> std::optional<Dataset> {
    if (!files.has(split)) return std::nullopt;
    Dataset data = files.open(split, files.has_targets(split, fitted) ? labelled : Purpose::prediction, fitted);
    if (!fitted) fitted = preprocessing_of(data);
    return data;
  };
  return {open(Split::train, Purpose::training), open(Split::validation, Purpose::evaluation),
          open(Split::test, Purpose::evaluation)};
}

}  // namespace fulltilt

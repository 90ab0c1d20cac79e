#include "data/records/inputs.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/integers.h"
#include "data/pixel_range.h"
#include "data/records/features.h"
#include "data/records/packing.h"
#include "data/records/texts.h"
#include "formats/fingerprint.h"
#include "fulltilt/layers.h"

namespace fulltilt {
namespace {

constexpr int64_t longest_input_side = 16'384;

bool is_fixed(const Shape& shape) { return !shape.empty() && !contains(shape, any_extent); }

std::optional<Framing> framing_of(const ModelNeeds& model) {
  return model.preprocessor ? model.preprocessor->framing : std::nullopt;
}

ResizeMode mode_of(const std::optional<Framing>& framing) { return framing ? framing->mode : ResizeMode::stretch; }

/// A model's own framing, changed to the mode that the user asks for.
std::optional<Framing> framing_for(const std::optional<Framing>& own, std::optional<ResizeMode> asked) {
  if (!asked || asked == mode_of(own)) return own;
  Framing framing = own.value_or(Framing{.is_bicubic = false});
  framing.mode = *asked;
  framing.kept_share = 1;
  return framing;
}

void require_no_resizing(const Records& records) {
  if (records.options.resize) fail("{} has no image files for --resize", records.table->name());
}

Shape image_shape_for(const Column& column, const DataOptions& options) {
  const ModelNeeds& model = options.model;
  const auto [height, width, channels] = column.image;
  const bool keeps_size = !framing_of(model) && height > 0 && std::max(height, width) <= 2 * model.usual_image_size;
  Shape shape{keeps_size ? height : model.usual_image_size, keeps_size ? width : model.usual_image_size, channels};
  if (options.image_size) shape = {options.image_size->height, options.image_size->width, channels};
  if (model.input.size() == 1 || model.input.size() > 3)
    fail("the data holds images, but the model takes examples of {}", to_string(model.input));
  if (model.input.size() == 2) shape[2] = 1;
  for (size_t axis = 0; axis < model.input.size(); ++axis) {
    if (model.input[axis] == any_extent) continue;
    if (options.image_size && axis < 2 && shape[axis] != model.input[axis])
      fail("the model takes images of {}, so they cannot be {} by {}", to_string(model.input), shape[0], shape[1]);
    shape[axis] = model.input[axis];
  }
  if (shape[2] != 1 && shape[2] != 3) fail("the model takes {} channels, and images have 1 or 3", shape[2]);
  if (std::min(shape[0], shape[1]) < 1 || std::max(shape[0], shape[1]) > longest_input_side)
    fail("an image's sides must be from 1 to {}, not {} by {}", longest_input_side, shape[0], shape[1]);
  return shape;
}

/// The pixels of a square image are often stored as one list.
Shape list_shape_for(const Column& column, const DataOptions& options) {
  const int64_t size = column.list.shape[0];
  if (is_fixed(options.model.input) && element_count(options.model.input) == size) return options.model.input;
  if (const std::optional<Size2> given = options.image_size) {
    if (given->height < 1 || given->width < 1 || size % (given->height * given->width) != 0)
      fail("'{}' holds lists of {} numbers, which are not images of {} by {}", column.name, size, given->height,
           given->width);
    return {given->height, given->width, size / (given->height * given->width)};
  }
  for (const int64_t channels : {1, 3}) {
    const int64_t side = std::llround(std::sqrt(size / channels));
    if (side * side * channels == size && (contains(column.words, "image") || contains(column.words, "pixels")))
      return {side, side, channels};
  }
  return {size};
}

/// Adds the range in which the model expects its pixels to `encoding`.
InputEncoding with_pixel_range(InputEncoding encoding, const Records& records) {
  const DataOptions& options = records.options;
  if (options.pixel_range.empty()) {
    if (!encoding.is_image || !options.model.needs_pixel_range) return encoding;
    fail(
        "the model has no layer that scales pixels, so it is not known what it takes the images of {} as. Pass "
        "--pixel-range 0,255 or 0,1 or -1,1; or caffe or torch, for those modes of Keras's preprocess_input",
        records.table->name());
  }
  if (encoding.example.dtype != DType::uint8) fail("{} has no pixels for --pixel-range", records.table->name());
  if (options.model.input.empty() || options.model.preprocessor)
    fail("--pixel-range is for a Keras model; this one scales its pixels itself");
  const PixelRange range = pixel_range_named(options.pixel_range);
  if (range.needs_colour() && encoding.example.shape.back() != 3)
    fail("--pixel-range {} is for images in colour", range.name);
  encoding.pixel_range = range.name;
  return encoding;
}

void encode_list(const Cell& cell, DType dtype, std::span<std::byte> into) {
  std::string_view bytes = cell.bytes;
  if (dtype == (cell.kind == Cell::Kind::floats ? DType::float32 : DType::int32)) {
    std::memcpy(into.data(), bytes.data(), bytes.size());
  } else if (dtype == DType::uint8) {
    for (std::byte& value : into) value = static_cast<std::byte>(unpack<int32_t>(bytes));
  } else {
    for (float& value : std::span(reinterpret_cast<float*>(into.data()), into.size() / 4))
      value = static_cast<float>(unpack<int32_t>(bytes));
  }
}

class TableSource final : public RowSource {
 public:
  TableSource(const RecordsPtr& records, const InputEncoding& encoding)
      : RowSource(encoding.example, records->table->rows()), records_(records), encoding_(encoding) {}

  void read(Rows rows, std::span<std::byte> into) const override {
    const size_t size = byte_size(example());
    Table::Reader reader(*records_->table);
    for (size_t i = 0; i < rows.size(); ++i) {
      try {
        encode(reader, reader.row(rows[i]), into.subspan(i * size, size));
      } catch (const Error& error) {
        fail("{}: {}{}", reader.place(), error.what(),
             encoding_.is_image ? ".\n       Pass --skip-corrupt to go on with the examples that are whole." : "");
      }
    }
  }

  uint64_t effort() const override { return records_->table->row_bytes(); }

  std::vector<uint64_t> fingerprints(Rows rows) const override {
    std::vector<uint64_t> prints(rows.size());
    for_each_row(*records_, rows, [&](size_t i, const std::vector<Cell>& cells) {
      for (const size_t column : records_->roles.inputs) {
        const Cell& cell = cells[column];
        prints[i] = cell.kind == Cell::Kind::image ? place_in(cell).identity
                                                   : fingerprint(cell.is_missing() ? "" : cell.bytes, prints[i] + 1);
      }
    });
    return prints;
  }

 private:
  void encode(Table::Reader& reader, const std::vector<Cell>& cells, std::span<std::byte> into) const {
    const Cell& first = cells[records_->roles.inputs[0]];
    const Shape& shape = example().shape;
    if (encoding_.is_image) {
      const std::span pixels(reinterpret_cast<uint8_t*>(into.data()), into.size());
      const ImageShape wanted{shape[0], shape[1], shape[2]};
      encoding_.framing ? decode_image(reader.image(first), wanted, *encoding_.framing, pixels)
                        : decode_image(reader.image(first), wanted, pixels);
    } else if (encoding_.features.empty()) {
      encode_list(first, example().dtype, into);
    } else {
      encode_features(*records_, encoding_, cells, {reinterpret_cast<float*>(into.data()), into.size() / 4});
    }
  }

  RecordsPtr records_;
  InputEncoding encoding_;
};

InputEncoding fit_values(const Records& records, Rows rows) {
  const Column& first = records.column(records.roles.inputs[0]);
  if (first.kind == Column::Kind::image)
    return {.example = {DType::uint8, image_shape_for(first, records.options)},
            .is_image = true,
            .framing = framing_for(framing_of(records.options.model), records.options.resize)};
  require_no_resizing(records);
  if (first.kind == Column::Kind::list) return {{first.list.dtype, list_shape_for(first, records.options)}};
  if (records.options.image_size) fail("an image size was given, but {} has no images", records.table->name());
  if (takes_text(records.options)) return fit_text(records, rows);
  if (framing_of(records.options.model)) fail("the model takes images, and {} has none", records.table->name());
  if (records.options.model.is_trained) {
    fail(
        "{} is a table, and the model comes with no preprocessing for its columns; give the run folder that it was "
        "trained in, or arrays",
        records.table->name());
  }
  return fit_features(records, rows);
}

}  // namespace

InputEncoding fit_input(const Records& records, Rows rows) {
  return with_pixel_range(fit_values(records, rows), records);
}

std::shared_ptr<const Encoding> with_asked_resizing(const Records& records, std::shared_ptr<const Encoding> like) {
  const std::optional<ResizeMode> asked = records.options.resize;
  const ResizeMode own = mode_of(like->input.framing);
  if (!like->input.is_image) require_no_resizing(records);
  if (!asked || asked == own) return like;
  if (!like->target.columns.empty()) {
    fail("the model was trained with --resize {}, so images cannot be read with --resize {}; leave out the flag",
         to_string(own), to_string(*asked));
  }
  Encoding encoding = *like;
  encoding.input.framing = framing_for(encoding.input.framing, asked);
  return std::make_shared<Encoding>(std::move(encoding));
}

RowSourcePtr input_source(const RecordsPtr& records, const InputEncoding& encoding) {
  if (encoding.text) return text_source(records, encoding);
  return cached(std::make_shared<TableSource>(records, encoding), records->budget);
}

void check_inputs(const Records& records, Rows rows, const InputEncoding& encoding, const std::string& name) {
  if (encoding.text) return;
  if (!encoding.features.empty()) {
    check_features(records, rows, encoding, name);
    return;
  }
  const Column& column = records.column(records.roles.inputs[0]);
  if (!encoding.is_image &&
      (column.list.shape[0] != element_count(encoding.example.shape) || column.list.dtype > encoding.example.dtype)) {
    fail("{}: '{}' holds {}, but the model was trained on {}", name, column.name, to_string(column.list),
         to_string(encoding.example));
  }
  if (column.present == records.table->rows()) return;
  for_each_row(records, rows, [&](size_t /*position*/, const std::vector<Cell>& cells) {
    if (cells[records.roles.inputs[0]].is_missing()) fail("it has no '{}'", column.name);
  });
}

}  // namespace fulltilt
